package gateway

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"

	"strait/internal/refusal"
)

// A connTable holds the open connections, and counts them by source.
type connTable struct {
	mu                sync.Mutex
	strangers, proven list.List // of *conn, oldest first
	sources           map[netip.Prefix]*sourceState
	closed            bool
}

type sourceState struct {
	connections int
	proven      atomic.Bool  // one of the connections has been a minion's
	handshakes  atomic.Int32 // that wait for a turn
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
	if n.strangers.Len()+n.proven.Len() >= limit {
		oldest := n.strangers.Front()
		if oldest == nil {
			return refusal.New(refusal.TooManyConnections, "the master has max_connections, %d", limit)
		}
		n.strangers.Remove(oldest).(*conn).Close()
	}
	c.place = n.strangers.PushBack(c)
	return nil
}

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
	if limit := c.limits.MaxConnectionsPerSource; limit > 0 && c.atSource.connections > limit {
		return refusal.New(refusal.TooManyConnections, "the source has max_connections_per_source, %d", limit)
	}
	return nil
}

func (n *connTable) markProven(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.Remove(c.place)
	n.proven.Remove(c.place)
	c.place = n.proven.PushBack(c)
	c.atSource.proven.Store(true)
}

func (n *connTable) remove(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.Remove(c.place) // each does nothing for an element of another list
	n.proven.Remove(c.place)
	if c.atSource != nil {
		if c.atSource.connections--; c.atSource.connections == 0 {
			delete(n.sources, sourceOf(c.Source()))
		}
	}
}

func (n *connTable) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.strangers.Len() + n.proven.Len()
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
