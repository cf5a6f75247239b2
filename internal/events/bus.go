package events

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"golang.org/x/time/rate"

	"strait/internal/store"
	"strait/internal/wire"
)

// entryOverhead is what an event counts for against max_event_backlog, beyond its data and its names.
const entryOverhead = 128

// ErrBehind ends the events of a listener that has fallen max_event_backlog behind.
var ErrBehind = errors.New("events came faster than they were read, and some are lost")

// A Bus holds the events that a tenant's listeners on this node have yet to read.
//
// Its listeners share one list, of which each keeps alive what it has yet to read. So all of them together hold no more
// than the slowest.
type Bus struct {
	closed <-chan struct{}
	inflow *rate.Limiter // of minions' events
	// strangers limits the stored sign-ins of keys that are not accepted, which anyone can send.
	strangers *rate.Limiter

	mu        sync.Mutex
	listeners map[*listener]bool
	last      *entry // nil while nobody listens
}

// NewBus returns a bus whose listeners end with ctx.
func NewBus(ctx context.Context) *Bus {
	return &Bus{closed: ctx.Done(), inflow: rate.NewLimiter(rate.Inf, 0), strangers: rate.NewLimiter(strangerRate, strangerBurst)}
}

type entry struct {
	change store.Change // without its Data
	packed []byte       // the Data, which would take many times as much unpacked
	end    int64        // the size of all entries up to this one
	next   *entry
}

type listener struct {
	read  *entry // the last; nil once it has fallen too far behind
	ready chan struct{}
}

// Listening reports whether anybody listens.
func (b *Bus) Listening() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.listeners) > 0
}

// add returns how many listeners it has dropped for being more than limit bytes behind.
func (b *Bus) add(change store.Change, limit int64) (dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == nil {
		return 0
	}
	n := &entry{change: change}
	if change.Data != nil {
		n.packed, n.change.Data = wire.Marshal(change.Data), nil
	}
	n.end = b.last.end + int64(entryOverhead+len(change.Tag)+len(change.Minion)+cap(n.packed))
	b.last.next, b.last = n, n
	for l := range b.listeners {
		// The event that it is about to read does not count, since one may be larger than the limit.
		if l.read != nil && n.end-l.read.next.end > limit {
			l.read = nil
			dropped++
		}
		select {
		case l.ready <- struct{}{}:
		default:
		}
	}
	return dropped
}

func (b *Bus) join(l *listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.last == nil {
		b.listeners, b.last = map[*listener]bool{}, &entry{}
	}
	b.listeners[l], l.read = true, b.last
}

func (b *Bus) leave(l *listener) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.listeners, l)
	if l.read = nil; len(b.listeners) == 0 {
		b.last = nil
	}
}

// next returns the listener's next change, if there is one yet.
func (b *Bus) next(l *listener) (change store.Change, ok bool, err error) {
	b.mu.Lock()
	if l.read == nil {
		b.mu.Unlock()
		return change, false, ErrBehind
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
