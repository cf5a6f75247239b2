package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/pires/go-proxyproto"

	"strait/internal/alpn"
	"strait/internal/parking"
	"strait/internal/refusal"
	"strait/internal/wire"
)

const (
	tlsHandshake = 0x16 // the first byte of a ClientHello
	maxProxyLine = 107  // of a PROXY header in version 1

)

// greet takes a connection through its PROXY header and TLS, either of which it may lack, to its tenant and transport.
func greet(c *conn) error {
	ahead := &readAhead{Conn: c.raw, buffer: bufio.NewReaderSize(c.raw, 256)}
	c.stream = ahead
	if c.gateway.host().ProxyFrom.Contains(c.Source()) {
		if err := readProxyHeader(c, ahead.buffer); err != nil {
			return err
		}
	}
	if err := c.gateway.conns.addSource(c); err != nil {
		return err
	}

	c.readWithin(time.Duration(c.limits.IdleTimeout))
	first, err := ahead.buffer.Peek(1)
	switch {
	case err != nil:
		return errQuiet // minions probe the port, and health checks do
	case first[0] == tlsHandshake:
		err = handshake(c)
	case first[0] == '\r' || first[0] == 'P':
		err = refusal.New(refusal.BadProxyHeader, "this looks like a PROXY header, and the peer is not in proxy_from; or it is HTTP, and this is no API port")
	default:
		err = chooseTenant(c)
	}
	if err != nil || c.multiplexed {
		return err
	}
	return chooseTransport(c)
}

func chooseTransport(c *conn) (err error) {
	c.readWithin(time.Duration(c.limits.IdleTimeout))
	limits := wire.Limits{Clear: int(c.limits.MaxClearFrame), Boxed: int(c.limits.MaxBoxedFrame), Admit: c.admitBox}
	if c.peer, err = wire.Accept(c, limits); errors.Is(err, wire.ErrTransport) {
		return refusal.New(refusal.BadTransport, "%w", err)
	}
	return err
}

func readProxyHeader(c *conn, r *bufio.Reader) error {
	c.readWithin(time.Duration(c.limits.HelloTimeout))
	ahead, err := r.Peek(1)
	if errors.Is(err, io.EOF) {
		return errQuiet
	}
	// The library wants all of a version 1 line to have arrived.
	for err == nil && ahead[0] == 'P' && !bytes.HasSuffix(ahead, []byte("\n")) && len(ahead) < maxProxyLine {
		ahead, err = r.Peek(len(ahead) + 1)
	}
	var header *proxyproto.Header
	if err == nil {
		header, err = proxyproto.Read(r)
	}
	if err != nil {
		return refusal.New(refusal.BadProxyHeader, "the peer is in proxy_from, so it must send a PROXY header: %w", err)
	}
	if source, dialled, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		c.source, c.dialled = addrPort(source), addrPort(dialled)
	}
	fields, err := header.TLVs()
	if err != nil {
		return refusal.New(refusal.BadProxyHeader, "%w", err)
	}
	for _, field := range fields {
		if field.Type == proxyproto.PP2_TYPE_AUTHORITY {
			c.name = string(field.Value)
		}
	}
	return nil
}

func chooseTenant(c *conn) error {
	r := c.gateway.registry.Routing()
	if c.tenant = r.Choose(c.port, c.name); c.tenant != nil {
		if r.Suspended(c.tenant.Name()) { // any answer to a sign-in that says no would make a stock minion exit
			return refusal.New(refusal.Suspended, "the tenant is suspended")
		}
		return nil
	}
	if c.name == "" {
		return refusal.New(refusal.UnknownTenant, "the connection carries no name, and no tenant has default = true")
	}
	return refusal.New(refusal.UnknownTenant, "no tenant has the name %.255q", c.name)
}

func handshake(c *conn) error {
	_ = c.raw.SetDeadline(time.Now().Add(time.Duration(c.limits.HelloTimeout))) // the handshake reports a closed connection
	var refused error
	var api API
	paced := &pacedConn{Conn: c.stream}
	defer paced.endTurn()
	secure := tls.Server(paced, &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if challenge := c.gateway.registry.ACME().Challenge(hello.ServerName, hello.SupportedProtos); challenge != nil {
				refused = errQuiet
				return challenge, nil
			}
			c.name = cmp.Or(hello.ServerName, c.name)
			if api = c.gateway.apiAt(c.name); api != nil {
				refused = paced.awaitAPITurn(c)
				return api.TLSConfig(), refused
			}
			if refused = chooseTenant(c); refused != nil {
				return nil, nil // with no certificate, the client is told that the name is unknown
			}
			if refused = paced.awaitTurn(c, hello); refused != nil {
				return nil, refused
			}
			c.multiplexed = slices.Contains(hello.SupportedProtos, alpn.Mux)
			return c.tenant.Setup().MinionTLS(hello, c.dialled.Addr()), nil
		},
	})
	parking.LendBuffer(secure)
	switch err := secure.HandshakeContext(c.gateway.registry.Context); {
	case refused != nil:
		return refused
	case err != nil:
		return refusal.New(refusal.BadHandshake, "%w", err)
	case api != nil:
		return serveAPI(c, api, secure)
	}
	c.stream, c.secure, c.certificates = secure, true, secure.ConnectionState().PeerCertificates
	c.clientCheck = checkClient(c.tenant.Setup(), c.certificates)
	return nil
}

// readAhead is a connection whose first bytes were read into a buffer. It lets go of that once it is empty.
type readAhead struct {
	net.Conn
	buffer *bufio.Reader
}

func (c *readAhead) Read(p []byte) (int, error) {
	if c.buffer != nil && c.buffer.Buffered() > 0 {
		return c.buffer.Read(p)
	}
	c.buffer = nil
	return c.Conn.Read(p)
}
