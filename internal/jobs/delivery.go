package jobs

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"strait/internal/store"
)

// A delivery is one sending of a job: to all its minions, or to one group of a batch.
type delivery struct {
	serial    int64 // which orders it among the others
	job       store.Job
	holdUntil time.Time
	minions   []string // nil for all of the job's
}

func wholeDelivery(job store.Job) delivery {
	return delivery{serial: job.Serial, job: job, holdUntil: job.HoldUntil}
}

func groupDelivery(job store.Job, g store.Group) delivery {
	return delivery{serial: g.Serial, job: job, holdUntil: g.HoldUntil, minions: append([]string{}, g.Minions...)}
}

// readDelivery returns the job or the group that has a serial.
func readDelivery(ctx context.Context, rows store.View, serial int64) (delivery, error) {
	job, err := rows.Job(ctx, serial)
	if !errors.Is(err, store.ErrNotFound) {
		return wholeDelivery(job), err
	}
	group, err := rows.Group(ctx, serial)
	if err == nil {
		job, err = rows.Job(ctx, group.Job)
	}
	return groupDelivery(job, group), err
}

// heldDeliveries returns those that are still held at a time, oldest first.
func heldDeliveries(ctx context.Context, rows store.View, at time.Time) (held []delivery, err error) {
	jobs, errJobs := rows.HeldJobs(ctx, at.Add(-maxHold), at)
	groups, errGroups := rows.HeldGroups(ctx, at.Add(-maxHold), at)
	if err := cmp.Or(errJobs, errGroups); err != nil {
		return nil, err
	}
	for _, job := range jobs {
		held = append(held, wholeDelivery(job))
	}
	batches := map[int64]store.Job{}
	for _, group := range groups {
		job, read := batches[group.Job]
		if !read {
			if job, err = rows.Job(ctx, group.Job); errors.Is(err, store.ErrNotFound) {
				continue // it has just expired
			} else if err != nil {
				return nil, err
			}
			batches[group.Job] = job
		}
		held = append(held, groupDelivery(job, group))
	}
	slices.SortFunc(held, func(a, b delivery) int { return cmp.Compare(a.serial, b.serial) })
	return held, nil
}

// sortedMinions returns the ids that the delivery is for, which the caller must not change.
func (d delivery) sortedMinions(ctx context.Context, rows store.View) ([]string, error) {
	if d.minions == nil {
		return rows.TargetList(ctx, d.job.Serial)
	}
	return slices.Sorted(slices.Values(d.minions)), nil
}

// targets yields the minions that the delivery is for.
func (d delivery) targets(ctx context.Context, rows store.View) iter.Seq2[store.Target, error] {
	if d.minions == nil {
		return rows.Targets(ctx, d.job.Serial)
	}
	return func(yield func(store.Target, error) bool) {
		targets, err := rows.TargetsAmong(ctx, d.job.Serial, d.minions)
		if err != nil {
			yield(store.Target{}, err)
		}
		for _, target := range targets {
			if !yield(target, nil) {
				return
			}
		}
	}
}
