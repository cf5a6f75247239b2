// Package usage tells what a tenant takes of its host: now, beside its limits, and over time.
//
//	history := usage.NewHistory(registry)
//	go history.Keep(ctx)
//	periods, err := history.Read(ctx, usage.Query{Tenant: "acme", Step: "day"})
package usage

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
)

const (
	day         = 24 * time.Hour
	sampleEvery = 5 * time.Minute
	// lastSampleTimeout is how long a master that is stopping waits for the store.
	lastSampleTimeout = 2 * time.Second
	// maxPeriods is enough for a month of days of 3,000 tenants.
	maxPeriods = 100_000
)

// steps are the lengths of periods, by name, with how long each is kept and how far back a query looks by default.
var steps = map[string]struct{ length, keep, shown time.Duration }{
	"hour": {time.Hour, 14 * day, day},
	"day":  {day, 400 * day, 31 * day},
}

// A Period is what one tenant took in one hour, or in one day of UTC.
type Period struct {
	Tenant        string    `json:"tenant"`
	Start         time.Time `json:"start"`
	Minions       int64     `json:"minions" doc:"This and the next three are the most that any sample found."`
	Connected     int64     `json:"connected"`
	Jobs          int64     `json:"jobs"`
	StoredBytes   int64     `json:"stored_bytes"`
	Requests      int64     `json:"requests" doc:"This and the next two are sums over all nodes."`
	Renders       int64     `json:"renders"`
	RenderSeconds float64   `json:"render_seconds"`
}

// A History stores this node's samples, and reads those of all nodes.
type History struct {
	registry *tenant.Registry

	mu     sync.Mutex              // held while a sample is taken
	stored map[*tenant.Tenant]work // what of each tenant's meter is in the store
}

type work struct{ requests, renders, renderTime int64 }

// NewHistory returns the history of a node's tenants.
func NewHistory(registry *tenant.Registry) *History { return &History{registry: registry} }

// Keep takes samples until ctx ends, and then a last one.
func (h *History) Keep(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(sampleEvery):
			h.report(h.Sample(ctx, time.Now()))
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSampleTimeout)
	defer cancel()
	if h.registry.Store.Fresh() == nil {
		h.report(h.Sample(ctx, time.Now()))
	}
}

func (h *History) report(err error) {
	if err != nil && !errors.Is(err, context.Canceled) {
		h.registry.Log.Warn("a sample of the tenants' usage was not stored", zap.Error(err))
	}
}

// Sample stores each tenant's levels, and the work that this node has done for it since the last sample.
func (h *History) Sample(ctx context.Context, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	infos, err := h.registry.DescribeTenants(ctx)
	if err != nil {
		return err
	}
	var samples []store.UsageRow
	metered := map[*tenant.Tenant]work{}
	for _, info := range infos {
		u := info.Usage
		sample := store.UsageRow{Tenant: info.Name, Start: now, Minions: u.Minions, Connected: u.Connected, Jobs: u.Jobs, StoredBytes: u.StoredBytes}
		if t := h.registry.Routing().Named(info.Name); t != nil {
			was, is := h.stored[t], work{t.Activity.Requests.Load(), t.Activity.Renders.Load(), t.Activity.RenderTime.Load()}
			sample.Requests, sample.Renders, sample.RenderTime = is.requests-was.requests, is.renders-was.renders, time.Duration(is.renderTime-was.renderTime)
			metered[t] = is
		}
		if sample != (store.UsageRow{Tenant: info.Name, Start: now}) {
			samples = append(samples, sample)
		}
	}
	if len(samples) == 0 {
		return nil
	}
	err = h.registry.Store.Tenant(store.Host).Update(ctx, func(tx *store.Tx) (err error) {
		for _, step := range steps {
			err = errors.Join(err, tx.AddUsage(step.length, samples, now.Add(-step.keep)))
		}
		return err
	})
	if err == nil {
		h.stored = metered
	}
	return err
}

// A Query picks periods. Each of its fields may be zero.
type Query struct {
	Tenant       string
	Step         string // "day" or "hour"
	Since, Until time.Time
}

// Read returns the periods that overlap the query's time, oldest first. One in which a tenant had and did nothing is left out.
func (h *History) Read(ctx context.Context, q Query) ([]Period, error) {
	step, known := steps[cmp.Or(q.Step, "day")]
	if !known {
		return nil, refusal.Invalidf("step is day or hour, not %.40q", q.Step)
	}
	now := time.Now()
	if err := h.Sample(ctx, now); err != nil && !errors.Is(err, store.ErrFull) {
		return nil, err
	}
	until := cmp.Or(q.Until, now.Add(time.Microsecond))
	since := cmp.Or(q.Since, until.Add(-step.shown)).Truncate(step.length)
	rows, err := h.registry.Store.Usage(ctx, q.Tenant, step.length, since, until, maxPeriods+1)
	if len(rows) > maxPeriods {
		return nil, refusal.Invalidf("there are over %d such periods; ask for a shorter time, or for one tenant", maxPeriods)
	}
	periods := make([]Period, len(rows))
	for i, r := range rows {
		periods[i] = Period{r.Tenant, r.Start.UTC(), r.Minions, r.Connected, r.Jobs, r.StoredBytes, r.Requests, r.Renders, r.RenderTime.Seconds()}
	}
	return periods, err
}
