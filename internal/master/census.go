package master

import (
	"container/list"
	"net/netip"
	"sync"
	"sync/atomic"
)

// The census counts what connections hold, overall and by source: descriptors, and the memory of large frames that
// nobody is yet known to have sent.
type census struct {
	mu                sync.Mutex
	strangers, proven list.List // of *conn, oldest first
	unverified        int
	sources           map[netip.Prefix]*holdings
	closed            bool
}

type holdings struct {
	connections, unverified int
	proven                  atomic.Bool  // one of the connections has been a minion's
	handshakes              atomic.Int32 // that wait for a turn
}

// sourceOf treats an IPv6 /64 as one source, since anyone has that many addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	source, _ := addr.Prefix(min(addr.BitLen(), 64))
	return source
}

// admit counts a new connection. At the limit it makes room by closing the oldest that has proven nothing, so that
// strangers who sit silent cannot keep minions out.
func (n *census) admit(c *conn, limit int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return errQuiet
	}
	if n.strangers.Len()+n.proven.Len() >= limit {
		oldest := n.strangers.Front()
		if oldest == nil {
			return refuse(tooManyConnections, "the master has max_connections, %d", limit)
		}
		n.strangers.Remove(oldest).(*conn).close()
	}
	c.place = n.strangers.PushBack(c)
	return nil
}

// locate counts a connection for its source, which behind a proxy is known only after the header.
func (n *census) locate(c *conn) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	source := sourceOf(c.source.Addr())
	if n.sources == nil {
		n.sources = map[netip.Prefix]*holdings{}
	}
	if n.sources[source] == nil {
		n.sources[source] = &holdings{}
	}
	c.holdings = n.sources[source]
	c.holdings.connections++
	if limit := c.limits.MaxConnectionsPerSource; limit > 0 && c.holdings.connections > limit {
		return refuse(tooManyConnections, "the source has max_connections_per_source, %d", limit)
	}
	return nil
}

func (n *census) prove(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.Remove(c.place)
	n.proven.Remove(c.place)
	c.place = n.proven.PushBack(c)
	c.holdings.proven.Store(true)
}

// grow lets a connection's frame take more memory.
func (n *census) grow(c *conn, bytes int) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if int64(c.holdings.unverified+bytes) > int64(c.limits.MaxUnverifiedPerSource) {
		return refuse(overBudget, "the source's unverified frames hold max_unverified_per_source, %v", c.limits.MaxUnverifiedPerSource)
	}
	if int64(n.unverified+bytes) > int64(c.limits.MaxUnverified) {
		return refuse(overBudget, "unverified frames hold max_unverified, %v", c.limits.MaxUnverified)
	}
	n.add(c, bytes)
	return nil
}

// settle gives back what a connection's last frame took.
func (n *census) settle(c *conn) {
	if c.unverified == 0 {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.add(c, -c.unverified)
}

func (n *census) add(c *conn, bytes int) {
	c.unverified += bytes
	c.holdings.unverified += bytes
	n.unverified += bytes
}

func (n *census) leave(c *conn) {
	n.settle(c)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.strangers.Remove(c.place) // each does nothing for an element of another list
	n.proven.Remove(c.place)
	if c.holdings != nil {
		if c.holdings.connections--; c.holdings.connections == 0 {
			delete(n.sources, sourceOf(c.source.Addr()))
		}
	}
}

func (n *census) count() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.strangers.Len() + n.proven.Len()
}

// closeAll closes every connection, and admits no more.
func (n *census) closeAll() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	for _, conns := range []*list.List{&n.strangers, &n.proven} {
		for e := conns.Front(); e != nil; e = e.Next() {
			e.Value.(*conn).close()
		}
	}
}
