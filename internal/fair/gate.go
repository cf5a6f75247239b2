package fair

import (
	"context"
	"errors"
	"sync"
)

// ErrBusy refuses work from a tenant that has as much waiting as it may.
var ErrBusy = errors.New("too much of this tenant's work is waiting")

// A Gate lets only so much work run at once, and admits what waits in turns.
type Gate struct {
	mu      sync.Mutex
	places  int
	busy    int
	wanted  int // of the waiting, those that have not gone
	running map[string]int
	waiting Queue[*waiter]
}

// A Share is how much of a gate one tenant may have.
type Share struct {
	Tenant  string
	Running int
	Waiting int
	// Crowd, unless zero, makes a tenant that has a place wait for another while so many are taken in all.
	Crowd int
}

type waiter struct {
	Share
	admitted chan struct{}
	gone     bool // it stopped waiting, and is dropped when its turn comes
}

// NewGate returns a gate with the given number of places.
func NewGate(places int) *Gate { return &Gate{places: places, running: map[string]int{}} }

// Enter waits for a place. Work whose context ends first is never admitted.
func (g *Gate) Enter(ctx context.Context, share Share) (leave func(), err error) {
	w := &waiter{Share: share, admitted: make(chan struct{})}
	g.mu.Lock()
	if g.waiting.Len(share.Tenant) >= share.Waiting {
		g.mu.Unlock()
		return nil, ErrBusy
	}
	g.waiting.Push(share.Tenant, w)
	g.wanted++
	g.admit()
	g.mu.Unlock()

	select {
	case <-w.admitted:
	case <-ctx.Done():
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if ctx.Err() == nil {
		return func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			g.release(share.Tenant)
		}, nil
	}
	select {
	case <-w.admitted:
		g.release(share.Tenant)
	default:
		w.gone = true
		g.wanted--
	}
	return nil, context.Cause(ctx)
}

// Waiting returns how much work waits for a place.
func (g *Gate) Waiting() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.wanted
}

func (g *Gate) release(tenant string) {
	g.busy--
	if g.running[tenant]--; g.running[tenant] == 0 {
		delete(g.running, tenant)
	}
	g.admit()
}

func (g *Gate) allows(s Share) bool {
	has := g.running[s.Tenant]
	return has < s.Running && (has == 0 || s.Crowd == 0 || g.busy < s.Crowd)
}

func (g *Gate) admit() {
	for g.busy < g.places {
		w, ok := g.waiting.Pop(func(w *waiter) bool { return w.gone || g.allows(w.Share) })
		if !ok {
			return
		}
		if !w.gone {
			g.wanted--
			g.busy++
			g.running[w.Tenant]++
			close(w.admitted)
		}
	}
}
