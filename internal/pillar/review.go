package pillar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/notimplemented"
	"strait/internal/sls"
	"strait/internal/top"
)

// Review looks over every top entry, whomever it matches, and every file that the entries lead to. It returns a
// warning, by file and line, for each that decides by a grain that is not trusted, calls what is not implemented, or
// would fail whoever matched it (that one is a [Failures]), and for each mistake that Salt passes over. It runs no
// external source. The result's Python lists what needs Python.
//
// Templates are rendered for req.Minion, which may be made up, to find what they include and import. A failure that
// another minion might not meet is left for Compile to find.
func (c *Compiler) Review(ctx context.Context, req Request, trusts func(grain string) bool) (*Result, error) {
	job, err := c.begin(req)
	if err != nil {
		return nil, err
	}
	job.review = &review{compilation: job, trusts: trusts}
	job.input.Budget = nil // no minion gets every file
	job.rootsWalk().run(ctx, nil)
	for i, source := range c.externals {
		if job.isInPython(i) {
			job.notePython(job.nameOfSource(i))
		}
		if git, ok := source.(gitPillar); ok {
			if _, err := git.data(ctx, job); err != nil {
				return nil, err
			}
		}
	}
	failures := slices.DeleteFunc(job.failures, func(err error) bool {
		return req.Minion.ID != "" && strings.Contains(err.Error(), req.Minion.ID) // such as a missing file of its own
	})
	for _, failure := range failures {
		job.warn(Failures{failure})
	}
	return &Result{Warnings: distinct(job.result.Warnings), Python: job.result.Python}, ctx.Err()
}

type review struct {
	*compilation
	trusts func(grain string) bool
}

func (r *review) untrusted(grain string) bool { return grain != "id" && !r.trusts(grain) }

func (r *review) entry(e *top.Entry) {
	facts := e.Facts()
	for _, grain := range facts.Grains {
		if r.untrusted(grain) {
			r.warn(fmt.Errorf("%s: target %.60q decides by the grain %q, which a minion can set for itself; %s", e.Place, e.Key, grain, advice))
		}
	}
	if facts.Address && (r.untrusted("ipv4") || r.untrusted("ipv6")) {
		r.warn(fmt.Errorf("%s: target %.60q decides by the ipv4 or ipv6 grain, which a minion can set for itself", e.Place, e.Key))
	}
	if facts.Pillar && !r.cfg.Layers && !r.cfg.ExtPillarFirst {
		r.warn(fmt.Errorf("%s: target %.60q looks at pillar, which is empty here without pillar_layers or ext_pillar_first", e.Place, e.Key))
	}
}

const advice = "add it to trusted_grains if it guards a secret"

// render renders a file, and looks it over. A failure that may be due to who the minion is, or that has a warning of
// its own, counts as an empty file.
func (r *review) render(ctx context.Context, in *sls.Input) (*sls.Result, error) {
	scan, err := r.scan(ctx, *in, in.Path)
	if err != nil {
		return nil, err
	}
	result, err := r.opts.Renderer.Render(ctx, in)
	if err == nil {
		r.reads(ctx, in, scan.Grains, result)
		return result, nil
	}
	if _, inPython := errors.AsType[pythonFile](err); inPython {
		return r.pythonFailed(err)
	}
	failure, _ := errors.AsType[*sls.Error](err)
	inImport := failure != nil && failure.File != in.Path
	if len(scan.Grains)+len(scan.Unsupported) == 0 && !inImport && !r.cfg.Layers && !r.cfg.ExtPillarFirst {
		return nil, err
	}
	if inImport {
		_, _ = r.scan(ctx, *in, failure.File) // for its warnings
	}
	if in.SLS == "" {
		r.warn(fmt.Errorf("%w; so this top file was looked over only as real minions render it", err))
	}
	return &sls.Result{}, nil
}

// pythonFailed takes a file that fails in Python for an empty one, unless it would fail for every minion. What Python
// reads of the minion is not known.
func (r *review) pythonFailed(err error) (*sls.Result, error) {
	if IsCertain(err) {
		return nil, err
	}
	if r.Minion.Grains.Len() <= 1 { // a real minion's failures are left for Compile to find
		r.warn(fmt.Errorf("%w; this may be only because the file was tried for a minion without grains", err))
	}
	return &sls.Result{}, nil
}

// reads looks at what a render imported, and at the grains that it read by a computed name.
func (r *review) reads(ctx context.Context, in *sls.Input, named []sls.Use, result *sls.Result) {
	for _, read := range result.Reads {
		if read.Kind == sls.Import {
			if scan, err := r.scan(ctx, *in, read.Key); err == nil { // it may be optional, or plain text
				named = slices.Concat(named, scan.Grains)
			}
		}
	}
	place := top.Place{Env: in.SaltEnv, Path: in.Path}
	for _, read := range result.Reads {
		switch {
		case read.Kind != sls.Grain:
		case read.Whole:
			r.warn(fmt.Errorf("%s: the template reads all the grains, also those that a minion can set for itself", place))
		case !slices.ContainsFunc(named, func(use sls.Use) bool { return use.Name == read.Key }):
			r.grain(place, read.Key)
		}
	}
}

// scan warns of what the text of a file shows.
func (r *review) scan(ctx context.Context, in sls.Input, path string) (*sls.Scan, error) {
	in.Path = path
	scan, err := r.opts.Renderer.Scan(ctx, &in)
	if in.Python != nil && sls.NeedsPython(err) {
		return &sls.Scan{}, nil
	} else if err != nil {
		return nil, err
	}
	for _, use := range scan.Grains {
		r.grain(top.Place{Env: in.SaltEnv, Path: path, Line: use.Line}, use.Name)
	}
	for _, use := range scan.Unsupported {
		place := top.Place{Env: in.SaltEnv, Path: path, Line: use.Line}
		if in.Python == nil {
			r.warn(r.withHint(notimplemented.Errorf("%s: %s is not implemented, so a minion that reaches this call gets no pillar", place, use.Name)))
		} else if use == scan.Unsupported[0] {
			r.notePython(place.String())
		}
	}
	return scan, nil
}

func (r *review) grain(at top.Place, name string) {
	if r.untrusted(name) {
		r.warn(fmt.Errorf("%s: the template reads the grain %q, which a minion can set for itself; %s", at, name, advice))
	}
}
