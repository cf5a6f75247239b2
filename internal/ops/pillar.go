package ops

import (
	"context"
	"errors"

	"strait/internal/acl"
	"strait/internal/pillar"
	"strait/internal/refusal"
	"strait/internal/value"
)

// PillarDetails compiles a minion's pillar, and returns [pillar.Result.Details]. A failure has Python's tracebacks.
func (r Review) PillarDetails(ctx context.Context, id string, envs pillar.Query) (*value.Map, error) {
	op, err := r.caller.begin(ctx, holds(acl.Pillar, id))
	if err != nil {
		return nil, err
	}
	result, err := readPillar(op, id, nil, envs)
	if failures, ok := errors.AsType[pillar.Failures](err); ok {
		return nil, refusal.New(refusal.PillarFailed, "%w", failures.WithTracebacks())
	} else if err != nil {
		return nil, err
	}
	return result.Details(), nil
}
