package master

import (
	"errors"
	"net"
	"strings"
	"time"

	"go.uber.org/zap"
)

// Go's default of a probe every 15 s is thousands a second in a large fleet. Heartbeats find dead streams sooner anyway.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 5 * time.Minute, Interval: 30 * time.Second, Count: 3}

const acceptBackoff = 100 * time.Millisecond

type listener struct {
	net.Listener
	key string
}

// A binding has the ports that a configuration adds, bound but not yet served.
type binding struct {
	server *Server
	want   map[string]*listener
	admin  *adminServer
}

// bind opens the ports that r needs and the server lacks. If one fails, it leaves none open.
func (s *Server) bind(r *routing) (b *binding, err error) {
	b = &binding{server: s, want: map[string]*listener{}}
	defer func(b *binding) {
		if err != nil {
			b.closeOthers(b.want, s.listeners)
		}
	}(b)
	for _, address := range r.config.Listen {
		if err := b.add(portKey(address, "")); err != nil {
			return nil, r.config.file.Errorf([]string{"listen"}, "%w", err)
		}
	}
	for key, t := range r.byListen {
		if err := b.add(key); err != nil && !r.added(t.name) {
			return nil, r.tables[t.name].errorf("listen", "%w", err)
		} else if err != nil { // it was free on the node that added the tenant
			t.log.Error("the tenant's own port is not served", zap.Error(err))
		}
	}
	if b.admin, err = s.bindAdmin(r.config.Admin); err != nil {
		return nil, r.config.file.Errorf([]string{"admin"}, "%w", err)
	}
	return b, nil
}

func (b *binding) add(key string) error {
	if b.want[key] != nil {
		return nil
	}
	if l := b.server.listeners[key]; l != nil {
		b.want[key] = l
		return nil
	}
	lc := net.ListenConfig{KeepAliveConfig: keepAlive, Control: limitUnacknowledged}
	lc.SetMultipathTCP(false)
	address, _, _ := strings.Cut(key, " ")
	l, err := lc.Listen(b.server.ctx, "tcp", address)
	if err == nil {
		b.want[key] = &listener{Listener: l, key: key}
	}
	return err
}

func (b *binding) commit() {
	s := b.server
	for key, l := range b.want {
		if s.listeners[key] == nil {
			s.log.Info("listening", zap.Stringer("address", l.Addr()))
			s.tasks.Go(func() { s.accept(l) })
		}
	}
	b.closeOthers(s.listeners, b.want)
	if s.admin != b.admin {
		s.admin.close()
	}
	s.listeners, s.admin = b.want, b.admin
}

func (*binding) closeOthers(listeners, keep map[string]*listener) {
	for key, l := range listeners {
		if keep[key] == nil {
			_ = l.Close() // it is open, so this cannot fail
		}
	}
}

// Addr returns the address that the first port of the named tenant is bound to or, for a tenant without one or an
// empty name, the first shared port. It is nil if there is none.
func (s *Server) Addr(tenant string) net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addr(tenant)
}

func (s *Server) addr(tenant string) net.Addr {
	r := s.routing.Load()
	addresses := r.config.Listen
	if c := r.tables[tenant]; c != nil && len(c.Listen) > 0 {
		addresses = c.Listen
	} else {
		tenant = ""
	}
	for _, address := range addresses {
		if l := s.listeners[portKey(address, tenant)]; l != nil {
			return l.Addr()
		}
	}
	return nil
}

// accept never reads from a connection, so that no peer can hold it up.
func (s *Server) accept(l *listener) {
	for {
		raw, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, most likely; those that we have keep being served
			s.throttle.Warn("accept", "cannot accept a connection", zap.Error(err))
			time.Sleep(acceptBackoff)
			continue
		}
		c := newConn(s, raw, l.key)
		if err := s.conns.admit(c, c.limits.MaxConnections); err != nil {
			c.report(err)
			c.close()
			continue
		}
		s.tasks.Add(1) // until its end, parked or not
		go c.serve()
	}
}
