package publish

import (
	"context"

	"strait/internal/jobs"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// StartOnMaster stores a call of a runner or of the wheel as a job, with its audit record. See [jobs.Service.StartCall].
func (s *Service) StartOnMaster(ctx, parent context.Context, call Call, record store.Record) (*jobs.Call, context.Context, error) {
	if err := s.Quota.CheckTenant(quota.Strict); err != nil {
		return nil, nil, err
	}
	if err := s.Store.CheckSpace(ctx); err != nil {
		return nil, nil, err
	}
	load := value.MapOf("fun", call.Fun, "arg", call.Arg, "user", call.User)
	call.Cause.Mark(load)
	if _, err := wire.Unmarshal(wire.Marshal(load)); err != nil { // every listing of jobs would fail
		return nil, nil, refusal.Invalidf("the job cannot be stored: %w", err)
	}
	record.Actor, record.Detail = call.User, call.Cause.Explain(record.Detail)
	return s.Jobs.StartCall(ctx, parent, jobs.Request{Load: load, Audit: &record, Alongside: call.Alongside})
}
