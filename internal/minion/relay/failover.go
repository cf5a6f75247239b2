package relay

import (
	"context"
	"errors"
	"net"
	"sync"

	"go.uber.org/zap"

	"strait/internal/minion/dial"
)

// A masterSession lasts while the relay uses one master. Ending it closes every stream opened in it.
type masterSession struct {
	master   int             // index into Relay.masters
	serving  context.Context // the relay's
	ctx      context.Context
	end      context.CancelFunc
	announce sync.Once
}

func newMasterSession(serving context.Context, master int) *masterSession {
	ctx, end := context.WithCancel(serving)
	return &masterSession{master: master, serving: serving, ctx: ctx, end: end}
}

// open dials the current master or, failing that, each of the others in turn,
// and returns the stream with the session it belongs to. It returns nil when no
// master answers, having logged why.
func (r *Relay) open(ctx context.Context, stream dial.Stream, ticket []byte) (net.Conn, *masterSession) {
	r.mu.Lock()
	began := r.masterSession
	r.mu.Unlock()
	for n := range r.masters {
		i := (began.master + n) % len(r.masters)
		conn, err := r.pools[i].Open(ctx, r.masters[i], stream, ticket)
		if err != nil && ctx.Err() != nil {
			break
		} else if err != nil {
			r.throttle.Warn("dial "+r.masters[i].Addr, "cannot reach the master", zap.Error(err))
			continue
		}
		t := began
		if i != began.master || began.ctx.Err() != nil {
			t = r.replace(began, i)
		}
		if t.master != i { // another stream settled on another master meanwhile
			_ = conn.Close()
			return r.open(ctx, stream, ticket)
		}
		r.atStraitMaster.Store(isToMaster(conn))
		r.reached.Store(true)
		t.announce.Do(func() { r.log.Info("connected", zap.String("master", r.masters[i].Addr)) })
		return conn, t
	}
	return nil, nil
}

var (
	errUnreachable = errors.New("no master answers")
	errNotStrait   = errors.New("the peer is no longer a Strait master that shares one connection")
)

// openToMaster is open for those who read what they carry, which only a Strait master allows. After a failure it
// pauses before it dials, so its callers need not.
func (r *Relay) openToMaster(ctx context.Context, stream dial.Stream, ticket []byte) (*dial.Shared, error) {
	if !r.redial.wait(ctx) {
		return nil, ctx.Err()
	}
	conn, _ := r.open(ctx, stream, ticket)
	if conn == nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		r.redial.failed()
		return nil, errUnreachable
	}
	r.redial.reset()
	if !isToMaster(conn) {
		_ = conn.Close()
		return nil, errNotStrait
	}
	return conn.(*dial.Shared), nil
}

func isToMaster(conn net.Conn) bool {
	shared, ok := conn.(*dial.Shared)
	return ok && shared.ToMaster()
}

// replace ends old and starts a session with the given master, unless old has been
// replaced already. It returns the current session.
func (r *Relay) replace(old *masterSession, master int) *masterSession {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.masterSession == old {
		old.end()
		r.masterSession = newMasterSession(old.serving, master)
		if master != old.master {
			r.pools[old.master].Close()
			r.log.Warn("failing over", zap.String("from", r.masters[old.master].Addr), zap.String("to", r.masters[master].Addr))
		}
	}
	return r.masterSession
}
