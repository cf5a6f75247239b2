package relay

import (
	"errors"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxEvents = 256
	// tick is how often deadlines are looked at, at most. Only streams that are
	// young or closing have one, and without any the loop sleeps until an event.
	tick = 50 * time.Millisecond
	// acceptRun is how many connections a loop accepts before it goes to the
	// back of the queue, since the kernel always wakes the first that is idle.
	acceptRun = 16
)

// A loop is one epoll set and the goroutine that serves it.
type loop struct {
	engine *Loops
	epoll  int32
	wake   int32 // an eventfd, written once, to end the loop

	// The loop holds mu except while it waits for events.
	mu       sync.Mutex
	ends     []*end    // by descriptor
	serial   int32     // of the last socket watched
	timed    []*stream // those with a deadline
	born     time.Time
	now      time.Duration // since born, as of this batch
	nextTick time.Duration // when a deadline may have passed
	resume   time.Duration // when to accept again; 0 unless resting
	accepted int
	spare    [][]byte
	buffer   [copyBuffer]byte
}

func newLoop(e *Loops) (*loop, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		closeFD(int32(epoll))
		return nil, os.NewSyscallError("eventfd", err)
	}
	l := &loop{engine: e, epoll: int32(epoll), wake: int32(wake), born: time.Now()}
	if err := l.control(unix.EPOLL_CTL_ADD, l.wake, 0, unix.EPOLLIN); err != nil {
		closeFD(l.epoll)
		closeFD(l.wake)
		return nil, err
	}
	return l, nil
}

func (l *loop) run() {
	events := make([]unix.EpollEvent, maxEvents)
	for wait := 0; ; {
		n, err := unix.EpollWait(int(l.epoll), events, wait)
		if err != nil && !errors.Is(err, unix.EINTR) {
			panic(os.NewSyscallError("epoll_wait", err)) // only a closed descriptor can cause it
		}
		l.mu.Lock()
		if l.engine.closed {
			l.mu.Unlock()
			return
		}
		l.now = time.Since(l.born)
		for _, event := range events[:max(n, 0)] {
			l.dispatch(event, n)
		}
		if l.now >= l.nextTick {
			l.expire()
		}
		if wait = -1; len(l.timed) > 0 || l.resume > 0 {
			wait = int(min(l.nextTick-l.now, time.Minute).Milliseconds()) + 1
		}
		l.mu.Unlock()
	}
}

// dispatch handles one event of a batch. An event carries the serial of its
// socket, or 0 for a listener, since by now the descriptor may be another's.
func (l *loop) dispatch(event unix.EpollEvent, batch int) {
	if event.Pad != 0 {
		if e := l.ends[event.Fd]; e != nil && e.serial == event.Pad {
			l.ready(e, event.Events)
		}
		return
	}
	if from := l.engine.listeners[event.Fd]; from != nil && l.resume == 0 {
		// An accept that finds nothing costs nearly as much as one that does,
		// so a quiet loop takes one connection and lets epoll tell it of more.
		for range 1 + batch/8 {
			if !l.accept(from) {
				break
			}
		}
	}
}

// accept reports whether it is worth calling again.
func (l *loop) accept(from *listener) bool {
	fd, peer, err := accept(from.fd)
	switch {
	case errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ECONNABORTED):
		return false
	case err != nil:
		l.engine.options.AcceptFailed(os.NewSyscallError("accept", err))
		l.rest()
		return false
	}
	local := from.addr
	if local.Addr().IsUnspecified() {
		local = localAddress(fd)
	}
	if session := l.engine.options.Accept(from.key, peer, local); session != nil {
		l.open(fd, session)
	} else {
		closeFD(fd)
	}
	if l.accepted++; l.accepted%acceptRun == 0 && len(l.engine.loops) > 1 {
		l.forget(from.fd)
		if l.listen(from.fd) != nil {
			l.rest()
			return false
		}
	}
	return true
}

// rest stops accepting for a while. Streams are served as before.
func (l *loop) rest() {
	for fd := range l.engine.listeners {
		l.forget(fd)
	}
	l.resume = l.now + acceptPause
	l.nextTick = min(l.nextTick, l.resume)
}

func (l *loop) listen(fd int32) error {
	err := l.control(unix.EPOLL_CTL_ADD, fd, 0, unix.EPOLLIN|unix.EPOLLEXCLUSIVE)
	if errors.Is(err, unix.EEXIST) {
		return nil // added while the loop was resting
	}
	return err
}

func (l *loop) forget(fd int32) {
	_ = l.control(unix.EPOLL_CTL_DEL, fd, 0, 0) // fails only if it is not in the set
}

// watch makes fd the socket of e. Sockets are edge-triggered, so a stream
// that flows needs no further call of epoll_ctl.
func (l *loop) watch(e *end, fd int32) error {
	if short := int(fd) + 1 - len(l.ends); short > 0 {
		l.ends = append(l.ends, make([]*end, short)...)
	}
	l.serial = max(l.serial+1, 1)
	l.ends[fd], e.fd, e.serial = e, fd, l.serial
	return l.control(unix.EPOLL_CTL_ADD, fd, e.serial, e.interest())
}

// rearm asks for an event now if e is ready, and for what e now waits for.
func (l *loop) rearm(e *end) {
	_ = l.control(unix.EPOLL_CTL_MOD, e.fd, e.serial, e.interest()) // allocates nothing, so cannot fail
}

// release closes the socket of e, if it has one.
func (l *loop) release(e *end) {
	if e.fd == noSocket {
		return
	}
	l.ends[e.fd] = nil
	closeFD(e.fd)
	e.fd = noSocket
}

// streams yields every stream, which the caller may close.
func (l *loop) streams(yield func(*stream) bool) {
	for _, e := range l.ends {
		if e != nil && e == &e.stream.client && !yield(e.stream) {
			return
		}
	}
}

func (l *loop) setDeadline(s *stream, after time.Duration) {
	if s.deadline == 0 {
		s.timer = int32(len(l.timed))
		l.timed = append(l.timed, s)
	}
	s.deadline = l.now + max(after, 1)
	l.nextTick = min(l.nextTick, s.deadline)
}

func (l *loop) clearDeadline(s *stream) {
	if s.deadline == 0 {
		return
	}
	last := len(l.timed) - 1
	l.timed[s.timer] = l.timed[last]
	l.timed[s.timer].timer = s.timer
	l.timed[last] = nil
	l.timed, s.deadline = l.timed[:last], 0
}

func (l *loop) expire() {
	l.nextTick = math.MaxInt64
	// Backwards, because a stream that leaves is replaced by the last.
	for _, s := range slices.Backward(l.timed) {
		if s.deadline <= l.now {
			l.timeOut(s)
		} else {
			l.nextTick = min(l.nextTick, s.deadline)
		}
	}
	if l.resume > l.now {
		l.nextTick = min(l.nextTick, l.resume)
	} else if l.resume > 0 {
		l.acceptAgain()
	}
	l.nextTick = max(l.nextTick, l.now+tick)
}

func (l *loop) acceptAgain() {
	l.resume = 0
	for fd := range l.engine.listeners {
		if l.listen(fd) != nil {
			l.rest()
			return
		}
	}
}
