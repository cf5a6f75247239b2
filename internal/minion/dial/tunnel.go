package dial

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

var tunnelPorts = map[string]string{"wss": "443", "ws": "80"}

// ParseTunnel reads a tunnel's URL.
func ParseTunnel(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || tunnelPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("not a tunnel's URL, such as wss://gate.example.com/tunnel")
	}
	return u, nil
}

// tunnel opens a WebSocket whose binary messages are a byte stream to the edge.
func (d *Dialer) tunnel(ctx context.Context, addr string) (net.Conn, error) {
	u := d.cfg.Tunnel
	conn, err := d.reach(ctx, addr)
	if err == nil && u.Scheme == "wss" {
		conn, err = d.secureOuter(ctx, conn, HopTunnel, addr, slices.Concat(d.cfg.OuterCAs, d.cfg.CAs))
	}
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	reuse := func(context.Context, string, string) (net.Conn, error) { return conn, nil }
	ws, resp, err := websocket.Dial(ctx, u.String(), &websocket.DialOptions{ //nolint:bodyclose // The library closes it.
		HTTPHeader: http.Header{"User-Agent": {userAgent}},
		HTTPClient: &http.Client{
			Transport:     &http.Transport{DialContext: reuse, DialTLSContext: reuse, MaxResponseHeaderBytes: maxProxyReply},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	})
	if err != nil {
		_ = conn.Close()
		return nil, tunnelError(addr+u.EscapedPath(), resp, err)
	}
	d.cfg.Trace(HopTunnel, "WebSocket open to "+addr+u.EscapedPath())
	return newTunnelConn(ws, conn), nil
}

func tunnelError(peer string, resp *http.Response, err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	advice := "check the URL, and that whatever ends TLS in front of the edge passes the Upgrade header on"
	if resp == nil || resp.StatusCode == http.StatusSwitchingProtocols {
		return &Error{HopTunnel, peer, err, advice}
	}
	err = fmt.Errorf("got %s instead of a WebSocket", status(resp))
	switch code := resp.StatusCode; {
	case code/100 == 2 && isPage(resp), code/100 == 3, code == http.StatusNetworkAuthenticationRequired:
		advice = "if the URL is right, " + captive
	case code >= 500:
		advice = "the balancer in front cannot reach the edge"
	}
	return &Error{HopTunnel, peer, err, advice}
}

// tunnelConn is the stream inside a WebSocket. It pings the far end, which
// keeps balancers from timing it out and shows when the path has died.
type tunnelConn struct {
	net.Conn
	outer net.Conn
	stop  context.CancelFunc

	// reads is odd while a Read waits. Pongs are seen only by a Read, and may
	// queue behind data, so a missing one counts only if a Read waited in vain.
	reads atomic.Uint64
	dead  atomic.Bool
}

var errNoPong = errors.New("the tunnel does not answer pings: the flow was dropped on the way")

func newTunnelConn(ws *websocket.Conn, outer net.Conn) *tunnelConn {
	ctx, stop := context.WithCancel(context.Background())
	t := &tunnelConn{Conn: websocket.NetConn(ctx, ws, websocket.MessageBinary), outer: outer, stop: stop}
	go t.ping(ctx, ws)
	return t
}

// ping runs until the connection is closed.
func (t *tunnelConn) ping(ctx context.Context, ws *websocket.Conn) {
	for tick := time.Tick(pingEvery); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		before := t.reads.Load()
		wait, cancel := context.WithTimeout(ctx, pingEvery)
		err := ws.Ping(wait)
		cancel()
		if err != nil && ctx.Err() == nil && before%2 == 1 && t.reads.Load() == before {
			t.dead.Store(true)
			_ = ws.CloseNow()
			return
		}
	}
}

func (t *tunnelConn) Read(p []byte) (int, error) {
	t.reads.Add(1)
	n, err := t.Conn.Read(p)
	t.reads.Add(1)
	if err != nil && t.dead.Load() {
		err = errNoPong
	}
	return n, err
}

// SetReadDeadline acts on the outer connection, whose timeout is an ordinary one.
func (t *tunnelConn) SetReadDeadline(at time.Time) error { return t.outer.SetReadDeadline(at) }

// Close does not wait long for the closing handshake, since the path may be dead.
func (t *tunnelConn) Close() error {
	_ = t.outer.SetDeadline(time.Now().Add(time.Second))
	defer t.stop()
	return t.Conn.Close()
}
