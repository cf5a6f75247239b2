package api

import (
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
)

// TLSConfig returns the settings for a handshake with one of the API's clients.
func (s *Server) TLSConfig() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: s.options.Certificate}
}

// ServeConn serves a connection that came to the minions' port, until it is closed. It must have the method
// ConnectionState of a *tls.Conn. It is dropped if the server has maxConnections such already.
func (s *Server) ServeConn(conn net.Conn) {
	defer s.handed.count.Add(-1)
	if s.handed.count.Add(1) > maxConnections {
		s.throttle.Warn("api_connections", "the API has too many connections, and drops new ones")
		return
	}
	closed := make(chan struct{})
	handed := handedConn{conn.(secureConn), sync.OnceFunc(func() { close(closed) })}
	select {
	case s.handed.conns <- handed:
		<-closed
	case <-s.handed.closed:
	}
}

// A secureConn is one from which net/http fills in Request.TLS.
type secureConn interface {
	net.Conn
	ConnectionState() tls.ConnectionState
}

type handedConn struct {
	secureConn
	release func()
}

func (c handedConn) Close() error {
	defer c.release()
	return c.secureConn.Close()
}

// A handedListener accepts the connections that are given to ServeConn.
type handedListener struct {
	conns  chan net.Conn
	count  atomic.Int64 // of those being served
	closed chan struct{}
	once   sync.Once
}

func newHandedListener() *handedListener {
	return &handedListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *handedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handedListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *handedListener) Addr() net.Addr { return &net.TCPAddr{} }
