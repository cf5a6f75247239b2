package relay

import (
	"errors"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// Loops is the engine of Linux. Each of its event loops accepts from every
// listener and keeps the streams that it accepted.
type Loops struct {
	options Options
	loops   []*loop
	pipes   pipePool
	work    sync.WaitGroup
	start   sync.Once

	// Changed only while every loop is locked.
	listeners map[int32]*listener
	closed    bool
}

type listener struct {
	key  string
	fd   int32
	addr netip.AddrPort
}

// New returns the best engine for this system.
func New(o Options) (Engine, error) {
	e := &Loops{options: o, listeners: map[int32]*listener{}}
	for range max(o.Loops, 1) {
		l, err := newLoop(e)
		if err != nil {
			e.Close()
			return nil, err
		}
		e.loops = append(e.loops, l)
	}
	return e, nil
}

// lock stops every loop between two batches of events.
func (e *Loops) lock() {
	for _, l := range e.loops {
		l.mu.Lock()
	}
}

func (e *Loops) unlock() {
	for _, l := range e.loops {
		l.mu.Unlock()
	}
}

// Add implements [Engine].
func (e *Loops) Add(key string, l *net.TCPListener) error {
	// Left open, l would wake Go's own poller for every connection.
	defer l.Close()
	fd, err := duplicate(l)
	if err != nil {
		return err
	}
	e.lock()
	defer e.unlock()
	e.listeners[fd] = &listener{key, fd, localAddress(fd)}
	err = errors.Join(noDelay(fd), keepAlive(fd, e.options.Timeouts())) // accepted sockets inherit them
	for _, loop := range e.loops {
		if err == nil {
			err = loop.listen(fd)
		}
	}
	if err != nil {
		e.remove(fd)
	}
	return err
}

// Remove implements [Engine].
func (e *Loops) Remove(key string) {
	e.lock()
	defer e.unlock()
	for fd, l := range e.listeners {
		if l.key == key {
			e.remove(fd)
		}
	}
}

func (e *Loops) remove(fd int32) {
	for _, l := range e.loops {
		l.forget(fd)
	}
	delete(e.listeners, fd)
	closeFD(fd)
}

// Start implements [Engine].
func (e *Loops) Start() {
	e.start.Do(func() {
		for _, l := range e.loops {
			e.work.Go(l.run)
		}
	})
}

// Close implements [Engine].
func (e *Loops) Close() {
	e.lock()
	e.shut(func(l *loop, s *stream) { l.close(s, ErrStopped) })
}

// shut is called with every loop locked. It disposes of each stream, and
// unlocks the loops only to let them end.
func (e *Loops) shut(dispose func(*loop, *stream)) {
	if e.closed {
		e.unlock()
		return
	}
	e.closed = true
	for fd := range e.listeners {
		e.remove(fd)
	}
	for _, l := range e.loops {
		for s := range l.streams {
			dispose(l, s)
		}
		_, _ = unix.Write(int(l.wake), []byte{1, 0, 0, 0, 0, 0, 0, 1})
	}
	e.unlock()
	e.work.Wait()
	for _, l := range e.loops {
		closeFD(l.wake)
		closeFD(l.epoll)
	}
	e.pipes.close()
}
