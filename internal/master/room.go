package master

import (
	"context"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"strait/internal/config"
	"strait/internal/fair"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// A request is light if it weighs no more than this, with its answer. Any connection may have one under way.
	lightWeight = 1 << 20
	// maxHeavyWaiting is how many of a minion's heavy requests may wait behind the one that is served.
	maxHeavyWaiting = 8
	// roomPatience is how long one waits for memory.
	roomPatience = 30 * time.Second
)

// The room is the memory for proven minions' heavy requests. A tenant may take half of it, and a minion has one such
// request in it at a time, so neither can keep the others out.
type room struct {
	mu      sync.Mutex
	size    config.Size
	all     *semaphore.Weighted
	tenants map[string]*semaphore.Weighted
	minions *fair.Gate
}

// A hold is what one request has of the room. A nil one is a light request's.
type hold struct {
	tenant, all *semaphore.Weighted
	bytes       int64
	leave       func()
}

// enter waits for a minion's turn, and then for its bytes. After a reload, old holds go back to the old room.
func (r *room) enter(ctx context.Context, size config.Size, tenant, minion string, bytes int64) (_ *hold, err error) {
	r.mu.Lock()
	if r.size != size {
		r.size, r.all = size, semaphore.NewWeighted(int64(size))
		r.tenants, r.minions = map[string]*semaphore.Weighted{}, fair.NewGate(math.MaxInt)
	}
	if r.tenants[tenant] == nil {
		r.tenants[tenant] = semaphore.NewWeighted(int64(size / 2))
	}
	h, turns := &hold{tenant: r.tenants[tenant], all: r.all, bytes: bytes}, r.minions
	r.mu.Unlock()

	if h.leave, err = turns.Enter(ctx, fair.Share{Tenant: tenant + "/" + minion, Running: 1, Waiting: maxHeavyWaiting}); err != nil {
		return nil, err
	}
	if err = h.tenant.Acquire(ctx, bytes); err == nil {
		if err = h.all.Acquire(ctx, bytes); err == nil {
			return h, nil
		}
		h.tenant.Release(bytes)
	}
	h.leave()
	return nil, err
}

// grow never waits, or two requests could wait for each other.
func (h *hold) grow(bytes int64) bool {
	if !h.tenant.TryAcquire(bytes) {
		return false
	}
	if !h.all.TryAcquire(bytes) {
		h.tenant.Release(bytes)
		return false
	}
	h.bytes += bytes
	return true
}

func (h *hold) shrinkTo(bytes int64) {
	spare := max(0, h.bytes-bytes)
	h.all.Release(spare)
	h.tenant.Release(spare)
	h.bytes -= spare
}

// keepFor gives back all but what it takes to write a reply, which a minion may be slow to read.
func (h *hold) keepFor(reply any) {
	if h == nil {
		return
	}
	box, _ := reply.([]byte)
	if pillar, ok := reply.(*value.Map); ok {
		box = pillar.Bytes("pillar")
	}
	h.shrinkTo(2 * int64(len(box)))
}

// vacate gives back what the connection's last request held.
func (c *conn) vacate() {
	if c.hold != nil {
		c.hold.shrinkTo(0)
		c.hold.leave()
		c.hold = nil
	}
}

// weigh finds room for a load before it is unpacked. Until then its frame still counts as unverified.
func (t *live) weigh(r *request, packed []byte) error {
	if len(packed) <= lightWeight/wire.MostWeight {
		return nil
	}
	return t.burden(r, wire.Weigh(packed))
}

// burden adds to a request's weight, and finds room for that.
func (t *live) burden(r *request, bytes int64) (err error) {
	c, size := r.conn, t.server.Config().MaxRequestMemory
	switch r.weight += bytes; {
	case r.weight <= lightWeight:
		return nil
	case r.weight > int64(size/2):
		return refuse(noRoom, "a request of %s's needs %d MiB, which is more than half of max_request_memory, %v", r.minion.ID, r.weight>>20, size)
	case c.hold != nil:
		if c.hold.grow(bytes) {
			return nil
		}
	default:
		ctx, cancel := context.WithTimeout(t.ctx, roomPatience)
		defer cancel()
		if c.hold, err = t.server.room.enter(ctx, size, t.name, r.minion.ID, r.weight); err == nil {
			return nil
		}
	}
	return refuse(noRoom, "a request of %s's needs %d MiB, and its own or others' hold max_request_memory, %v", r.minion.ID, r.weight>>20, size)
}
