package tree

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"strait/internal/egress"
)

// probe asks one new remote, which may reach address.
func probe(ctx context.Context, t *testing.T, address string, table map[string]any) error {
	remote, err := ParseRemote(table)
	must(t, err)
	reach, err := egress.Parse(address)
	must(t, err)
	probes := Probes(GitConfig{Remotes: []Remote{remote}}, GitPillarConfig{}, nil, reach)
	if len(probes) != 1 {
		t.Fatalf("%v cannot be opened", table["url"])
	}
	return ProbeChanged(ctx, nil, probes)
}

func TestAProbeOverSSH(t *testing.T) {
	host, _ := newKey(t, "")
	client, key := newKey(t, "")
	remote := func(address, name, ref string) map[string]any {
		return map[string]any{
			"url": "ssh://git@" + address + "/r.git", "privkey": textOf(t, key), "known_hosts": textOf(t, knownHostsFile(t, address, host)), name: ref,
		}
	}
	shell := newRepo(t, map[string]string{"f": "one"}).serveSSH(host, client)
	for _, ref := range []string{"master", "0123456789abcdef"} {
		must(t, probe(t.Context(), t, shell, remote(shell, "base", ref)))
	}
	if err := probe(t.Context(), t, shell, remote(shell, "all_saltenvs", "dev")); !strings.Contains(SafeText(err), `no branch, tag or commit "dev"`) {
		t.Errorf("a missing branch: %v", err)
	}

	silent := listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := probe(ctx, t, silent, remote(silent, "base", "master")); !strings.Contains(SafeText(err), checkFirewall) {
		t.Errorf("a silent server: %v", err)
	}
}

func TestAUserAloneIsNeitherRefusedNorSentInTheClear(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, _, sent := request.BasicAuth(); sent {
			t.Errorf("%s was sent", user)
		}
		http.NotFound(w, request)
	}))
	defer server.Close()
	err := probe(t.Context(), t, server.Listener.Addr().String(), map[string]any{"url": server.URL, "user": "deploy"})
	if !strings.Contains(SafeText(err), "repository not found") {
		t.Errorf("the server was not asked: %v", err)
	}
}
