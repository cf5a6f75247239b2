package router

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"strait/internal/alpn"
	"strait/internal/mux"
	"strait/router/internal/relay"
)

// challengeALPN marks a CA's TLS-ALPN-01 challenge (RFC 8737).
const challengeALPN = "acme-tls/1"

// serve runs a stream that the relay has given up, to its end.
func (s *session) serve(ctx context.Context, conn net.Conn, received []byte) {
	defer conn.Close()
	t := s.router.table.Load()
	client := net.Conn(&replay{conn, received})
	if s.route == nil && !s.challenge {
		serveHTTP(ctx, client, adminTimeout, s.router.admin.handler)
		s.End(0, 0, nil)
		return
	}
	if !s.challenge && (s.route.tunnel || s.multiplexed()) {
		mux.LimitUnsent(conn)
	}
	if s.challenge || s.route.cert != nil {
		secure, err := s.handshake(ctx, t, client)
		if err != nil && ctx.Err() == nil {
			s.refuse(badHandshake, err)
		}
		if err != nil || s.challenge {
			s.End(0, 0, nil)
			return
		}
		client = secure
	}
	if s.route.tunnel {
		s.serveTunnel(ctx, client, t.timeouts)
		return
	}
	s.edgePass.settle()
	if s.multiplexed() {
		s.serveMux(ctx, client)
		return
	}
	relay.Join(ctx, client, s, t.timeouts, s.header(), 0)
}

func (s *session) multiplexed() bool { return s.offersMux && s.route.multiplexes() }

func (s *session) handshake(ctx context.Context, t *table, client net.Conn) (*tls.Conn, error) {
	var config *tls.Config
	switch {
	case s.challenge:
		config = t.acme.Challenge(s.name, []string{challengeALPN})
	case s.multiplexed():
		config = serverConfig(s.route.cert, alpn.Mux)
	default:
		config = serverConfig(s.route.cert)
	}
	if config == nil {
		return nil, errors.New("a reload has dropped the name")
	}
	ctx, cancel := context.WithTimeout(ctx, t.timeouts.Greet)
	defer cancel()
	secure := tls.Server(client, config)
	// On a goroutine of its own, so that the large stack it needs is not kept
	// for the life of the stream.
	done := make(chan error)
	go func() { done <- secure.HandshakeContext(ctx) }()
	return secure, <-done
}

// A replay is a connection whose first bytes have been read already.
type replay struct {
	net.Conn
	first []byte
}

func (r *replay) Read(b []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(b)
	}
	n := copy(b, r.first)
	if r.first = r.first[n:]; len(r.first) == 0 {
		r.first = nil
	}
	return n, nil
}
