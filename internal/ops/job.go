package ops

import (
	"errors"
	"fmt"

	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// An Outcome is how far a job has come on one minion.
type Outcome struct {
	Minion string
	State  client.JobState
	// JID is empty for a minion that the job was not sent to. Reason says why, if it is Missing or Skipped.
	JID, Reason string
	// Result has Salt's fields, such as return, retcode and out. It is nil unless the minion has returned.
	Result *value.Map
	// Failed is set in a stored job, and Withheld by [StoredJob.ForDisplay].
	Failed, Withheld bool

	op *operation
}

// Keep returns the part that pick makes of the result. Once an answer has outgrown what held allows, it returns a
// value.Deferred instead, which reads the result again when the answer is written.
func (o Outcome) Keep(held *wire.Holder, pick func(result *value.Map) any) any {
	if part := pick(o.Result); held.Fits(part) {
		return part
	}
	op, jid, minion := o.op, o.JID, o.Minion // and not o, which holds the result
	return value.Deferred(func() (any, error) {
		result, err := op.result(jid, minion)
		if errors.Is(err, store.ErrNotFound) || err == nil && result == nil {
			return nil, fmt.Errorf("the job %s expired while it was being read, and is %w", jid, store.ErrNotFound)
		}
		return pick(result), err
	})
}

func (op *operation) result(jid, minion string) (*value.Map, error) {
	serial, err := jobs.Serial(jid)
	if err != nil {
		return nil, err
	}
	result, err := op.rows().Result(op.ctx, serial, minion)
	return op.redactPillar(result), err
}
