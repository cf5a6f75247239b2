// Package dial opens a minion's streams to a master, through whatever stands
// between them:
//
//	DNS → TCP → [proxy] → [TLS → WebSocket tunnel] → TLS to the master
//
// The smallest use is
//
//	d := dial.New(dial.Config{Fingerprint: pin})
//	conn, err := d.Dial(ctx, dial.Master{Addr: "salt.example.com:443"}, dial.Request)
//
// A [Pool] puts many streams in one connection. A failure is an [*Error], which names the hop.
// No hop is ever skipped or weakened to get through. Choosing among masters is left to the caller.
package dial

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"sync"
	"time"

	"strait/internal/alpn"
	"strait/internal/mux"
)

const (
	// defaultTimeout bounds each hop of a dial.
	defaultTimeout = 10 * time.Second
	// deadAfter is when the kernel gives up on a peer that acknowledges nothing.
	deadAfter = 100 * time.Second
	// silenceLimit is three of a Strait master's heartbeats, and some slack.
	silenceLimit = 70 * time.Second
	// pingEvery is the pace of the pings of a tunnel or a silent shared connection, and the time for each answer.
	pingEvery = 30 * time.Second
	// maxProxyReply bounds a proxy's answer to CONNECT.
	maxProxyReply = 64 << 10
)

// keepAlive finds an idle dead peer after deadAfter.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 60 * time.Second, Interval: 10 * time.Second, Count: 4}

// A Stream is one of the two kinds of connection that a minion holds. Its value
// is offered by ALPN, so that an edge can tell them apart under one name.
type Stream string

// The kinds of stream.
const (
	Request Stream = alpn.Request
	Publish Stream = alpn.Publish
)

// Advertised is a [Master.PublishPort] that stands for the port that the master
// names at sign-in. A relay, which cannot read that, dials Salt's usual 4505.
const Advertised = -1

// A Master is where one master is found.
type Master struct {
	Addr        string // host:port of its requests
	PublishPort int    // zero means the same port
	SNI         string // empty means the host
	PublishSNI  string // empty means SNI
}

// Endpoint returns the address to dial for a stream, and the name to send and verify.
func (m Master) Endpoint(s Stream) (addr, name string) {
	host, _, _ := net.SplitHostPort(m.Addr)
	addr, name = m.Addr, cmp.Or(m.SNI, host)
	if s == Request {
		return addr, name
	}
	switch m.PublishPort {
	case 0:
	case Advertised:
		addr = net.JoinHostPort(host, "4505")
	default:
		addr = net.JoinHostPort(host, strconv.Itoa(m.PublishPort))
	}
	return addr, cmp.Or(m.PublishSNI, name)
}

// Config is the way to the masters. Its zero value dials directly, with TLS
// verified against the system's roots.
type Config struct {
	Plain             bool                // no TLS to the master
	CAs               []*x509.Certificate // replace the system's roots
	Fingerprint       []byte              // SHA-256 of a certificate that the master's must chain to
	CertFile, KeyFile string              // a client certificate, read at each handshake so that it can be renewed

	Proxy    *Proxy              // nil means none
	LocalDNS bool                // give the proxy addresses instead of names
	Tunnel   *url.URL            // wss:// or ws://
	OuterCAs []*x509.Certificate // added to the system's roots for an HTTPS proxy and the tunnel, never for the master

	NoMultiplex bool // a [Pool] gives each stream a connection of its own

	RetryDNS time.Duration // how long a name that failed to resolve is left alone
	Timeout  time.Duration // for each hop; zero means 10 s

	// Veto, if set, may refuse an address before it is connected to.
	Veto func(netip.AddrPort) error
	// Trace, if set, hears of each hop that succeeds.
	Trace func(hop Hop, detail string)
}

// Destination returns the host:port that requests to m must reach: the tunnel's, if there is one.
func (c Config) Destination(m Master) string {
	if u := c.Tunnel; u != nil {
		return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), tunnelPorts[u.Scheme]))
	}
	return m.Addr
}

// A Dialer opens streams. It is safe for concurrent use.
type Dialer struct {
	cfg        Config
	sessions   tls.ClientSessionCache
	unresolved sync.Map // host → failedLookup
	proxyLogin proxyLogin
}

type failedLookup struct {
	err   error
	until time.Time
}

// New returns a Dialer.
func New(cfg Config) *Dialer {
	cfg.Timeout = cmp.Or(cfg.Timeout, defaultTimeout)
	if cfg.Trace == nil {
		cfg.Trace = func(Hop, string) {}
	}
	return &Dialer{cfg: cfg, sessions: tls.NewLRUClientSessionCache(maxSessions)}
}

// Dial opens one stream to m, in a connection of its own. The context bounds the dial alone.
//
// If the master promises heartbeats, the connection manages its own read
// deadline, and a Read fails with [ErrSilent] once the flow has gone dead.
func (d *Dialer) Dial(ctx context.Context, m Master, s Stream) (net.Conn, error) {
	conn, _, err := d.dial(ctx, m, s, false)
	return conn, err
}

// dial reports whether the peer has taken an offer of strait-mux.
func (d *Dialer) dial(ctx context.Context, m Master, s Stream, offerMux bool) (conn net.Conn, multiplexed bool, err error) {
	addr, name := m.Endpoint(s)
	if d.cfg.Tunnel != nil {
		conn, err = d.tunnel(ctx, d.cfg.Destination(m))
	} else {
		conn, err = d.reach(ctx, addr)
	}
	if err != nil || d.cfg.Plain {
		return conn, false, err
	}
	offer := []string{string(s), alpn.Heartbeat}
	if offerMux {
		offer = append(offer, alpn.Mux)
	}
	secured, err := d.secure(ctx, conn, addr, name, offer)
	if err != nil {
		return nil, false, err
	}
	return watch(secured, s), secured.ConnectionState().NegotiatedProtocol == alpn.Mux, nil
}

// reach returns a byte stream to addr, through the proxy if one applies.
func (d *Dialer) reach(ctx context.Context, addr string) (net.Conn, error) {
	if !d.cfg.Proxy.Carries(addr) {
		return d.connect(ctx, HopTCP, addr)
	}
	if !d.cfg.LocalDNS {
		return d.throughProxy(ctx, addr)
	}
	targets, err := d.resolve(ctx, addr)
	for _, target := range targets {
		var conn net.Conn
		if conn, err = d.throughProxy(ctx, target.String()); err == nil {
			return conn, nil
		}
	}
	return nil, err
}

// resolve returns at least one address for a host:port, or an error.
func (d *Dialer) resolve(ctx context.Context, addr string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(addr); err == nil {
		return []netip.AddrPort{literal}, nil
	}
	host, service, _ := net.SplitHostPort(addr)
	port, err := strconv.ParseUint(service, 10, 16)
	if err != nil {
		return nil, &Error{HopDNS, addr, errors.New("not a host and port"), "write it as salt.example.com:443"}
	}
	if last, ok := d.unresolved.Load(host); ok && time.Now().Before(last.(failedLookup).until) {
		return nil, last.(failedLookup).err
	}
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		err = &Error{HopDNS, host, err, "check the name; where only a proxy can resolve it, set proxy_host and defer_dns: true"}
		d.unresolved.Store(host, failedLookup{err, time.Now().Add(d.cfg.RetryDNS)})
		return nil, err
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	d.cfg.Trace(HopDNS, host+" is "+addrs[0].Addr().String())
	return addrs, nil
}

// connect opens a TCP connection to the first of addr's addresses that answers.
// A failure is blamed on hop.
func (d *Dialer) connect(ctx context.Context, hop Hop, addr string) (net.Conn, error) {
	targets, err := d.resolve(ctx, addr)
	if err != nil {
		return nil, err
	}
	tcp := net.Dialer{
		Timeout:         d.cfg.Timeout / time.Duration(min(len(targets), 4)),
		KeepAliveConfig: keepAlive,
		Control:         boundRetransmits,
	}
	var first error
	for _, target := range targets {
		if d.cfg.Veto != nil {
			if err := d.cfg.Veto(target); err != nil {
				return nil, &Error{hop, addr, err, ""}
			}
		}
		conn, err := tcp.DialContext(ctx, "tcp", target.String())
		if err == nil {
			mux.LimitUnsent(conn)
			d.cfg.Trace(HopTCP, "connected to "+target.String())
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	if hop == HopProxy {
		return nil, &Error{hop, addr, first, "check the proxy's address and port"}
	}
	return nil, &Error{hop, addr, first, "check the port and that the server runs; behind a firewall, set proxy_host or tunnel"}
}
