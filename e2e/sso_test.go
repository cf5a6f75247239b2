//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/lab/openid"
)

// The provider takes each refresh token only once, so two nodes that both asked it would log the user out.
func TestSingleSignOnHoldsAcrossTwoNodes(t *testing.T) {
	t.Parallel()
	provider, database := openid.Start(t), lab.StartPostgres(t, "fsync=off").NewDatabase(t)
	addrs := []string{lab.FreeAddr(t), lab.FreeAddr(t)}
	first, second := "http://"+addrs[0], "http://"+addrs[1]
	var nodes []*strait
	for i, addr := range addrs {
		node := newStrait(t, "", map[string]string{"store.key": strings.Repeat("k", 64)})
		node.configure(fmt.Sprintf("store = %q\nstore_key = 'store.key'\nnode_name = 'node%d'\npublic_url = %q\napi.listen = %q\ntenant.acme.egress = [%q]\n",
			database, i, first, addr, provider.Addr))
		node.start()
		node.WaitListening(addr)
		nodes = append(nodes, node)
	}
	provider.Allow(first + client.SSOPath + "acme")
	provider.PutUser("s1", "ann", "admins")
	nodes[0].must(append([]string{"settings", "set", `oidc.rights.admins=["@admin"]`, "oidc.recheck=1s"}, provider.Settings()...)...)
	nodes[1].Until("have the provider", func() bool { return strings.Contains(nodes[1].must("settings", "show"), provider.Issuer) })

	call := func(url, token, method, path string, in, out any) error {
		api, err := client.Remote(url, nil, "acme")
		if err != nil {
			return err
		}
		defer api.Close()
		api.Token = token
		return api.Call(t.Context(), method, path, in, out)
	}
	var flow client.SSOFlow
	if err := call(first, "", http.MethodPost, "/v1/sso/begin", client.SSORequest{}, &flow); err != nil {
		t.Fatal(err)
	}
	if err := call(second, "", http.MethodPost, "/v1/sso/finish", client.SSOAnswer{Secret: flow.Secret, Answer: provider.SignIn(flow.URL, "ann")}, nil); err != nil {
		t.Fatalf("the second node does not finish what the first began: %v", err)
	}
	session := provider.LogIn(exec.Command(lab.Build(t, "master"), "user", "login", "--sso", "--url", second), "ann")
	token := strings.TrimSpace(nodes[0].must("user", "token", "create", "ci", "--rights", "@audit", "--url", first, "--token", session))

	var refreshes atomic.Int64
	provider.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.PostFormValue("grant_type") == "refresh_token" {
				refreshes.Add(1)
			}
			next.ServeHTTP(w, r)
		})
	})
	refusals := func() (errs []error) {
		var callers sync.WaitGroup
		var mu sync.Mutex
		for i := range 8 {
			callers.Go(func() {
				if err := call([]string{first, second}[i%2], []string{session, token}[i/4], http.MethodGet, "audit?limit=1", nil, nil); err != nil {
					mu.Lock()
					defer mu.Unlock()
					errs = append(errs, err)
				}
			})
		}
		callers.Wait()
		return errs
	}
	nodes[0].Until("ask the provider three times", func() bool {
		if errs := refusals(); errs != nil {
			t.Fatalf("after %d refreshes: %v", refreshes.Load(), errs)
		}
		return refreshes.Load() >= 3
	})
	provider.RemoveUser("s1")
	nodes[0].Until("refuse the session and the token on both nodes", func() bool { return len(refusals()) == 8 })
	minionWants(t, nodes[1].must("audit"), "by the login provider")
}
