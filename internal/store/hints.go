package store

import (
	"context"
	"slices"
	"strings"
	"time"
)

// A hint is a change of the kind MinionMoved, MinionHeard or MinionWanted. Nothing rests on the order of hints, so on
// PostgreSQL they pass by the log and its lock, through a table of their own.
const (
	keepHints = time.Minute
	// aboutHints is the payload of a notification that there are new ones.
	aboutHints = "hints"
)

// TellNodes gives every node a hint of the kind MinionHeard or MinionWanted, for each of some minions.
func (t *Tenant) TellNodes(ctx context.Context, kind Kind, minions ...string) error {
	for some := range slices.Chunk(minions, maxPresence) {
		if err := t.updatePresence(ctx, func(tx *Tx) error { return tx.hint(kind, some, make([]string, len(some))) }); err != nil {
			return err
		}
	}
	return nil
}

// hint takes a tag for each minion.
func (tx *Tx) hint(kind Kind, minions, tags []string) error {
	if !tx.sql.postgres {
		for i, id := range minions {
			tx.note(Change{Kind: kind, Minion: id, Tag: tags[i]})
		}
		return nil
	}
	var b batch
	b.add(`INSERT INTO hints VALUES ($1, pg_current_xact_id()::text::bigint, $2, $3, $4, $5)`,
		tx.tenant, micros(time.Now()), int64(kind), strings.Join(minions, idSeparator), strings.Join(tags, idSeparator))
	b.add(notifyNodes + `, '` + aboutHints + `'`)
	return tx.runAll(b)
}

// A hintReader follows the table of hints. Transactions commit in another order than that of their numbers, so its place
// is a snapshot, and it reads what that could not see.
type hintReader struct {
	sql      *statements
	snapshot string
}

func newHintReader(ctx context.Context, s *statements) (*hintReader, error) {
	snapshot, err := one(ctx, s, column[string], `SELECT pg_current_snapshot()::text`)
	return &hintReader{s, snapshot}, err
}

// read returns the hints that have been committed since its last call.
func (r *hintReader) read(ctx context.Context) (hints []Change, err error) {
	type row struct {
		Change
		snapshot, minions, tags string
	}
	rows, err := all(ctx, r.sql, func(r *row) []any { return []any{&r.snapshot, &r.Tenant, &r.Kind, &r.minions, &r.tags} }, `
		SELECT pg_current_snapshot()::text, '', 0, '', ''
		UNION ALL (SELECT '', tenant, kind, minions, tags FROM hints
			WHERE xid >= pg_snapshot_xmin($1::text::pg_snapshot)::text::bigint AND NOT pg_visible_in_snapshot(xid::text::xid8, $1::text::pg_snapshot)
				AND pg_visible_in_snapshot(xid::text::xid8, pg_current_snapshot()) -- unlike one that was copied from another server
			ORDER BY xid)`, r.snapshot)
	for _, row := range rows {
		minions, tags := strings.Split(row.minions, idSeparator), strings.Split(row.tags, idSeparator)
		if row.snapshot != "" {
			r.snapshot = row.snapshot
		} else if len(minions) == len(tags) {
			row.Minion, row.Tag, row.others, row.otherTags = minions[0], tags[0], minions[1:], tags[1:]
			hints = append(hints, row.Change)
		}
	}
	return hints, err
}

// follow reports no failure, since the feed does that for a database that is away.
func (r *hintReader) follow(ctx context.Context, wake <-chan struct{}, apply func(context.Context, []Change) error) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-poll.C:
		}
		if hints, _ := r.read(ctx); len(hints) > 0 {
			_ = apply(ctx, hints)
		}
	}
}

func (s *Store) pruneHints(ctx context.Context, now time.Time) error {
	if !s.Shared() {
		return nil
	}
	return s.Tenant(Host).updatePresence(ctx, func(tx *Tx) error {
		return tx.run(`DELETE FROM hints WHERE at < $1`, micros(now.Add(-keepHints)))
	})
}
