package gateway

import (
	"context"
	"crypto/tls"
	"net"
	"time"

	"strait/internal/turns"
)

// An API takes the connections that ask for the console's name, so that one port serves minions and people.
type API interface {
	TLSConfig() *tls.Config
	// ServeConn serves HTTP on a connection whose handshake is done, until either side closes it.
	ServeConn(net.Conn)
}

// SetAPI says who serves the console's name. Until then, that name is unknown.
func (g *Gateway) SetAPI(api API) { g.api.Store(&api) }

// apiAt returns nil for any name but the console's.
func (g *Gateway) apiAt(name string) API {
	if api := g.api.Load(); api != nil && g.host().IsConsole(name) {
		return *api
	}
	return nil
}

// awaitAPITurn has the API's handshakes take turns with those of the tenants, as one more tenant would.
func (p *pacedConn) awaitAPITurn(c *conn) (err error) {
	ctx, cancel := context.WithTimeout(turns.WithCaller(c.gateway.registry.Context, c), time.Duration(c.limits.HelloTimeout)/2)
	defer cancel()
	share := turns.Tenant{Gates: c.gateway.registry.Gates, Config: &turns.Config{}}
	share.Config.SetDefaults()
	p.leave, err = share.Handshake(ctx, "/api")
	return err
}

// serveAPI is the rest of a connection's life. It still counts towards max_connections, as one that has proven nothing.
func serveAPI(c *conn, api API, secure *tls.Conn) error {
	_ = c.raw.SetDeadline(time.Time{}) // the server's first read reports a closed connection
	api.ServeConn(apiConn{secure, net.TCPAddrFromAddrPort(c.source)})
	return errQuiet
}

// An apiConn comes from the address in the PROXY header, so that limits on logins apply to each visitor and not to the edge.
type apiConn struct {
	*tls.Conn
	source net.Addr
}

func (c apiConn) RemoteAddr() net.Addr { return c.source }
