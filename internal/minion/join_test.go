package minion

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/minion/agent"
	"strait/internal/minion/mastertest"
)

// startMaster returns a master that accepts whoever shows its token, or was accepted before.
func startMaster(t *testing.T, o mastertest.Options) (*mastertest.Master, auth.JoinToken) {
	token := auth.JoinToken{Secret: strings.Repeat("s", 32), Name: "salt.test", CAFingerprint: ca.Fingerprint()}
	accepted := map[string]bool{}
	o.TLS = &tls.Config{GetCertificate: ca.Server([]string{"salt.test"})}
	o.Admit = func(s *auth.SignIn) auth.Refusal {
		who := s.ID + auth.PublicText(s.PublicKey)
		if shown, _ := auth.ParseJoinToken(s.Grains.Text(auth.JoinGrain)); shown.Secret == strings.Repeat("s", 32) {
			accepted[who] = true
		}
		if !accepted[who] {
			return auth.Pending
		}
		return ""
	}
	m := mastertest.Start(t, o)
	token.Address = m.Addr
	if o.Signer != nil {
		token.SigningKey = auth.PublicText(&o.Signer.PublicKey)
	}
	return m, token
}

func write(path, text string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, []byte(text), 0o644))
}

func wantAll(t *testing.T, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func examine(t *testing.T, path string, wantHealthy bool, parts ...string) {
	t.Helper()
	var report strings.Builder
	if healthy := must(Doctor(t.Context(), must(Load(path)), &report)); healthy != wantHealthy {
		t.Errorf("healthy is %v:\n%s", healthy, &report)
	}
	wantAll(t, report.String(), parts...)
}

func TestJoin(t *testing.T) {
	t.Parallel()
	_, token := startMaster(t, mastertest.Options{Signer: mastertest.Key(2)})
	dir := filepath.Join(t.TempDir(), "strait")
	o := JoinOptions{Path: filepath.Join(dir, "minion.yaml"), ID: "007"}
	join := func(token auth.JoinToken) error {
		_, err := Join(t.Context(), token.Text(), o, io.Discard)
		return err
	}

	impostor := token
	impostor.CAFingerprint = strings.Repeat("00", 32)
	wantAll(t, join(impostor), "ca_fingerprint")
	if _, err := os.Stat(dir); err == nil {
		t.Error("wrote files for a master that was not verified")
	}

	write(o.Path, "master: mine")
	wantAll(t, join(token), o.Path+" exists and differs")
	wantAll(t, string(must(os.ReadFile(o.Path))), "master: mine")

	o.Force = true
	must(0, join(token))
	o.Force = false
	must(0, join(token))
	cfg := must(Load(o.Path))
	if text := string(must(os.ReadFile(o.Path))); cfg.Agent.ID != "007" || cfg.Agent.SigningKey == nil || strings.Contains(text, auth.JoinGrain) || cfg.Unused() != "" {
		t.Errorf("wrote\n%s", text)
	}
	if mode := must(os.Stat(o.Path)).Mode(); mode != 0o600 {
		t.Errorf("the file's mode is %v", mode)
	}
	examine(t, o.Path, true, "ok    TCP", "ok    TLS      salt.test verified", "ok    sign-in  accepted as 007", "ok    publish")
}

// cancelOn ends a context when a text is written.
type cancelOn struct {
	text   string
	cancel func()
}

func (c cancelOn) Write(p []byte) (int, error) {
	if strings.Contains(string(p), c.text) {
		c.cancel()
	}
	return len(p), nil
}

func TestJoinWaitsWhenTheTokenIsNoGood(t *testing.T) {
	t.Parallel()
	m, token := startMaster(t, mastertest.Options{})
	token.Secret = strings.Repeat("x", 32)
	o := JoinOptions{Path: filepath.Join(t.TempDir(), "minion.yaml"), ID: "web01"}
	ctx, cancel := context.WithCancel(t.Context())
	_, err := Join(ctx, token.Text(), o, cancelOn{"waiting for the key", cancel})
	wantAll(t, err, "not accepted yet")
	examine(t, o.Path, false, "FAIL  sign-in", `master key -a "web01"`)

	pki := filepath.Join(filepath.Dir(o.Path), "pki")
	os.RemoveAll(pki)
	examine(t, o.Path, false, "ok    TLS", "there is no key")
	if _, err := os.Stat(pki); err == nil {
		t.Error("the doctor made a key")
	}
	m.Stop()
	examine(t, o.Path, false, "FAIL  TCP", "refused", "set proxy_host or tunnel")
}

func TestJoinForAStockMinion(t *testing.T) {
	t.Parallel()
	_, token := startMaster(t, mastertest.Options{Signer: mastertest.Key(2)})
	dir := t.TempDir()
	salt := filepath.Join(dir, "etc/salt")
	write(salt+"/minion", "root_dir: "+dir+"\nmaster: old\npki_dir: /keys")
	write(salt+"/minion_id", "stock01\n")
	write(salt+"/minion.d/zz.conf", "master_port: 1")
	key := string(auth.PrivateText(mastertest.Key(1)))
	write(dir+"/keys/"+agent.KeyFile, key)
	o := JoinOptions{Path: dir + "/relay.yaml", Relay: true, SaltDir: salt, RelayListen: token.Address, RelayPublishListen: "127.0.0.1:14505"}

	_, err := Join(t.Context(), token.Text(), o, io.Discard)
	wantAll(t, err, "would dial itself")

	o.RelayListen = "127.0.0.1:14506"
	var remarks strings.Builder
	wantAll(t, must(Join(t.Context(), token.Text(), o, &remarks)), "stock01")
	wantAll(t, remarks.String(), "remove master_port from "+salt+"/minion.d/zz.conf")
	wantAll(t, string(must(os.ReadFile(salt+"/minion.d/strait.conf"))),
		"id: stock01\n", "master: 127.0.0.1\n", "master_port: 14506\n", "publish_port: 14505\n", "verify_master_pubkey_sign: true\n")
	wantAll(t, string(must(os.ReadFile(dir+"/keys/"+agent.KeyFile))), key)
	wantAll(t, string(must(os.ReadFile(dir+"/keys/master_sign.pub"))), token.SigningKey)
	examine(t, o.Path, true, "accepted as stock01")
}

func TestJoinWritesTheProxyDown(t *testing.T) {
	t.Setenv("HTTPS_PROXY", "https://me:p%40ss%3A%20@gw")
	dir := t.TempDir()
	write(dir+"/corp.pem", string(ca.CertPEM()))
	token := auth.JoinToken{Address: "salt.test:443", Tunnel: "wss://gate.test/tunnel"}
	p := must(newPlan(token, JoinOptions{Path: dir + "/minion.yaml", ID: "a", ProxyOptions: ProxyOptions{ProxyCA: dir + "/corp.pem"}}))
	p.addConfig()
	for _, f := range p.files {
		write(f.path, string(f.text))
	}
	t.Setenv("HTTPS_PROXY", "")
	route := must(Load(p.Path)).Agent.Dial
	if route.Proxy.URL.String() != "https://me:p%40ss%3A%20@gw:443" || route.Tunnel.String() != token.Tunnel || len(route.OuterCAs) != 1 || route.CAs != nil {
		t.Errorf("got %+v through %v", route, route.Proxy.URL)
	}
}

func TestTheMastersFileIsNeverTakenForTheMinions(t *testing.T) {
	_, token := startMaster(t, mastertest.Options{})
	path, text := filepath.Join(t.TempDir(), "master.toml"), "listen = []\n\n[tenant.acme]\nnames = [] # none\ndefault = true\n"
	write(path, text)
	_, err := Join(t.Context(), token.Text(), JoinOptions{Path: path, ID: "web01", Force: true}, io.Discard)
	wantAll(t, err, "is TOML", "STRAIT_CONFIG")
	wantAll(t, string(must(os.ReadFile(path))), text)
	_, err = Load(path)
	wantAll(t, err, "is TOML")
}
