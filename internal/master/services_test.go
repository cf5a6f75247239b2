package master

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

func TestAPillarRestsOnOnePolicy(t *testing.T) {
	const policy = "grains: [{target: '*', set: {stage: %s}}]\ngroups: {old: %s}\n"
	r := newRig(t, openTenant+"trusted_grains = ['stage']\ntrusted_command = ['sh', 'cmdb']\ntrusted_command_timeout = '1m'\n"+
		"policy = 'policy.yaml'\npillar_roots = { base = ['pillar'] }\n", map[string]string{
		"cmdb":           "touch asked; while [ ! -e go ]; do sleep 0.01; done; echo {}\n",
		"policy.yaml":    fmt.Sprintf(policy, "old", "web01"),
		"pillar/top.sls": "base: {old: [{match: nodegroup}, old]}", "pillar/old.sls": "group: old",
	})
	m := r.signedIn("web01", 3)
	first := must(r.handle().Policy())
	pillars := make(chan *value.Map, 1)
	go func() {
		defer close(pillars)
		pillars <- m.pillar()
	}()
	lab.Eventually(t, "the command", func() bool {
		_, err := os.Stat(filepath.Join(r.dir, "asked"))
		return err == nil
	})
	r.write("policy.yaml", fmt.Sprintf(policy, "newer", "nobody"))
	lab.Eventually(t, "the new policy", func() bool { return must(r.handle().Policy()) != first })
	r.write("go", "")
	wantJSON(t, "the pillar under way", <-pillars, `{"group":"old","trusted_grains":{"stage":"old"}}`)
	wantJSON(t, "the next pillar", m.pillar(), `{"trusted_grains":{"stage":"newer"}}`)
}

func TestAHandleIsSharedUntilSomethingChanges(t *testing.T) {
	r := newRig(t, openTenant, nil)
	acme, first := r.acme(), r.handle()
	if allocations := testing.AllocsPerRun(100, func() { acquire(acme) }); allocations > 0 || r.handle() != first {
		t.Errorf("acquiring takes %v allocations", allocations)
	}
	check(t, r.Reload(must(r.load(openTenant+"max_minions = 7\n"))))
	if first.Config.MaxMinions == 7 || r.handle().Config.MaxMinions != 7 {
		t.Error("a reload must reach new handles, and no old one")
	}
}

func TestAcceptingKeysRespectsMaxMinions(t *testing.T) {
	r := newRig(t, "[tenant.acme]\nmax_minions = 2\n", nil)
	var keys []enrol.Key
	for _, id := range []string{"a", "b", "c"} {
		wantRefusal(t, r.minion(id, 3), auth.Pending)
		keys = append(keys, enrol.Key{ID: id, State: store.Pending})
	}
	wantFull := func(keys ...enrol.Key) {
		t.Helper()
		if changed, err := r.handle().Enrol.ChangeKeys(t.Context(), "test", enrol.Accept, keys); len(changed) > 0 || !refusal.Is(err, refusal.OverQuota) {
			t.Errorf("accepted %v: %v", changed, err)
		}
	}
	wantFull(keys...)
	r.changeKey(enrol.Accept, "a", store.Pending)
	r.changeKey(enrol.Accept, "b", store.Pending)
	wantFull(keys[2])
	r.changeKey(enrol.Reject, "c", store.Pending)
	wantFull(enrol.Key{ID: "c", State: store.Rejected})

	reinstalled := r.minion("a", 3)
	reinstalled.Key = rsaKeys()[2]
	wantRefusal(t, reinstalled, auth.Rejected)
	r.changeKey(enrol.Accept, "a", store.Denied) // which replaces a key, and adds none
	wantJSON(t, "the keys", r.keys("acme"), `["a accepted","b accepted","c rejected"]`)
}

func TestAFailedFetchSaysWhyAndNoMore(t *testing.T) {
	host := httptest.NewServer(http.NotFoundHandler())
	defer host.Close()
	missing := filepath.Join(t.TempDir(), "missing.git")
	r := newRig(t, openTenant+fmt.Sprintf("gitfs_remotes = [{url = %q, user = 'u', password = 'hunter2', insecure_auth = true}, %q]\n",
		host.URL+"/states.git", missing), nil)
	refused := refusal.Of(r.acme().UpdateSources(t.Context()))
	const cause = ": repository not found; check the URL, and that the remote's user may read it"
	want := "git remote " + host.URL + "/states.git" + cause + "\na git remote" + cause
	if refused == nil || refused.Reason != refusal.SourceFailed || refused.Text != want {
		t.Errorf("got %#v", refused)
	}
}
