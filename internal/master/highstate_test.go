package master

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"strait/internal/value"
)

func TestHighstatesAreMetrics(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 3).ask("_return", "jid", "req", "fun", "state.highstate", "return", []any{"Rendering SLS 'base:web' failed"})
	r.signedIn("web02", 3).ask("_return", "jid", "req", "fun", "state.sls", "return", &value.Map{})
	reply := httptest.NewRecorder()
	promhttp.HandlerFor(r.newMetrics(), promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{`verdict="failed"} 1`, `verdict="never_run"} 1`, `verdict="clean"} 0`} {
		if !strings.Contains(reply.Body.String(), `strait_master_tenant_highstates{tenant="acme",`+want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
