package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// maxBatches bounds a tenant's batches that have not ended.
const maxBatches = 256

// planField of a job's load holds its Plan. Minions never get it.
const planField = "batch"

// neverHeld is the hold of a batch's job, since only its groups are sent. A zero time would mark a minion's own job.
var neverHeld = time.UnixMicro(1)

// A Plan makes a job a batch: it runs on Size minions at a time, and each slot that comes free goes to the next minion.
type Plan struct {
	Size  int
	Asked string // the size as it was given, such as 10%
	// Wait is how long a slot stays empty after its minion.
	Wait time.Duration
	// FailHard halts the batch when a minion fails or does not return.
	FailHard bool
}

// A BatchRequest is the part of a Request that asks for a batch.
type BatchRequest struct {
	Plan
	// Waiting are the minions that get the job, of those that the Request has. The others stay offline.
	Waiting []string
	// Starter is given back to the Check before each group.
	Starter *value.Map
}

func (b *BatchRequest) pack(timeout, gather time.Duration) *value.Map {
	return value.MapOf("size", int64(b.Size), "asked", b.Asked, "wait", int64(b.Wait), "failhard", b.FailHard,
		"timeout", int64(timeout), "gather", int64(gather))
}

// PlanOf returns the plan in a job's load, and whether it has one.
func PlanOf(load *value.Map) (Plan, bool) {
	m := load.Map(planField)
	return Plan{Size: int(m.Int("size")), Asked: m.Text("asked"), Wait: time.Duration(m.Int("wait")), FailHard: m.Get("failhard") == true}, m != nil
}

// batchJob returns a batch's job with the times that it was started with.
func batchJob(row store.Job) Job {
	m := row.Load.Map(planField)
	return Job{Job: row, timeout: time.Duration(m.Int("timeout")), gather: time.Duration(m.Int("gather"))}
}

// addBatch does nothing for a job that is no batch.
func addBatch(tx *store.Tx, job store.Job, b *BatchRequest) error {
	if b == nil {
		return nil
	}
	if running, err := tx.RunningBatches(tx.Context()); err != nil {
		return err
	} else if len(running) >= maxBatches {
		return refusal.New(refusal.TooFast, "the tenant has %d batches running", maxBatches)
	}
	announceBatch(tx, job, "new", value.MapOf("total_minions", int64(len(b.Waiting)), "batch_size", int64(b.Size),
		"driver", "master", "created", Seconds(time.UnixMicro(job.Serial))))
	return tx.AddBatch(job.Serial, b.Starter)
}

// Seconds returns a time as Salt's batches show it.
func Seconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

// announceBatch raises one of Salt's events about a batch. It leaves out a target that is a list, which may be very long.
func announceBatch(tx *store.Tx, job store.Job, what string, more *value.Map) {
	data := value.MapOf("jid", JID(job.Serial), "fun", job.Load.Get("fun"), "tgt_type", job.Load.Get("tgt_type"), "user", job.Load.Get("user"))
	if target, isText := job.Load.Get("tgt").(string); isText {
		data.Set("tgt", target)
	}
	data.Update(more)
	data.Set("_stamp", Stamp(time.Now()))
	tx.Announce("", "salt/batch/"+JID(job.Serial)+"/"+what, data)
}

// ErrEnded refuses to stop a batch that starts no more groups anyway.
var ErrEnded = refusal.New(refusal.Conflict, "the job has already ended or been stopped")

// StopBatch lets no more groups of a batch start, and audits that. Minions that are at work go on, and their returns are stored.
func (s *Service) StopBatch(ctx context.Context, serial int64, actor string) error {
	return s.store.Update(ctx, func(tx *store.Tx) error {
		batch, errBatch := tx.Batch(tx.Context(), serial)
		job, errJob := tx.Job(tx.Context(), serial)
		open, errOpen := tx.OpenGroups(tx.Context(), serial)
		if err := cmp.Or(errBatch, errJob, errOpen); err != nil {
			return err
		} else if batch.Ended() || batch.Halt != "" {
			return ErrEnded
		}
		batch.Halt, batch.Cause = store.Stopped, actor
		if err := tx.CancelWaiting(serial); err != nil {
			return err
		}
		if err := putBatch(tx, job, batch, len(open) == 0); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: actor, Action: "job.stop", Subject: JID(serial)})
	})
}

// putBatch stores a batch, and ends it if it is over.
func putBatch(tx *store.Tx, job store.Job, batch store.Batch, over bool) error {
	if !over {
		return tx.PutBatch(batch, time.Time{})
	}
	data, err := countBatch(tx.Context(), tx.View, job.Serial)
	if err != nil {
		return err
	}
	what := "complete"
	data.Set("duration", time.Since(time.UnixMicro(job.Serial)).Seconds())
	if batch.Halt != "" {
		what = "halted"
		data.Set("reason", string(batch.Halt))
	}
	announceBatch(tx, job, what, data)
	batch.LeaseUntil = time.Time{}
	return tx.PutBatch(batch, time.Now().Add(firstCheck))
}

// countBatch returns how many of a batch's minions have come how far, in Salt's terms: failed ones did not return.
func countBatch(ctx context.Context, rows store.View, serial int64) (*value.Map, error) {
	byState, err := rows.CountTargets(ctx, serial)
	n, total := map[store.JobState]int{}, 0
	for _, some := range byState {
		n[some.State], total = n[some.State]+some.Count, total+some.Count
	}
	return value.MapOf("total", total, "total_minions", total, "completed", n[store.Returned], "active", n[store.Sent],
		"pending", n[store.Waiting]+n[store.Cancelled], "failed", n[store.Offline]+n[store.Lost]+n[store.Skipped]), err
}

// HaltText says why a batch has halted, or is empty if it has not.
func HaltText(b store.Batch) string {
	switch b.Halt {
	case store.Stopped:
		return "it was stopped by " + b.Cause
	case store.FailedHard:
		return fmt.Sprintf("it failed on %s, and failhard is set", b.Cause)
	default:
		return b.Cause
	}
}

// skipWaiting takes minions out of every batch that has not reached them.
func skipWaiting(tx *store.Tx, minions []string) error {
	serials, err := tx.RunningBatches(tx.Context())
	for _, serial := range serials {
		skipped, errMove := tx.Move(serial, minions, store.Waiting, store.Skipped)
		for _, minion := range skipped {
			tx.NoteBatch(serial, minion)
		}
		err = errors.Join(err, errMove)
	}
	return err
}
