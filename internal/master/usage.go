package master

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"strait/internal/store"
)

// Usage is what a tenant takes of the master.
type Usage struct {
	Minions     int64 `json:"minions"` // with accepted keys
	Pending     int64 `json:"pending"`
	Connected   int64 `json:"connected"`
	Jobs        int64 `json:"jobs"` // that are stored
	StoredBytes int64 `json:"stored_bytes"`

	// These are of this node, since it started.
	Requests      int64   `json:"requests"`
	Renders       int64   `json:"renders"` // of files that were not remembered
	RenderSeconds float64 `json:"render_seconds"`
}

// A meter counts a tenant's work on this node.
type meter struct {
	requests, renders, renderTime atomic.Int64
}

// Usage returns the tenant's usage, without waking it.
func (t *Tenant) Usage(ctx context.Context) (Usage, error) {
	tally, err := t.rows.Tally(ctx)
	return t.usageWith(tally), err
}

// usageWith adds what this node knows to what the store does. The tenant is nil if this node does not serve it.
func (t *Tenant) usageWith(tally store.Tally) Usage {
	u := Usage{Minions: tally.Accepted, Pending: tally.Pending, Connected: tally.Connected, Jobs: tally.Jobs, StoredBytes: tally.StoredBytes}
	if t == nil {
		return u
	}
	u.Requests, u.Renders = t.meter.requests.Load(), t.meter.renders.Load()
	u.RenderSeconds = time.Duration(t.meter.renderTime.Load()).Seconds()
	if l := t.awake.Load(); l != nil {
		u.Connected = max(u.Connected, l.seats.subscribers()) // the store hears of them later, if at all
	}
	return u
}

// A usageCollector gives a fixed number of series for each tenant.
type usageCollector struct{ server *Server }

type usageSeries struct {
	desc   *prometheus.Desc
	kind   prometheus.ValueType
	stored bool // it is read from the store
	of     func(TenantInfo) float64
}

func tenantDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("strait_master_tenant_"+name, help, []string{"tenant"}, nil)
}

var allUsageSeries = []usageSeries{
	{tenantDesc("minions", "Accepted keys."), prometheus.GaugeValue, true,
		func(t TenantInfo) float64 { return float64(t.Usage.Minions) }},
	{tenantDesc("pending_keys", "Keys that wait for an operator."), prometheus.GaugeValue, true,
		func(t TenantInfo) float64 { return float64(t.Usage.Pending) }},
	{tenantDesc("connected_minions", "Minions with an open publish stream."), prometheus.GaugeValue, true,
		func(t TenantInfo) float64 { return float64(t.Usage.Connected) }},
	{tenantDesc("jobs", "Jobs that are stored."), prometheus.GaugeValue, true,
		func(t TenantInfo) float64 { return float64(t.Usage.Jobs) }},
	{tenantDesc("stored_bytes", "Size of the jobs, returns, grains and mine."), prometheus.GaugeValue, true,
		func(t TenantInfo) float64 { return float64(t.Usage.StoredBytes) }},
	{tenantDesc("renders_total", "Files rendered on this node."), prometheus.CounterValue, false,
		func(t TenantInfo) float64 { return float64(t.Usage.Renders) }},
	{tenantDesc("render_seconds_total", "Time spent rendering on this node."), prometheus.CounterValue, false,
		func(t TenantInfo) float64 { return t.Usage.RenderSeconds }},
	{tenantDesc("served", "1 unless the tenant is suspended, or its settings fail on this node."), prometheus.GaugeValue, false,
		func(t TenantInfo) float64 {
			if t.Suspended || t.Fault != "" {
				return 0
			}
			return 1
		}},
}

var cacheBytesDesc = prometheus.NewDesc("strait_master_cache_bytes", "Estimated size of what counts towards memory_budget.", nil, nil)

func (usageCollector) Describe(out chan<- *prometheus.Desc) {
	out <- cacheBytesDesc
	for _, series := range allUsageSeries {
		out <- series.desc
	}
}

func (c usageCollector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.MustNewConstMetric(cacheBytesDesc, prometheus.GaugeValue, float64(c.server.cached.Load()))
	ctx, cancel := context.WithTimeout(c.server.ctx, scrapePatience)
	defer cancel()
	tenants, err := c.server.DescribeTenants(ctx)
	for _, t := range tenants {
		for _, series := range allUsageSeries {
			if err == nil || !series.stored {
				out <- prometheus.MustNewConstMetric(series.desc, series.kind, series.of(t), t.Name)
			}
		}
	}
}
