package store

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// idBits is how much of a change's ID is its place in its transaction. The rest is the transaction's number.
	idBits = 24
	// EventPage is how many queued events are read at once. Each may be as large as max_event_size.
	EventPage = 32
	// queuedOverhead is what a queued event counts for, beyond its tag and its data.
	queuedOverhead = 128
)

var (
	// ErrCursorMoved means that another node, or a commit whose answer was lost, has already done the work.
	ErrCursorMoved = errors.New("the cursor has moved")
	// ErrPruned means that the log no longer has every change since an ID.
	ErrPruned = errors.New("the log does not reach back to that id")
)

func changeID(seq int64, index int) int64 { return seq<<idBits | int64(index) }

// queueEvent works out the changeID itself, since a transaction may take its number only when it commits.
var queueEvent = fmt.Sprintf(`INSERT INTO events VALUES ($1, $2, ((SELECT seq FROM clock) << %d) + $3, $4, $5, $6, $7, $8, $9, 0)`, idBits)

// IsEvent reports whether listeners hear of the change: it is an event, a job or a return.
func (c Change) IsEvent() bool { return c.Kind == Event || c.Kind == JobAdded || c.Kind == ReturnAdded }

// QueueEvents has each event, job and return stored for the readers that want it, in the transaction that makes it. The
// function runs on the writer, so it must be quick and take no lock.
func (s *Store) QueueEvents(readers func(Change) []string) { s.readers.Store(&readers) }

// HasReaders reports whether an event with a tag would be queued.
func (t *Tenant) HasReaders(tag string) bool {
	readers := t.store.readers.Load()
	return readers != nil && len((*readers)(Change{Tenant: t.tenant, Kind: Event, Tag: tag})) > 0
}

// queueEvents returns the statements that queue the events among an update's changes, which follow those of the session.
func (tx *Tx) queueEvents() (b batch, err error) {
	readers := tx.session.store.readers.Load()
	if readers == nil {
		return nil, nil
	}
	for i, c := range tx.changes {
		if !c.IsEvent() {
			continue
		}
		var data []byte
		for _, reader := range (*readers)(c) {
			if c.Kind == Event && data == nil {
				if data, err = tx.sealRedacted(inQueue, wire.Marshal(c.Data)); err != nil {
					return nil, err
				}
			}
			b.add(queueEvent, tx.tenant, reader, len(tx.session.changes)+i, int64(c.Kind), c.Minion, c.Serial, c.Tag, blob(data), blob(nil))
		}
	}
	return b, nil
}

// A Cursor is a reader's place in its queue: an event, and how many steps of handling that are done.
type Cursor struct {
	Reader string
	ID     int64
	Step   int
}

// A QueuedEvent is one that a reader has yet to finish.
type QueuedEvent struct {
	Cursor Cursor
	Change Change
	Steps  []any // as given to PutSteps
	// Err is set if the row was altered, or sealed under a key that is gone. Reading it again cannot help.
	Err error

	data, steps []byte
}

// QueuedEvents returns the first few of a reader's events after an id.
func (v View) QueuedEvents(ctx context.Context, reader string, after int64) ([]QueuedEvent, error) {
	rows, err := all(ctx, v.sql, func(e *QueuedEvent) []any {
		return []any{&e.Cursor.ID, &e.Cursor.Step, &e.Change.Kind, &e.Change.Minion, &e.Change.Serial, &e.Change.Tag, &e.data, &e.steps}
	}, `SELECT id, step, kind, minion, serial, tag, data, steps FROM events
		WHERE tenant = $1 AND reader = $2 AND id > $3 ORDER BY id LIMIT $4`, v.tenant, reader, after, EventPage)
	for i := 0; i < len(rows) && err == nil; i++ {
		e := &rows[i]
		e.Cursor.Reader, e.Change.Tenant, e.Change.ID = reader, v.tenant, e.Cursor.ID
		if err = v.openQueued(ctx, e); errors.Is(err, errUnreadable) {
			e.Err, err = err, nil
		}
	}
	return rows, err
}

func (v View) openQueued(ctx context.Context, e *QueuedEvent) error {
	data, errData := v.open(ctx, inQueue, e.data)
	steps, errSteps := v.open(ctx, inQueue, e.steps)
	if err := errors.Join(errData, errSteps); err != nil {
		return err
	}
	if len(data) > 0 {
		e.Change.Data, e.Err = wire.UnmarshalMap(data)
	}
	if len(steps) > 0 {
		var list any
		list, e.Err = wire.Unmarshal(steps)
		e.Steps = value.AsList(list)
	}
	return nil
}

const atCursor = ` WHERE tenant = $1 AND reader = $2 AND id = $3 AND step = $4`

func (tx *Tx) changeAt(c Cursor, query string, more ...any) error {
	return expectRow(tx.exec(query+atCursor, append([]any{tx.tenant, c.Reader, c.ID, c.Step}, more...)...))
}

func expectRow(rows int64, err error) error {
	if err == nil && rows == 0 {
		return ErrCursorMoved
	}
	return err
}

// PutSteps stores what a reader has decided to do about an event, so that another node can finish exactly that. It is
// itself a step.
func (tx *Tx) PutSteps(c Cursor, steps []any) error {
	sealed, err := tx.seal(inQueue, wire.Marshal(steps))
	if err != nil {
		return err
	}
	return tx.changeAt(c, `UPDATE events SET steps = $5, step = step + 1`, sealed)
}

// FinishStep moves a cursor to its event's next step. Like FinishEvent, it succeeds once for each cursor, and then
// fails with ErrCursorMoved.
func (tx *Tx) FinishStep(c Cursor) error { return tx.changeAt(c, `UPDATE events SET step = step + 1`) }

// FinishEvent moves a cursor past its event.
func (tx *Tx) FinishEvent(c Cursor) error { return tx.changeAt(c, `DELETE FROM events`) }

// DropEvents deletes a reader's events up to an id, and returns how many there were.
func (tx *Tx) DropEvents(reader string, last int64) (int64, error) {
	return tx.exec(`DELETE FROM events WHERE tenant = $1 AND reader = $2 AND id <= $3`, tx.tenant, reader, last)
}

// A Backlog is what one reader has yet to handle.
type Backlog struct {
	Reader        string
	Events, Bytes int64
}

// Backlogs returns the backlog of each reader that has one.
func (v View) Backlogs(ctx context.Context) ([]Backlog, error) {
	return all(ctx, v.sql, func(b *Backlog) []any { return []any{&b.Reader, &b.Events, &b.Bytes} }, `
		SELECT reader, COUNT(*), CAST(SUM(length(data) + length(tag) + $2) AS BIGINT) FROM events
		WHERE tenant = $1 GROUP BY reader ORDER BY reader`, v.tenant, queuedOverhead)
}

// LastEventBeyond returns the id up to which a reader's events must go for the rest to fit in some bytes, or 0.
func (v View) LastEventBeyond(ctx context.Context, reader string, bytes int64) (int64, error) {
	return one(ctx, v.sql, column[int64], `SELECT COALESCE(MAX(id), 0) FROM (
			SELECT id, SUM(length(data) + length(tag) + $3) OVER (ORDER BY id DESC) AS total FROM events WHERE tenant = $1 AND reader = $2
		) AS newest WHERE total > CAST($4 AS BIGINT)`, v.tenant, reader, queuedOverhead, bytes)
}

// EventsAfter yields the tenant's events, jobs and returns that the log has after an ID, up to its present end. It yields
// ErrPruned wherever some may be missing, and then goes on.
func (t *Tenant) EventsAfter(ctx context.Context, id int64) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		if err := t.replay(ctx, id, yield); err != nil {
			yield(Change{}, err)
		}
	}
}

func (t *Tenant) replay(ctx context.Context, id int64, yield func(Change, error) bool) error {
	end, err := one(ctx, t.sql, column[int64], `SELECT seq FROM clock`)
	if err != nil {
		return err
	}
	seq := id>>idBits - 1
	if seq >= end { // the id is from another database
		yield(Change{}, ErrPruned)
		return nil
	}
	for seq < end {
		rows, err := readChanges(ctx, t.sql, seq, EventPage)
		if err != nil || len(rows) == 0 {
			return err
		}
		for _, row := range rows {
			seq = row.seq
			if row.body == nil && !yield(Change{}, ErrPruned) {
				return nil
			}
			changes, err := t.store.openEvents(ctx, t.eventsIn(row, id))
			if err != nil {
				return err
			}
			for _, c := range changes {
				if !yield(c, nil) {
					return nil
				}
			}
		}
	}
	return nil
}

// readChanges returns the first few rows of the log after one. A row without a body stands for those that were pruned.
func readChanges(ctx context.Context, s *statements, after int64, limit int) ([]changeRow, error) {
	return all(ctx, s, func(r *changeRow) []any { return []any{&r.seq, &r.body} }, `
		SELECT seq, body FROM changes WHERE seq > $1 UNION ALL SELECT pruned, NULL FROM clock WHERE pruned > $1
		ORDER BY 1 LIMIT $2`, after, limit)
}

func (t *Tenant) eventsIn(row changeRow, after int64) (events []Change) {
	for _, changes := range row.changes() {
		if changes.Tenant != t.tenant || !changes.IsEvent() {
			continue
		}
		for c := range changes.Each() {
			if c.ID > after {
				events = append(events, c)
			}
		}
	}
	return events
}

// changes unpacks a row of the log, and numbers its changes.
func (r changeRow) changes() []Change {
	changes := unpackChanges(r.body)
	for i, place := 0, 0; i < len(changes); i++ {
		changes[i].ID = changeID(r.seq, place)
		place += 1 + len(changes[i].others)
	}
	return changes
}
