package router

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"time"

	"strait/internal/mux"
	"strait/internal/parking"
	"strait/router/internal/relay"
)

// challengeALPN marks a CA's TLS-ALPN-01 challenge (RFC 8737).
const challengeALPN = "acme-tls/1"

// handshakeStack is a little less than the stack that a handshake comes to need.
const handshakeStack = 24 << 10

// serve starts a stream that the event loops have given up, and may return
// before that ends. Then conn is closed, and done is called.
func (s *session) serve(ctx context.Context, conn net.Conn, received []byte, done func()) {
	t := s.router.table.Load()
	client := net.Conn(&replay{conn, received})
	end := func() {
		_ = conn.Close()
		done()
	}
	if s.route == nil && !s.challenge {
		serveHTTP(ctx, client, adminTimeout, s.router.admin.handler)
		s.End(0, 0, nil)
		end()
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
			end()
			return
		}
		if client = secure; !s.route.tunnel {
			client = relay.Parking(secure, conn)
		}
	}
	if s.route.tunnel {
		timeouts := t.timeouts
		go func() { // which does not keep the handshake's large stack
			defer end()
			s.serveTunnel(ctx, client, timeouts)
		}()
		return
	}
	s.edgePass.settle()
	if s.multiplexed() {
		s.serveMux(ctx, client, end)
		return
	}
	s.join(ctx, client, t, end)
}

// join relays between client and a backend of the route.
func (s *session) join(ctx context.Context, client net.Conn, t *table, done func()) {
	pair := &relay.Pair{Client: client, Session: s, Timeouts: t.timeouts, Lot: s.router.lot, Done: done}
	pair.Join(ctx, s.header(), 0)
}

func (s *session) multiplexed() bool { return s.offersMux && s.route.multiplexes() }

func (s *session) handshake(ctx context.Context, t *table, client net.Conn) (*tls.Conn, error) {
	var config *tls.Config
	if s.challenge {
		config = t.acme.Challenge(s.name, []string{challengeALPN})
	} else {
		config = s.route.cert.serverConfig(s.multiplexed())
	}
	if config == nil {
		return nil, errors.New("a reload has dropped the name")
	}
	growStack()
	_ = client.SetDeadline(time.Now().Add(t.timeouts.Greet)) // fails only on a closed connection
	secure := tls.Server(client, config)
	parking.LendBuffer(secure)
	err := secure.HandshakeContext(ctx)
	_ = client.SetDeadline(time.Time{})
	return secure, err
}

// growStack makes room for a handshake in one step, while there are few frames
// to move. Doubling the stack from deep in crypto/tls costs far more.
//
//go:noinline
func growStack() {
	var room [handshakeStack]byte
	runtime.KeepAlive(&room)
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
