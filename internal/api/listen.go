package api

import (
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"strait/internal/client"
)

const (
	// maxConnections keeps the API from taking the descriptors that minions need.
	maxConnections = 4096
	bodyTimeout    = time.Minute
)

// A listener is the API's port on the network.
type listener struct {
	address string // as configured
	bound   net.Addr
	http    *http.Server
	stop    context.CancelFunc
}

func (l *listener) close() {
	if l != nil {
		l.stop()
		shutDown(l.http)
	}
}

// Listen brings the API's port in line with the master's configuration; call it again after each reload. After an error,
// the old port is still serving.
func (s *Server) Listen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old, address := s.public, s.options.Config().Listen
	if old != nil && old.address == address {
		return nil
	}
	if address == "" {
		s.public = nil
		old.close()
		return nil
	}
	l, err := new(net.ListenConfig).Listen(s.ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("[api] listen: %w", err)
	}
	ctx, stop := context.WithCancel(s.ctx)
	s.public = &listener{address, l.Addr(), s.newPublicHTTP(ctx), stop}
	s.serve(s.public.http, securedListener{netutil.LimitListener(l, maxConnections), s})
	s.log.Info("the API is listening", zap.Stringer("address", l.Addr()), zap.Bool("tls", s.options.Config().TLS))
	old.close()
	return nil
}

func (s *Server) newPublicHTTP(ctx context.Context) *http.Server {
	h := s.newHTTP(ctx, http.HandlerFunc(s.serveBrowsers))
	h.ReadTimeout, h.ErrorLog = bodyTimeout, log.New(connectionLog{s}, "", 0)
	return h
}

// Addr returns the address of the API's port, or nil.
func (s *Server) Addr() net.Addr {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.public == nil {
		return nil
	}
	return s.public.bound
}

// A securedListener decides on TLS for each connection, so that a reload can change that without closing the port.
type securedListener struct {
	net.Listener
	server *Server
}

func (l securedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if o := l.server.options; err == nil && (o.Config().TLS || !conn.LocalAddr().(*net.TCPAddr).IP.IsLoopback()) {
		conn = tls.Server(conn, l.server.TLSConfig())
	}
	return conn, err
}

// A connectionLog takes net/http's complaints, which anyone can cause.
type connectionLog struct{ server *Server }

func (c connectionLog) Write(line []byte) (int, error) {
	c.server.throttle.Warn("api_connection", "an API connection failed", zap.String("cause", strings.TrimSpace(string(line))))
	return len(line), nil
}

// serveBrowsers lets the pages of cors_origin call the API, and keeps all others from using a visitor's cookie.
func (s *Server) serveBrowsers(w http.ResponseWriter, h *http.Request) {
	origin, header := h.Header.Get("Origin"), w.Header()
	header.Add("Vary", "Origin")
	header.Set("Server", "Strait") // Jenkins's plugin cannot log in without one
	if s.serveApp(w, h) {
		return
	}
	if origin == "" || !slices.Contains(s.options.Config().CORSOrigin, origin) {
		new(http.CrossOriginProtection).Handler(s.mux).ServeHTTP(w, h)
		return
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	if h.Method != http.MethodOptions {
		s.mux.ServeHTTP(w, h)
		return
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, X-Requested-With, "+client.TokenHeader+", "+client.TenantHeader)
}
