package master

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
)

type adminServer struct {
	address string
	http    *http.Server
}

// bindAdmin returns the server for /metrics and /healthz of a configuration: the running one, a new one, or nil for none.
func (s *Server) bindAdmin(cfg *Config) (*adminServer, error) {
	address := cfg.Admin
	if address == "" {
		return nil, nil // a nil *adminServer is the absence of one
	}
	if s.admin != nil && s.admin.address == address {
		return s.admin, nil
	}
	l, err := new(net.ListenConfig).Listen(s.registry.Context, "tcp", address)
	if err != nil {
		return nil, cfg.file.Errorf([]string{"admin"}, "%w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := s.store.Health(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	admin := &adminServer{address, &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}}
	s.registry.Tasks.Go(func() {
		if err := admin.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the admin port has stopped", zap.Error(err))
		}
	})
	return admin, nil
}

func (a *adminServer) closeUnless(kept *adminServer) {
	if a != nil && a != kept {
		_ = a.http.Close() // only the listener's Close could fail
	}
}
