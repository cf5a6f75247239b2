package master

import (
	"context"
	"time"
)

const (
	// Adding up a minion's rows is costly, so it is done once the minion has sent this part of what it may store, and
	// sooner the first time. That part is how far it can overshoot on each node.
	recountPart, firstCountPart = 16, 1024
	// recountFull is how soon a minion that has no room is looked at again.
	recountFull = 5 * time.Second
)

// checkAllowance refuses to store more for a minion that has its max_stored_bytes_per_minion, times slack. It is for
// reports and actions, of which a minion has one under way at a time.
func (t *live) checkAllowance(ctx context.Context, r *request, slack int64) error {
	stored, limit := &r.minion.Stored, t.Config().MaxStoredPerMinion
	step := int64(limit / recountPart)
	if stored.Counted == 0 {
		step = int64(limit / firstCountPart)
	}
	if stored.Since > step || stored.Bytes > int64(limit) && time.Since(time.UnixMicro(stored.Counted)) > recountFull {
		bytes, err := t.rows.StoredFor(ctx, r.minion.ID)
		if err != nil {
			return err
		}
		stored.Bytes, stored.Since, stored.Counted = bytes, 0, time.Now().UnixMicro()
	}
	if stored.Bytes > int64(limit)*slack {
		return refuse(overQuota, "the minion's returns, jobs and mine hold max_stored_bytes_per_minion, %v", limit)
	}
	return nil
}

// mayStore checks both the tenant's quota and the minion's.
func (t *live) mayStore(ctx context.Context, r *request, slack int64) error {
	if err := t.checkQuota(slack); err != nil {
		return err
	}
	return t.checkAllowance(ctx, r, slack)
}

// stores notes that a request may add to its minion's rows: twice its size, since a job repeats its return's arguments.
func (r *request) stores(more int) { r.minion.Stored.Since += int64(2*r.size + more) }
