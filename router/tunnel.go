package router

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"strait/router/internal/relay"
)

const tunnelPath = "/tunnel"

// serveTunnel answers one HTTP request. If that opens a WebSocket, the session
// starts again on the stream that its binary messages carry.
func (s *session) serveTunnel(ctx context.Context, outer net.Conn, timeouts *relay.Timeouts) {
	var socket *websocket.Conn
	garbled := serveHTTP(ctx, outer, timeouts.Greet, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		socket = s.openTunnel(w, request)
	}))
	if garbled {
		s.refuse(badTunnel, errors.New("it is not HTTP/1.1, or was not finished in time"))
	}
	if socket == nil {
		s.End(0, 0, nil)
		return
	}
	defer socket.CloseNow() //nolint:errcheck // it has usually been closed already
	// Without this, a peer that does not answer a close would delay a stop.
	defer context.AfterFunc(ctx, func() { _ = outer.Close() })()
	*s = session{router: s.router, port: s.port, client: s.client, local: s.local, started: s.started, edgePass: s.edgePass, tunnelled: true}
	inner := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	relay.Carry(ctx, inner, tunnelled{s, func(conn net.Conn, received []byte) {
		done := make(chan struct{})
		s.serve(ctx, conn, received, func() { close(done) })
		<-done
	}}, timeouts)
}

// tunnelled is a session that has a goroutine already, and so needs no other
// when it is given its connection.
type tunnelled struct {
	*session
	take func(net.Conn, []byte)
}

func (t tunnelled) Take(conn net.Conn, received []byte) { t.take(conn, received) }

func (s *session) openTunnel(w http.ResponseWriter, request *http.Request) *websocket.Conn {
	if request.URL.Path != tunnelPath {
		s.refuse(badTunnel, fmt.Errorf("the path is %.64q, not %s", request.URL.Path, tunnelPath))
		http.NotFound(w, request)
		return nil
	}
	if !s.edgePass.identified {
		if c := s.router.table.Load().cfg.Tunnel; c != nil {
			s.client = forwardedClient(request.Header, s.client, c.ForwardedFrom)
		}
		if why := s.edgePass.identify(s.client.Addr()); why != admitted {
			s.refuse(why, nil)
			status := http.StatusTooManyRequests
			if why == denied {
				status = http.StatusForbidden
			}
			http.Error(w, http.StatusText(status), status)
			return nil
		}
	}
	socket, err := websocket.Accept(w, request, nil)
	if err != nil {
		s.refuse(badTunnel, fmt.Errorf("%.200s", err.Error())) // it quotes the client's headers
	}
	return socket
}

// forwards reports whether peer is a balancer that will name its client in an
// HTTP header.
func (t *table) forwards(p *port, peer netip.Addr) bool {
	return p.route != nil && p.route.tunnel && t.cfg.Tunnel.ForwardedFrom.Contains(peer)
}

// forwardedClient walks back along X-Forwarded-For for as long as each hop is one of our balancers. The client can
// forge any entry before that.
func forwardedClient(header http.Header, peer netip.AddrPort, balancers Ranges) netip.AddrPort {
	hops := strings.Split(strings.Join(header.Values("X-Forwarded-For"), ","), ",")
	for _, hop := range slices.Backward(hops) {
		if !balancers.Contains(peer.Addr()) {
			break
		}
		hop = strings.TrimSpace(hop)
		next, err := netip.ParseAddrPort(hop) // some balancers add the port
		if err != nil {
			addr, err := netip.ParseAddr(hop)
			if err != nil {
				break
			}
			next = netip.AddrPortFrom(addr, 0)
		}
		peer = netip.AddrPortFrom(next.Addr().Unmap().WithZone(""), next.Port())
	}
	return peer
}
