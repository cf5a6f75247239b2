package store

import (
	"context"
	"iter"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Group is the minions of a batch that start together.
type Group struct {
	// Serial orders the group among the tenant's jobs. Job is the serial of the batch.
	Serial, Job int64
	Minions     []string
	HoldUntil   time.Time
	Settled     bool
}

const groupColumns = `SELECT serial, job, minions, hold_until, settled FROM batch_groups `

func groupFields(g *Group) []any {
	return []any{&g.Serial, &g.Job, idsIn{&g.Minions}, timeIn{&g.HoldUntil}, &g.Settled}
}

// idsIn scans a packed list of ids.
type idsIn struct{ to *[]string }

func (in idsIn) Scan(column any) error {
	packed, _ := column.([]byte)
	list, err := wire.Unmarshal(packed)
	for _, id := range value.AsList(list) {
		*in.to = append(*in.to, value.Str(id))
	}
	return err
}

// AddGroup starts a batch on those of the minions that are waiting. The group has no Minions if none is.
func (tx *Tx) AddGroup(job int64, minions []string, holdUntil time.Time) (g Group, err error) {
	g = Group{Job: job, HoldUntil: holdUntil}
	if g.Minions, err = tx.Move(job, minions, Waiting, Offline); err != nil || len(g.Minions) == 0 {
		return g, err
	}
	if g.Serial, err = tx.nextSerial(); err != nil {
		return g, err
	}
	tx.note(Change{Kind: GroupAdded, Serial: g.Serial})
	tx.NoteBatch(job, "")
	return g, tx.run(`INSERT INTO batch_groups VALUES ($1, $2, $3, $4, $5, 0)`,
		tx.tenant, g.Serial, job, wire.Marshal(value.List(g.Minions)), micros(holdUntil))
}

// SettleGroup records that none of a group's minions is waited for.
func (tx *Tx) SettleGroup(serial int64) error {
	return tx.run(`UPDATE batch_groups SET settled = 1 WHERE tenant = $1 AND serial = $2`, tx.tenant, serial)
}

// Group returns a group, or ErrNotFound.
func (v View) Group(ctx context.Context, serial int64) (Group, error) {
	return one(ctx, v.sql, groupFields, groupColumns+`WHERE tenant = $1 AND serial = $2`, v.tenant, serial)
}

// Groups yields a batch's groups after a serial, in the order that they started.
func (v View) Groups(ctx context.Context, job, after int64) iter.Seq2[Group, error] {
	return paged(func(last Group) ([]Group, error) {
		return all(ctx, v.sql, groupFields, groupColumns+`WHERE tenant = $1 AND job = $2 AND serial > $3 ORDER BY serial LIMIT $4`,
			v.tenant, job, max(after, last.Serial), pageSize)
	})
}

// OpenGroups returns a batch's groups that have not settled.
func (v View) OpenGroups(ctx context.Context, job int64) ([]Group, error) {
	return all(ctx, v.sql, groupFields, groupColumns+`WHERE tenant = $1 AND job = $2 AND settled = 0 ORDER BY serial`, v.tenant, job)
}

// HeldGroups is HeldJobs for the groups of batches.
func (v View) HeldGroups(ctx context.Context, since, now time.Time) ([]Group, error) {
	return all(ctx, v.sql, groupFields, groupColumns+`WHERE tenant = $1 AND serial >= $2 AND hold_until > $3 ORDER BY serial`,
		v.tenant, micros(since), micros(now))
}
