package router

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	"strait/router/internal/handover"
	"strait/router/internal/relay"
)

// Resume is [Start] for a program that may have been started by
// [Router.Upgrade]. If so, it takes over the listeners and streams of the old
// process. Either way it calls ready once it is serving, before any old process
// is told that it may exit.
//
// With no old process to keep serving, it leaves out included files that are at
// fault, and logs why.
func Resume(cfg *Config, log *zap.Logger, ready func() error) (*Router, error) {
	fd, err := strconv.Atoi(os.Getenv(handoverEnv))
	if err != nil {
		return startReady(cfg, log, ready)
	}
	_ = os.Unsetenv(handoverEnv)
	conn, err := handover.Open(os.NewFile(uintptr(fd), "handover"))
	if err != nil {
		return nil, fmt.Errorf("%s is set, but not by an edge that is upgrading: %w", handoverEnv, err)
	}
	defer conn.Close()
	r, err := take(conn, cfg, log)
	if err != nil {
		_ = conn.Send(upgradeMessage{Failure: err.Error()}, nil)
		return nil, err
	}
	// There is no way back now, and the streams matter more.
	if err := ready(); err != nil {
		log.Error("took over, but could not say so", zap.Error(err))
	}
	return r, nil
}

// take is the new process's side of the exchange.
func take(conn handover.Conn, cfg *Config, log *zap.Logger) (*Router, error) {
	listeners, err := receiveListeners(conn)
	defer closeListeners(listeners) // those that cfg has no use for
	if err != nil {
		return nil, fmt.Errorf("taking over listeners: %w", err)
	}
	r, err := prepare(cfg, log, listeners)
	if err != nil {
		return nil, err
	}
	streams, err := r.receiveStreams(conn)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("taking over streams: %w", err), r.Close())
	}
	r.serve()
	log.Info("took over from the old process", zap.Int("streams", streams))
	return r, nil
}

func receiveListeners(conn handover.Conn) (map[string]*net.TCPListener, error) {
	var o offer
	fds, err := conn.Receive(&o)
	if err != nil {
		return nil, err
	}
	if o.Version != handoverVersion || len(fds) != len(o.Listeners) {
		handover.Close(fds)
		return nil, fmt.Errorf("the old process hands over in version %d and this one in %d; restart instead", o.Version, handoverVersion)
	}
	listeners := map[string]*net.TCPListener{}
	for i, fd := range fds {
		file := os.NewFile(uintptr(fd), o.Listeners[i])
		l, fileErr := net.FileListener(file)
		if tcp, ok := l.(*net.TCPListener); ok {
			listeners[o.Listeners[i]] = tcp
		}
		err = errors.Join(err, fileErr, file.Close())
	}
	conn.Reserve(2*o.Streams + 2*len(fds) + reservedFiles/2)
	return listeners, err
}

func (r *Router) receiveStreams(conn handover.Conn) (int, error) {
	t := r.table.Load()
	routes := make(map[string]*route, len(t.routes))
	for _, route := range t.routes {
		routes[route.label] = route
	}
	if err := conn.Send(upgradeMessage{}, nil); err != nil {
		return 0, err
	}
	var saved []savedStream
	fds, err := conn.Receive(&saved)
	if err != nil {
		return 0, err
	}
	frozen := make([]relay.Frozen, len(saved))
	for i := range saved {
		n := saved[i].Record.Sockets()
		if n > len(fds) {
			return 0, errors.New("fewer descriptors came than the streams need")
		}
		frozen[i] = relay.Frozen{Record: saved[i].Record, Session: r.restore(&saved[i], routes), Sockets: fds[:n]}
		fds = fds[n:]
	}
	engine, _ := r.engine.(*relay.Loops)
	if err := engine.Adopt(frozen); err != nil {
		return 0, err
	}
	// If the old process wants its streams back, it kills this one before it closes the connection. So a closed
	// connection means that it has died, and this process keeps the streams.
	err = ask(conn, upgradeMessage{}, nil)
	if err != nil && !hungUp(err) {
		return 0, err
	}
	return len(saved), nil
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// restore rebuilds a session. No limit turns it away, and it outlives its
// route, just as it would a reload.
func (r *Router) restore(saved *savedStream, routes map[string]*route) *session {
	s := &session{
		router: r, port: saved.Port, client: saved.Client, local: saved.Local, name: saved.Name, started: time.Since(epoch) - saved.Age,
		skip: saved.Skip, wantHeader: saved.WantHeader, spoke: saved.Spoke, publish: saved.Publish,
	}
	var from netip.Addr
	if saved.Identified {
		from = s.client.Addr()
	}
	s.edgePass.resume(&r.gate, from)
	if saved.Route == "" {
		return s
	}
	s.edgePass.settle()
	if routes[saved.Route] == nil {
		routes[saved.Route] = &route{Route: &Route{}, account: &account{label: saved.Route}}
	}
	s.route = routes[saved.Route]
	s.account = s.route.account
	s.routePass.resume(&s.account.gate, s.client.Addr())
	if plan, _ := r.backends.current(); plan.backends[saved.Backend] != nil {
		s.endpoint = plan.backends[saved.Backend].endpoint(saved.Address)
	} else {
		s.endpoint = &endpoint{backend: saved.Backend, addr: saved.Address}
	}
	s.endpoint.streams.Add(1)
	return s
}
