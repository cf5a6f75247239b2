package master

import (
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// A listener may fall this far behind. An event that carries its data weighs more than a note that a row was added.
const (
	maxBehind   = 1 << 20
	eventWeight = 256
)

var errBehind = errors.New("events came faster than they were read, and some are lost")

// An Event has a tag and fields as Salt gives them.
type Event struct {
	Tag  string
	Data *value.Map
	// Minion is the one that the event is from or about, if it is one. Serial is its job, if it has one.
	Minion string
	Serial int64
}

func stamped(data *value.Map) *value.Map {
	data.Set("_stamp", jobs.Stamp(time.Now()))
	return data
}

// The bus passes a tenant's events to whoever listens on this node. Nothing on it ever starts a job.
type bus struct {
	mu     sync.Mutex
	queues map[*eventQueue]bool
}

type eventQueue struct {
	changes []store.Change
	weight  int
	wake    chan struct{}
}

func (b *bus) listening() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queues) > 0
}

func (b *bus) publish(change store.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for q := range b.queues {
		if q.weight++; change.Data != nil {
			q.weight += eventWeight
		}
		if q.weight <= maxBehind {
			q.changes = append(q.changes, change)
		}
		select {
		case q.wake <- struct{}{}:
		default:
		}
	}
}

// Events starts to listen, and returns the events from this moment until ctx ends. The caller must range over them, or
// end ctx.
func (t *Tenant) Events(ctx context.Context) (iter.Seq2[Event, error], error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	b, q := &t.events, &eventQueue{wake: make(chan struct{}, 1)}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.queues == nil {
		b.queues = map[*eventQueue]bool{}
	}
	b.queues[q] = true
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.queues, q)
	})
	return func(yield func(Event, error) bool) {
		defer cancel()
		if err := l.relayEvents(ctx, q, yield); err != nil && ctx.Err() == nil {
			yield(Event{}, err)
		}
	}, nil
}

func (t *live) relayEvents(ctx context.Context, q *eventQueue, yield func(Event, error) bool) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-t.ctx.Done():
			return errTenantClosed
		case <-q.wake:
		}
		t.events.mu.Lock()
		changes, weight := q.changes, q.weight
		q.changes, q.weight = nil, 0
		t.events.mu.Unlock()
		for _, change := range changes {
			event, err := t.eventFor(ctx, change)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if event.Data != nil && !yield(event, nil) {
				return nil
			}
		}
		if weight > maxBehind {
			return errBehind
		}
	}
}

// eventFor reads the rows that a change points to. The event has no Data if the change makes none.
func (t *Tenant) eventFor(ctx context.Context, change store.Change) (event Event, err error) {
	event = Event{Tag: change.Tag, Data: change.Data, Minion: change.Minion, Serial: change.Serial}
	jid := jobs.JID(change.Serial)
	switch change.Kind {
	case store.ReturnAdded:
		event.Tag = "salt/job/" + jid + "/ret/" + change.Minion
		if event.Data, err = t.rows.Result(ctx, change.Serial, change.Minion); event.Data != nil {
			event.Data.Set("cmd", "_return")
		}
	case store.JobAdded:
		event.Tag = "salt/job/" + jid + "/new"
		event.Data, err = t.describeJob(ctx, change.Serial)
	default:
	}
	return event, err
}

func (t *Tenant) describeJob(ctx context.Context, serial int64) (*value.Map, error) {
	job, err := t.rows.Job(ctx, serial)
	if err != nil || job.HoldUntil.IsZero() { // a minion's own was never published
		return nil, err
	}
	var minions []string
	for target, err := range t.rows.Targets(ctx, serial) {
		if err != nil {
			return nil, err
		}
		minions = append(minions, target.Minion)
	}
	data := value.MapOf("jid", jobs.JID(serial))
	for _, field := range []string{"tgt_type", "tgt", "user", "fun", "arg"} {
		data.Set(field, job.Load.Get(field))
	}
	data.Set("minions", minions)
	data.Set("missing", []any{})
	data.Set("_stamp", jobs.Stamp(time.UnixMicro(serial)))
	return data, nil
}

// Announce raises an event of the master's own, on every node.
func (t *Tenant) Announce(ctx context.Context, tag string, data *value.Map) error {
	data = stamped(data.Copy())
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		tx.Announce("", tag, data)
		return nil
	})
}
