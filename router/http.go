package router

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// maxHTTPHeader leaves room for the cookies and tracing that proxies add.
const maxHTTPHeader = 32 << 10

// discard takes what net/http would log: each fault is the client's to see.
var discard = log.New(io.Discard, "", 0)

// serveHTTP answers one request on conn. It returns when conn is closed, as it
// is after timeout, or when a handler that has hijacked it returns. It reports
// whether the client sent something that was not a request.
func serveHTTP(ctx context.Context, conn net.Conn, timeout time.Duration, handler http.Handler) (garbled bool) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	l := &oneConn{addr: conn.LocalAddr(), conns: make(chan net.Conn, 1)}
	l.conns <- conn
	var hijacked bool
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			defer func() {
				if hijacked {
					_ = l.Close()
				}
			}()
			garbled = false
			handler.ServeHTTP(w, request)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			garbled = garbled || state == http.StateActive
			hijacked = state == http.StateHijacked
			if state == http.StateClosed {
				_ = l.Close()
			}
		},
		ReadHeaderTimeout: timeout,
		MaxHeaderBytes:    maxHTTPHeader,
		ErrorLog:          discard,
	}
	server.SetKeepAlivesEnabled(false)
	_ = server.Serve(l) // ends when l is closed
	return garbled
}

// A oneConn is a listener with one connection to give.
type oneConn struct {
	addr  net.Addr
	conns chan net.Conn
	close sync.Once
}

func (l *oneConn) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *oneConn) Close() error {
	l.close.Do(func() { close(l.conns) })
	return nil
}

func (l *oneConn) Addr() net.Addr { return l.addr }
