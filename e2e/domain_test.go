//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/lab/pebble"
)

// viaEdge returns a client that finds every name at the edge, as with a wildcard in DNS, and calls from an address on loopback.
func viaEdge(t *testing.T, edge, from string, roots *x509.CertPool) *http.Client {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	transport := &http.Transport{
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, edge)
		},
		TLSClientConfig: &tls.Config{RootCAs: roots},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: lab.Timeout}
}

// fetch makes a request, with headers as names and values. The status is 0 if there was no answer, and the body then says why.
func fetch(t *testing.T, c *http.Client, method, url, body string, headers ...string) (status int, _ http.Header, _ string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := c.Do(request)
	if err != nil {
		return 0, nil, err.Error()
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK && strings.Contains(request.URL.Path, "/events") { // which never end
		return response.StatusCode, response.Header, ""
	}
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, response.Header, string(text)
}

func TestOnePortServesTheConsoleTheTunnelAndEveryTenant(t *testing.T) {
	t.Parallel()
	s := &strait{t: t, Dir: lab.Dir(t), Addr: lab.FreeAddr(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	edge := lab.FreeAddr(t)
	ca := pebble.Start(t, edge)
	s.must("init", "--domain", "salt.test", "--listen", s.Addr, "--edge-listen", edge, "--acme-directory", ca.Directory, "--acme-ca-certs", ca.CACerts)
	lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(s.Dir, "edge.toml"))).WaitFor("serving")
	s.start()

	at := func(label string) string { return strings.Replace(edge, "127.0.0.1", label+".salt.test", 1) }
	visitor := viaEdge(t, edge, "127.0.0.77", ca.Roots)
	for url, want := range map[string]int{at("console") + "/console/": http.StatusOK, at("tunnel") + "/tunnel": http.StatusUpgradeRequired} {
		s.Until("certify "+url, func() bool {
			status, _, _ := fetch(t, visitor, "GET", "https://"+url, "")
			return status == want
		})
	}

	add := s.command("user", "add", "root", "--operator")
	add.Stdin = strings.NewReader("a horse with a staple\n")
	lab.Output(t, add)
	status, header, body := fetch(t, visitor, "POST", "https://"+at("console")+"/v1/login", `{"username": "root", "password": "a horse with a staple"}`)
	if status != http.StatusOK || !strings.Contains(header.Get("Set-Cookie"), "Secure") {
		t.Errorf("the login gives %d, %v and %s", status, header, body)
	}
	if log := s.must("audit", "--host"); !strings.Contains(log, "127.0.0.77") {
		t.Errorf("the audit log lacks the visitor's own address:\n%s", log)
	}

	token, err := auth.ParseJoinToken(parseMap(t, s.must("tenant", "add", "Acme", "--json"), "").Text("token"))
	if err != nil || token.Address != at("acme") {
		t.Fatalf("the token leads to %s (%v), want %s", token.Address, err, at("acme"))
	}
	token.Address = edge // in place of DNS
	config := filepath.Join(lab.Dir(t), "minion.yaml")
	lab.Output(t, exec.Command(lab.Build(t, "minion"), "--config", config, "join", token.Text(), "--id", "web01"))
	if keys := s.must("key", "--tenant", "Acme", "-l", "accepted"); !strings.Contains(keys, "web01") {
		t.Errorf("the new tenant's minion was not accepted: %s", keys)
	}
	for _, args := range [][]string{{"Console"}, {"tunnel"}, {"other", "--name", "Console.salt.test."}, {"other", "--name", "acme.salt.test"}} {
		if result := s.run(append([]string{"tenant", "add"}, args...)...); result.Code == 0 || !strings.Contains(result.Stderr, ".salt.test") {
			t.Errorf("tenant add %v gives %+v", args, result)
		}
	}
}
