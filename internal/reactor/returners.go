package reactor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"strait/internal/events"
	"strait/internal/pyworker"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxReturnerBatch is about how many bytes of events a returner gets in one call.
	maxReturnerBatch = 8 << 20
	// lastReturnerRetry is the longest that a returner which has failed is left alone.
	lastReturnerRetry = time.Minute
)

// A returner is how one has fared lately.
type returner struct {
	retryAt time.Time
	pause   time.Duration // zero if its last call went well
}

// feedReturners gives each returner some of its events. One that fails keeps them, and gets them again later.
func (w *worker) feedReturners(ctx context.Context) (time.Duration, error) {
	again := pollEvery
	for _, name := range w.tenant.Config().EventReturn {
		if w.returners[name] == nil {
			w.returners[name] = &returner{}
		}
		wait, err := w.feed(ctx, name, w.returners[name])
		if err != nil {
			return 0, err
		}
		again = min(again, wait)
	}
	return again, nil
}

// feed makes at most one call of a returner, and returns how long it is until the next.
func (w *worker) feed(ctx context.Context, name string, state *returner) (time.Duration, error) {
	if wait := time.Until(state.retryAt); wait > 0 {
		return wait, nil
	}
	reader := tenant.ReturnerPrefix + name
	page, err := w.rows.QueuedEvents(ctx, reader, 0)
	if err != nil || len(page) == 0 {
		return pollEvery, err
	}
	active, err := w.tenant.Activate(ctx)
	if err != nil {
		return 0, err
	}
	h := active.Handle()
	b, err := openBatch(ctx, h.Events, page)
	if err != nil {
		return 0, err
	}
	if len(b.events) > 0 {
		_, err = h.Setup.Python.Call(ctx, pyworker.Call{Handler: "events.deliver", Args: value.MapOf("returner", name, "events", b.events)})
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	} else if err != nil {
		state.pause = min(max(2*state.pause, time.Second), lastReturnerRetry)
		state.retryAt = time.Now().Add(state.pause)
		return state.pause, w.commit(ctx, nil, failure{name: reader, text: "its events wait, and it is tried again: " + err.Error()})
	}
	state.pause = 0
	w.count(reader, "started")
	return 0, w.commit(ctx, func(tx *store.Tx) error {
		_, err := tx.DropEvents(reader, b.last)
		return errors.Join(err, tx.RecordRun(reader, 0))
	}, b.failures(reader)...)
}

// A batch is the events for one call of a returner.
type batch struct {
	events []any
	last   int64 // the id up to which it covers the queue
	lost   int
}

func openBatch(ctx context.Context, service *events.Service, page []store.QueuedEvent) (b batch, _ error) {
	for size := 0; len(page) > 0 && size < maxReturnerBatch; page = page[1:] {
		event, err := service.Open(ctx, page[0].Change)
		switch {
		case page[0].Err != nil || errors.Is(err, store.ErrNotFound):
			b.lost++
		case err != nil:
			return b, err
		case event.Data != nil:
			packed := wire.Marshal(value.MapOf("tag", event.Tag, "data", event.Data))
			b.events, size = append(b.events, wire.Packed(packed)), size+len(packed)
		}
		b.last = event.ID
	}
	return b, nil
}

func (b batch) failures(reader string) []failure {
	if b.lost == 0 {
		return nil
	}
	return []failure{{name: reader, text: fmt.Sprintf("%d events are dropped: their jobs have expired, or their rows cannot be read", b.lost)}}
}
