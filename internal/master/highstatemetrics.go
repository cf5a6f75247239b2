package master

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"strait/internal/highstate"
	"strait/internal/tenant"
)

var highstatesDesc = prometheus.NewDesc("strait_master_tenant_highstates",
	"Accepted minions, by the verdict of their last highstate.", []string{"tenant", "verdict"}, nil)

// collectHighstates leaves out a tenant without minions, and one whose rows cannot be read.
func (s *Server) collectHighstates(ctx context.Context, t tenant.Info, out chan<- prometheus.Metric) {
	if t.Usage.Minions == 0 {
		return
	}
	counts, err := highstate.CountAll(ctx, s.store.Tenant(t.Name), int(t.Usage.Minions))
	if err != nil {
		return
	}
	for verdict, n := range counts {
		out <- prometheus.MustNewConstMetric(highstatesDesc, prometheus.GaugeValue, float64(n), t.Name, string(verdict))
	}
}
