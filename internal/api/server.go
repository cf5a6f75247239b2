// Package api is how operators reach a master: over its socket, or over HTTPS with a login.
//
//	server, err := api.Open(operations, options)
//	defer server.Close()
//	err = server.Listen()
//	client := api.Local(m.Config().SocketPath(), "acme")
//	err = client.Call(ctx, "GET", "keys", nil, &keys)
//
// routes.go has the table of routes, and the one place where a caller is identified, a tenant chosen and a right checked.
// Our own routes are under /v1, and the others answer as salt-api's rest_cherrypy does.
package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"strait/internal/api/route"
	"strait/internal/daemon"
	"strait/internal/installer"
	"strait/internal/ops"
)

// These bound what a client can make the server hold.
const (
	maxHeader     = 32 << 10
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	closeTimeout  = 2 * time.Second
)

// A Server serves the API of one node.
type Server struct {
	options  Options
	log      *zap.Logger
	throttle *daemon.Throttle
	lock     *flock.Flock
	mux      *http.ServeMux

	ctx   context.Context // of every request; ends with Close
	stop  context.CancelFunc
	tasks sync.WaitGroup

	socket *http.Server
	shared *http.Server // for the connections that come to the minions' ports
	handed *handedListener

	mu     sync.Mutex // held by Listen and Close
	public *listener  // nil without [api] listen
}

// Options are what a Server needs of its master.
type Options struct {
	DataDir, Socket string
	Config          func() *Config // the one in force
	Certificate     func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Log             *zap.Logger
}

// Open claims the master's data folder for this process, and serves the operator's socket in it.
func Open(operations *ops.Service, o Options) (*Server, error) {
	s := &Server{options: o, log: o.Log, throttle: daemon.NewThrottle(o.Log), lock: flock.New(filepath.Join(o.DataDir, "master.lock"))}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking the data folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another master is already serving from %s; stop it, or give this one its own data_dir", o.DataDir)
	}
	l, err := listenSocket(o.Socket)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening the operator's socket: %w", err), s.lock.Unlock())
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.mux = route.NewMux(operations, Routes())
	s.mux.Handle("GET "+installer.Prefix, operations.Installer)
	s.socket = s.newHTTP(s.ctx, s.mux)
	s.socket.ConnContext = withPeer
	s.shareSocket(operations)
	s.serve(s.socket, l)
	s.shared, s.handed = s.newPublicHTTP(s.ctx), newHandedListener()
	s.serve(s.shared, s.handed)
	return s, nil
}

func (s *Server) newHTTP(ctx context.Context, handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes: maxHeader, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
	}
}

func (s *Server) serve(h *http.Server, l net.Listener) {
	s.tasks.Go(func() {
		if err := h.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the API has stopped", zap.Stringer("address", l.Addr()), zap.Error(err))
		}
	})
}

// Close ends the requests under way, and gives up the data folder.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	shutDown(s.socket)
	shutDown(s.shared)
	s.public.close()
	s.tasks.Wait()
	return s.lock.Unlock()
}

// shutDown gives requests a moment to tell their clients why they end.
func shutDown(h *http.Server) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if h.Shutdown(ctx) != nil {
		_ = h.Close() // only the listener's Close could fail, and that has been called
	}
}
