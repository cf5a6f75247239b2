package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/internal/pyworker"
	"strait/internal/refusal"
	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// An Answer serves what Python asks of the master while it works, as [pyworker.Call] says.
type Answer = func(ctx context.Context, name string, args *value.Map) (any, error)

// A pythonFile is the failure of a file that Python rendered.
type pythonFile struct{ error }

func (e pythonFile) Unwrap() error { return e.error }

// Traceback returns the Python traceback of a failure, or "". It quotes the tenant's files, so it is only for those who
// may read the pillar.
func Traceback(err error) string {
	if raised, ok := errors.AsType[*pyworker.Error](err); ok {
		return strings.TrimSpace(raised.Traceback)
	}
	return ""
}

// IsCertain reports whether a failure in Python would meet any minion, as a syntax error or a missing module does.
func IsCertain(err error) bool {
	if raised, ok := errors.AsType[*pyworker.Error](err); ok {
		return raised.Certain
	}
	return errors.Is(err, pyworker.ErrFailed)
}

// WithTracebacks returns the failures with the [Traceback] of each that has one.
func (f Failures) WithTracebacks() Failures {
	whole := slices.Clone(f)
	for i, err := range f {
		if traceback := Traceback(err); traceback != "" {
			whole[i] = fmt.Errorf("%w\n    %s", err, strings.ReplaceAll(traceback, "\n", "\n    "))
		}
	}
	return whole
}

// ownModules are the names of the tenant's Python modules, which replace any native ones of the same name.
type ownModules struct{ modules, renderers, sources []string }

func ownModulesOf(pool *pyworker.Pool) (own ownModules, err error) {
	if own.modules, err = pool.OwnModules("modules"); err != nil {
		return own, err
	}
	if own.renderers, err = pool.OwnModules("renderers"); err != nil {
		return own, err
	}
	own.sources, err = pool.OwnModules("pillar")
	return own, err
}

// python returns the way to Python for the walk's files, or nil if the tenant has none.
func (w *walk) python() *sls.Python {
	if !w.opts.Python.Enabled() {
		return nil
	}
	return &sls.Python{Modules: w.own.modules, Renderers: w.own.renderers, Run: w.renderInPython}
}

func (w *walk) renderInPython(ctx context.Context, in *sls.Input, work sls.PythonWork) (*sls.PythonOutput, error) {
	place := top.Place{Env: in.SaltEnv, Path: work.Need.File, Line: work.Need.Line}.String()
	if work.Need.File != in.Path {
		place = in.Path + ", by " + place
	}
	w.notePython(place)
	roots, err := w.rootsOnDisk()
	if err != nil {
		return nil, &sls.Error{File: in.Path, Err: err}
	}
	args := value.MapOf("renderers", work.Renderers, "text", work.Text, "saltenv", in.SaltEnv, "sls", in.SLS,
		"defaults", in.Defaults.Copy(), "path", nil, "pillar", in.Pillar.Copy())
	if in.Text == nil {
		args.Set("path", in.Path)
	}
	answer, err := w.callPython(ctx, "pillar.render", in, roots, args, work.Timeout)
	if err != nil {
		return nil, pythonFile{inFile(err, in.Path, roots.List(in.SaltEnv))}
	}
	return &sls.PythonOutput{
		Data: withAliases(answer), Aggregates: pathsIn(answer.List("aggregates")),
		Grains: answer.Map("grains"), Pillar: answer.Map("pillar"),
	}, nil
}

// notePython records what needed Python.
func (job *compilation) notePython(what string) {
	if !slices.Contains(job.result.Python, what) {
		job.result.Python = append(job.result.Python, what)
	}
}

// callPython calls a handler for the minion. After a worker has hung or crashed, the pillar waits for no other.
func (job *compilation) callPython(ctx context.Context, handler string, in *sls.Input, roots, args *value.Map, timeout time.Duration) (*value.Map, error) {
	if job.workerFailure != nil {
		return nil, job.workerFailure
	}
	args.Set("minion", value.MapOf(
		"id", in.ID, "grains", in.Grains.Copy(), "saltenv", orNone(job.SaltEnv), "pillarenv", orNone(job.PillarEnv),
		"pillar_roots", roots, "nodegroups", in.Groups.Definitions().Copy(),
	))
	result, err := job.opts.Python.Call(ctx, pyworker.Call{Handler: handler, Args: args, Timeout: timeout, Depth: job.Depth, Answer: job.answerPython})
	answer, isMap := result.(*value.Map)
	if err == nil && !isMap {
		err = fmt.Errorf("%w: its answer is not a map", pyworker.ErrFailed)
	}
	if _, raised := errors.AsType[*pyworker.Error](err); !raised {
		job.workerFailure = err
	}
	return answer, err
}

// answerPython gives a template in Python the same mine as a native one.
func (job *compilation) answerPython(ctx context.Context, name string, args *value.Map) (any, error) {
	switch {
	case name == "pillar.mine" && job.Mine != nil:
		return job.Mine(ctx, args.Get("tgt"), args.Get("fun"), args.Text("tgt_type"))
	case job.Answer != nil:
		return job.Answer(ctx, name, args)
	}
	return nil, refusal.New(refusal.NotAllowed, "%.80q cannot be asked of the master here", name)
}

// rootsOnDisk returns the walk's environments as Salt's pillar_roots. Python gets copies of trees that are not on disk.
func (w *walk) rootsOnDisk() (*value.Map, error) {
	roots := &value.Map{}
	_, onDisk := w.opts.Source.(*tree.Source)
	for _, env := range inOrder(w.roots.Envs(), w.opts.Envs) {
		if onDisk && !w.fromGit {
			roots.Set(env, w.foldersOf(env))
			continue
		}
		folders := []any{}
		for _, files := range w.roots[env] {
			folder, err := w.opts.Python.Folder(files)
			if err != nil {
				return nil, err
			}
			folders = append(folders, folder)
		}
		roots.Set(env, folders)
	}
	return roots, nil
}

// foldersOf returns an environment's pillar_roots. The minion chose the name, so it becomes part of a path only if it
// could be a folder's.
func (c *Compiler) foldersOf(env string) []any {
	if folders, ok := c.opts.Roots[env]; ok {
		return value.List(folders)
	}
	folders := []any{}
	for _, folder := range c.opts.Roots[tree.AnyEnv] {
		if !strings.Contains(folder, tree.AnyEnv) || env != "." && filepath.IsLocal(env) && filepath.Base(env) == env {
			folders = append(folders, strings.ReplaceAll(folder, tree.AnyEnv, env))
		}
	}
	return folders
}

// inFile names the place of an exception as a native error would: by its path in the tree. For a fault within one of
// the tenant's modules, it names the file that called the module first.
func inFile(err error, path string, folders []any) error {
	raised, ok := errors.AsType[*pyworker.Error](err)
	if !ok {
		return &sls.Error{File: path, Err: err}
	}
	file := cmp.Or(raised.File, path)
	for _, folder := range folders {
		if way, err := filepath.Rel(value.Str(folder), file); err == nil && filepath.IsLocal(way) {
			file = way
			break
		}
	}
	unplaced := *raised
	unplaced.File = ""
	return &sls.Error{File: file, Line: raised.Line, Err: &unplaced}
}

// pythonMaySeeOtherFiles reports whether Python was used, and pillar_roots have changed since the compilation began.
// Python reads them from the disk, so it may have met a file that was half written.
func (job *compilation) pythonMaySeeOtherFiles() bool {
	if len(job.result.Python) == 0 || job.workerFailure != nil {
		return false
	}
	now, _ := job.opts.Source.Current() // the next attempt reports an error
	return now != job.snapshot
}

// withAliases returns the data of an answer. Where Python had one map in two places, so has the data, as with a YAML anchor.
func withAliases(answer *value.Map) any {
	data := answer.Get("data")
	for _, pair := range answer.List("aliases") {
		paths := pathsIn(value.AsList(pair))
		if len(paths) != 2 {
			break
		}
		first, _ := valueAt(data, paths[0]).(*value.Map)
		second, _ := valueAt(data, paths[1]).(*value.Map)
		// Only equal maps are joined, so nothing that a worker says can tie a loop.
		if first == nil || second == nil || first == second || !value.Equal(first, second) {
			break
		}
		setAt(data, paths[1], first)
	}
	return data
}

func pathsIn(list []any) [][]any {
	paths := make([][]any, len(list))
	for i, path := range list {
		paths[i], _ = path.([]any)
	}
	return paths
}

// setAt replaces the value that [valueAt] has found, unless that is v itself.
func setAt(v any, path []any, replacement any) {
	if last := len(path) - 1; last >= 0 {
		parent, _ := valueAt(v, path[:last]).(*value.Map)
		parent.Set(path[last], replacement)
	}
}

// valueAt follows a path of keys through maps.
func valueAt(v any, path []any) any {
	for _, key := range path {
		m, _ := v.(*value.Map)
		if !value.IsKey(key) {
			return nil
		}
		v = m.Get(key)
	}
	return v
}
