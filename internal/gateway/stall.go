package gateway

import (
	"sync"
	"time"
)

// progressStep is how much of a large frame must move within each frame_timeout.
const progressStep = 64 << 10

// A stallWatch closes a connection that holds reserved memory and moves less than progressStep in a third of
// frame_timeout, if others are waiting for that memory.
type stallWatch struct {
	timeout time.Duration
	moved   int // since the last step; it belongs to the connection

	mu      sync.Mutex
	timer   *time.Timer // nil once it has stopped
	stalled bool
}

func watchForStall(c *conn) *stallWatch {
	w, held := &stallWatch{timeout: time.Duration(c.limits.FrameTimeout) / 3}, c.reserved
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(w.timeout, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		switch {
		case w.timer == nil:
		case held.frame.Contended(), held.request.Contended(), held.answer.Contended():
			w.stalled = true
			c.Close()
		default:
			w.timer.Reset(w.timeout / 10)
		}
	})
	return w
}

// advance counts bytes that have moved, and reports whether they complete a step.
func (w *stallWatch) advance(bytes int) bool {
	if w.moved += bytes; w.moved < progressStep {
		return false
	}
	w.moved = 0
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Reset(w.timeout)
	return true
}

// stop reports whether the watch has closed the connection.
func (w *stallWatch) stop() (stalled bool) {
	if w == nil {
		return false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
	return w.stalled
}
