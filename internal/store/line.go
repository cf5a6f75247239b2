package store

import (
	"context"
	"sync"
	"sync/atomic"

	"strait/internal/fair"
)

// A ticket is the part of a write by which its caller waits for it.
type ticket struct {
	ctx   context.Context
	taken atomic.Bool // by the writer, or back by a caller that has given up
	err   error
	done  chan struct{}
	next  *ticket // is finished once this one's caller has woken
}

func (t *ticket) self() *ticket { return t }

// wait gives up when the context ends, unless the write has begun.
func (t *ticket) wait() error {
	select {
	case <-t.done:
	case <-t.ctx.Done():
		if t.taken.CompareAndSwap(false, true) {
			return context.Cause(t.ctx)
		}
		<-t.done
	}
	if t.next != nil {
		close(t.next.done)
	}
	return t.err
}

func (t *ticket) finish(err error) {
	t.err = err
	close(t.done)
}

type ticketed interface{ self() *ticket }

// A line has the writes that wait for a writer, which takes them from each tenant in turn.
type line[T ticketed] struct {
	wake chan struct{}

	mu         sync.Mutex
	waiting    fair.Queue[T]
	lastTenant string
	closed     bool
}

func newLine[T ticketed]() line[T] { return line[T]{wake: make(chan struct{}, 1)} }

// join queues a write. If the one before it was the same tenant's, it returns how many of that tenant's now wait.
func (l *line[T]) join(ctx context.Context, tenant string, write T) (crowd int, err error) {
	t := write.self()
	t.ctx, t.done = ctx, make(chan struct{})
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return 0, errClosed
	}
	l.waiting.Push(tenant, write)
	if tenant == l.lastTenant {
		crowd = l.waiting.Len(tenant)
	}
	l.lastTenant = tenant
	wakeUp(l.wake)
	return crowd, nil
}

// next takes a write whose caller is still waiting.
func (l *line[T]) next() (T, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for {
		write, ok := l.waiting.Pop(nil)
		if !ok || write.self().ctx.Err() == nil && write.self().taken.CompareAndSwap(false, true) {
			return write, ok
		}
	}
}

func (l *line[T]) failWaiting(err error) {
	for write, ok := l.next(); ok; write, ok = l.next() {
		write.self().finish(err)
	}
}

// serve calls commitFrom with the first write that waits, again and again. When ctx ends, it fails the rest.
func (l *line[T]) serve(ctx context.Context, commitFrom func(T)) {
	for ctx.Err() == nil {
		if first, ok := l.next(); ok {
			commitFrom(first)
			continue
		}
		select {
		case <-l.wake:
		case <-ctx.Done():
		}
	}
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.failWaiting(errClosed)
}

// wakeUp wakes the goroutine that waits on a channel with room for one.
func wakeUp(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
