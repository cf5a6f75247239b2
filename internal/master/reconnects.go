package master

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"strait/internal/wire"
)

// A minion keeps reconnecting if its daemon has lost manyReconnects subscriptions, each within reconnectWindow of the last.
const (
	manyReconnects  = 3
	reconnectWindow = 15 * time.Minute
)

// reconnecting is reported like a refusal, so that it shows in the log, the metrics and diagnose.
const reconnecting reason = "reconnecting"

var errUnanswered = errors.New("it answered none of the jobs that prove a ZeroMQ subscription")

// reconnects counts the subscriptions that each minion's daemon has lost. Those of salt-call do not count.
type reconnects struct {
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
func (r *reconnects) started(id string) bool {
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

// ended notes the end of a subscription, which may be known to have been the daemon's. It reports whether the minion
// keeps reconnecting.
func (r *reconnects) ended(id string, daemon bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	count := r.recent(id)
	if !daemon && !count.started {
		return false
	}
	r.byID[id] = reconnectCount{lost: count.lost + 1, last: time.Now()}
	return count.lost+1 >= manyReconnects
}

func (r *reconnects) recent(id string) reconnectCount {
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

// noteStart reports a minion that keeps reconnecting, if it has a stream to this node.
func (t *live) noteStart(id string) {
	if !t.reconnects.started(id) {
		return
	}
	if streams := t.seats.streamsOf(id); len(streams) > 0 {
		streams[len(streams)-1].reportReconnects(id, false)
	}
}

// reportReconnects says why a stream has most likely ended. TimedOut is true if libzmq's handshake timer ended it.
func (st *stream) reportReconnects(id string, timedOut bool) {
	st.mu.Lock()
	dropped := st.dropped
	st.mu.Unlock()
	c := st.conn
	var cause string
	switch port := c.dialled.Port(); {
	case dropped != nil:
		cause = "the master ended it: " + dropped.Error()
	case timedOut:
		cause = "libzmq 4.3.4 hangs up 30 seconds after it is asked for its name, and the master has to ask while it cannot " +
			"tell the minions at this address apart; have a proxy send PROXY headers, or use transport: tcp"
	case wire.IsZeroMQ(c.peer) && !c.secure && port != saltPublishPort:
		cause = fmt.Sprintf("it subscribes on port %d, and its status.master reconnects unless it finds a connection to its own "+
			"publish_port, which is %d by default; set publish_port: %[1]d on the minion, or add port %[2]d to the master's listen",
			port, saltPublishPort)
	default:
		cause = "the minion, or something on the way, closed it; look for restarts in its log, and for a proxy that limits connections"
	}
	a := c.attempt()
	a.Minion = id
	c.server.report(c.tenant, a, refuse(reconnecting, "the minion keeps losing its subscription: %s", cause))
}
