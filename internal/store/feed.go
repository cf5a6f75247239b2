package store

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/redact"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// pollEvery is how often a node reads the change log, in case it missed a notification.
	pollEvery = time.Second
	// MaxLag is how long a node may go without hearing before its caches cannot be trusted with secrets.
	MaxLag = 5 * time.Second
	// keepChanges is how long a node may be away and still catch up. After that it starts its caches anew.
	keepChanges = 10 * time.Minute
)

// ErrBehind means that this node may have missed a change of keys or trust.
var ErrBehind = errors.New("this node is out of touch with the database")

// A Kind says what a Change is about. The numbers are stored.
type Kind int

// The kinds of change.
const (
	// Everything says that any row of Tenant may have changed or, if that is empty, of any tenant.
	Everything Kind = iota
	// MinionChanged is about the key or the grants of Minion.
	MinionChanged
	// SecretChanged is about the secret whose name is Tag.
	SecretChanged
	// JobAdded is about the job Serial.
	JobAdded
	// ReturnAdded is about the return of Minion for the job Serial.
	ReturnAdded
	// Event is an event with Tag and Data, and changed no row.
	Event
	// TenantChanged is about the settings of Tenant, or its suspension.
	TenantChanged
	// MinionMoved says that the address of Minion is now Tag.
	MinionMoved
	// MinionHeard says that a node has had a request of Minion's, and changed no row.
	MinionHeard
	// MinionWanted asks the node that has the stream of Minion to find out whether it responds, and changed no row.
	MinionWanted
	// GroupAdded is about the group Serial of a batch.
	GroupAdded
	// BatchChanged is about the batch whose job is Serial. If Minion is set, the batch no longer waits for it.
	BatchChanged
	// ClaimsChanged is about the grains of Minion. No update waits for the caches to hear of it.
	ClaimsChanged
)

// A Change tells every node of something that one of them did.
type Change struct {
	// ID rises in the order of commits. It is set once the change is in the log.
	ID     int64
	Tenant string
	Kind   Kind
	Minion string
	Serial int64
	Tag    string
	Data   *value.Map

	others, otherTags []string // see Each
	stored            []byte   // Data, as the log has it
	failed            bool     // of a ReturnAdded, for the count in its transaction; the log lacks it
}

// Each yields the changes that c stands for. The log has one for all of a job's returns that commit together, so that a
// flood of them is few changes, and a change of keys does not wait behind it.
func (c Change) Each() iter.Seq[Change] {
	return func(yield func(Change) bool) {
		one := c
		one.others, one.otherTags = nil, nil
		for i := 0; yield(one) && i < len(c.others); i++ {
			if one.Minion = c.others[i]; c.otherTags != nil {
				one.Tag = c.otherTags[i]
			} else {
				one.ID++
			}
		}
	}
}

// joins reports whether c can stand for the change that follows it too.
func (c Change) joins(next Change) bool {
	return c.Kind == ReturnAdded && next.Kind == c.Kind && next.Tenant == c.Tenant && next.Serial == c.Serial
}

func (tx *Tx) note(c Change) {
	c.Tenant = tx.tenant
	tx.changes = append(tx.changes, c)
}

// Announce raises an event on every node. The minion is the one that it is about or from, if any.
func (tx *Tx) Announce(minion, tag string, data *value.Map) {
	tx.note(Change{Kind: Event, Minion: minion, Tag: redact.Text(tag), Data: data})
}

func touchesCaches(changes []Change) bool {
	return slices.ContainsFunc(changes, func(c Change) bool {
		return !slices.Contains([]Kind{JobAdded, ReturnAdded, Event, MinionHeard, MinionWanted, ClaimsChanged, GroupAdded, BatchChanged}, c.Kind)
	})
}

// sealEvents gives each event's data the form in which it is stored.
func (tx *Tx) sealEvents() (err error) {
	for i := 0; i < len(tx.changes) && err == nil; i++ {
		if c := &tx.changes[i]; c.Kind == Event {
			c.stored, err = tx.sealRedacted(inEvents, wire.Marshal(c.Data))
		}
	}
	return err
}

// packChanges gives a list of [tenant, kind, minion, serial, tag, packed data, other minions between slashes]. Packing the
// data apart keeps a minion's event, however large or deep, from making the whole row unreadable.
func packChanges(changes []Change) []byte {
	var list []any
	for len(changes) > 0 {
		c := changes[0]
		for changes = changes[1:]; len(changes) > 0 && c.joins(changes[0]); changes = changes[1:] {
			c.others = append(c.others, changes[0].Minion)
		}
		list = append(list, []any{c.Tenant, int64(c.Kind), c.Minion, c.Serial, text(c.Tag), blob(c.stored), strings.Join(c.others, idSeparator)})
	}
	return wire.Marshal(list)
}

func unpackChanges(body []byte) []Change {
	unpacked, _ := wire.Unmarshal(body)
	list, ok := unpacked.([]any)
	if !ok {
		return []Change{{Kind: Everything}}
	}
	changes := make([]Change, len(list))
	for i, item := range list {
		if fields, _ := item.([]any); len(fields) >= 6 {
			kind, _ := fields[1].(int64)
			serial, _ := fields[3].(int64)
			stored, _ := fields[5].([]byte)
			changes[i] = Change{Tenant: value.Str(fields[0]), Kind: Kind(kind), Minion: value.Str(fields[2]), Serial: serial, Tag: value.Str(fields[4]), stored: stored}
			if len(fields) > 6 && fields[6] != "" {
				changes[i].others = strings.Split(value.Str(fields[6]), idSeparator)
			}
		}
	}
	return changes
}

// openEvents gives each event its Data. It leaves out one that this node cannot open, such as a removed tenant's, since
// waiting for that would hold up every tenant's changes.
func (s *Store) openEvents(ctx context.Context, changes []Change) ([]Change, error) {
	opened := changes[:0]
	for _, c := range changes {
		packed, err := s.Tenant(c.Tenant).openRedacted(ctx, inEvents, c.stored)
		if errors.Is(err, errUnreadable) {
			s.log.Warn("an event is dropped", zap.String("tenant", c.Tenant), zap.Error(err))
			continue
		} else if err != nil {
			return nil, err
		}
		c.stored = nil
		if c.Kind == Event {
			c.Data, _ = wire.UnmarshalMap(packed) // see packChanges
		}
		opened = append(opened, c)
	}
	return opened, nil
}

// The feed follows the change log.
type feed struct {
	store  *Store
	sql    *statements // which wait for no turn
	wake   chan struct{}
	hinted chan struct{} // wakes the reader of hints

	mu       sync.Mutex
	followed bool
	queues   func(context.Context, string) error // see AwaitQueues
	seq      int64                               // the last change applied
	heard    time.Time                           // when the log was last known to end there
	advanced chan struct{}                       // closed and replaced when seq moves
}

func newFeed(s *Store) *feed {
	return &feed{store: s, sql: s.newStatements(s.db), wake: make(chan struct{}, 1), hinted: make(chan struct{}, 1), advanced: make(chan struct{})}
}

// Follow calls apply for every change from now until ctx ends or the store closes, one at a time and in commit order.
// If apply fails, it is called again for that change and its transaction's others. It must not wait for an Update.
// A change may stand for several: see [Change.Each]. Hints come in no order, and only once.
func (s *Store) Follow(ctx context.Context, apply func(context.Context, []Change) error) error {
	seq, err := one(ctx, s.pool, column[int64], `SELECT seq FROM clock`)
	if err != nil {
		return err
	}
	f := s.feed
	var hints *hintReader
	if s.Shared() {
		if hints, err = newHintReader(ctx, f.sql); err != nil {
			return err
		}
	}
	f.advance(seq, time.Now())
	f.mu.Lock()
	f.followed = true
	f.mu.Unlock()

	ctx, stop := context.WithCancel(ctx)
	context.AfterFunc(s.ctx, stop)
	var turn sync.Mutex
	inTurn := func(ctx context.Context, changes []Change) error {
		turn.Lock()
		defer turn.Unlock()
		return apply(ctx, changes)
	}
	s.workers.Go(func() { f.run(ctx, inTurn) })
	if s.Shared() {
		s.workers.Go(func() { hints.follow(ctx, f.hinted, inTurn) })
		s.workers.Go(func() { s.listen(ctx) })
	}
	return nil
}

func (f *feed) run(ctx context.Context, apply func(context.Context, []Change) error) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-f.wake:
		case <-poll.C:
		}
		err := f.catchUp(ctx, apply)
		if err != nil && !failing && ctx.Err() == nil {
			f.store.log.Error("cannot follow the database", zap.Error(err))
		} else if err == nil && failing {
			f.store.log.Info("following the database again")
		}
		failing = err != nil
	}
}

type changeRow struct {
	seq  int64
	body []byte
}

func (f *feed) catchUp(ctx context.Context, apply func(context.Context, []Change) error) error {
	if time.Since(f.heard) > MaxLag { // other nodes may have taken this one for stopped, and changed the format
		if err := f.sql.checkServable(ctx); err != nil {
			return err
		}
	}
	const page = 16
	for {
		asked := time.Now()
		// A row without a body stands for the changes that were pruned before we read them, or for those that a
		// database has lost by going back in time, as a standby may when it takes over.
		rows, err := all(ctx, f.sql, func(r *changeRow) []any { return []any{&r.seq, &r.body} }, `
			SELECT seq, body FROM changes WHERE seq > $1
			UNION ALL SELECT pruned, NULL FROM clock WHERE pruned > $1
			UNION ALL SELECT seq, NULL FROM clock WHERE seq < $1
			ORDER BY 1 LIMIT $2`, f.seq, page)
		if err != nil {
			return err
		}
		for _, row := range rows {
			changes, err := f.store.openEvents(ctx, row.changes())
			if err != nil {
				return err
			}
			if err := apply(ctx, changes); err != nil {
				return err
			}
			f.advance(row.seq, f.heard)
		}
		if len(rows) < page {
			f.advance(f.seq, asked)
			return nil
		}
	}
}

func (f *feed) advance(seq int64, heard time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seq, f.heard = seq, heard
	close(f.advanced)
	f.advanced = make(chan struct{})
}

// AwaitQueues is for a follower whose apply only queues. A write that changes caches then also waits for wait, which
// returns once all that is queued for the write's tenant has been applied.
func (s *Store) AwaitQueues(wait func(ctx context.Context, tenant string) error) {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.queues = wait
}

// await returns when change seq is applied to the tenants. It gives up after MaxLag, by when the caches are not trusted anyway.
func (f *feed) await(ctx context.Context, seq int64, tenants ...string) {
	ctx, cancel := context.WithTimeout(ctx, MaxLag)
	defer cancel()
	for ctx.Err() == nil {
		f.mu.Lock()
		done, advanced, queues := !f.followed || f.seq >= seq, f.advanced, f.queues
		f.mu.Unlock()
		if done {
			for i := 0; i < len(tenants) && queues != nil; i++ {
				_ = queues(ctx, tenants[i]) // a tenant that is behind counts as not fresh
			}
			return
		}
		select {
		case <-advanced:
		case <-ctx.Done():
		}
	}
}

// Fresh returns ErrBehind if caches that follow the store may be out of date.
func (s *Store) Fresh() error {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.feed.followed && time.Since(s.feed.heard) > MaxLag {
		return ErrBehind
	}
	return nil
}

// PruneChanges deletes the changes that every node has had time to read.
func (s *Store) PruneChanges(ctx context.Context, now time.Time) error {
	if err := s.pruneHints(ctx, now); err != nil {
		return err
	}
	const lastOld = `SELECT COALESCE(MAX(seq), 0) FROM changes WHERE at < $1`
	last, err := one(ctx, s.pool, column[int64], lastOld, micros(now.Add(-keepChanges)))
	if err != nil || last == 0 {
		return err
	}
	return s.Tenant("").expire(ctx, func(tx *Tx) error { return tx.pruneChanges(last) })
}

func (tx *Tx) pruneChanges(last int64) error {
	if err := tx.run(`DELETE FROM changes WHERE seq <= $1`, last); err != nil {
		return err
	}
	return tx.run(`UPDATE clock SET pruned = $1 WHERE pruned < $1`, last)
}
