package relay

import (
	"context"
	"net"
	"sync"

	"go.uber.org/zap"

	"strait/internal/minion/dial"
)

// A masterSession lasts while the relay uses one master. Ending it closes every stream opened in it.
type masterSession struct {
	master   int // index into Relay.masters
	ctx      context.Context
	end      context.CancelFunc
	announce sync.Once
}

func newMasterSession(ctx context.Context, master int) *masterSession {
	ctx, end := context.WithCancel(ctx)
	return &masterSession{master: master, ctx: ctx, end: end}
}

// open dials the current master or, failing that, each of the others in turn,
// and returns the stream with the session it belongs to. It returns nil when no
// master answers, having logged why.
func (r *Relay) open(ctx context.Context, stream dial.Stream) (net.Conn, *masterSession) {
	r.mu.Lock()
	began := r.masterSession
	r.mu.Unlock()
	for n := range r.masters {
		i := (began.master + n) % len(r.masters)
		conn, err := r.dialer.Dial(ctx, r.masters[i], stream)
		if err != nil {
			if ctx.Err() == nil {
				r.throttle.Warn("dial "+r.masters[i].Addr, "cannot reach the master", zap.Error(err))
			}
			continue
		}
		t := began
		if i != began.master || began.ctx.Err() != nil {
			t = r.replace(ctx, began, i)
		}
		if t.master != i { // another stream settled on another master meanwhile
			_ = conn.Close()
			return r.open(ctx, stream)
		}
		t.announce.Do(func() { r.log.Info("connected", zap.String("master", r.masters[i].Addr)) })
		return conn, t
	}
	return nil, nil
}

// replace ends old and starts a session with the given master, unless old has been
// replaced already. It returns the current session.
func (r *Relay) replace(ctx context.Context, old *masterSession, master int) *masterSession {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.masterSession == old {
		old.end()
		r.masterSession = newMasterSession(ctx, master)
		if master != old.master {
			r.log.Warn("failing over", zap.String("from", r.masters[old.master].Addr), zap.String("to", r.masters[master].Addr))
		}
	}
	return r.masterSession
}
