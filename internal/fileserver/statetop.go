package fileserver

import (
	"cmp"
	"context"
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
func (s *Server) isOwnTop(path string, file *found) bool {
	_, inTree := file.content.(stored)
	return inTree && s.isTop(path)
}

// ownTop returns the minion's own version of the top file in env.
func (r *request) ownTop(ctx context.Context, env, path string) (content, error) {
	var text []byte
	err := r.evaluate(ctx, func(state top.State, req top.Request) (err error) {
		if _, ok := req.Snapshot.Env(env).Lookup(path); !ok {
			return tree.ErrChanged // removed since it was found; it must not pass for empty
		}
		text, _, err = state.Serve(ctx, req, env)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("state top: %w", err)
	}
	return r.make(env, path, text, 0o644), nil
}

// StateTop returns what the state tops give m in a highstate: in saltenv, or in
// every environment if that is empty.
func (s *Server) StateTop(ctx context.Context, m Minion, saltenv string) (outcome *top.Outcome, err error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	err = retry(func() error {
		return r.evaluate(ctx, func(state top.State, req top.Request) (err error) {
			outcome, err = state.Highstate(ctx, req, saltenv)
			return err
		})
	})
	return outcome, err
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
	var failure error // of a backend, which the top would take for a hidden environment
	visible := map[string]bool{}
	mayUse := func(env string) bool {
		if _, known := visible[env]; !known && failure == nil {
			visible[env], failure = r.seesEnv(ctx, env)
		}
		return visible[env]
	}
	err = use(top.State{Settings: r.options.Top, Renderer: r.options.Renderer}, top.Request{
		Minion: minion, Groups: r.policy.Groups(), Snapshot: snapshot, MayUse: mayUse, Mine: r.minion.Mine,
		Pillar: func() (*value.Map, error) { return r.pillar(ctx) },
	})
	return cmp.Or(failure, err)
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
