package pillar

import (
	"context"
	"fmt"
	"slices"

	"strait/internal/sls"
	"strait/internal/top"
)

// Review looks over every top entry, whomever it matches, and every file that the entries lead to. It returns a
// warning, by file and line, for each that decides by a grain that is not trusted, names a missing sls, or calls what
// is not implemented, and for each mistake that Salt passes over. It runs no program.
//
// Templates are rendered for req.Minion, which may be made up, to find what they include and import. Whether they
// render is not reported: that is for Compile, with real minions.
func (c *Compiler) Review(ctx context.Context, req Request, trusts func(grain string) bool) ([]error, error) {
	job, err := c.begin(req)
	if err != nil {
		return nil, err
	}
	job.review = &review{compilation: job, trusts: trusts}
	job.rootsWalk().run(ctx, nil)
	for _, source := range c.externals {
		if git, ok := source.(gitPillar); ok {
			if _, err := git.data(ctx, job); err != nil {
				return nil, err
			}
		}
	}
	return distinct(job.result.Warnings), ctx.Err()
}

type review struct {
	*compilation
	trusts func(grain string) bool
}

func (r *review) untrusted(grain string) bool { return grain != "id" && !r.trusts(grain) }

func (r *review) entry(e *top.Entry, files top.Files, t *top.Top) {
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
	for _, ref := range e.SLS {
		if _, found := files.Find(ref.Name); !found && len(files.Glob(ref.Name)) == 0 && !t.IgnoresMissing(ref.Env, ref.Name) {
			r.warn(fmt.Errorf("%s: there is no sls %q, so a minion that matches gets no pillar", ref.Place, ref.Name))
		}
	}
}

const advice = "add it to trusted_grains if it guards a secret"

// template looks at a file's text and at its imports', and then at what its render read by a computed name. result is
// nil if the render failed.
func (r *review) template(ctx context.Context, in *sls.Input, result *sls.Result) {
	named, err := r.scan(ctx, *in, in.Path)
	if err != nil {
		r.warn(err)
	}
	if result == nil {
		return
	}
	for _, read := range result.Reads {
		if read.Kind == sls.Import {
			more, _ := r.scan(ctx, *in, read.Key) // it may be optional, or plain text
			named = append(named, more...)
		}
	}
	place := top.Place{Env: in.SaltEnv, Path: in.Path}
	for _, read := range result.Reads {
		switch {
		case read.Kind != sls.Grain:
		case read.Whole:
			r.warn(fmt.Errorf("%s: the template reads all the grains, also those that a minion can set for itself", place))
		case !slices.Contains(named, read.Key):
			r.grain(place, read.Key)
		}
	}
}

// scan returns the grains that a file names.
func (r *review) scan(ctx context.Context, in sls.Input, path string) (grains []string, err error) {
	in.Path = path
	scan, err := r.opts.Renderer.Scan(ctx, &in)
	if err != nil {
		return nil, err
	}
	for _, use := range scan.Grains {
		r.grain(top.Place{Env: in.SaltEnv, Path: path, Line: use.Line}, use.Name)
		grains = append(grains, use.Name)
	}
	for _, use := range scan.Unsupported {
		r.warn(fmt.Errorf("%s: %s is not implemented, so a minion that reaches this call gets no pillar",
			top.Place{Env: in.SaltEnv, Path: path, Line: use.Line}, use.Name))
	}
	return grains, nil
}

func (r *review) grain(at top.Place, name string) {
	if r.untrusted(name) {
		r.warn(fmt.Errorf("%s: the template reads the grain %q, which a minion can set for itself; %s", at, name, advice))
	}
}
