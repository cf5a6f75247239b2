package master

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/store"
	"strait/internal/tenant"
)

// inspect opens the master a second time, as a command does.
func (r *rig) inspect(use func(*tenant.Tenant)) {
	other := must(Inspect(r.t.Context(), must(LoadConfig(filepath.Join(r.dir, "master.toml"))), zap.NewNop()))
	defer func() { check(r.t, other.Close()) }()
	use(must(other.registry.Tenant("acme")))
}

// wantFault looks for a cause everywhere that an operator would: the log, diagnose, the metric and check.
func (r *rig) wantFault(part, cause string) {
	r.t.Helper()
	if !slices.ContainsFunc(r.logs.FilterLevelExact(zap.ErrorLevel).All(), func(e observer.LoggedEntry) bool {
		return strings.Contains(fmt.Sprint(e.ContextMap()), cause)
	}) {
		r.t.Errorf("the log lacks %q", cause)
	}
	isIt := func(f tenant.SourceFault) bool { return f.Part == part && strings.Contains(f.Cause, cause) }
	if faults := must(r.registry.Diagnose(r.t.Context(), "web01", r.acme())).Sources; !slices.ContainsFunc(faults, isIt) {
		r.t.Errorf("diagnose has %v, want %q", faults, cause)
	}
	if metrics, want := r.sourceMetrics(), fmt.Sprintf(`{part=%q,tenant="acme"} 1`, part); !strings.Contains(metrics, want) {
		r.t.Errorf("the metrics lack %s:\n%s", want, metrics)
	}
	r.inspect(func(t *tenant.Tenant) {
		if faults := t.Setup().CheckSources(); !slices.ContainsFunc(faults, isIt) {
			r.t.Errorf("check has %v, want %q", faults, cause)
		}
	})
}

func (r *rig) sourceMetrics() string {
	registry, reply := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(sourceMetrics{r.Server})
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func (r *rig) allowEmpty(name string) {
	r.t.Helper()
	r.inspect(func(t *tenant.Tenant) { check(r.t, t.AllowEmpty(r.t.Context(), "alice", name)) })
	records := must(r.acme().Rows().Audit(r.t.Context(), store.AuditFilter{Action: "tree.allow-empty", Limit: 1}))
	if len(records) != 1 || records[0].Actor != "alice" || records[0].Subject != name {
		r.t.Errorf("the audit log has %v", records)
	}
}

func TestARootWithContentIsNotFailingAndCannotBeAllowedToBeEmpty(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"file_roots = {base = ['salt', 'new']}", map[string]string{"salt/a": "", "new/.keep": ""})
	awaitAnswer(t, func() string { return r.listed("base") }, "", ".keep a")
	if err := r.acme().AllowEmpty(t.Context(), "alice", "salt"); err == nil || !strings.Contains(err.Error(), "empty it first") {
		t.Errorf("got %v", err)
	}
	if metrics := r.sourceMetrics(); strings.Count(metrics, "} 0") != len(tenant.SourceParts) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
}

func TestALinkRootMayNotHoldTheMastersKeys(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant, nil)
	if err := r.Reload(must(r.load(openTenant + "link_roots = ['.']"))); err == nil || !strings.Contains(err.Error(), "whose keys") {
		t.Errorf("got %v", err)
	}
}
