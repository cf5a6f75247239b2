package master

import "sync"

// The couriers write to the streams that have something due. A job for a whole fleet takes a few goroutines, not one
// for each minion; yet no stream waits behind another, because before a courier starts on a write, which may block, it
// sees to it that a further one is on its way.
type couriers struct {
	mu     sync.Mutex
	due    []*stream
	called bool // one has been started, and has yet to look
}

func (c *couriers) add(st *stream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.due = append(c.due, st)
	c.call(st.conn.server)
}

func (c *couriers) call(s *Server) {
	if !c.called {
		c.called = true
		s.tasks.Go(c.run)
	}
}

func (c *couriers) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.called = false; len(c.due) > 0; {
		st := c.due[0]
		if c.due[0], c.due = nil, c.due[1:]; len(c.due) > 0 {
			c.call(st.conn.server)
		}
		c.mu.Unlock()
		st.write()
		c.mu.Lock()
	}
}
