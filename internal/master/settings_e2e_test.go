//go:build e2e

package master

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"strait/internal/lab"
)

func TestChangesOfSettingsOnTwoNodesAtOnceAreAllKept(t *testing.T) {
	t.Parallel()
	a, b := startTwoNodes(t, openTenant)
	var changing sync.WaitGroup
	for i := range 20 {
		changing.Go(func() {
			if err := []*rig{a, b}[i%2].set(fmt.Sprintf("nodegroups.g%d=web*", i)); err != nil {
				t.Error(err)
			}
		})
	}
	changing.Wait()
	lab.Eventually(t, "both nodes to have every group", func() bool { return len(a.acme().Config().Nodegroups)+len(b.acme().Config().Nodegroups) == 40 })
}

func TestATenantsOwnRemoteServesOnEveryNode(t *testing.T) {
	t.Parallel()
	const secret = "hunter2hunter2"
	g := newGitRepo(t, gitFiles)
	backend := &cgi.Handler{Path: lab.Program(t, "git", "git"), Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + g.dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if _, password, _ := request.BasicAuth(); password != secret {
			http.Error(w, password+" is wrong", http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, request)
	}))
	defer server.Close()
	remote := func(password, root string) string {
		return fmt.Sprintf(`{ url = "http://deploy:%s@%s/.git", insecure_auth = true, root = %q }`, password, server.Listener.Addr(), root)
	}
	a, b := startTwoNodes(t, openTenant+fmt.Sprintf("egress = [%q]\n", server.Listener.Addr()))

	refused := a.set("policy_remote=" + remote(secret+"x", ""))
	wantFailure(t, refused, "check the remote's user and password")
	check(t, a.set("policy_remote="+remote(secret, ""), "gitfs_remotes=["+remote(secret, "states")+"]", "ext_pillar=[{ git = ["+remote(secret, "")+"] }]"))
	lab.Eventually(t, "the other node to follow", func() bool { return len(b.acme().Config().Remotes) == 1 })
	for _, node := range []*rig{a, b} {
		if files, pillar := node.listed("base"), node.compiled(""); files != "b" || pillar != "{'users': 1}" {
			t.Errorf("got the files %q and the pillar %s", files, pillar)
		}
		if told := fmt.Sprint(refused, node.logs.All()); strings.Contains(told, secret) {
			t.Errorf("the password is in %s", told)
		}
	}
}

func TestAProgramThatATenantNamesRunsInItsSandbox(t *testing.T) {
	t.Parallel()
	r := newRig(t, fmt.Sprintf("salt_python = %q\n", lab.Salt(t, lab.Latest, "python").Path)+withPillar+"python = 'sandbox'\n", pillarOf("a: 1"))
	r.write("hosts.json", `{"read": "the host's file"}`)
	m := r.signedIn("web01", 3)
	check(t, r.set(`ext_pillar=[{ cmd_json = "echo '{\"b\": 2}'" }]`))
	wantJSON(t, "the pillar", m.pillar(), `{"a":1,"b":2}`)
	check(t, r.set(fmt.Sprintf(`ext_pillar=[{ cmd_json = "cat %s/hosts.json" }]`, r.dir)))
	if got := m.pillar().String(); strings.Contains(got, "the host's file") {
		t.Error(got)
	}

	// The tenant is not told whether the host has a file.
	check(t, r.set(fmt.Sprintf(`ext_pillar=[{ stack = ["%[1]s/hosts.json", "%[1]s/absent.json"] }]`, r.dir)))
	wantJSON(t, "the pillar", m.pillar(), `{"a":1}`)
}
