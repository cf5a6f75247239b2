package fileserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// TrustedPillarKey is where states find the true values of trusted grains, since on the minion grains are its own word.
const TrustedPillarKey = "trusted_grains"

// isTop reports whether path is that of a state top which the master evaluates.
func (s *Server) isTop(path string) bool {
	return path == s.options.Top.Path() && (s.cfg.StateTopOnMaster == nil || *s.cfg.StateTopOnMaster)
}

// isOwnTop reports whether the minion gets its own top in place of file. One
// from a mount was made for the minion already.
func (s *Server) isOwnTop(path string, file *found) bool { return file.inTree() && s.isTop(path) }

func (f *found) inTree() bool {
	_, isStored := f.content.(stored)
	return isStored
}

// ownTop returns the minion's own version of the top file in env.
func (r *request) ownTop(ctx context.Context, env, path string) (content, error) {
	var text []byte
	err := r.evaluate(ctx, func(state top.State, req top.Request) (err error) {
		if _, ok := req.Snapshot.Env(env).Lookup(path); !ok || !req.MayUse(env) || !req.MayRead(env, path) {
			return tree.ErrChanged // removed since it was found; it must not pass for empty
		}
		text, err = state.Serve(ctx, req, env)
		return err
	})
	if isBroken(ctx, err) {
		text = top.FailingFile(env, err)
		r.reportBroken(err)
	} else if err != nil {
		return nil, fmt.Errorf("state top: %w", err)
	}
	return r.make(env, path, text, 0o644), nil
}

// isBroken reports whether err is a fault in a top file, which the minion is told of, since asking again would not help.
func isBroken(ctx context.Context, err error) bool {
	_, inFile := errors.AsType[*top.Error](err)
	return inFile && !errors.Is(err, tree.ErrChanged) && ctx.Err() == nil
}

func (r *request) reportBroken(err error) {
	if r.minion.TopFailed != nil {
		r.minion.TopFailed(err)
	}
}

// MasterTops returns the answer to _master_tops, which a minion asks in each state run that has read its top files.
// opts are the options that it sends, with the pillar of that run.
func (s *Server) MasterTops(ctx context.Context, m Minion, opts *value.Map) (*value.Map, error) {
	readsTop := opts != nil && s.isTop(top.Settings{StateTop: opts.Text("state_top")}.Path()) // state.top names another file
	if !readsTop && len(s.cfg.MasterTops) == 0 {
		return &value.Map{}, nil
	}
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	opts = r.withoutClaims(opts)
	states := &value.Map{}
	external, err := r.externalTops(ctx, opts)
	if err == nil && readsTop {
		states, err = r.statesOfRun(ctx, opts)
	}
	switch {
	case err == nil:
		return addExternal(states, external, value.Truth(opts.Get("master_tops_first"))), nil
	case !isBroken(ctx, err):
		return nil, err
	}
	r.reportBroken(err)
	envs, errEnvs := r.envs(ctx, r.backends)
	return top.FailingMatches(envs, err), errEnvs
}

// statesOfRun returns the states that the served top files have left out.
func (r *request) statesOfRun(ctx context.Context, opts *value.Map) (states *value.Map, err error) {
	err = retry(func() error {
		return r.evaluate(ctx, func(state top.State, req top.Request) (err error) {
			req.Opts, req.Minion.Pillar = opts, opts.Map("pillar")
			if env := opts.Get("state_top_saltenv"); value.Truth(env) {
				state.Settings.StateTopSaltenv = value.Str(env)
			}
			var saltenv string
			if env := opts.Get("saltenv"); value.Truth(env) {
				saltenv = value.Str(env)
			}
			states, err = state.MasterTops(ctx, req, saltenv)
			return err
		})
	})
	return states, err
}

// withoutClaims returns a minion's options with the true value, or none, wherever a trusted grain could be read from
// them: by config.get, or from the pillar.
func (r *request) withoutClaims(opts *value.Map) *value.Map {
	opts = opts.Copy()
	pillar := opts.Map("pillar").Copy()
	for _, name := range r.minion.TrustedNames {
		pillar.Delete(TrustedPillarKey)
		if opts.Delete(name); r.minion.Trusted.Has(name) {
			opts.Set(name, r.minion.Trusted.Get(name))
		}
	}
	if r.minion.Trusted.Len() > 0 {
		pillar.Set(TrustedPillarKey, r.minion.Trusted)
	}
	opts.Set("pillar", pillar)
	return opts
}

// StateTop returns what the state tops would give m in a highstate: in saltenv or, if that is empty, in its own.
func (s *Server) StateTop(ctx context.Context, m Minion, saltenv string) (outcome *top.Outcome, err error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	saltenv = cmp.Or(saltenv, m.SaltEnv)
	opts := value.MapOf("saltenv", orNone(saltenv), "pillarenv", orNone(m.PillarEnv))
	err = retry(func() error {
		return r.evaluate(ctx, func(state top.State, req top.Request) (err error) {
			req.Opts, req.NoRun = opts, true
			outcome, err = state.Highstate(ctx, req, saltenv)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	external, err := r.externalTops(ctx, opts)
	outcome.Matches = slices.Concat(outcome.Matches, external)
	return outcome, err
}

func orNone(env string) any {
	if env == "" {
		return nil
	}
	return env
}

// evaluate gives use the trees as the minion sees them.
func (r *request) evaluate(ctx context.Context, use func(top.State, top.Request) error) error {
	snapshot, err := r.Snapshot()
	if err != nil {
		return err
	}
	minion, err := r.wholeTarget(ctx)
	if err != nil {
		return err
	}
	sight := &topSight{request: r, visible: map[string]bool{}, readable: map[[2]string]bool{}}
	err = use(top.State{Settings: r.options.Top, Renderer: r.options.Renderer}, top.Request{
		Minion: minion, Trusted: r.minion.TrustedNames, Groups: r.policy.Groups(), Snapshot: snapshot, Mine: r.minion.Mine,
		MayUse:    func(env string) bool { return sight.mayUse(ctx, env) },
		MayRead:   func(env, path string) bool { return sight.mayRead(ctx, env, path) },
		List:      func(env string) ([]string, error) { return sight.listFiles(ctx, env) },
		OwnPillar: func() (*value.Map, error) { return r.pillar(ctx) },
	})
	return cmp.Or(sight.failure, err)
}

func (r *request) pillar(ctx context.Context) (*value.Map, error) {
	if r.minion.Pillar == nil {
		return &value.Map{}, nil
	}
	return r.minion.Pillar(ctx)
}

// A topSight tells the state top what one minion can see.
type topSight struct {
	*request
	visible  map[string]bool
	readable map[[2]string]bool
	failure  error // of a backend, which the top would take for something hidden
}

func (s *topSight) mayUse(ctx context.Context, env string) bool {
	if _, known := s.visible[env]; !known && s.failure == nil {
		s.visible[env], s.failure = s.seesEnv(ctx, env)
	}
	return s.visible[env]
}

// mayRead is false for a top file that a mount serves in place of the tree's.
func (s *topSight) mayRead(ctx context.Context, env, path string) bool {
	key := [2]string{env, path}
	if _, known := s.readable[key]; !known && s.failure == nil {
		var v verdict
		v, s.failure = s.judge(ctx, env, path)
		s.readable[key] = v.file != nil && (path != s.options.Top.Path() || v.file.inTree())
	}
	return s.readable[key]
}

func (s *topSight) listFiles(ctx context.Context, env string) ([]string, error) {
	paths, err := s.list(ctx, s.backends, Files, env, "")
	s.failure = cmp.Or(s.failure, err)
	return paths, err
}

func (r *request) seesEnv(ctx context.Context, env string) (bool, error) {
	for _, b := range slices.Backward(r.backends) {
		if visible, err := r.sees(ctx, b, env); visible || err != nil {
			return visible, err
		}
	}
	return false, nil
}

// overlay remembers the trees as one.
type overlay struct {
	mu    sync.Mutex
	parts []*tree.Snapshot
	whole *tree.Snapshot
}

// Snapshot returns the roots and git as one tree, under no rules. It is for the
// master's own use, such as checking states.
func (s *Server) Snapshot() (*tree.Snapshot, error) {
	var parts []*tree.Snapshot
	for _, b := range s.trees {
		snapshot, err := b.source.Current()
		if err != nil {
			return nil, err
		}
		parts = append(parts, snapshot)
	}
	o := &s.overlay
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.whole == nil || !slices.Equal(parts, o.parts) {
		o.parts = parts
		for _, b := range s.backends {
			if mount, ok := b.(*httpBackend); ok { // a top file may have a section for its environment
				parts = append(parts, tree.Empty(mount.Env))
			}
		}
		o.whole = tree.Overlay(parts...)
	}
	return o.whole, nil
}
