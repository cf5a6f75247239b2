package store

import (
	"context"
	"iter"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A RunningCall is a job that runs on a master, and has not ended.
type RunningCall struct {
	Tenant    string
	Serial    int64
	StoppedBy string // who has asked it to stop, if anyone has
}

// AddCall notes that a job is running on a master, and is lost unless it is renewed before a time.
func (tx *Tx) AddCall(serial int64, aliveUntil time.Time) error {
	return tx.run(`INSERT INTO calls VALUES ($1, $2, $3, '')`, tx.tenant, serial, micros(aliveUntil))
}

// RenewCall moves on the time at which a running call counts as lost.
func (tx *Tx) RenewCall(serial int64, aliveUntil time.Time) error {
	return tx.run(`UPDATE calls SET alive_until = $3 WHERE tenant = $1 AND serial = $2`, tx.tenant, serial, micros(aliveUntil))
}

// StopCall asks a call to stop. It reports whether the call was running, and had not been asked before.
func (tx *Tx) StopCall(serial int64, by string) (bool, error) {
	rows, err := tx.exec(`UPDATE calls SET stopped_by = $3 WHERE tenant = $1 AND serial = $2 AND stopped_by = ''`, tx.tenant, serial, by)
	return rows > 0, err
}

// EndCall stores how a call ended, as the part of its one target. A nil result stands for a call that was lost. Unlike a
// minion's return, the result makes no event.
func (tx *Tx) EndCall(serial int64, result *value.Map, failed bool) error {
	if err := tx.run(`DELETE FROM calls WHERE tenant = $1 AND serial = $2`, tx.tenant, serial); err != nil {
		return err
	}
	if result == nil {
		return tx.moveAll(serial, Sent, Lost)
	}
	minions, err := tx.TargetList(tx.ctx, serial)
	if err != nil || len(minions) == 0 {
		return err
	}
	r := &newReturn{minion: minions[0], result: packReturn(wire.Marshal(result)), failed: failed}
	if err := tx.insertReturns(serial, r); err != nil || !r.stored {
		return err
	}
	tx.grown += int64(len(r.sealed))
	return tx.run(addReturns, tx.tenant, serial, 1, failed)
}

func callFields(c *RunningCall) []any { return []any{&c.Tenant, &c.Serial, &c.StoppedBy} }

// Call returns a running call, or ErrNotFound.
func (v View) Call(ctx context.Context, serial int64) (RunningCall, error) {
	return one(ctx, v.sql, callFields, `SELECT tenant, serial, stopped_by FROM calls WHERE tenant = $1 AND serial = $2`, v.tenant, serial)
}

// ExpiredCalls returns some of the calls, of any tenant, that were not renewed in time.
func (s *Store) ExpiredCalls(ctx context.Context, now time.Time) ([]RunningCall, error) {
	return all(ctx, s.pool, callFields, `SELECT tenant, serial, stopped_by FROM calls WHERE alive_until < $1 LIMIT $2`, micros(now), pageSize)
}

// PutStep adds or replaces a step of a call.
func (tx *Tx) PutStep(serial int64, ordinal int, step *value.Map) error {
	sealed, err := tx.sealRedacted(inSteps, wire.Marshal(step))
	if err != nil {
		return err
	}
	_, err = tx.deleteCounted(`DELETE FROM steps WHERE tenant = $1 AND serial = $2 AND ordinal = $3 RETURNING length(step)`, tx.tenant, serial, ordinal)
	if err != nil {
		return err
	}
	tx.grown += int64(len(sealed))
	return tx.run(`INSERT INTO steps VALUES ($1, $2, $3, $4)`, tx.tenant, serial, ordinal, sealed)
}

// Steps yields the steps of a call, in the order in which they began. Their ordinals start at 1.
func (v View) Steps(ctx context.Context, serial int64) iter.Seq2[*value.Map, error] {
	type row struct {
		ordinal int
		step    []byte
	}
	rows := paged(func(after row) ([]row, error) {
		return all(ctx, v.sql, func(r *row) []any { return []any{&r.ordinal, &r.step} },
			`SELECT ordinal, step FROM steps WHERE tenant = $1 AND serial = $2 AND ordinal > $3 ORDER BY ordinal LIMIT $4`,
			v.tenant, serial, after.ordinal, pageSize)
	})
	return func(yield func(*value.Map, error) bool) {
		for r, err := range rows {
			var step *value.Map
			if err == nil {
				step, err = v.openMap(ctx, inSteps, r.step)
			}
			if !yield(step, err) || err != nil {
				return
			}
		}
	}
}

// pruneSteps deletes the steps of the jobs up to a serial.
func (tx *Tx) pruneSteps(serial int64) error {
	_, err := tx.deleteCounted(`DELETE FROM steps WHERE tenant = $1 AND serial <= $2 AND serial`+notRunning+` RETURNING length(step)`, tx.tenant, serial)
	return err
}
