package store

import (
	"context"
	"iter"
	"slices"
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

// Targets yields the minions of a job in order, without their returns.
func (v View) Targets(ctx context.Context, serial int64) iter.Seq2[Target, error] {
	return func(yield func(Target, error) bool) {
		if err := v.yieldTargets(ctx, serial, yield); err != nil {
			yield(Target{}, err)
		}
	}
}

func (v View) yieldTargets(ctx context.Context, serial int64, yield func(Target, error) bool) error {
	job, err := v.layout(ctx, serial)
	if err != nil {
		return err
	}
	for pages, err := range v.allPages(ctx, job) {
		if err != nil {
			return err
		}
		returned, err := v.returnedBetween(ctx, job, pages[0].minions[0], pages[len(pages)-1].last())
		if err != nil {
			return err
		}
		for _, p := range pages {
			for i := range p.minions {
				if !yield(returned.over(p.target(i)), nil) {
					return nil
				}
			}
		}
	}
	return nil
}

// TargetsAmong returns some of the minions of a job in order, without their returns.
func (v View) TargetsAmong(ctx context.Context, serial int64, minions []string) ([]Target, error) {
	if len(minions) == 0 {
		return nil, nil
	}
	job, err := v.layout(ctx, serial)
	if err != nil {
		return nil, err
	}
	_, targets, err := v.findTargets(ctx, job, minions)
	return targets, err
}

// findTargets returns a target for each place of each match.
func (v View) findTargets(ctx context.Context, job layout, minions []string) (matches []match, targets []Target, err error) {
	if matches, err = v.findPages(ctx, job, minions); err != nil {
		return nil, nil, err
	}
	returned, err := v.returnedAmong(ctx, job, minions)
	for _, m := range matches {
		for _, i := range m.places {
			targets = append(targets, returned.over(m.target(i)))
		}
	}
	return matches, targets, err
}

// Target returns one minion's part in a job, or ErrNotFound.
func (v View) Target(ctx context.Context, serial int64, minion string) (Target, error) {
	targets, err := v.TargetsAmong(ctx, serial, []string{minion})
	if err != nil {
		return Target{}, err
	} else if len(targets) == 0 {
		return Target{}, ErrNotFound
	}
	return targets[0], nil
}

// JobState returns how far a job has come on one minion, or ErrNotFound if it is not a target.
func (v View) JobState(ctx context.Context, serial int64, minion string) (JobState, error) {
	target, err := v.Target(ctx, serial, minion)
	return target.State, err
}

// A TargetCount is how many of a job's minions are in one state.
type TargetCount struct {
	Target // without a minion
	Count  int
}

// CountTargets counts the minions of a job, by state. It reads no return of those that it was sent to.
func (v View) CountTargets(ctx context.Context, serial int64) ([]TargetCount, error) {
	job, err := v.layout(ctx, serial)
	if err != nil || job.list == 0 {
		return nil, err
	}
	stalled, err := v.countStalled(ctx, job)
	var counts []TargetCount
	sent := job.minions - job.returned
	for _, state := range []JobState{Cancelled, Lost, Offline, Skipped, Waiting} {
		if n := stalled[state]; n > 0 {
			counts, sent = append(counts, TargetCount{Target{State: state}, n}), sent-n
		}
	}
	return append(counts, TargetCount{Target{State: Returned}, job.returned - job.failed},
		TargetCount{Target{State: Returned, Failed: true}, job.failed}, TargetCount{Target{State: Sent}, sent}), err
}

// countStalled counts the minions whose letter is not that of Sent.
func (v View) countStalled(ctx context.Context, job layout) (map[JobState]int, error) {
	counts := map[JobState]int{}
	if job.returned == job.minions {
		return counts, nil
	}
	for pages, err := range v.allPages(ctx, job) {
		if err != nil {
			return nil, err
		}
		var targets []Target
		var minions []string
		for _, p := range pages {
			for i := range p.minions {
				if target := p.target(i); target.State != Sent {
					targets, minions = append(targets, target), append(minions, target.Minion)
				}
			}
		}
		returned, err := v.returnedAmong(ctx, job, minions)
		if err != nil {
			return nil, err
		}
		for _, target := range targets {
			counts[returned.over(target).State]++
		}
	}
	return counts, nil
}

// MaxMove is how many minions a caller should move in one transaction, since others may wait to move the same job's.
const MaxMove = pagesPerRead * pageTargets

// Move is [Tx.Move] as a transaction of its own, which on PostgreSQL does not wait for the lock. It returns all those of
// the minions that are targets, in order, and as they were before.
func (t *Tenant) Move(ctx context.Context, serial int64, minions []string, from, to JobState) (before []Target, err error) {
	err = t.updateAside(ctx, func(tx *Tx) (err error) {
		before, err = tx.move(serial, minions, from, to)
		return err
	})
	return before, err
}

// Move changes the state of those minions that are in state from, and returns them in order.
func (tx *Tx) Move(serial int64, minions []string, from, to JobState) (moved []string, err error) {
	// A move waits for every node that is sending the job, and all updates wait with it, so it looks first. Only an update
	// can put a minion into these states.
	if tx.sql.postgres && (from == Offline || from == Waiting) {
		targets, err := tx.TargetsAmong(tx.ctx, serial, minions)
		if err != nil || !slices.ContainsFunc(targets, func(t Target) bool { return t.State == from }) {
			return nil, err
		}
	}
	before, err := tx.move(serial, minions, from, to)
	for _, target := range before {
		if target.State == from {
			moved = append(moved, target.Minion)
		}
	}
	return moved, err
}

func (tx *Tx) move(serial int64, minions []string, from, to JobState) ([]Target, error) {
	if len(minions) == 0 {
		return nil, nil
	}
	job, err := tx.lockTargets(serial)
	if err != nil {
		return nil, err
	}
	matches, before, err := tx.findTargets(tx.ctx, job, minions)
	if err != nil {
		return nil, err
	}
	var b batch
	next, letter := before, letters[to]
	for _, m := range matches {
		changed := false
		for n, i := range m.places {
			if next[n].State == from {
				m.states[i], changed = letter, true
			}
		}
		if next = next[len(m.places):]; changed {
			b.putStates(tx.tenant, job.list, m.page)
		}
	}
	return before, tx.runAll(b)
}

// moveAll changes the state of all of a job's minions that are in state from.
func (tx *Tx) moveAll(serial int64, from, to JobState) error {
	job, err := tx.lockTargets(serial)
	if err != nil {
		return err
	}
	return tx.run(`UPDATE target_pages SET states = replace(states, $3, $4) WHERE tenant = $1 AND list = $2 AND states <> replace(states, $3, $4)`,
		tx.tenant, job.list, string(letters[from]), string(letters[to]))
}

// lockTargets keeps other transactions from changing the states of a job. [Tenant.Move] waits for no other lock once it
// has this one, so it cannot deadlock with an update.
func (tx *Tx) lockTargets(serial int64) (layout, error) {
	if tx.sql.postgres {
		if _, err := tx.sql.exec(tx.ctx, `SELECT FROM jobs WHERE tenant = $1 AND serial = $2 FOR UPDATE`, tx.tenant, serial); err != nil {
			return layout{}, err
		}
	}
	return tx.layout(tx.ctx, serial)
}
