// Package sls renders Salt's files: it runs the renderers that a file's first line names, gives templates Salt's
// variables, filters and functions, and remembers each result by the inputs that it read.
//
//	r, err := sls.New(sls.Config{}, log)
//	...
//	result, err := r.Render(ctx, &sls.Input{Files: sls.In(snapshot), SaltEnv: "base", Path: "web/init.sls", SLS: "web", ID: id, Grains: grains})
//
// A template reaches its Input and nothing else: no file outside the tree, no network, no process. A file that would
// need them, or another renderer, goes to [Input.Python] or else fails by file, line and name. docs/templates.md has the lists.
package sls

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/jinja/py"
	"strait/internal/target"
	"strait/internal/textfile"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

// ErrLimit is wrapped by the error of a render that ran out of steps, memory or time.
var ErrLimit = py.ErrLimit

// A Renderer renders the files of one tenant, and must not be shared with another. It is safe for concurrent use.
type Renderer struct {
	// Turn, if set before the first use, is waited for by each render that is not remembered. The render then
	// calls done.
	Turn func(context.Context) (done func(), _ error)

	cfg     Config
	log     *zap.Logger
	keyring keyring
	cache   cache
}

// New returns a renderer, having read the keys in cfg.GPGKeyDir.
func New(cfg Config, log *zap.Logger) (*Renderer, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	r := &Renderer{cfg: cfg, log: log, cache: cache{limit: cmp.Or(int(cfg.CacheSize), defaultCacheSize)}}
	_, err := parsePipeline(r.pipeline())
	switch {
	case NeedsPython(err) && cfg.HasPython:
	case err != nil:
		return nil, config.KeyErrorf("renderer", "renderer: %w", WithPythonHint(err))
	}
	if r.keyring, err = loadKeyring(cfg.GPGKeyDir); err != nil {
		return nil, config.KeyErrorf("gpg_keydir", "gpg_keydir: %w", err)
	}
	inline, err := parseKeys(textfile.DecodePEM([]byte(cfg.GPGKeys)))
	if err == nil && len(inline) == 0 && cfg.GPGKeys != "" {
		err = errors.New("it must be what gpg --export-secret-keys --armor prints")
	}
	if err != nil {
		return nil, config.KeyErrorf("gpg_keys", "gpg_keys: %w", err)
	}
	r.keyring = append(r.keyring, inline...)
	return r, nil
}

// Fresh returns a renderer with the settings and keys of r, that remembers nothing yet.
func (r *Renderer) Fresh() *Renderer {
	return &Renderer{Turn: r.Turn, cfg: r.cfg, log: r.log, keyring: r.keyring, cache: cache{limit: r.cache.limit}}
}

// pipeline returns the renderers of a file that names none.
func (r *Renderer) pipeline() string { return cmp.Or(r.cfg.Pipeline, "jinja|yaml") }

// EndsWith reports whether a file that names no renderers goes through the given one last.
func (r *Renderer) EndsWith(name string) bool {
	stages := splitPipeline(r.pipeline())
	return stages[len(stages)-1] == name
}

// Input says what to render, and is all that the render can see. Nothing in it is changed.
type Input struct {
	Files   Files  // may be nil if Text is set
	SaltEnv string // the environment of the file, and of its imports
	Path    string // of the file in that environment; with Text, only its name in errors
	Text    []byte // if not nil, it is rendered in place of the file
	SLS     string // the dotted name that the file was asked for by; "" for a top file

	Pipeline string // if not "", it replaces Config.Pipeline
	Lines    bool   // whether Result.Line is wanted

	ID             string
	Grains, Pillar *value.Map
	// Opts is the template's opts, with id, minion_id, grains, test, __role and file_client added. Salt's functions look in it for
	// pillar_merge_lists and pillar_raise_on_missing.
	Opts *value.Map
	// Master, for a file of a pillar, lies beneath Opts. All the inputs of one Renderer that have it must have the same.
	Master   *MasterOptions
	Defaults *value.Map // more variables, from an include
	Groups   *target.Groups
	Mine     MineFunc // if nil, mine.get fails

	Functions map[string]Func // more functions of salt, by their dotted names
	Python    *Python         // if nil, a file that needs Python fails

	HasCore bool // the caller is inside another render, whose Turn this one uses

	// CheckPrints, if set, judges each text that is parsed from what a template printed. The result is not remembered.
	CheckPrints PrintCheck

	Budget *Budget // of the request, if it has many files; the render spends from it

	copies       *value.Map // the grains that functions have copied in earlier files; see grainsForFunctions
	copiesDiffer bool       // they may differ from Grains
}

// Files are the environments that a render can see.
type Files interface {
	Envs() []string
	Lookup(env, path string) (*tree.File, bool)
}

// In returns the files of a snapshot.
func In(s *tree.Snapshot) Files { return snapshot{s} }

type snapshot struct{ *tree.Snapshot }

func (s snapshot) Lookup(env, path string) (*tree.File, bool) { return s.Env(env).Lookup(path) }

// A MineFunc answers mine.get. tgt and fun are each a string or a list, as the template gave them.
type MineFunc func(ctx context.Context, tgt, fun any, tgtType string) (*value.Map, error)

// A Result is a rendered file. All that it refers to is shared, and must not be changed.
type Result struct {
	// Data is usually a *value.Map, as it is for an empty file. It is a string if no renderer parsed the text.
	Data any
	// Anchors are the maps that occur more than once in Data.
	Anchors []*value.Map
	// Aggregates are the paths of the maps and lists in Data that yamlex marked with !aggregate.
	Aggregates [][]any
	// Reads are the inputs that Data depends on, beside the file, its names and the defaults.
	Reads []Read
	// Repeatable is false if the same inputs may give other Data, which must then not be remembered.
	Repeatable bool

	path    string
	size    int // of Data, about, when written out
	lines   *yaml.Lines
	origins []origin // by line of the text that was parsed; nil if that was the file itself
	changed *Input   // the grains, pillar and opts that the template changed
	copied  []any    // the grains that its functions copied
	kept    *kept    // nil unless it is remembered
	need    *Error   // in the cache only: there is no data, because the file needs Python here
}

// An origin is a line of a file.
type origin struct {
	file string
	line int
}

// Line returns where the key or list item at path was written, if Input.Lines was set. An int in path is a list index.
func (r *Result) Line(path ...any) (file string, line int) {
	line = r.lines.At(path...)
	if 0 < line && line <= len(r.origins) {
		return r.origins[line-1].file, r.origins[line-1].line
	}
	return r.path, line
}

// Carry gives in the grains, pillar and opts as the template left them, and reports whether it changed any. In Salt,
// such a change shows in the files that are rendered after it for the same request.
func (r *Result) Carry(in *Input) bool {
	r.carryCopies(in)
	if r.changed == nil {
		return false
	}
	in.Grains = cmp.Or(r.changed.Grains, in.Grains)
	in.Pillar = cmp.Or(r.changed.Pillar, in.Pillar)
	in.Opts = cmp.Or(r.changed.Opts, in.Opts)
	return true
}

// An Error says where a render failed. File may be one that was imported. Line is 0 if the whole file is at fault.
type Error struct {
	File string
	Line int
	Err  error
}

// A readError is an [*Error] with the inputs that its render had read.
type readError struct {
	error
	reads []Read
}

func (e *readError) Unwrap() error { return e.error }

// ReadsOf returns the inputs that a render had read when it failed with err. Other inputs might not have made it fail.
func ReadsOf(err error) []Read {
	if e, ok := errors.AsType[*readError](err); ok {
		return e.reads
	}
	return nil
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Render renders a file, or returns what an earlier render gave that read the same inputs. Any error wraps an [*Error].
func (r *Renderer) Render(ctx context.Context, in *Input) (*Result, error) {
	result, err := r.result(ctx, in)
	switch {
	case err == nil && result.need != nil:
		result, err = r.withPython(ctx, in, result.need)
	case in.Python != nil && NeedsPython(err):
		result, err = r.withPython(ctx, in, located(err, in.Path))
	}
	if err != nil {
		return nil, err
	}
	if err := r.Reuse(in.Budget, result); err != nil {
		return nil, &Error{File: in.Path, Err: err}
	}
	return result, nil
}

func (r *Renderer) result(ctx context.Context, in *Input) (*Result, error) {
	file, err := in.source()
	if err != nil {
		return nil, err
	}
	if result := r.cache.cachedResult(file, in); result != nil {
		return result, nil
	}
	core := r.coreFor(in)
	if err := core.take(ctx); err != nil {
		return nil, &Error{File: in.Path, Err: err}
	}
	defer core.release()
	if core.turn != nil {
		if result := r.cache.cachedResult(file, in); result != nil { // from a render that was ahead of it
			return result, nil
		}
	}
	start := time.Now()
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	run := r.newRun(ctx, *in, file)
	run.core = core
	result, err := run.render()
	r.spend(in.Budget, time.Since(start))
	if err != nil {
		reads := run.readsSoFar()
		run.rememberNeed(in, err)
		return nil, &readError{err, reads}
	}
	if !result.Repeatable {
		return result, nil
	}
	return r.cache.remember(file, in, run.probes, result, run.layout), nil
}

func (r *Renderer) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.timeout(), fmt.Errorf("%w: the render takes more than %v", ErrLimit, r.timeout()))
}

// source returns the file to render, or nil if there is a text.
func (in *Input) source() (*tree.File, error) {
	if in.Text != nil {
		return nil, nil
	}
	if file := in.file(in.SaltEnv, in.Path); file != nil {
		return file, nil
	}
	return nil, &Error{File: in.Path, Err: missing(in.SaltEnv)}
}

func (in *Input) file(env, path string) *tree.File {
	if in.Files == nil {
		return nil
	}
	file, _ := in.Files.Lookup(env, path)
	return file
}
