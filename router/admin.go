package router

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// adminTimeout bounds a request to the admin address, answer included.
const adminTimeout = 30 * time.Second

func (r *Router) adminHandler() http.Handler {
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		collector{r},
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	// A relay loop accepted this request, so an answer shows that it turns.
	// Backends are left out: losing one is no reason to take an edge away.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.HandleFunc("GET /routes", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(r.Status())
	})
	return mux
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("strait_edge_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("strait_edge_"+name+"_total", help, labels, nil), prometheus.CounterValue}
}

func (m metric) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

var (
	streamsMetric       = gauge("streams", "Open streams, pending ones included.")
	maxStreamsMetric    = gauge("max_streams", "The limit on open streams.")
	pendingMetric       = gauge("pending_streams", "Streams that have not finished their hello or handshake.")
	heldMetric          = gauge("terminated_streams", "Streams whose TLS or WebSocket ends at the edge.")
	staleMetric         = gauge("config_stale", "1 if the last reload failed, or the start left out an included file.")
	acceptedMetric      = counter("connections", "Connections accepted.")
	silentMetric        = counter("silent_connections", "Connections that ended without sending anything.")
	refusedMetric       = counter("refusals", "Connections refused.", "reason")
	acceptErrorsMetric  = counter("accept_errors", "Times that accepting paused, as for want of descriptors.")
	noPortsMetric       = counter("source_port_errors", "Dials that found no free source port.")
	routeStreamsMetric  = gauge("route_streams", "Open streams of a route.", "route")
	routeOpenedMetric   = counter("route_connections", "Streams that a route admitted.", "route")
	routeRefusedMetric  = counter("route_refusals", "Streams that a route refused or could not serve.", "route")
	routeBytesMetric    = counter("route_bytes", "Bytes relayed: in from clients, out from backends.", "route", "direction")
	backendUpMetric     = gauge("backend_up", "Whether a backend's address is thought to answer.", "backend", "address")
	backendStreamMetric = gauge("backend_streams", "Open streams to a backend's address.", "backend", "address")
	backendFailedMetric = counter("backend_failures", "Dials for a stream that failed.", "backend", "address")
	expiryMetric        = gauge("certificate_expiry_timestamp_seconds", "When an ACME certificate ends; 0 while there is none.", "name")
)

// A collector reads the router's own counters when it is scraped, so metrics
// cost a stream nothing.
type collector struct{ *Router }

// Describe leaves the collector unchecked, as it has nothing to say of routes
// that a reload may yet add.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	t, status := c.table.Load(), c.Status()
	out <- streamsMetric.of(float64(status.Streams))
	out <- maxStreamsMetric.of(float64(t.limits.MaxStreams))
	out <- pendingMetric.of(float64(status.Pending))
	out <- heldMetric.of(float64(max(c.held.count()-int(c.admin.gate.count().streams), 0)))
	out <- staleMetric.of(oneIf(c.stale.Load()))
	out <- acceptedMetric.of(float64(c.counters.accepted.Load()))
	out <- silentMetric.of(float64(c.counters.silent.Load()))
	out <- acceptErrorsMetric.of(float64(c.counters.acceptErrors.Load()))
	out <- noPortsMetric.of(float64(c.counters.noPorts.Load()))
	for why, n := range c.counters.refused {
		out <- refusedMetric.of(float64(n.Load()), string(why))
	}
	for name, expiry := range t.expiries() {
		out <- expiryMetric.of(float64(max(expiry.Unix(), 0)), name)
	}
	backends := map[[2]string]BackendStatus{} // routes may share one
	for _, r := range status.Routes {
		out <- routeStreamsMetric.of(float64(r.Streams), r.Route)
		out <- routeOpenedMetric.of(float64(r.Opened), r.Route)
		out <- routeRefusedMetric.of(float64(r.Refused), r.Route)
		out <- routeBytesMetric.of(float64(r.BytesIn), r.Route, "in")
		out <- routeBytesMetric.of(float64(r.BytesOut), r.Route, "out")
		for _, b := range r.Backends {
			backends[[2]string{b.Backend, b.Address}] = b
		}
	}
	for _, b := range backends {
		out <- backendUpMetric.of(oneIf(b.Up), b.Backend, b.Address)
		out <- backendStreamMetric.of(float64(b.Streams), b.Backend, b.Address)
		out <- backendFailedMetric.of(float64(b.Failures), b.Backend, b.Address)
	}
}

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
