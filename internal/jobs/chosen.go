package jobs

import (
	"context"
	"errors"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
)

const (
	// maxChosenAge and maxChosenLead bound how far the time in a caller's jid may be behind the master's clock, and ahead.
	maxChosenAge  = time.Hour
	maxChosenLead = 5 * time.Second
)

// ChosenSerial returns the serial for a jid that a caller has chosen. Jobs are kept for keep or, if that is zero, for
// ever. The jid must be so recent that an earlier job with it would still be stored, so that no job runs twice. It waits
// for one that is a little ahead, since the master's own jids must stay clear of it.
func ChosenSerial(ctx context.Context, jid string, keep time.Duration) (int64, error) {
	serial, err := Serial(jid)
	if err != nil || JID(serial) != jid {
		return 0, refusal.Invalidf("a jid is a time in UTC of 20 digits, such as %s, and not %.40q", JID(time.Now().UnixMicro()), jid)
	}
	oldest := maxChosenAge
	if keep > 0 {
		oldest = min(oldest, keep/2)
	}
	lead := time.Until(time.UnixMicro(serial))
	if lead < -oldest || lead > maxChosenLead {
		return 0, refusal.Invalidf("the jid %s must be a time in UTC within the last %v; the master's is %s", jid, oldest, JID(time.Now().UnixMicro()))
	}
	select {
	case <-time.After(lead + time.Microsecond):
		return serial, nil
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// checkFree refuses a chosen serial that a job or a group has. Zero is none.
func checkFree(tx *store.Tx, serial int64) error {
	if serial == 0 {
		return nil
	}
	_, err := readDelivery(tx.Context(), tx.View, serial)
	if err == nil {
		return refusal.New(refusal.Conflict, "the jid %s is in use, so the job was not started", JID(serial))
	} else if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// sendAsGroup has a job with a chosen serial sent under the next one, since a minion drops a serial below its last.
func sendAsGroup(tx *store.Tx, job store.Job, minions []string, holdUntil time.Time) (*delivery, error) {
	group, err := tx.AddGroup(job.Serial, minions, holdUntil)
	return new(groupDelivery(job, group)), err
}
