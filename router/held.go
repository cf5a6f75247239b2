package router

import (
	"cmp"
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/mux"
)

// drainGrace lets requests that were under way at an upgrade finish.
const drainGrace = time.Second

// held is the streams that the event loops have given up, because their
// TLS or their WebSocket ends here. Their state cannot leave the process.
type held struct {
	work sync.WaitGroup

	mu      sync.Mutex
	streams map[*session]context.CancelFunc
	muxes   map[*mux.Session]bool // of those that have chosen strait-mux
}

// Take implements [relay.Session].
func (s *session) Take(conn net.Conn, received []byte) {
	h := &s.router.held
	ctx, cancel := context.WithCancel(s.router.ctx)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.streams == nil {
		h.streams = map[*session]context.CancelFunc{}
	}
	h.streams[s] = cancel
	h.work.Add(1)
	go s.serve(ctx, conn, received, func() {
		defer h.work.Done()
		cancel()
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.streams, s)
	})
}

func (h *held) list() []*session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.streams))
}

// addMux notes a session until remove is called.
func (h *held) addMux(m *mux.Session) (remove func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.muxes == nil {
		h.muxes = map[*mux.Session]bool{}
	}
	h.muxes[m] = true
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.muxes, m)
	}
}

func (h *held) listMuxes() []*mux.Session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Keys(h.muxes))
}

func (h *held) count() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.streams)
}

// end closes the stream of s, and reports whether it was still open.
func (h *held) end(s *session) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	cancel, open := h.streams[s]
	if open {
		cancel()
	}
	return open
}

// Drain follows [Router.Upgrade]. It closes the streams that could not be
// handed over, [Config.DrainRate] a second so that their clients do not all
// come back at once, and returns when none is left or ctx ends.
func (r *Router) Drain(ctx context.Context) {
	streams := r.held.list()
	if len(streams) == 0 {
		return
	}
	rate := cmp.Or(r.table.Load().cfg.DrainRate, defaultDrainRate)
	r.log.Info("draining the streams whose TLS or tunnel ends here", zap.Int("streams", len(streams)), zap.Int("per_second", rate))
	for _, m := range r.held.listMuxes() {
		m.GoAway(0) // new requests go to the new process, so that none is cut short here
	}
	next := time.Now().Add(drainGrace)
	for _, s := range streams {
		for time.Now().Before(next) {
			if ctx.Err() != nil || r.held.count() == 0 {
				return
			}
			time.Sleep(min(time.Until(next), 20*time.Millisecond))
		}
		if r.held.end(s) {
			next = next.Add(time.Second / time.Duration(rate))
		}
	}
}
