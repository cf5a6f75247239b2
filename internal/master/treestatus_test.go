package master

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"strait/internal/client"
	"strait/internal/pushed/upload"
	"strait/internal/review"
	"strait/internal/treestatus"
)

func TestATenantIsToldOfItsSourcesWithoutSecretsOrPaths(t *testing.T) {
	t.Parallel()
	git := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "the-servers-words", http.StatusForbidden)
	}))
	defer git.Close()
	remote := strings.Replace(git.URL, "//", "//deploy:swordfish@", 1) + "/states.git"
	r := newRig(t, openTenant+fmt.Sprintf("gitfs_remotes = [{url = %q, insecure_auth = true}]\npillar_roots = {base = ['gone']}\npolicy = 'policy.yaml'", remote),
		map[string]string{"policy.yaml": "{}"})
	_ = r.acme().UpdateSources(t.Context()) // which fails, as the status will say
	status := func(forOperator bool) string {
		return string(must(json.Marshal(treestatus.Read(t.Context(), r.acme().Setup(), forOperator))))
	}
	report := must(review.CheckFor(t.Context(), r.acme(), review.Reader{Values: true}))
	report.Rewrite(r.acme().Setup().PathHider())

	for _, told := range []string{status(false), fmt.Sprint(report)} {
		for _, text := range []string{"/states.git", "…/gone does not exist"} {
			if !strings.Contains(told, text) {
				t.Errorf("%q is not in %s", text, told)
			}
		}
		for _, text := range []string{"swordfish", "the-servers-words", r.dir} {
			if strings.Contains(told, text) {
				t.Errorf("%q is in %s", text, told)
			}
		}
	}
	if told := status(true); !strings.Contains(told, r.dir) || !strings.Contains(told, "the-servers-words") || strings.Contains(told, "swordfish") {
		t.Errorf("the operator is told %s", told)
	}
}

func TestATenantThatHasYetToPushRaisesNoAlert(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"self_service = true", nil)
	if metrics := r.sourceMetrics(); strings.Contains(metrics, "} 1") || !strings.Contains(metrics, "} 0") {
		t.Errorf("the metrics are:\n%s", metrics)
	}
}

func TestPushesAreCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant, nil)
	operators := must(r.OpenAPI())
	defer func() { check(t, operators.Close()) }()
	api := client.Local(r.Config().SocketPath(), "acme")
	defer api.Close()
	push := func(top string, request client.PushRequest) client.PushResult {
		r.write("tree/pillar/top.sls", top)
		return must(must(upload.Read(filepath.Join(r.dir, "tree"))).Push(t.Context(), api, request, nil))
	}
	const broken = "base: ["
	push("base: {}", client.PushRequest{})
	push(broken, client.PushRequest{DryRun: true})
	push(broken, client.PushRequest{})
	push(broken, client.PushRequest{})
	forced := push(broken, client.PushRequest{Force: true}).Push

	reply := httptest.NewRecorder()
	promhttp.HandlerFor(r.metrics, promhttp.HandlerOpts{}).ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`tree_pushes_total{outcome="served",tenant="acme"} 1`, `tree_pushes_total{outcome="previewed",tenant="acme"} 1`,
		`tree_pushes_total{outcome="refused",tenant="acme"} 2`, `tree_pushes_total{outcome="forced",tenant="acme"} 1`,
		`tree_served_push{tenant="acme"} 2`,
		fmt.Sprintf(`source_changed_timestamp_seconds{part="pillar",tenant="acme"} %g`, float64(forced.ServedAt.Unix())),
	} {
		if !strings.Contains(reply.Body.String(), "strait_master_"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
