package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"strait/internal/alpn"
	"strait/internal/turns"
)

// A pacedConn is a connection whose TLS handshake takes a turn. The turn runs from the client's hello to the first write,
// which is all computing, so a slow client cannot keep it.
type pacedConn struct {
	net.Conn
	leave func()
}

// awaitTurn waits for only half of hello_timeout, or in a storm each turn would come too late to be used.
func (p *pacedConn) awaitTurn(c *conn, hello *tls.ClientHelloInfo) (err error) {
	ctx, cancel := context.WithTimeout(turns.WithCaller(c.gateway.registry.Context, c), time.Duration(c.limits.HelloTimeout)/2)
	defer cancel()
	ahead := c.atSource.handshakes.Add(1) - 1
	defer c.atSource.handshakes.Add(-1)
	p.leave, err = c.tenant.Setup().Turns.Handshake(ctx, laneOf(c, hello, ahead))
	return err
}

// A tenant's handshakes wait in three lanes, which take turns. So a storm of newcomers holds up neither the minions that
// have signed in and only need to subscribe, nor those that are connected and open another connection.
const (
	subscriberLane = "/subscribers"
	neighbourLane  = "/neighbours"
	newcomerLane   = "/newcomers"
)

// maxNeighbours is how many handshakes of one source may wait as neighbours. A source that has more is part of the storm.
const maxNeighbours = 4

func laneOf(c *conn, hello *tls.ClientHelloInfo, ahead int32) string {
	switch {
	case slices.Contains(hello.SupportedProtos, alpn.Publish):
		return subscriberLane
	case c.atSource.proven.Load() && ahead < maxNeighbours:
		return neighbourLane
	}
	return newcomerLane
}

func (p *pacedConn) Write(b []byte) (int, error) {
	p.endTurn()
	return p.Conn.Write(b)
}

func (p *pacedConn) endTurn() {
	if p.leave != nil {
		p.leave()
		p.leave = nil
	}
}
