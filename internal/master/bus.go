package master

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync"
	"time"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// noticeOverhead is what an event counts for against max_event_backlog, beyond its data and its names.
const noticeOverhead = 128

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
//
// Its listeners share one list, of which each keeps alive what it has yet to read. So all of them together hold no more
// than the slowest.
type bus struct {
	mu        sync.Mutex
	listeners map[*eventListener]bool
	last      *notice // nil while nobody listens
}

type notice struct {
	change store.Change // without its Data
	packed []byte       // the Data, which would take many times as much unpacked
	end    int64        // the size of all notices up to this one
	next   *notice
}

type eventListener struct {
	tenant *Tenant
	read   *notice // the last; nil once it has fallen too far behind
	wake   chan struct{}
}

func (b *bus) listening() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.listeners) > 0
}

func (b *bus) publish(change store.Change) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == nil {
		return
	}
	n := &notice{change: change}
	if change.Data != nil {
		n.packed, n.change.Data = wire.Marshal(change.Data), nil
	}
	n.end = b.last.end + int64(noticeOverhead+len(change.Tag)+len(change.Minion)+cap(n.packed))
	b.last.next, b.last = n, n
	for l := range b.listeners {
		// The event that it is about to read does not count, since one may be larger than the limit.
		if limit := l.tenant.Config().MaxEventBacklog; l.read != nil && n.end-l.read.next.end > int64(limit) {
			l.read = nil
			l.tenant.server.report(l.tenant, Attempt{}, refuse(notReading, "a listener to events is max_event_backlog behind, %v", limit))
		}
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

func (b *bus) join(l *eventListener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == nil {
		b.listeners, b.last = map[*eventListener]bool{}, &notice{}
	}
	b.listeners[l], l.read = true, b.last
}

func (b *bus) leave(l *eventListener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.listeners, l)
	if l.read = nil; len(b.listeners) == 0 {
		b.last = nil
	}
}

// next returns the listener's next change, if there is one yet.
func (b *bus) next(l *eventListener) (change store.Change, ok bool, err error) {
	b.mu.Lock()
	if l.read == nil {
		b.mu.Unlock()
		return change, false, errBehind
	}
	n := l.read.next
	l.read = cmp.Or(n, l.read)
	b.mu.Unlock()
	if n == nil {
		return change, false, nil
	}
	if change = n.change; n.packed != nil {
		change.Data, err = wire.UnmarshalMap(n.packed)
	}
	return change, true, err
}

// Events starts to listen, and returns the events from this moment until ctx ends. The caller must range over them, or
// end ctx.
func (t *Tenant) Events(ctx context.Context) (iter.Seq2[Event, error], error) {
	l, err := t.wake(ctx)
	if err != nil {
		return nil, err
	}
	listener := &eventListener{tenant: t, wake: make(chan struct{}, 1)}
	t.events.join(listener)
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { t.events.leave(listener) })
	return func(yield func(Event, error) bool) {
		defer cancel()
		if err := l.relayEvents(ctx, listener, yield); err != nil && ctx.Err() == nil {
			yield(Event{}, err)
		}
	}, nil
}

func (t *live) relayEvents(ctx context.Context, listener *eventListener, yield func(Event, error) bool) error {
	for {
		change, ok, err := t.events.next(listener)
		if err != nil {
			return err
		}
		if !ok {
			select {
			case <-ctx.Done():
				return nil
			case <-t.ctx.Done():
				return errTenantClosed
			case <-listener.wake:
				continue
			}
		}
		event, err := t.eventFor(ctx, change)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if event.Data != nil && !yield(event, nil) {
			return nil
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
