package gateway

import (
	"container/list"
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"strait/internal/mux"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

// freeStreams is how many of a carrier's streams share its place: a subscription and a request. So a job for all finds
// room for each return, even if the relays have taken every place.
const freeStreams = 2

// A connTable holds the open connections, and counts them by source. Beyond freeStreams, each stream of a carrier counts
// as a connection.
type connTable struct {
	mu                sync.Mutex
	strangers, proven list.List // of *conn, oldest first
	sources           map[netip.Prefix]*sourceState
	carriers          map[*conn]*carrier
	tenants           map[*tenant.Active]*tenantConns
	uncounted         int // free streams
	closed            bool
}

type sourceState struct {
	connections int
	uncounted   int          // of those
	proven      atomic.Bool  // one of the connections has been a minion's
	handshakes  atomic.Int32 // that wait for a turn
}

// tenantConns are the connections that close when their tenant stops being served.
type tenantConns struct {
	conns   map[*conn]struct{}
	unwatch func() bool
}

// sourceOf treats an IPv6 /64 as one source, since anyone has that many addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	source, _ := addr.Prefix(min(addr.BitLen(), 64))
	return source
}

// admit counts a new connection. At the limit it closes the oldest that has proven nothing, so that
// strangers who sit silent cannot keep minions out.
func (n *connTable) admit(c *conn, limit int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return errQuiet
	}
	if isFree := c.carrier != nil && c.carrier.streams < freeStreams; !isFree && n.counted() >= limit {
		oldest := n.strangers.Front()
		if oldest == nil {
			return refusal.New(refusal.TooManyConnections, "the master has max_connections, %d", limit)
		}
		n.strangers.Remove(oldest).(*conn).Close()
	}
	c.place = n.strangers.PushBack(c)
	if k := c.carrier; k != nil {
		k.setUnused(false)
		if k.streams++; k.streams <= freeStreams {
			n.uncounted++
			k.conn.atSource.uncounted++
		}
	}
	return nil
}

func (n *connTable) counted() int { return n.strangers.Len() + n.proven.Len() - n.uncounted }

// addSource counts a connection for its source, which behind a proxy is known only after the header.
func (n *connTable) addSource(c *conn) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	source := sourceOf(c.Source())
	if n.sources == nil {
		n.sources = map[netip.Prefix]*sourceState{}
	}
	if n.sources[source] == nil {
		n.sources[source] = &sourceState{}
	}
	c.atSource = n.sources[source]
	c.atSource.connections++
	if limit := c.limits.MaxConnectionsPerSource; limit > 0 && c.atSource.connections-c.atSource.uncounted > limit {
		return refusal.New(refusal.TooManyConnections, "the source has max_connections_per_source, %d", limit)
	}
	return nil
}

// closeWithTenant has a connection closed when its tenant stops being served. One watch serves all of a tenant's.
func (n *connTable) closeWithTenant(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.tenants == nil {
		n.tenants = map[*tenant.Active]*tenantConns{}
	}
	ofTenant, ctx := n.tenants[c.active], c.active.Context()
	if ofTenant == nil {
		ofTenant = &tenantConns{conns: map[*conn]struct{}{}}
		ofTenant.unwatch = context.AfterFunc(ctx, func() { n.closeTenant(ofTenant) })
		n.tenants[c.active] = ofTenant
	}
	ofTenant.conns[c] = struct{}{}
	if ctx.Err() != nil { // the watch may have run already
		c.Close()
	}
}

func (n *connTable) closeTenant(ofTenant *tenantConns) {
	n.mu.Lock()
	conns := slices.Collect(maps.Keys(ofTenant.conns))
	n.mu.Unlock()
	for _, c := range conns {
		c.Close()
	}
}

func (n *connTable) markProven(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.moveToProven(c)
	if k := c.carrier; k != nil && n.carriers[k.conn] != nil { // it may have ended before its stream
		n.moveToProven(k.conn)
	}
	c.atSource.proven.Store(true)
}

func (n *connTable) moveToProven(c *conn) {
	n.strangers.Remove(c.place)
	n.proven.Remove(c.place)
	c.place = n.proven.PushBack(c)
}

func (n *connTable) addCarrier(k *carrier) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.carriers == nil {
		n.carriers = map[*conn]*carrier{}
	}
	n.carriers[k.conn] = k
	k.setUnused(true)
}

// multiplexed returns the carriers' sessions, and those of their streams that have been a minion's.
func (n *connTable) multiplexed() (sessions []*mux.Session, streams []*conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for e := n.proven.Front(); e != nil; e = e.Next() {
		if c := e.Value.(*conn); c.carrier != nil {
			streams = append(streams, c)
		}
	}
	for _, k := range n.carriers {
		sessions = append(sessions, k.session)
	}
	return sessions, streams
}

func (n *connTable) remove(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.Remove(c.place) // each does nothing for an element of another list
	n.proven.Remove(c.place)
	if k := n.carriers[c]; k != nil {
		delete(n.carriers, c)
		k.setUnused(false)
		n.countAgain(k, min(k.streams, freeStreams))
	}
	if k := c.carrier; k != nil {
		if k.streams--; k.streams < freeStreams && n.carriers[k.conn] != nil {
			n.countAgain(k, 1)
			k.setUnused(k.streams == 0)
		}
	} else if ofTenant := n.tenants[c.active]; ofTenant != nil {
		if delete(ofTenant.conns, c); len(ofTenant.conns) == 0 {
			ofTenant.unwatch()
			delete(n.tenants, c.active)
		}
	}
	if c.atSource != nil {
		if c.atSource.connections--; c.atSource.connections == 0 {
			delete(n.sources, sourceOf(c.Source()))
		}
	}
}

func (n *connTable) countAgain(k *carrier, streams int) {
	n.uncounted -= streams
	k.conn.atSource.uncounted -= streams
}

func (n *connTable) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.counted()
}

// closeAll closes every connection, and admits no more.
func (n *connTable) closeAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, conns := range []*list.List{&n.strangers, &n.proven} {
		for e := conns.Front(); e != nil; e = e.Next() {
			e.Value.(*conn).Close()
		}
	}
}
