package master

import (
	"context"
	"crypto/tls"
	"net"
	"slices"
	"time"

	"strait/internal/fair"
)

// publishALPN is what our minion and relay offer on a connection that will subscribe.
const publishALPN = "salt-publish"

// errGaveUp ends work that has its turn, but nobody left to do it for.
var errGaveUp = refuse(busy, "the peer hung up while it waited for its turn")

// asker marks the context of work with the connection that wants it.
type asker struct{}

func (c *conn) asks(ctx context.Context) context.Context { return context.WithValue(ctx, asker{}, c) }

// gaveUp reports whether work was wanted by a connection that has hung up.
func gaveUp(ctx context.Context) bool {
	c, _ := ctx.Value(asker{}).(*conn)
	return c != nil && hungUp(c.raw)
}

// A pacedConn is a connection whose TLS handshake takes a turn. The turn runs from the client's hello to the first write,
// which is all computing, so a slow client cannot keep it.
type pacedConn struct {
	net.Conn
	leave func()
}

// awaitTurn waits for only half of hello_timeout, or in a storm each turn would come too late to be used.
func (p *pacedConn) awaitTurn(c *conn, hello *tls.ClientHelloInfo) (err error) {
	ctx, cancel := context.WithTimeout(c.asks(c.server.ctx), time.Duration(c.limits.HelloTimeout)/2)
	defer cancel()
	ahead := c.atSource.handshakes.Add(1) - 1
	defer c.atSource.handshakes.Add(-1)
	cores := int(c.server.coresToShare.Load())
	p.leave, err = awaitWanted(ctx, c.server.handshakes, fair.Share{
		Tenant: c.tenant.name + c.lane(hello, ahead), Running: cores, Crowd: cores, Waiting: c.tenant.Config().MaxWaiting,
	})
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

func (c *conn) lane(hello *tls.ClientHelloInfo, ahead int32) string {
	switch {
	case slices.Contains(hello.SupportedProtos, publishALPN):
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
