package fleet

import (
	"maps"
	"sync"
	"time"
)

// A minion keeps reconnecting if its daemon has lost manyReconnects subscriptions, each within reconnectWindow of the last.
const (
	manyReconnects  = 3
	reconnectWindow = 15 * time.Minute
)

// Reconnects counts the subscriptions that each minion's daemon has lost. Those of salt-call do not count.
type Reconnects struct {
	mu     sync.Mutex
	byID   map[string]reconnectCount
	pruned time.Time
}

type reconnectCount struct {
	lost    int
	last    time.Time
	started bool // the daemon has raised its start event since it last lost a subscription
}

// started notes a start event, which only a daemon raises, and reports whether the minion keeps reconnecting. A second one
// means a lost subscription even if that looks open, since the processes of its jobs can hold it open for long.
func (r *Reconnects) started(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.recent(id)
	again := count.started
	if again {
		count.lost++
	}
	count.started, count.last = true, time.Now()
	r.byID[id] = count
	return again && count.lost >= manyReconnects
}

// Ended notes the end of a subscription, which may be known to have been the daemon's. It reports whether the minion
// keeps reconnecting.
func (r *Reconnects) Ended(id string, daemon bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.recent(id)
	if !daemon && !count.started {
		return false
	}
	r.byID[id] = reconnectCount{lost: count.lost + 1, last: time.Now()}
	return count.lost+1 >= manyReconnects
}

func (r *Reconnects) recent(id string) reconnectCount {
	stale := func(_ string, count reconnectCount) bool { return time.Since(count.last) > reconnectWindow }
	if r.byID == nil {
		r.byID = map[string]reconnectCount{}
	}
	if time.Since(r.pruned) > reconnectWindow {
		maps.DeleteFunc(r.byID, stale)
		r.pruned = time.Now()
	}
	if count := r.byID[id]; !stale(id, count) {
		return count
	}
	return reconnectCount{}
}
