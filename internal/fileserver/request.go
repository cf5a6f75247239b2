package fileserver

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"strait/internal/policy"
	"strait/internal/target"
	"strait/internal/tree"
)

// A backend is a place that files come from. Each may answer differently for
// each minion. The file rules are applied above it.
type backend interface {
	// envs returns the environments that it may have files in.
	envs(ctx context.Context, r *request) ([]string, error)
	// find returns the file at a canonical path, or nil.
	find(ctx context.Context, r *request, env, path string) (*found, error)
	// list returns at least all that starts with prefix, or nil for nothing.
	list(ctx context.Context, r *request, env, prefix string) (*catalog, error)
	close()
}

// found is a file in a backend.
type found struct {
	content content
	url     string // of a mount
	aliases []tree.Name
	err     error // why it cannot be served
}

// origin says where the file is kept.
func (f *found) origin() string {
	if file, inTree := f.content.(stored); inTree {
		return file.Origin()
	}
	return f.url
}

// A request is one command of one minion, under one version of the policy.
type request struct {
	*Server
	minion Minion
	policy *policy.Policy // nil for an operator
	rights *policy.Rights // found when first needed
	failed map[*treeBackend]error
}

func (s *Server) unruled() *request {
	_, _ = s.policies.Current() // so that it knows its own file
	return &request{Server: s}
}

func (r *request) target() target.Minion {
	return target.Minion{ID: r.minion.ID, Grains: r.minion.Grains}
}

// wholeTarget is target with the untrusted grains too, for top files and groups.
func (r *request) wholeTarget(ctx context.Context) (m target.Minion, err error) {
	if m = r.target(); r.minion.AllGrains != nil {
		m.Grains, err = r.minion.AllGrains(ctx)
	}
	return m, err
}

// rules returns the rules that are enforced in env, or nil.
func (r *request) rules(env string) *policy.Rules {
	if r.policy == nil || r.policy.Auditing() {
		return nil
	}
	return r.policy.Rules(env)
}

func (r *request) ownRights() (policy.Rights, error) {
	if r.rights == nil {
		rights, err := r.policy.Rights(r.target())
		if err != nil {
			return "", err
		}
		r.rights = &rights
	}
	return *r.rights, nil
}

// open returns the content that the minion gets for a canonical path.
func (r *request) open(ctx context.Context, env, path string) (content, error) {
	verdict, err := r.judge(ctx, env, path)
	if err != nil {
		return nil, err
	}
	if verdict.refusal != nil {
		r.report(*verdict.refusal)
	}
	switch {
	case verdict.file == nil:
		return nil, ErrAbsent
	case verdict.file.err != nil:
		return nil, verdict.file.err
	case r.isOwnTop(path, verdict.file):
		return r.ownTop(ctx, env, path)
	}
	return verdict.file.content, nil
}

// A verdict is what became of a path, and why.
type verdict struct {
	file    *found // nil if it is absent or hidden
	hidden  *found // the first file that a rule kept back
	steps   []Step
	refusal *Refusal
}

func (r *request) judge(ctx context.Context, env, path string) (v verdict, err error) {
	if ignored, err := r.ignores.match(path); ignored || err != nil {
		return v, err
	}
	own, err := r.decide(env, path)
	if err != nil {
		return v, err
	}
	enforced := !r.policy.Auditing()
	refuse := func(step Step) {
		if v.refusal == nil {
			v.refusal = &Refusal{Minion: r.minion.ID, Env: env, Path: path, Decision: step.Decision, Audit: !enforced}
		}
	}
	v.steps = []Step{own}
	for _, b := range r.backends {
		if mount, ok := b.(*httpBackend); ok && !own.Allowed && enforced {
			if mount.holds(env, path) { // it is never asked for what is hidden
				refuse(own)
			}
			continue
		}
		file, err := b.find(ctx, r, env, path)
		if err != nil {
			return v, err
		}
		if file == nil {
			continue
		}
		v.steps = v.steps[:1]
		for _, alias := range file.aliases {
			step, err := r.decide(envOf(alias, env), alias.Path)
			if err != nil {
				return v, err
			}
			v.steps = append(v.steps, step)
		}
		against := slices.IndexFunc(v.steps, func(s Step) bool { return !s.Allowed })
		if against >= 0 {
			refuse(v.steps[against])
		}
		if against < 0 || !enforced {
			v.file = file
			break
		}
		if v.hidden == nil {
			v.hidden = file
		}
	}
	return v, nil
}

func (r *request) decide(env, path string) (Step, error) {
	decision, err := r.policy.Rules(env).Decide(r.target(), path)
	return Step{Env: env, Path: path, Decision: decision}, err
}

func envOf(alias tree.Name, own string) string {
	if alias.Env == "" {
		return own
	}
	return alias.Env
}

// eachSight visits what the minion can see of each backend's part of env.
func (r *request) eachSight(ctx context.Context, backends []backend, env, prefix string, visit func(v *sight, prefix string)) error {
	if !policy.ValidEnv(env) {
		return nil
	}
	prefix = strings.Trim(prefix, "/")
	var rights policy.Rights
	if rules := r.rules(env); rules != nil {
		var err error
		if rights, err = r.ownRights(); err != nil || !rules.Admit(rights) {
			return err
		}
	}
	for _, b := range backends {
		c, err := b.list(ctx, r, env, prefix)
		if err != nil {
			return err
		}
		if c != nil {
			visit(c.sightOf(r.minion.ID, rights), prefix)
		}
	}
	return nil
}

// eachListing is eachSight for an answer that must be complete. It fails if files that start with prefix may be missing.
func (r *request) eachListing(ctx context.Context, backends []backend, env, prefix string, visit func(v *sight, prefix string)) error {
	var incomplete error
	err := r.eachSight(ctx, backends, env, prefix, func(v *sight, prefix string) {
		for _, dir := range v.tree.Unknown() {
			ignored, _ := r.ignores.match(dir.Path) // the catalog was made with the same patterns
			overlaps := strings.HasPrefix(dir.Path, prefix) || strings.HasPrefix(prefix, dir.Path+"/")
			if dir.Path == "" || overlaps && !ignored {
				incomplete = dir.File.Err()
			}
		}
		if r.policy != nil {
			v.tree.MarkServed()
		}
		visit(v, prefix)
	})
	return cmp.Or(err, incomplete)
}

func (r *request) list(ctx context.Context, backends []backend, kind Kind, env, prefix string) ([]string, error) {
	paths, sorted := []string{}, true
	err := r.eachListing(ctx, backends, env, prefix, func(v *sight, prefix string) {
		sorted = sorted && len(paths) == 0
		for entry := range v.entries(prefix) {
			if kind == Files && !entry.Dir && !entry.LinkOnly || kind == Dirs && entry.Dir || kind == EmptyDirs && entry.Empty {
				paths = append(paths, entry.Path)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	if !sorted {
		slices.Sort(paths)
	}
	return slices.Compact(paths), nil
}

func (r *request) envs(ctx context.Context, backends []backend) ([]string, error) {
	visible := map[string]bool{}
	names := []string{}
	// Trees come last, and are asked first: they can often spare a mount the call.
	for _, b := range slices.Backward(backends) {
		envs, err := b.envs(ctx, r)
		if err != nil {
			return nil, err
		}
		for _, env := range envs {
			if visible[env] {
				continue
			}
			if visible[env], err = r.sees(ctx, b, env); err != nil {
				return nil, err
			}
			if visible[env] {
				names = append(names, env)
			}
		}
	}
	slices.Sort(names)
	return names, nil
}

// sees reports whether the minion can see env, which b has.
func (r *request) sees(ctx context.Context, b backend, env string) (visible bool, err error) {
	if _, isTree := b.(*treeBackend); isTree && (r.rules(env) == nil || env == tree.AnyEnv) {
		// Salt lists an empty environment too. A minion that is not told of
		// AnyEnv will run no state from those that it stands for.
		return true, nil
	}
	err = r.eachSight(ctx, []backend{b}, env, "", func(v *sight, _ string) { visible = v.any() || len(v.tree.Unknown()) > 0 })
	return visible, err
}
