package relay

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pipeSize is the most that Linux gives an ordinary user by default.
	pipeSize = 1 << 20
	// maxPipes leaves room, in an ordinary user's quota of 64 such pipes, for
	// the second edge that runs during an upgrade.
	maxPipes = 16
	// pipeRetry is how long to go on copying after a pipe was refused.
	pipeRetry = time.Second
)

// A pipe moves a burst from one socket to another without copying it.
type pipe struct {
	out, in int32
	held    int
}

// A pipePool lends a few large pipes to all the loops. While slow readers hold
// them all, other bursts are copied.
type pipePool struct {
	mu      sync.Mutex
	idle    []*pipe
	open    int
	refused time.Time
}

// get returns an empty pipe, or nil.
func (pool *pipePool) get() *pipe {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if last := len(pool.idle) - 1; last >= 0 {
		p := pool.idle[last]
		pool.idle = pool.idle[:last]
		return p
	}
	if pool.open == maxPipes || time.Since(pool.refused) < pipeRetry {
		return nil
	}
	p := newPipe()
	if p == nil {
		pool.refused = time.Now()
		return nil
	}
	pool.open++
	return p
}

// put takes p back. One that is not empty is closed, so that its bytes cannot
// reach another stream.
func (pool *pipePool) put(p *pipe) {
	pool.mu.Lock()
	defer pool.mu.Unlock()
	if p.held == 0 {
		pool.idle = append(pool.idle, p)
		return
	}
	p.close()
	pool.open--
}

func (pool *pipePool) close() {
	for _, p := range pool.idle {
		p.close()
	}
	pool.idle = nil
}

func newPipe() *pipe {
	var fds [2]int
	if unix.Pipe2(fds[:], unix.O_NONBLOCK|unix.O_CLOEXEC) != nil {
		return nil
	}
	p := &pipe{out: int32(fds[0]), in: int32(fds[1])}
	if _, err := unix.FcntlInt(uintptr(p.in), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		p.close() // a small pipe is no cheaper than copying
		return nil
	}
	return p
}

func (p *pipe) close() {
	closeFD(p.out)
	closeFD(p.in)
}
