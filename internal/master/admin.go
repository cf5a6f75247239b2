package master

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"

	"strait/internal/fair"
)

// metrics have labels from the configuration and from fixed sets, so no minion can multiply them.
type metrics struct {
	registry *prometheus.Registry
	refusals *prometheus.CounterVec
	requests *prometheus.CounterVec
	keyTries *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		registry: prometheus.NewRegistry(),
		refusals: counter("strait_master_refusals_total", "Connections and requests refused.", "tenant", "reason"),
		requests: counter("strait_master_requests_total", "Sign-ins, and requests of proven minions.", "tenant", "command"),
		keyTries: counter("strait_master_key_tries_total", "Keys tried on boxes that do not name their sender.", "tenant"),
	}
	connections := prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "strait_master_connections", Help: "Open connections."},
		func() float64 { return float64(s.conns.count()) })
	streams := prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "strait_master_streams", Help: "Open publish streams."},
		func() (n float64) {
			for _, l := range s.node.awake() {
				n += float64(l.seats.count())
			}
			return n
		})
	m.registry.MustRegister(m.refusals, m.requests, m.keyTries, connections, streams, usageCollector{s},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	for work, gate := range map[string]*fair.Gate{"handshake": s.handshakes, "sign_in": s.signIns, "render": s.renders, "read": s.reads} {
		m.registry.MustRegister(prometheus.NewGaugeFunc(
			prometheus.GaugeOpts{Name: "strait_master_waiting", Help: "Work that waits for its turn.", ConstLabels: prometheus.Labels{"work": work}},
			func() float64 { return float64(gate.Waiting()) }))
	}
	m.registry.MustRegister(prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "strait_master_waiting", Help: "Work that waits for its turn.", ConstLabels: prometheus.Labels{"work": "memory"}},
		func() float64 { return float64(s.memory.waiting()) }))
	return m
}

type adminServer struct {
	address string
	http    *http.Server
}

// bindAdmin returns the server for /metrics and /healthz at an address: the running one, a new one, or nil for none.
func (s *Server) bindAdmin(address string) (*adminServer, error) {
	if address == "" {
		return nil, nil // a nil *adminServer is the absence of one
	}
	if s.admin != nil && s.admin.address == address {
		return s.admin, nil
	}
	l, err := new(net.ListenConfig).Listen(s.ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, r *http.Request) {
		if err := s.store.Health(r.Context()); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	admin := &adminServer{address, &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute}}
	s.tasks.Go(func() {
		if err := admin.http.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.log.Error("the admin port has stopped", zap.Error(err))
		}
	})
	return admin, nil
}

func (a *adminServer) close() {
	if a != nil {
		_ = a.http.Close() // only the listener's Close could fail
	}
}
