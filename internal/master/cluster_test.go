//go:build e2e

package master

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/store"
)

func startTwoNodes(t *testing.T, settings string) (a, b *rig) {
	url := lab.StartPostgres(t).NewDatabase(t)
	start := func() *rig {
		host := fmt.Sprintf("store = %q\nstore_key = 'store.key'\nadmin = %q\n", url, lab.FreeAddr(t))
		return newRig(t, host+settings, map[string]string{"store.key": strings.Repeat("k", 64)})
	}
	return start(), start()
}

func (r *rig) wantHealthy() {
	r.t.Helper()
	response, err := http.Get("http://" + r.Config().Admin + "/healthz")
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		r.t.Fatalf("/healthz: %s", must(io.ReadAll(response.Body)))
	}
}

func TestASlowPolicyRemoteHoldsUpItsTenantAlone(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, openTenant)
	answer := make(chan struct{})
	release := sync.OnceFunc(func() { close(answer) })
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-answer
		http.NotFound(w, r)
	}))
	defer remote.Close()
	defer release()
	check(t, a.registry.Hosting.Add(t.Context(), "test", "slow", ""))
	lab.Eventually(t, "the tenant to reach the other node", func() bool { return len(b.registry.Tenants()) == 2 })
	slow := must(b.registry.Tenant("slow"))

	// As "tenant update" leaves it, on a node to which the remote has answered.
	table := fmt.Sprintf("policy = 'policy.yaml'\npolicy_remote = %q\n", remote.URL+"/policy.git")
	check(t, a.store.Tenant("slow").Update(t.Context(), func(tx *store.Tx) error { return tx.PutSettings(table) }))
	lab.Eventually(t, "the slow tenant to fall behind", func() bool {
		b.wantHealthy()
		return errors.Is(slow.Fresh(), store.ErrBehind)
	})

	a.signedIn("web01", 3)
	lab.Eventually(t, "a key to reach the other node", func() bool { return len(b.resolve("glob", "*")) == 1 })
	b.signedIn("web01", 3).pillar()
	check(t, b.registry.Hosting.Add(t.Context(), "test", "another", ""))
	check(t, b.acme().Fresh())
	b.wantHealthy()
	if slow.Fresh() == nil {
		t.Fatal("the remote was no longer being waited for")
	}
	release()
	lab.Eventually(t, "the slow tenant to catch up", func() bool { return slow.Fresh() == nil })
}

func TestDeletingAKeyDeletesPushedFilesOnEveryNode(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, openTenant+"file_recv = true\n")
	pushed := func(id string) bool {
		_, err := os.Stat(filepath.Join(b.acme().Files().PushDir(id), "log"))
		return err == nil
	}
	for _, id := range []string{"web01", "web02"} {
		wantJSON(t, "a push", b.signedIn(id, 3).ask("_file_recv", "path", []any{"log"}, "loc", 0, "data", []byte("x")), "true")
	}
	impostor := b.minion("web02", 3)
	impostor.Key = rsaKeys()[2]
	wantRefusal(t, impostor, auth.Rejected)
	a.changeKey(enrol.Delete, "web02", store.Denied)
	a.changeKey(enrol.Delete, "web01", store.Accepted)
	lab.Eventually(t, "the other node to delete the file", func() bool { return !pushed("web01") })
	if !pushed("web02") {
		t.Error("deleting a denied key has deleted the files of the accepted one")
	}
}

func TestANewKeyThatSignsInAtTwoNodesAtOnceIsAnsweredByBoth(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, "[tenant.acme]\n")
	for i := range 20 {
		var both sync.WaitGroup
		for _, node := range []*rig{a, b} {
			m := node.minion(fmt.Sprint("web", i), 3)
			both.Go(func() { wantRefusal(t, m, auth.Pending) })
		}
		if both.Wait(); t.Failed() {
			return
		}
	}
}

func TestAGitUpdateReachesEveryNode(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, map[string]string{"a": ""})
	a, b := startTwoNodes(t, openTenant+fmt.Sprintf("gitfs_remotes = [{url = %q, update_interval = '1h'}]\n", g.dir))
	check(t, errors.Join(a.acme().UpdateSources(t.Context()), b.acme().UpdateSources(t.Context())))
	for _, name := range []string{"b", "c"} { // the first might still be found by a fetch from above
		g.commit(map[string]string{name: ""})
		check(t, a.acme().UpdateSources(t.Context()))
		lab.Eventually(t, "the other node to serve "+name, func() bool { return strings.Contains(b.listed("base"), name) })
	}
}
