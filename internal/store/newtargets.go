package store

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// largeJob is how many minions a job must have for PostgreSQL to take its targets outside the lock, and to give its
// returns a partition.
const largeJob = 4096

// NewTargets are the minions of a job that is about to be added. They start as Offline, but for those that are Waiting.
type NewTargets struct {
	Minions, Waiting []string

	written *layout // if they were written ahead
}

// UpdateWithTargets is Update for a change that calls [Tx.AddJobFor] with targets. If those are many, they are written
// while other updates go on. It is all one transaction, so a crash leaves no targets without their job.
func (t *Tenant) UpdateWithTargets(ctx context.Context, targets *NewTargets, change func(*Tx) error) error {
	if !t.store.Shared() || len(targets.Minions) < largeJob {
		return t.Update(ctx, change)
	}
	if err := t.awaitLine(ctx); err != nil {
		return err
	}
	return t.store.aside(ctx, t.tenant, func(tx *Tx) (err error) {
		written := layout{list: rand.Int64()}
		if written.minions, err = tx.writeTargets(written.list, targets); err != nil {
			return err
		}
		if written.partitioned, err = tx.addPartition(written); err != nil {
			return err
		}
		targets.written = &written
		if err := tx.session.lock(tx.ctx); err != nil {
			return err
		}
		return tx.session.applyAll(tx.ctx, &update{view: t.View, change: change})
	})
}

// writeTargets stores a list, and returns its length.
func (tx *Tx) writeTargets(list int64, targets *NewTargets) (int, error) {
	minions, waiting := sortedSet(targets.Minions), sortedSet(targets.Waiting)
	var b batch
	for some := range slices.Chunk(minions, pageTargets) {
		p := page{some, bytes.Repeat([]byte{letters[Offline]}, len(some))}
		for i, id := range some {
			if id == "" || strings.Contains(id, idSeparator) {
				return 0, fmt.Errorf("%.100q cannot be a minion's id", id)
			}
			if has(waiting, id) {
				p.states[i] = letters[Waiting]
			}
		}
		b.addPage(tx.tenant, list, p)
	}
	return len(minions), tx.runAll(b)
}
