package router

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"go.uber.org/zap"

	"strait/internal/alpn"
	"strait/router/internal/hello"
	"strait/router/internal/relay"
)

// A session is the router's half of a stream: it makes the decisions, in the
// order of the methods here and in dial.go, and the relay moves the bytes.
type session struct {
	router        *Router
	port          string
	client, local netip.AddrPort // as a PROXY header gave them, if one came
	name          string
	started       time.Duration // since epoch
	edgePass      pass
	routePass     pass
	account       *account
	endpoint      *endpoint

	// Needed only until a backend answers, and then dropped, so that an old
	// stream keeps no old table alive.
	route *route
	tried []*endpoint

	reader     hello.Reader
	skip       int32  // the length of the PROXY header
	turn       uint32 // picks the source address
	retries    uint16 // other source addresses tried for this endpoint
	wantHeader bool
	spoke      bool // has sent something that is still to be understood
	speaksTLS  bool
	publish    bool
	offersMux  bool
	challenge  bool // is a CA, proving a name of ours
	tunnelled  bool
	connected  bool
}

func (r *Router) accept(key string, peer, local netip.AddrPort) relay.Session {
	t := r.table.Load()
	p := t.portByKey[key]
	if p == nil {
		return nil
	}
	s := &session{router: r, port: key, client: peer, local: local, started: time.Since(epoch)}
	g, from := &r.gate, peer.Addr()
	if p.admin {
		g = &r.admin.gate
	} else {
		r.counters.accepted.Add(1)
		s.wantHeader = t.cfg.ProxyFrom.Contains(from)
	}
	if s.wantHeader || t.forwards(p, from) {
		from = netip.Addr{} // a balancer, which will say whose stream it is
	}
	if why := s.edgePass.enter(g, from); why != admitted {
		s.refuse(why, nil)
		return nil
	}
	return s
}

// Greet implements [relay.Session].
func (s *session) Greet(received []byte) relay.Step {
	t := s.router.table.Load()
	p := t.portByKey[s.port]
	switch {
	case s.tunnelled:
		return s.readHello(t, nil, received)
	case p == nil:
		return s.refuse(portClosed, nil)
	case p.admin:
		return relay.Step{Action: relay.Take}
	}
	if s.wantHeader {
		if step, done := s.readHeader(t, p, received); !done {
			return step
		}
	}
	if p.route != nil && p.route.cert == nil {
		// The port says it all, and the client may not speak for a long time.
		s.name = p.route.authority()
		return s.follow(p.route)
	}
	return s.readHello(t, p.route, received[s.skip:])
}

// readHello picks a route by what the client has sent, unless its port has an
// owner.
func (s *session) readHello(t *table, owner *route, data []byte) relay.Step {
	s.spoke = len(data) > 0
	switch sniffHeader(data) {
	case maybeHeader:
		return relay.Step{Action: relay.Wait}
	case headerV1, headerV2:
		// A backend that trusts our address would believe it.
		return s.refuse(proxyForbidden, nil)
	case noHeader:
	}
	h, err := s.reader.Read(data, t.maxHello-int(s.skip))
	s.speaksTLS = !errors.Is(err, hello.ErrNotTLS)
	switch {
	case errors.Is(err, hello.ErrShort):
		return relay.Step{Action: relay.Wait}
	case !s.speaksTLS && (owner != nil || t.fallback == nil || t.fallback.cert != nil):
		return s.refuse(notTLS, fmt.Errorf("it starts with % x", data[:min(len(data), 4)]))
	case !s.speaksTLS:
		return s.follow(t.fallback)
	case errors.Is(err, hello.ErrTooLarge):
		return s.refuse(helloTooLarge, nil)
	case err != nil:
		return s.refuse(badHello, err)
	}
	s.publish, s.offersMux = h.Offers(PublishALPN), h.Offers(alpn.Mux)
	return s.choose(t, owner, h)
}

// choose picks a route by a complete hello.
func (s *session) choose(t *table, owner *route, h hello.Hello) relay.Step {
	var named *route
	if name, ok := foldName(string(h.ServerName)); ok {
		s.name, named = name, t.lookup(name)
	}
	switch {
	case named != nil && h.Offers(challengeALPN) && t.acme.Manages(s.name):
		s.challenge = true // before the route's own limits, which a CA need not fit
		return relay.Step{Action: relay.Take, Skip: int(s.skip)}
	case owner != nil:
		if named != owner {
			s.name = owner.authority()
		}
		return s.follow(owner)
	case named != nil && named.tunnel && s.tunnelled:
		return s.refuse(badTunnel, errors.New("it is inside a tunnel already"))
	case named != nil:
		return s.follow(named)
	case s.name != "":
		return s.refuse(unknownName, nil)
	case len(h.ServerName) > 0:
		return s.refuse(unknownName, fmt.Errorf("%.64q is not a host name", h.ServerName))
	case t.fallback == nil:
		return s.refuse(noName, nil)
	}
	return s.follow(t.fallback)
}

// follow sends the stream down r, if r will have it.
func (s *session) follow(r *route) relay.Step {
	s.route, s.account = r, r.account
	if !r.tunnel {
		if why := s.routePass.enter(&r.account.gate, s.client.Addr()); why != admitted {
			return s.refuse(why, nil)
		}
		r.account.opened.Add(1)
	}
	if r.tunnel || r.cert != nil {
		return relay.Step{Action: relay.Take, Skip: int(s.skip)}
	}
	s.edgePass.settle()
	return relay.Step{Action: relay.Forward, Skip: int(s.skip), Send: s.header()}
}

// End implements [relay.Session].
func (s *session) End(in, out uint64, err error) {
	switch {
	case s.connected:
		s.logStream(in, out, err)
	case err == nil, s.route != nil, errors.Is(err, relay.ErrStopped):
		// Refused with a reason already, or no fault of the client's.
	case !s.spoke:
		// Minions and balancers probe a port by connecting and hanging up.
		s.router.counters.silent.Add(1)
	case errors.Is(err, relay.ErrGreetTimeout):
		s.refuse(helloTimeout, nil)
	default:
		s.refuse(helloCut, nil)
	}
	s.release()
	s.routePass.leave()
	s.edgePass.leave()
}

func (s *session) logStream(in, out uint64, err error) {
	if !s.router.table.Load().cfg.LogStreams {
		return
	}
	s.router.log.Info("stream closed",
		zap.Stringer("peer", s.client), zap.String("name", s.name), zap.String("route", s.account.label),
		zap.Stringer("backend", s.endpoint.addr), zap.Uint64("bytes_in", in), zap.Uint64("bytes_out", out),
		zap.Duration("duration", time.Since(epoch)-s.started), zap.Error(err))
}
