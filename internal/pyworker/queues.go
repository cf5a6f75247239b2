package pyworker

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A call that has run for slowCall is taken to be waiting for something, and lets another begin.
	slowCall = 2 * time.Second
	// slowFirstCall is slowCall for a new worker, which has Salt's modules to load.
	slowFirstCall = 10 * time.Second
	// maxQuickCalls bounds the workers that quick calls keep busy, however many cores there are.
	maxQuickCalls = 8
	// callsPerWorker, times python_workers, bounds the calls that run at all depths together.
	callsPerWorker = 4
)

// queues decide which calls run. Long and short calls of each depth have their own queue, so a call only ever waits
// for others that are waiting for deeper ones, and an orchestration never holds up a pillar.
type queues struct {
	workers int // for each queue

	mu      sync.Mutex
	byKind  map[callKind]*queue
	running int
}

type callKind struct {
	long, login bool
	depth       int
}

type queue struct {
	all   *semaphore.Weighted
	quick *semaphore.Weighted // held until a call ends or proves slow, so that a storm starts a worker for each core
}

// A turn is a call's place among those that run.
type turn struct {
	queues     *queues
	queue      *queue
	leaveQuick func()
	slow       *time.Timer
}

func (qs *queues) of(c Call) *queue {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	kind := callKind{c.Long, c.Login, c.Depth}
	if qs.byKind == nil {
		qs.byKind = map[callKind]*queue{}
	}
	if qs.byKind[kind] == nil {
		quick := min(runtime.GOMAXPROCS(0), maxQuickCalls)
		qs.byKind[kind] = &queue{all: semaphore.NewWeighted(int64(qs.workers)), quick: semaphore.NewWeighted(int64(quick))}
	}
	return qs.byKind[kind]
}

func (qs *queues) wait(ctx context.Context, c Call) (*turn, error) {
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, c.Timeout, failedf("all of the tenant's workers were busy for %v", c.Timeout))
		defer cancel()
	}
	q := qs.of(c)
	if q.all.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	t := &turn{queues: qs, queue: q, leaveQuick: func() {}}
	if !c.Long {
		if q.quick.Acquire(ctx, 1) != nil {
			q.all.Release(1)
			return nil, context.Cause(ctx)
		}
		t.leaveQuick = sync.OnceFunc(func() { q.quick.Release(1) })
	}
	// A nested call is refused rather than kept waiting, since those that it would wait for may be its own callers.
	if limit := callsPerWorker * qs.workers; qs.count(1) > limit && c.Depth > 0 {
		t.end()
		return nil, failedf("the tenant has %d calls running, which is the most that python_workers allows", limit)
	}
	return t, nil
}

func (qs *queues) count(change int) int {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.running += change
	return qs.running
}

// begin says that the call has a worker.
func (t *turn) begin(newWorker bool) {
	limit := slowCall
	if newWorker {
		limit = slowFirstCall
	}
	t.slow = time.AfterFunc(limit, t.leaveQuick)
}

func (t *turn) end() {
	if t.slow != nil {
		t.slow.Stop()
	}
	t.queues.count(-1)
	t.leaveQuick()
	t.queue.all.Release(1)
}
