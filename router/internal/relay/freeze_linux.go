package relay

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A Record is a stream without its sockets and its session. One release of the
// edge sends it to the next, so fields may be added but never change meaning.
type Record struct {
	Phase           uint8
	Timeout         time.Duration // what is left of its deadline; 0 for none
	Client, Backend Side
}

// A Side is the state of one socket in a [Record].
type Side struct {
	Pending   []byte // read from the other side, and still to be written to this one
	Read      uint64
	EOF, Shut bool
}

// Sockets is how many descriptors go with r: the client's, then any backend's.
func (r *Record) Sockets() int {
	if phase(r.Phase) == greeting {
		return 1
	}
	return 2
}

// Listeners returns the descriptor of each listener, by key. They stay the
// engine's.
func (e *Loops) Listeners() map[string]int {
	e.lock()
	defer e.unlock()
	fds := map[string]int{}
	for fd, l := range e.listeners {
		fds[l.key] = int(fd)
	}
	return fds
}

// A Frozen is a stream that is standing still, valid only during [Loops.Leave].
type Frozen struct {
	Record  Record
	Session Session
	Sockets []int
}

// Leave stops the engine and shows every stream to give. If give fails, they
// all flow again as if nothing had happened. If not, another process has them:
// the engine closes without a word to their peers or their sessions.
func (e *Loops) Leave(give func([]Frozen) error) error {
	e.lock()
	frozen, err := e.freeze()
	if err == nil {
		err = give(frozen)
	}
	if err != nil {
		e.unlock()
		return err
	}
	e.shut((*loop).discard)
	return nil
}

func (e *Loops) freeze() ([]Frozen, error) {
	if e.closed {
		return nil, ErrStopped
	}
	var all []Frozen
	for _, l := range e.loops {
		now := time.Since(l.born)
		for s := range l.streams {
			if err := errors.Join(l.spill(&s.client), l.spill(&s.backend)); err != nil {
				l.close(s, err)
				continue
			}
			if s.phase == relaying && s.deadline != 0 && !s.halfClosed() {
				l.mature(s) // in a record, a deadline is one that ends the stream
			}
			r := Record{Phase: uint8(s.phase), Client: s.client.side(), Backend: s.backend.side()}
			if s.deadline != 0 {
				r.Timeout = max(s.deadline-now, 1)
			}
			all = append(all, Frozen{r, s.session, []int{int(s.client.fd), int(s.backend.fd)}[:r.Sockets()]})
		}
	}
	return all, nil
}

func (e *end) side() Side { return Side{e.pending, e.read, e.eof, e.shut} }

// spill moves what is in the pipe of e into memory.
func (l *loop) spill(e *end) error {
	if e.pipe == nil {
		return nil
	}
	data := make([]byte, e.pipe.held)
	for e.pipe.held > 0 {
		n, err := unix.Read(int(e.pipe.out), data[len(data)-e.pipe.held:])
		if err != nil {
			return os.NewSyscallError("read", err)
		}
		e.pipe.held -= n
	}
	l.drop(e)
	e.pending = data
	return nil
}

// Adopt takes over a stream that another process froze. It must be called
// before Start, and touches no socket until then, so that the other process
// can still carry on if this one fails.
func (e *Loops) Adopt(streams []Frozen) error {
	for i, f := range streams {
		l, r := e.loops[i%len(e.loops)], &f.Record
		s := newStream(f.Session)
		if s.phase = phase(r.Phase); s.phase > relaying {
			return fmt.Errorf("a stream is in phase %d, which this release does not know", r.Phase)
		}
		if s.phase == relaying {
			s.meter = s.session.Connected()
		}
		s.client.restore(r.Client)
		s.backend.restore(r.Backend)
		s.backend.wantRoom = s.backend.wantRoom || s.phase == dialing
		for i, e := range []*end{&s.client, &s.backend}[:len(f.Sockets)] {
			if err := l.watch(e, int32(f.Sockets[i])); err != nil {
				return err
			}
		}
		if l.now = time.Since(l.born); r.Timeout > 0 {
			l.setDeadline(s, r.Timeout)
		}
	}
	return nil
}

// restore needs to know nothing of readiness: epoll reports what a socket is
// ready for when it is added.
func (e *end) restore(s Side) {
	e.pending, e.read, e.eof, e.shut = s.Pending, s.Read, s.EOF, s.Shut
	e.wantRoom = len(s.Pending) > 0
}
