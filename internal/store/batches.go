package store

import (
	"context"
	"strings"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Halt is why a batch starts no more groups. The values are stored; Stopped and FailedHard are Salt's.
type Halt string

// The halts, and what the Cause of each is.
const (
	Stopped     Halt = "stop"        // the user
	FailedHard  Halt = "failhard"    // the minion that failed
	Refused     Halt = "refused"     // why its starter may not go on
	Interrupted Halt = "interrupted" // what came between
)

// A Batch is how far a job that runs on a few minions at a time has come.
type Batch struct {
	Tenant string
	Serial int64 // of the job
	// Starter says whose rights each group needs. The store does not look into it.
	Starter    *value.Map
	Halt       Halt
	Cause      string
	Progressed time.Time
	// Driver may start groups until LeaseUntil, and after that until another takes the lease.
	Driver     string
	LeaseUntil time.Time
}

// Ended reports whether no group will start, and none is waited for.
func (b Batch) Ended() bool { return b.LeaseUntil.IsZero() }

const batchColumns = `SELECT tenant, serial, starter, halt, cause, progressed, driver, COALESCE(lease_until, 0) FROM batches `

func batchFields(b *Batch) []any {
	return []any{&b.Tenant, &b.Serial, mapIn{&b.Starter}, &b.Halt, &b.Cause, timeIn{&b.Progressed}, &b.Driver, timeIn{&b.LeaseUntil}}
}

// AddBatch makes a batch of a job that has just been added, with a lease that is free.
func (tx *Tx) AddBatch(serial int64, starter *value.Map) error {
	return tx.run(`INSERT INTO batches VALUES ($1, $2, $3, '', '', $4, '', $4)`, tx.tenant, serial, wire.Marshal(starter), micros(time.Now()))
}

// Batch returns the batch that a job is, or ErrNotFound.
func (v View) Batch(ctx context.Context, serial int64) (Batch, error) {
	return one(ctx, v.sql, batchFields, batchColumns+`WHERE tenant = $1 AND serial = $2`, v.tenant, serial)
}

// RunningBatches returns the serials of the batches that have not ended, oldest first.
func (v View) RunningBatches(ctx context.Context) ([]int64, error) {
	return all(ctx, v.sql, column[int64], `SELECT serial FROM batches WHERE lease_until IS NOT NULL AND tenant = $1 ORDER BY serial`, v.tenant)
}

// AbandonedBatches returns the batches of all tenants whose leases have run out.
func (s *Store) AbandonedBatches(ctx context.Context, now time.Time) ([]Batch, error) {
	return all(ctx, s.pool, batchFields, batchColumns+`WHERE lease_until <= $1`, micros(now))
}

// PutBatch stores what may change of a batch. When it ends, the job becomes one of JobsToCheck at checkAt.
func (tx *Tx) PutBatch(b Batch, checkAt time.Time) error {
	err := tx.run(`UPDATE batches SET halt = $3, cause = $4, progressed = $5, driver = $6, lease_until = NULLIF(CAST($7 AS BIGINT), 0)
		WHERE tenant = $1 AND serial = $2`, tx.tenant, b.Serial, string(b.Halt), text(b.Cause), micros(b.Progressed), b.Driver, micros(b.LeaseUntil))
	if err != nil || !b.Ended() {
		return err
	}
	tx.NoteBatch(b.Serial, "")
	return tx.run(`UPDATE jobs SET check_at = $3 WHERE tenant = $1 AND serial = $2`, tx.tenant, b.Serial, micros(checkAt))
}

// CancelWaiting cancels a batch for all the minions that it has not reached.
func (tx *Tx) CancelWaiting(serial int64) error {
	tx.NoteBatch(serial, "")
	return tx.moveAll(serial, Waiting, Cancelled)
}

// NoteBatch tells every node that a batch has changed and, if a minion is given, that it no longer waits for that one.
func (tx *Tx) NoteBatch(serial int64, minion string) {
	tx.note(Change{Kind: BatchChanged, Serial: serial, Minion: minion})
}

// pruneBatches deletes what belongs to batches whose jobs are gone.
func (tx *Tx) pruneBatches(upTo int64) error {
	var b batch
	b.add(`DELETE FROM batch_groups WHERE tenant = $1 AND job <= $2 AND job`+notRunning, tx.tenant, upTo)
	b.add(`DELETE FROM batches WHERE tenant = $1 AND serial <= $2 AND lease_until IS NULL`, tx.tenant, upTo)
	return tx.runAll(b)
}

// endRestoredBatch keeps a batch in a backup from going on, since minions may have run it after the backup was taken.
func endRestoredBatch(r row) {
	switch {
	case r.name == "batches" && r.get("lease_until") != nil:
		r.set("lease_until", nil)
		r.set("halt", string(Interrupted))
		r.set("cause", "it was restored from a backup")
	case r.name == "batch_groups":
		r.set("hold_until", int64(0))
	case r.name == "target_pages":
		r.set("states", strings.ReplaceAll(value.Str(r.get("states")), string(letters[Waiting]), string(letters[Cancelled])))
	}
}
