package master

import (
	"context"
	"errors"

	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/value"
)

// trustedPillarKey is where states find the true values of trusted grains, since on the minion grains are its own word.
const trustedPillarKey = "trusted_grains"

// pillarError is all that a minion learns of a failure. The cause may quote the tree, so it goes to the log.
func pillarError(what string) *value.Map {
	return value.MapOf("_errors", []any{"Compiling the pillar " + what + ". The master's log has the details."})
}

// PillarOptions are what a minion chooses about its pillar.
type PillarOptions struct {
	SaltEnv, PillarEnv string
	Override           *value.Map
}

func (t *live) servePillar(ctx context.Context, r *request) (any, error) {
	if value.Truth(r.load.Get("ext")) {
		return nil, refuse(notAllowed, "a minion may not name its own external pillar")
	}
	r.minion.Rendering.Lock()
	defer r.minion.Rendering.Unlock()
	belief, err := t.takeGrains(ctx, r)
	if err != nil {
		return nil, err
	}
	env := func(key string) string {
		if name := r.load.Get(key); name != nil {
			return value.Str(name)
		}
		return ""
	}
	result, err := t.compile(ctx, belief, PillarOptions{env("saltenv"), env("pillarenv"), r.load.Map("pillar_override")})
	if failures, ok := errors.AsType[pillar.Failures](err); ok {
		r.conn.report(refuse(pillarFailed, "%w", failures))
		return pillarError("failed"), nil
	}
	if err != nil {
		return nil, err
	}
	return result.Answer, nil
}

// sealPillar costs an RSA signature, so it takes a turn like a sign-in. If it gets none, there is no answer.
func (t *live) sealPillar(ctx context.Context, r *request, data *value.Map) (any, error) {
	ctx, leave, err := t.enterToCompute(ctx, t.server.renders, t.Config().MaxRenders)
	if err != nil {
		return nil, err
	}
	defer leave()
	master, errMaster := t.Master(ctx)
	key, errKey := r.minion.RSA()
	if err := errors.Join(errMaster, errKey); err != nil {
		return nil, refuse(unavailable, "%w", err)
	}
	return master.SealPillar(key, r.suite, r.load.Text("nonce"), data)
}

// rendering marks the context of a render, which has its turn already when its mine.get needs other minions' pillars.
type rendering struct{}

func (t *live) compile(ctx context.Context, belief *policy.Belief, o PillarOptions) (*pillar.Result, error) {
	s, minion := t.setup.Load(), belief.Minion()
	p, err := s.policy.Current()
	if err != nil {
		return nil, err
	}
	depth, _ := ctx.Value(rendering{}).(int)
	// A state top's mine.get comes here with a core, which those who have places at this gate may be waiting for.
	if depth == 0 && ctx.Value(computing{}) == nil {
		leave, err := t.enter(ctx, t.server.renders, s.MaxRenders)
		if err != nil {
			return nil, err
		}
		defer leave()
	}

	var undecided error
	result, err := s.pillar.Compile(context.WithValue(ctx, rendering{}, depth+1), pillar.Request{
		Minion: minion, Groups: p.Groups(), SaltEnv: o.SaltEnv, PillarEnv: o.PillarEnv, Override: o.Override,
		MayUse: func(env string) bool {
			decision, err := p.PillarEnv(minion, env)
			undecided = errors.Join(undecided, err)
			return decision.Allowed
		},
		Mine: func(ctx context.Context, tgt, fun any, kind string) (*value.Map, error) {
			return t.mine(ctx, minion.ID, tgt, fun, kind)
		},
	})
	if err != nil {
		return nil, err
	}
	if undecided != nil {
		return nil, undecided
	}
	if belief.Trusted.Len() > 0 {
		whole := *result
		whole.Data, whole.Answer = result.Data.Copy(), result.Answer.Copy()
		whole.Data.Set(trustedPillarKey, belief.Trusted)
		whole.Answer.Set(trustedPillarKey, belief.Trusted)
		result = &whole
	}
	return result, nil
}

// pillarData returns a minion's pillar for matching against. None is ever stored: warm, one takes microseconds.
func (t *live) pillarData(ctx context.Context, id string) (*value.Map, error) {
	result, err := t.Pillar(ctx, id, nil, PillarOptions{})
	if err != nil {
		return nil, err
	}
	return result.Data, nil
}

// Pillar compiles a minion's pillar as if it claimed the given grains or, if those are nil, the ones that it last did.
func (t *Tenant) Pillar(ctx context.Context, id string, claimed *value.Map, o PillarOptions) (*pillar.Result, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	if claimed == nil {
		if claimed, err = t.Claimed(ctx, id); err != nil {
			return nil, err
		}
	}
	belief, err := l.believe(ctx, id, claimed)
	if err != nil {
		return nil, err
	}
	return l.compile(ctx, belief, o)
}
