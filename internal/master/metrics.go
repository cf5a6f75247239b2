package master

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"strait/internal/keyring"
	"strait/internal/tenant"
)

// Metrics have labels from the configuration and from fixed sets, so no minion can multiply them.

func newRefusalCounter() *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: "strait_master_refusals_total", Help: "Connections and requests refused."}
	return prometheus.NewCounterVec(options, []string{"tenant", "reason"})
}

func (s *Server) newMetrics() *prometheus.Registry {
	all, gates := prometheus.NewRegistry(), s.registry.Gates
	all.MustRegister(s.registry.Refusals, s.gateway.Requests, s.gateway.KeyTries, s.node.Differs, s.reactor.Outcomes, s.reactor.Backlog,
		s.ops.Pushes, usageCollector{s}, keyMetrics{s}, sourceMetrics{s},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	gauge := func(name, help string, labels prometheus.Labels, read func() int) {
		options := prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}
		all.MustRegister(prometheus.NewGaugeFunc(options, func() float64 { return float64(read()) }))
	}
	gauge("strait_master_connections", "Open connections.", nil, s.gateway.Connections)
	gauge("strait_master_streams", "Open publish streams.", nil, func() (n int) {
		for _, a := range s.registry.Active() {
			n += a.Handle().Fleet.Sessions.CountStreams()
		}
		return n
	})
	gauge("strait_master_store_up", "1 while this node can read and write the database.", nil, func() int {
		if s.store.Health(s.registry.Context) != nil {
			return 0
		}
		return 1
	})
	for work, waiting := range map[string]func() int{
		"handshake": gates.Handshakes.Waiting, "sign_in": gates.SignIns.Waiting, "render": gates.Renders.Waiting,
		"read": gates.Reads.Waiting, "memory": s.gateway.Memory.Waiting,
	} {
		gauge("strait_master_waiting", "Work that waits for its turn.", prometheus.Labels{"work": work}, waiting)
	}
	return all
}

func (s *Server) deleteMetricsOf(name string) {
	for _, counter := range []*prometheus.CounterVec{s.registry.Refusals, s.gateway.Requests, s.gateway.KeyTries, s.reactor.Outcomes, s.ops.Pushes} {
		counter.DeletePartialMatch(prometheus.Labels{"tenant": name})
	}
}

// A usageCollector gives a fixed number of series for each tenant.
type usageCollector struct{ server *Server }

type usageSeries struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	stored bool // it is read from the store
	of     func(tenant.Info) float64
}

func tenantDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("strait_master_tenant_"+name, help, []string{"tenant"}, nil)
}

var allUsageSeries = []usageSeries{
	{tenantDesc("minions", "Accepted keys."), prometheus.GaugeValue, true,
		func(t tenant.Info) float64 { return float64(t.Usage.Minions) }},
	{tenantDesc("pending_keys", "Keys that wait for an operator."), prometheus.GaugeValue, true,
		func(t tenant.Info) float64 { return float64(t.Usage.Pending) }},
	{tenantDesc("connected_minions", "Minions with an open publish stream."), prometheus.GaugeValue, true,
		func(t tenant.Info) float64 { return float64(t.Usage.Connected) }},
	{tenantDesc("jobs", "Jobs that are stored."), prometheus.GaugeValue, true,
		func(t tenant.Info) float64 { return float64(t.Usage.Jobs) }},
	{tenantDesc("stored_bytes", "Size of the jobs, returns, grains and mine."), prometheus.GaugeValue, true,
		func(t tenant.Info) float64 { return float64(t.Usage.StoredBytes) }},
	{tenantDesc("renders_total", "Files rendered on this node."), prometheus.CounterValue, false,
		func(t tenant.Info) float64 { return float64(t.Usage.Renders) }},
	{tenantDesc("render_seconds_total", "Time spent rendering on this node."), prometheus.CounterValue, false,
		func(t tenant.Info) float64 { return t.Usage.RenderSeconds }},
	{tenantDesc("served", "1 unless the tenant is suspended, or its settings fail on this node."), prometheus.GaugeValue, false,
		func(t tenant.Info) float64 {
			if t.Suspended || t.Fault != "" {
				return 0
			}
			return 1
		}},
}

var cacheBytesDesc = prometheus.NewDesc("strait_master_cache_bytes", "Estimated size of what counts towards memory_budget.", nil, nil)

func (usageCollector) Describe(out chan<- *prometheus.Desc) {
	out <- cacheBytesDesc
	out <- highstatesDesc
	for _, series := range allUsageSeries {
		out <- series.desc
	}
}

func (c usageCollector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(cacheBytesDesc, prometheus.GaugeValue, float64(c.server.registry.CachedBytes()))
	ctx, cancel := context.WithTimeout(c.server.registry.Context, scrapeTimeout)
	defer cancel()
	tenants, err := c.server.registry.DescribeTenants(ctx)
	for _, t := range tenants {
		for _, series := range allUsageSeries {
			if err == nil || !series.stored {
				out <- prometheus.MustNewConstMetric(series.desc, series.kind, series.of(t), t.Name)
			}
		}
		c.server.collectHighstates(ctx, t, out)
	}
}

var (
	keyCreated = prometheus.NewDesc("strait_master_key_created_timestamp_seconds",
		"When a key or certificate was made.", []string{"tenant", "key"}, nil)
	keyExpiry = prometheus.NewDesc("strait_master_key_expiry_timestamp_seconds",
		"When a certificate expires.", []string{"tenant", "key"}, nil)
)

// scrapeTimeout bounds the reading of keys, so that the other metrics still come while the database hangs.
const scrapeTimeout = 3 * time.Second

// keyMetrics reads the keys at each scrape. Those that it cannot read are absent.
type keyMetrics struct{ server *Server }

func (keyMetrics) Describe(to chan<- *prometheus.Desc) {
	to <- keyCreated
	to <- keyExpiry
}

func (m keyMetrics) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(m.server.registry.Context, scrapeTimeout)
	defer cancel()
	host, _ := m.server.StoreKeyStatus(ctx)
	keys := []keyring.Status{host}
	for _, t := range m.server.registry.Tenants() {
		own, _ := t.Setup().KeyStatus(ctx)
		keys = append(keys, own...)
	}
	for _, key := range keys {
		for desc, at := range map[*prometheus.Desc]time.Time{keyCreated: key.Created, keyExpiry: key.Expires} {
			if !at.IsZero() {
				to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(at.Unix()), key.Tenant, key.Name)
			}
		}
	}
}
