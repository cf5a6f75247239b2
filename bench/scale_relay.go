package main

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"strait/internal/alpn"
	"strait/internal/minion/dial"
	"strait/internal/mux"
	"strait/internal/value"
	"strait/internal/wire"
)

// These are the times of internal/minion/relay and internal/minion/dial.
const (
	dialWait, pingEvery      = 10 * time.Second, 30 * time.Second
	firstPause, longestPause = time.Second, 8 * time.Second
	redialSpread             = time.Second
)

// A scaleRelay does on the wire what a relay does. If the master takes strait-mux, it holds one connection, and restores
// the subscription with its ticket. Otherwise it passes on each of the minion's connections, and their ends.
type scaleRelay struct {
	pause  time.Duration // the last one after a failure
	ticket []byte

	mu       sync.Mutex
	session  *mux.Session
	sessions tls.ClientSessionCache
}

// nextPause doubles, and is cut by a random part of up to half.
func (r *scaleRelay) nextPause() time.Duration {
	r.pause = min(max(2*r.pause, firstPause), longestPause)
	return r.pause - rand.N(r.pause/2)
}

// lose keeps the ticket of a subscription that has ended, and returns how long the relay waits before it dials.
func (r *scaleRelay) lose(stream *tlsLink) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pause, r.ticket = 0, stream.conn.(*mux.Stream).Ticket()
	select {
	case <-r.session.GoingAway():
		return r.session.RedialAfter()
	default:
		return rand.N(redialSpread)
	}
}

// A tlsLink is one connection through the edge, or one stream of a relay's.
type tlsLink struct {
	*wire.Frames
	conn net.Conn
}

func (d *driver) dial(m *scaleMinion, kind dial.Stream) (*tlsLink, error) {
	var conn net.Conn
	var err error
	if d.Relays {
		conn, err = d.dialAsRelay(m, kind)
	} else { // as OpenSSL 3.0 does for a stock minion
		conn, err = d.dialTLS(m, &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}})
	}
	if err != nil {
		return nil, err
	}
	return &tlsLink{wire.NewFrames(conn, wire.Limits{}), conn}, nil
}

func (d *driver) dialAsRelay(m *scaleMinion, kind dial.Stream) (net.Conn, error) {
	r := &m.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sessions == nil {
		r.sessions = tls.NewLRUClientSessionCache(1)
	}
	if r.session == nil || r.session.Err() != nil {
		conn, err := d.dialTLS(m, &tls.Config{NextProtos: []string{string(kind), alpn.Heartbeat, alpn.Mux}, ClientSessionCache: r.sessions})
		if err != nil || conn.(*tls.Conn).ConnectionState().NegotiatedProtocol != alpn.Mux {
			return conn, err
		}
		r.session = mux.Client(conn, pingEvery)
		if _, err := r.session.Role(context.Background()); err != nil {
			return nil, err
		}
	}
	if kind == dial.Publish {
		return r.session.Open(mux.Publish, r.ticket)
	}
	return r.session.Open(mux.Request, nil)
}

func (d *driver) dialTLS(m *scaleMinion, config *tls.Config) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialWait)
	defer cancel()
	config.ServerName, config.InsecureSkipVerify = serverName, true // the boxes show that the master is the right one
	dialer := tls.Dialer{NetDialer: &net.Dialer{LocalAddr: &net.TCPAddr{IP: m.Source.AsSlice()}, KeepAlive: -1, Control: choosePortLater}, Config: config}
	return dialer.DialContext(ctx, "tcp", d.Edge)
}

// choosePortLater keeps a socket with a source address from reserving a port that no other program could then use.
func choosePortLater(_, _ string, raw syscall.RawConn) (err error) {
	failed := raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1) })
	return errors.Join(failed, err)
}

func (l *tlsLink) exchange(envelope *value.Map, wait time.Duration) (any, error) {
	if err := errors.Join(l.conn.SetDeadline(time.Now().Add(wait)), l.Write(value.MapOf("mid", 1), envelope)); err != nil {
		return nil, err
	}
	head, body, err := l.Read()
	if wire.AnswersReport(head) {
		l.conn.(*mux.Stream).Release()
	}
	return body, err
}

func (l *tlsLink) close() { _ = l.conn.Close() }

func (l *tlsLink) shared() bool {
	_, is := l.conn.(*mux.Stream)
	return is
}
