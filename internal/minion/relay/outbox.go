package relay

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/wire"
)

const (
	// maxKept bounds the bytes of the outbox. A minion tries a return three times, and each try is kept.
	maxKept = 64 << 20
	// requestOverhead is about what a request takes beside its box.
	requestOverhead = 1 << 10
)

// An outbox holds the requests that a minion gave up before they were answered, oldest first. Any of them may be a job's
// return. The relay cannot tell, so it sends them all, and the master stores the returns and does nothing for the rest.
type outbox struct {
	added chan struct{}

	mu       sync.Mutex
	requests []*request
	size     int
	sending  bool // one has been taken, and is not yet settled
}

func newOutbox() *outbox { return &outbox{added: make(chan struct{}, 1)} }

func (q *request) size() int {
	switch box := q.envelope.Get("load").(type) {
	case []byte:
		return requestOverhead + len(box)
	case string:
		return requestOverhead + len(box)
	}
	return requestOverhead
}

func (o *outbox) empty() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.requests) == 0 && !o.sending
}

// add puts a request last, and returns how many older ones were dropped to make room.
func (o *outbox) add(q *request) (dropped int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ; len(o.requests) > 0 && o.size+q.size() > maxKept; dropped++ {
		o.pop()
	}
	o.requests, o.size = append(o.requests, q), o.size+q.size()
	select {
	case o.added <- struct{}{}:
	default:
	}
	return dropped
}

func (o *outbox) pop() *request {
	q := o.requests[0]
	o.requests[0], o.requests, o.size = nil, o.requests[1:], o.size-q.size()
	return q
}

// take waits for the first request, and removes it. It returns nil once ctx has ended.
func (o *outbox) take(ctx context.Context) *request {
	for ctx.Err() == nil {
		o.mu.Lock()
		if o.sending = len(o.requests) > 0; o.sending {
			defer o.mu.Unlock()
			return o.pop()
		}
		o.mu.Unlock()
		select {
		case <-o.added:
		case <-ctx.Done():
		}
	}
	return nil
}

// Unanswered returns how many requests a relay that has stopped still kept. They are lost unless another succeeds it.
func (r *Relay) Unanswered() int {
	r.outbox.mu.Lock()
	defer r.outbox.mu.Unlock()
	return len(r.outbox.requests)
}

func (r *Relay) keep(q *request) {
	q.abandoned = true
	if r.outbox.add(q) > 0 {
		r.throttle.Warn("outbox full", "dropped the oldest unanswered requests, which may be returns", zap.Int("limit", maxKept))
	}
}

// sendKept empties the outbox whenever it can, until ctx ends.
func (r *Relay) sendKept(ctx context.Context) {
	way := &requestStream{relay: r}
	defer way.close()
	var retry backoff
	for q := r.outbox.take(ctx); q != nil; q = r.outbox.take(ctx) {
		if time.Since(q.arrived) > wire.MaxOutage {
			r.throttle.Warn("outbox old", "dropped an unanswered request, which may be a return", zap.Duration("after", wire.MaxOutage))
			continue
		}
		_, err := way.exchange(ctx, q)
		for errors.Is(err, errUnreachable) && time.Since(q.arrived) < wire.MaxOutage {
			_, err = way.exchange(ctx, q) // the oldest stays first, since it has the least time left
		}
		if err == nil || q.seemsTooLarge() {
			retry = backoff{}
			continue
		}
		r.keep(q) // behind the others, so that one which the master cannot take holds up none
		retry.pause(ctx)
	}
}
