package gateway

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/jobs"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/value"
	"strait/internal/wire"
)

// This file has the workarounds for particular releases of Salt and libzmq. Each can go when its release does.

// A stock minion subscribes seconds before it listens, when it starts and when it reconnects, and releases before Salt 3007
// drop what comes in between. It raises its start event once it does listen, so jobs that came earlier are then sent again.
// That is safe on the same stream, and only there: the process at its end ignores a job that it has seen.
const (
	settleTime = 2 * time.Minute
	maxEarly   = 64
)

// oldReleaseGrace is how long the stream of a minion with envelope version 2 (Salt 3005.1, 3006.4, 3007.0) stays silent.
// After a reconnect, such a minion runs a job that comes right after its hello, but does not yet count itself as
// connected, and never sends the return.
const oldReleaseGrace = 500 * time.Millisecond

func (st *stream) delayForOldRelease() {
	if wait := oldReleaseGrace - time.Since(st.since); wait > 0 && st.old {
		select {
		case <-time.After(wait):
		case <-st.conn.active.Context().Done():
		}
	}
}

// Listening implements fleet.Stream. It sends the early jobs again.
func (st *stream) Listening() {
	st.mu.Lock()
	early := st.early
	st.early, st.settled = nil, true
	st.mu.Unlock()
	if len(early) > 0 {
		st.conn.gateway.registry.Tasks.Go(func() { st.repeat(early) })
	}
}

// repeat leaves out the jobs that have returned, and those that whoever asked has been told are lost.
func (st *stream) repeat(early []*jobs.Publish) {
	ctx, t, id := st.conn.active.Context(), st.tenant(), st.minion.ID
	if claimed, _ := t.Trust.Claimed(ctx, id); leavesJobsUnread(claimed) {
		return
	}
	early = slices.DeleteFunc(early, func(job *jobs.Publish) bool {
		return !t.Jobs.AwaitsReturn(ctx, job.Load(id).Int("serial"), id)
	})
	st.mu.Lock()
	defer st.mu.Unlock()
	st.backlog = append(early, st.backlog...)
	st.schedule()
}

// leavesJobsUnread reports whether a minion says that it is our agent, or Salt 3007 or later, which reads its stream only
// once it listens. It misses nothing, and would log each repeat as an attack.
func leavesJobsUnread(grains *value.Map) bool {
	release, _, _ := strings.Cut(grains.Text("saltversion"), ".")
	major, _ := strconv.Atoi(release)
	return major >= 3007 || strings.HasPrefix(release, "strait-")
}

// publishPort returns the port that a minion is told to subscribe on.
//
// A stock ZeroMQ minion's status.master looks for a connection to its own publish_port, whatever port the master told it,
// and reconnects if there is none. That check runs with master_alive_interval and, in Salt 3007.17 and 3008.6, after any
// reconnect.
func publishPort(t *tenant.Handle, c *conn) int {
	if port := t.Config.PublishPort; port != 0 {
		return port
	}
	if isDirectZeroMQ(c) && c.gateway.registry.Routing().HasPublishPortBeside(c.port) {
		return tenant.SaltPublishPort
	}
	return int(c.dialled.Port())
}

// isDirectZeroMQ reports whether a stock ZeroMQ minion has dialled this port itself, with no relay or edge in between.
func isDirectZeroMQ(c *conn) bool {
	return wire.IsZeroMQ(c.peer) && !c.secure && !c.gateway.host().ProxyFrom.Contains(addrPort(c.raw.RemoteAddr()).Addr())
}

// endedByHandshakeTimer reports whether a subscription ended as those of libzmq 4.3.4 do, 30 seconds after the master has
// asked for their name.
func (s *zeroMQSubscriber) endedByHandshakeTimer() bool {
	return s.named && (time.Since(s.since)-wire.HandshakeTimer).Abs() < wire.HandshakeTimer/6
}

// ReportReconnects says why a stream has most likely ended. TimedOut is true if libzmq's handshake timer ended it.
func (st *stream) ReportReconnects(id string, timedOut bool) {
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
	case wire.IsZeroMQ(c.peer) && !c.secure && port != tenant.SaltPublishPort:
		cause = fmt.Sprintf("it subscribes on port %d, and its status.master reconnects unless it finds a connection to its own "+
			"publish_port, which is %d by default; set publish_port: %[1]d on the minion, or add port %[2]d to the master's listen; "+
			"if that is done, the minion or something on the way closed it",
			port, tenant.SaltPublishPort)
	default:
		cause = "the minion, or something on the way, closed it; look for restarts in its log, and for a proxy that limits connections"
	}
	a := c.attempt()
	a.Minion = id
	c.log().Refused(a, refusal.New(refusal.Reconnecting, "the minion keeps losing its subscription: %s", cause))
}
