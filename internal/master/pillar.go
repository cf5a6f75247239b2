package master

import (
	"cmp"
	"context"
	"errors"

	"strait/internal/fileserver"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxSchedule bounds the bytes of a pillar's schedule that are stored for each minion.
const maxSchedule = 256 << 10

// pillarError is all that a minion learns of a failure. The cause may quote the tree, so it goes to the log.
func pillarError(what string) *value.Map {
	return value.MapOf("_errors", []any{"Compiling the pillar " + what + ". The master's log has the details."})
}

// PillarOptions are what a minion chooses about its pillar.
type PillarOptions struct {
	SaltEnv, PillarEnv string
	Override           *value.Map
	// AsGiven has [Tenant.Pillar] take two empty environments to mean none. Otherwise they mean the minion's own.
	AsGiven bool
}

func optionsFor(envs store.Environments) PillarOptions {
	return PillarOptions{SaltEnv: envs.SaltEnv, PillarEnv: envs.PillarEnv, AsGiven: true}
}

func (t *live) servePillar(ctx context.Context, r *request) (any, error) {
	if value.Truth(r.load.Get("ext")) {
		return nil, refuse(notAllowed, "a minion may not name its own external pillar")
	}
	r.minion.Rendering.Lock()
	defer r.minion.Rendering.Unlock()
	asked := readPillarRequest(r.load)
	record, err := t.rows.PillarRecord(ctx, r.minion.ID)
	if err == nil && record.Evidence == store.NoEvidence {
		asked.previous, err = t.lastProcess(ctx, r.minion.ID)
	}
	if err != nil {
		return nil, err
	}

	result, errCompile := t.compileAsAsked(ctx, r, asked)
	update := func(record store.PillarRecord) store.PillarRecord {
		record = asked.applyTo(record)
		if errCompile == nil && record.Evidence != store.NoEvidence && record.Own == asked.Environments {
			record.Schedule = packSchedule(result.Data)
		}
		return record
	}
	if updated := update(record); !sameRecord(record, updated) {
		if err := t.updatePillarRecord(ctx, r, update); err != nil && updated.Own != record.Own {
			return nil, cmp.Or(errCompile, err) // or targets would go by the wrong pillar
		} else if err != nil {
			t.warn("pillar", "a minion's pillar request was answered, but not recorded", err)
		}
	}

	failures, inTree := errors.AsType[pillar.Failures](errCompile)
	switch {
	case errCompile == nil:
		return result.Answer, nil
	case !inTree:
		return nil, errCompile
	}
	r.conn.report(refuse(pillarFailed, "%w", failures))
	answer := &value.Map{}
	if result != nil {
		answer = result.Answer.Copy()
	}
	answer.Update(pillarError("failed"))
	return answer, nil
}

func (t *live) lastProcess(ctx context.Context, id string) (int64, error) {
	claimed, err := t.Claimed(ctx, id)
	if !claimed.Has("pid") {
		return -1, err
	}
	return claimed.Int("pid"), err
}

func (t *live) compileAsAsked(ctx context.Context, r *request, asked pillarRequest) (*pillar.Result, error) {
	belief, err := t.takeGrains(ctx, r)
	if err != nil {
		return nil, err
	}
	o := optionsFor(asked.Environments)
	o.Override = r.load.Map("pillar_override")
	return t.compile(ctx, belief, o)
}

func (t *live) updatePillarRecord(ctx context.Context, r *request, update func(store.PillarRecord) store.PillarRecord) error {
	return t.updateFor(ctx, r.minion, func(tx *store.Tx) error {
		record, err := tx.PillarRecord(tx.Context(), r.minion.ID)
		if err != nil {
			return err
		}
		return tx.PutPillarRecord(update(record))
	})
}

// packSchedule returns a pillar's schedule as it is stored, or nil if there is none or it is too large.
func packSchedule(data *value.Map) []byte {
	if data.Map("schedule").Len() == 0 {
		return nil
	}
	if packed := wire.Marshal(data.Map("schedule")); len(packed) <= maxSchedule {
		return packed
	}
	return nil
}

// keepSchedule adds to a failed pillar the scheduled jobs that the minion last had. A minion drops each job that a new
// pillar lacks, and one that has lost its scheduled highstate never asks again.
func (t *live) keepSchedule(ctx context.Context, id string, failed *value.Map) (*value.Map, error) {
	record, err := t.rows.PillarRecord(ctx, id)
	if err != nil || len(record.Schedule) == 0 {
		return failed, err
	}
	schedule, err := wire.UnmarshalMap(record.Schedule)
	if err != nil {
		return failed, err
	}
	schedule.Update(failed.Map("schedule"))
	failed = failed.Copy()
	failed.Set("schedule", schedule)
	return failed, nil
}

// sealPillar costs an RSA signature, so it takes a turn like a sign-in. If it gets none, there is no answer.
func (t *live) sealPillar(ctx context.Context, r *request, data *value.Map) (any, error) {
	if data.Has("_errors") {
		var err error
		if data, err = t.keepSchedule(ctx, r.minion.ID, data); err != nil && isRefresh(r.load) {
			return nil, nil // a refresh that gets no answer leaves the minion the pillar that it has
		}
	}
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

// compile fails as [pillar.Compiler.Compile] does, with what it can still give.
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
		Minion: minion, Groups: p.Groups(), Reserved: p.Reserves, SaltEnv: o.SaltEnv, PillarEnv: o.PillarEnv, Override: o.Override,
		MayUse: func(env string) bool {
			decision, err := p.PillarEnv(minion, env)
			undecided = errors.Join(undecided, err)
			return decision.Allowed
		},
		Mine: func(ctx context.Context, tgt, fun any, kind string) (*value.Map, error) {
			return t.mine(ctx, minion.ID, tgt, fun, kind)
		},
	})
	if undecided != nil {
		return nil, undecided
	}
	if result != nil && belief.Trusted.Len() > 0 {
		whole := *result
		whole.Data, whole.Answer = result.Data.Copy(), result.Answer.Copy()
		whole.Data.Set(fileserver.TrustedPillarKey, belief.Trusted)
		whole.Answer.Set(fileserver.TrustedPillarKey, belief.Trusted)
		result = &whole
	}
	return result, err
}

// pillarData returns a minion's own pillar for matching against. None is ever stored: warm, one takes microseconds.
func (t *live) pillarData(ctx context.Context, id string) (*value.Map, error) {
	result, err := t.Pillar(ctx, id, nil, PillarOptions{})
	if err != nil {
		return nil, err
	}
	return result.Data, nil
}

// Pillar compiles a minion's pillar as if it claimed the given grains or, if those are nil, the ones that it last did.
// It fails as [pillar.Compiler.Compile] does.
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
	if !o.AsGiven && o.SaltEnv == "" && o.PillarEnv == "" {
		own, err := t.Environments(ctx, id)
		if err != nil {
			return nil, err
		}
		o.SaltEnv, o.PillarEnv = own.SaltEnv, own.PillarEnv
	}
	belief, err := l.believe(ctx, id, claimed)
	if err != nil {
		return nil, err
	}
	return l.compile(ctx, belief, o)
}
