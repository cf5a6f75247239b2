package store

import (
	"context"
	"iter"
	"slices"

	"strait/internal/value"
	"strait/internal/wire"
)

// A JobState is how far a job has come on one minion.
type JobState string

// A job moves from Offline to Sent, and from there to Returned or Lost. A return is taken in any state.
const (
	Offline  JobState = "offline"
	Sent     JobState = "sent"
	Returned JobState = "returned"
	Lost     JobState = "lost"
)

// In a batch, a minion is Waiting until its group starts, and then Offline. It is Cancelled if the batch halts before that,
// and Skipped if its key is deleted or replaced.
const (
	Waiting   JobState = "waiting"
	Cancelled JobState = "cancelled"
	Skipped   JobState = "skipped"
)

// A Target is one minion's part in a job.
type Target struct {
	Minion string
	State  JobState
	Failed bool
}

// Targets yields the minions of a job, without their returns.
func (v View) Targets(ctx context.Context, serial int64) iter.Seq2[Target, error] {
	return paged(func(after Target) ([]Target, error) {
		return all(ctx, v.sql, func(t *Target) []any { return []any{&t.Minion, &t.State, &t.Failed} }, `
			SELECT minion, state, failed FROM targets
			WHERE tenant = $1 AND serial = $2 AND minion > $3 ORDER BY minion LIMIT $4`,
			v.tenant, serial, after.Minion, 4*pageSize)
	})
}

// Result returns what a minion returned for a job: nil if nothing yet, and ErrNotFound if it is not a target.
func (v View) Result(ctx context.Context, serial int64, minion string) (*value.Map, error) {
	stored, err := one(ctx, v.sql, column[[]byte],
		`SELECT result FROM targets WHERE tenant = $1 AND serial = $2 AND minion = $3`, v.tenant, serial, minion)
	if err != nil {
		return nil, err
	}
	return v.openMap(ctx, inReturns, stored)
}

// smallBlob is the size up to which jobs and returns are read many at a time.
const smallBlob = 16 << 10

// Results is Result for many minions, in the order given.
func (v View) Results(ctx context.Context, serial int64, minions []string) iter.Seq2[*value.Map, error] {
	type row struct {
		minion string
		result []byte
	}
	return func(yield func(*value.Map, error) bool) {
		const fixed = 3
		for these, args := range v.sql.among(ofJob, minions, v.tenant, serial, smallBlob) {
			rows, err := all(ctx, v.sql, func(r *row) []any { return []any{&r.minion, &r.result} },
				`SELECT minion, result FROM targets WHERE length(result) <= $3 AND `+these, args...)
			for _, minion := range args[fixed:] {
				var result *value.Map
				if i := slices.IndexFunc(rows, func(r row) bool { return r.minion == minion }); i >= 0 {
					result, err = v.openMap(ctx, inReturns, rows[i].result)
				} else if err == nil {
					result, err = v.Result(ctx, serial, value.Str(minion))
				}
				if !yield(result, err) || err != nil {
					return
				}
			}
		}
	}
}

// Move changes the state of those minions that are in state from, and returns them.
func (tx *Tx) Move(serial int64, minions []string, from, to JobState) (moved []string, err error) {
	for these, args := range tx.sql.among(ofJob, minions, tx.tenant, serial, string(from), string(to)) {
		// IS TRUE keeps PostgreSQL from the index targets_stalled, by which it would read the whole job for each chunk.
		some, err := all(tx.ctx, tx.sql, column[string], `UPDATE targets SET state = $4 WHERE (state = $3) IS TRUE AND `+these+` RETURNING minion`, args...)
		if err != nil {
			return nil, err
		}
		moved, tx.wrote = append(moved, some...), true
	}
	return moved, nil
}

const putResult = `UPDATE targets SET state = 'returned', failed = $4, result = $5
	WHERE tenant = $1 AND serial = $2 AND minion = $3 AND state <> 'returned'`

// PutResult stores a minion's return. It reports false, and stores nothing, if the minion is not a target of the job
// or has returned before.
func (tx *Tx) PutResult(serial int64, minion string, result wire.Packed, failed bool) (bool, error) {
	sealed, err := tx.sealRedacted(inReturns, result)
	if err != nil {
		return false, err
	}
	rows, err := tx.exec(putResult, tx.tenant, serial, minion, failed, sealed)
	if rows > 0 {
		tx.noteResult(serial, minion, sealed, failed)
	}
	return rows > 0, err
}

// PutResult is [Tx.PutResult] as an update of its own. Those that come together share a round trip to the database.
func (t *Tenant) PutResult(ctx context.Context, serial int64, minion string, result wire.Packed, failed bool) (stored bool, err error) {
	var sealed []byte
	err = t.store.writer.do(&update{
		ctx: ctx, view: t.View, size: len(result),
		first: func(tx *Tx) (_ statement, err error) {
			sealed, err = tx.sealRedacted(inReturns, result)
			return statement{putResult, []any{t.tenant, serial, minion, failed, sealed}}, err
		},
		change: func(tx *Tx) error {
			if stored = tx.wrote; stored {
				tx.noteResult(serial, minion, sealed, failed)
			}
			return nil
		},
	})
	return stored && err == nil, err
}

func (tx *Tx) noteResult(serial int64, minion string, stored []byte, failed bool) {
	tx.grown += int64(len(stored))
	tx.note(Change{Kind: ReturnAdded, Serial: serial, Minion: minion, failed: failed})
}

// JobState returns how far a job has come on one minion, or ErrNotFound if it is not a target.
func (v View) JobState(ctx context.Context, serial int64, minion string) (JobState, error) {
	return one(ctx, v.sql, column[JobState],
		`SELECT state FROM targets WHERE tenant = $1 AND serial = $2 AND minion = $3`, v.tenant, serial, minion)
}
