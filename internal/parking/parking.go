// Package parking waits on idle connections without a goroutine for each. A waiting goroutine keeps the stack of the
// deepest work that it has done, and every garbage collection walks it.
//
//	spot := lot.Reserve(conn, func() { go serve(conn) })
//	...
//	if spot.Park() {
//		return // serve will be called again
//	}
//
// It uses epoll. On other systems nothing parks, and callers wait in a read.
package parking

import (
	"sync"
	"sync/atomic"
	"syscall"
)

// A Lot holds parked connections. It is safe for concurrent use.
type Lot struct {
	poller  *poller
	polling sync.WaitGroup
	lastID  atomic.Uint64

	mu     sync.Mutex
	parked map[uint64]*Spot
}

// Open returns an empty lot, which must be closed.
func Open() (*Lot, error) {
	p, err := openPoller()
	if err != nil {
		return nil, err
	}
	l := &Lot{poller: p, parked: map[uint64]*Spot{}}
	l.polling.Go(func() { p.run(l.wake) })
	return l, nil
}

// Close ends the lot's goroutine. What is parked then wakes only by [Spot.Wake].
func (l *Lot) Close() {
	l.poller.close()
	l.polling.Wait()
}

// A Spot is one connection's place.
type Spot struct {
	lot   *Lot
	id    uint64
	conn  syscall.Conn
	wake  func()
	known bool // to the poller
}

// Reserve returns a spot for conn. Each time that it has been parked, wake is called once, and must not block.
func (l *Lot) Reserve(conn syscall.Conn, wake func()) *Spot {
	return &Spot{lot: l, id: l.lastID.Add(1), conn: conn, wake: wake}
}

// Park has wake called when the connection has something to read, or its peer has gone; that may be before Park
// returns. It reports false, and calls nothing, if the connection is closed or the system will not watch it.
func (s *Spot) Park() bool {
	l, known := s.lot, s.known
	s.known = true
	l.mu.Lock()
	l.parked[s.id] = s
	l.mu.Unlock()
	return l.poller.watchOnce(s.conn, s.id, known) == nil || l.take(s.id) == nil
}

// Wake ends the wait, if the connection is parked. It must follow every Close, which the system does not report.
func (s *Spot) Wake() { s.lot.wake(s.id) }

func (l *Lot) wake(id uint64) {
	if s := l.take(id); s != nil {
		s.wake()
	}
}

func (l *Lot) take(id uint64) *Spot {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.parked[id]
	delete(l.parked, id)
	return s
}
