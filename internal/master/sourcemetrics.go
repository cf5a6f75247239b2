package master

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"strait/internal/pushed"
	"strait/internal/tenant"
	"strait/internal/treestatus"
)

var (
	sourceFailing = prometheus.NewDesc("strait_master_source_failing",
		"1 while a push, a root or a git remote cannot be served as it is.", []string{"tenant", "part"}, nil)
	sourceChanged = prometheus.NewDesc("strait_master_source_changed_timestamp_seconds",
		"When what is served last changed.", []string{"tenant", "part"}, nil)
	sourceFetched = prometheus.NewDesc("strait_master_source_fetched_timestamp_seconds",
		"When the git remote that has gone longest without a fetch last had one.", []string{"tenant", "part"}, nil)
	servedPush = prometheus.NewDesc("strait_master_tree_served_push",
		"The number of the push that this node serves.", []string{"tenant"}, nil)
)

// sourceMetrics gives what is known at once. It has the sources that fail read again for the next scrape, so that an
// alert ends even if no minion asks.
type sourceMetrics struct{ server *Server }

func (sourceMetrics) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{sourceFailing, sourceChanged, sourceFetched, servedPush} {
		to <- desc
	}
}

func (m sourceMetrics) Collect(to chan<- prometheus.Metric) {
	for _, t := range m.server.registry.Tenants() {
		s := t.Setup()
		if s.Push != nil {
			to <- prometheus.MustNewConstMetric(servedPush, prometheus.GaugeValue, float64(s.Push.Info.Number), t.Name())
		}
		for _, part := range tenant.SourceParts {
			to <- prometheus.MustNewConstMetric(sourceFailing, prometheus.GaugeValue, retryFailing(s, part), t.Name(), part)
			changed, fetched := treestatus.Times(s, part)
			for desc, at := range map[*prometheus.Desc]time.Time{sourceChanged: changed, sourceFetched: fetched} {
				if !at.IsZero() {
					to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(at.Unix()), t.Name(), part)
				}
			}
		}
	}
}

// retryFailing returns 1 if a source fails. A tenant that has yet to push is no cause for an alert.
func retryFailing(s *tenant.Setup, part string) (failing float64) {
	for _, source := range s.Sources(part) {
		if fault := source.Fault(); fault != nil && !errors.Is(fault, pushed.ErrNothing) {
			failing = 1
			go source.Current() //nolint:errcheck // Fault will have it; the call ends within a tree's hold limit
		}
	}
	return failing
}
