package pillar

import (
	"cmp"
	"context"
	"errors"

	"strait/internal/attempts"
	"strait/internal/fileserver"
	"strait/internal/fleet/roster"
	"strait/internal/mine"
	"strait/internal/policy"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/trust"
	"strait/internal/turns"
	"strait/internal/value"
	"strait/internal/wire"
)

// A Service gives one tenant's minions their pillars. Around the [Compiler], it takes their grains, applies the policy,
// and learns their environments.
type Service struct {
	Compiler *Compiler
	Policy   func() (*policy.Policy, error)
	Rows     *store.Tenant
	Roster   *roster.Roster
	Trust    *trust.Service
	Mine     *mine.Service
	Turns    *turns.Tenant
	Log      *attempts.Log
	// AnswerPython returns what serves the Python in a minion's pillar, such as its saltutil.runner. It may be nil.
	AnswerPython func(minion string, depth int) Answer
}

// maxSchedule bounds the bytes of a pillar's schedule that are stored for each minion.
const maxSchedule = 256 << 10

// ErrorAnswer is all that a minion learns of a failure. The cause may quote the tree, so it goes to the log.
func ErrorAnswer(what string) *value.Map {
	return value.MapOf("_errors", []any{"Compiling the pillar " + what + ". The master's log has the details."})
}

// A Query is what a minion chooses about its pillar.
type Query struct {
	SaltEnv, PillarEnv string
	Override           *value.Map
	// AsGiven has [Service.Compile] take two empty environments to mean none. Otherwise they mean the minion's own.
	AsGiven bool
	// Depth is the number of renders and Python calls that the caller is inside. Those that wait for it hold the turns,
	// so above zero it waits for none.
	Depth int
}

// Serve answers a minion's _pillar. A fault in the tree is an answer, and no error.
func (s *Service) Serve(ctx context.Context, m *roster.Member, load *value.Map, to attempts.Reporter) (*value.Map, error) {
	if value.Truth(load.Get("ext")) {
		return nil, refusal.New(refusal.NotAllowed, "a minion may not name its own external pillar")
	}
	m.Rendering.Lock()
	defer m.Rendering.Unlock()
	asked := readMinionRequest(load)
	record, err := s.Rows.PillarRecord(ctx, m.ID)
	if err == nil && record.Evidence == store.NoEvidence {
		asked.previous, err = s.lastProcess(ctx, m.ID)
	}
	if err != nil {
		return nil, err
	}

	var result *Result
	stored := record
	known, errCompile := s.Trust.TakeGrains(ctx, m, load.Map("grains"), to, func(tx *store.Tx) (err error) {
		stored, err = updateRecord(tx, m.ID, asked.applyTo)
		return err
	})
	if errCompile == nil {
		record = stored
		result, errCompile = s.compile(ctx, known, Request{
			SaltEnv: asked.SaltEnv, PillarEnv: asked.PillarEnv, Override: load.Map("pillar_override"), ExtraData: load.Map("extra_minion_data"),
		})
	}
	update := func(record store.PillarRecord) store.PillarRecord {
		record = asked.applyTo(record)
		if errCompile == nil && record.Evidence != store.NoEvidence && record.Own == asked.Environments {
			record.Schedule = packSchedule(result.Data)
		}
		return record
	}
	if updated := update(record); !sameRecord(record, updated) {
		err := s.Roster.UpdateFor(ctx, m, func(tx *store.Tx) error {
			_, err := updateRecord(tx, m.ID, update)
			return err
		})
		if err != nil && updated.Own != record.Own {
			return nil, cmp.Or(errCompile, err) // or targets would go by the wrong pillar
		} else if err != nil {
			s.Log.Warn("pillar", "a minion's pillar request was answered, but not recorded", err)
		}
	}

	failures, inTree := errors.AsType[Failures](errCompile)
	switch {
	case errCompile == nil:
		return result.Answer, nil
	case !inTree:
		return nil, errCompile
	}
	to.Report(refusal.New(refusal.PillarFailed, "%w", failures))
	answer := &value.Map{}
	if result != nil {
		answer = result.Answer.Copy()
	}
	answer.Update(ErrorAnswer("failed"))
	return answer, nil
}

func (s *Service) lastProcess(ctx context.Context, id string) (int64, error) {
	claimed, err := s.Trust.Claimed(ctx, id)
	if !claimed.Has("pid") {
		return -1, err
	}
	return claimed.Int("pid"), err
}

// updateRecord changes a minion's record, and returns it as it is then stored.
func updateRecord(tx *store.Tx, id string, update func(store.PillarRecord) store.PillarRecord) (store.PillarRecord, error) {
	record, err := tx.PillarRecord(tx.Context(), id)
	if err != nil {
		return record, err
	}
	updated := update(record)
	if sameRecord(record, updated) {
		return record, nil
	}
	return updated, tx.PutPillarRecord(updated)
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

// KeepSchedule adds to a failed pillar the scheduled jobs that the minion last had. A minion drops each job that a new
// pillar lacks, and one that has lost its scheduled highstate never asks again.
func (s *Service) KeepSchedule(ctx context.Context, id string, failed *value.Map) (*value.Map, error) {
	record, err := s.Rows.PillarRecord(ctx, id)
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

// compile fails as [Compiler.Compile] does, with what it can still give. It adds to req all that the minion does not choose.
func (s *Service) compile(ctx context.Context, known *policy.Belief, req Request) (*Result, error) {
	minion := known.Minion()
	p, err := s.Policy()
	if err != nil {
		return nil, err
	}
	// A render holds a core, which those who have a turn may be waiting for. So its mine.get must not wait for a turn.
	if req.Depth == 0 {
		leave, err := s.Turns.Render(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
	}

	var undecided error
	req.Minion, req.Groups, req.Reserved, req.Mine = minion, p.Groups(), p.Reserves, s.Mine.ForTemplates(minion.ID, req.Depth+1)
	req.MayUse = func(env string) bool {
		decision, err := p.PillarEnv(minion, env)
		undecided = errors.Join(undecided, err)
		return decision.Allowed
	}
	if s.AnswerPython != nil {
		req.Answer = s.AnswerPython(minion.ID, req.Depth+1)
	}
	result, err := s.Compiler.Compile(ctx, req)
	if undecided != nil {
		return nil, undecided
	}
	if result != nil && known.Trusted.Len() > 0 {
		whole := *result
		whole.Data, whole.Answer = result.Data.Copy(), result.Answer.Copy()
		whole.Data.Set(fileserver.TrustedPillarKey, known.Trusted)
		whole.Answer.Set(fileserver.TrustedPillarKey, known.Trusted)
		result = &whole
	}
	return result, err
}

// ForMatching compiles a pillar for [fleet.Fleet] to match against. None is ever stored: cached, one takes microseconds.
func (s *Service) ForMatching(ctx context.Context, known *policy.Belief, envs store.Environments, depth int) (data *value.Map, broken bool, err error) {
	result, err := s.compile(ctx, known, Request{SaltEnv: envs.SaltEnv, PillarEnv: envs.PillarEnv, Depth: depth})
	if err != nil {
		_, broken = errors.AsType[Failures](err)
		return nil, broken, err
	}
	return result.Data, false, nil
}

// Compile compiles a minion's pillar as if it claimed the given grains or, if those are nil, the ones that it last did.
// It fails as [Compiler.Compile] does.
func (s *Service) Compile(ctx context.Context, id string, claimed *value.Map, q Query) (_ *Result, err error) {
	if claimed == nil {
		if claimed, err = s.Trust.Claimed(ctx, id); err != nil {
			return nil, err
		}
	}
	envs := store.Environments{SaltEnv: q.SaltEnv, PillarEnv: q.PillarEnv}
	if !q.AsGiven && envs == (store.Environments{}) {
		if envs, err = s.Environments(ctx, id); err != nil {
			return nil, err
		}
	}
	known, err := s.Trust.Evaluate(ctx, id, claimed)
	if err != nil {
		return nil, err
	}
	return s.compile(ctx, known, Request{SaltEnv: envs.SaltEnv, PillarEnv: envs.PillarEnv, Override: q.Override, Depth: q.Depth})
}
