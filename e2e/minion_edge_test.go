//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
	straittls "strait/tls"
)

// minionCertificate returns the files ca.crt, server.crt and server.key of a new CA.
func minionCertificate(t *testing.T, names ...string) map[string]string {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	text, err := straittls.NewCA("company")
	check(err)
	ca, err := straittls.ParseCA(text)
	check(err)
	cert, err := ca.Server(names)(&tls.ClientHelloInfo{})
	check(err)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	check(err)
	return map[string]string{
		"ca.crt":     string(ca.CertPEM()),
		"server.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})),
		"server.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}

func TestTwoStockMastersShareTheEdgesPort(t *testing.T) {
	t.Parallel()
	open := map[string]any{"auto_accept": true}
	twoNames := lab.StartMaster(t, lab.MasterOptions{Config: open, Files: map[string]string{"who": "by two names"}})
	oneName := lab.StartMaster(t, lab.MasterOptions{Config: open, Files: map[string]string{"who": "by one name"}, Release: lab.Oldest, Transport: "zeromq"})

	edge := lab.FreeAddr(t)
	files := minionCertificate(t, "a-ret.test", "a-pub.test", "b.test")
	route := func(name, backends string) string {
		return fmt.Sprintf("[[route]]\nnames = [%q]\n%s\nterminate = true\ncert = 'server.crt'\nkey = 'server.key'\n", name, backends)
	}
	files["edge.toml"] = fmt.Sprintf("listen = [%q]\n", edge) +
		route("a-ret.test", fmt.Sprintf("backends = [%q]", twoNames.Addr)) +
		route("a-pub.test", fmt.Sprintf("backends = [%q]", twoNames.PublishAddr)) +
		route("b.test", fmt.Sprintf("backends = [%q]\npublish_backends = [%q]", oneName.Addr, oneName.PublishAddr))
	dir := lab.WriteTree(t, lab.Dir(t), files)
	lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml"))).WaitFor("serving")

	const ssl = "\nssl: {ca_certs: ca.crt}"
	a := lab.StartMinion(t, behindRelay(t, "master: tcp://"+edge+"/?publish_sni=a-pub.test\nmaster_sni: a-ret.test"+ssl, files, lab.MinionOptions{ID: "a"}))
	b := lab.StartMinion(t, behindRelay(t, "master: "+edge+"\nmaster_sni: b.test"+ssl, files, lab.MinionOptions{ID: "b", Release: lab.Oldest, Transport: "zeromq"}))
	a.WaitReady()
	b.WaitReady()
	for master, want := range map[*lab.Master]string{twoNames: "a:\n    by two names\n", oneName: "b:\n    by one name\n"} {
		var got lab.Result
		lab.Eventually(t, "an answer", func() bool {
			got = master.Salt("*", "cp.get_file_str", "salt://who")
			return got.Code == 0
		})
		if got.Stdout != want {
			t.Errorf("got %q, want %q", got.Stdout, want)
		}
	}

	doctor := func(more string) string {
		lab.WriteTree(t, dir, map[string]string{"minion.yaml": "master: " + edge + "\nmaster_sni: a-ret.test\nsalt_config_dir: " + a.ConfigDir + ssl + more})
		return lab.Run(t, minionCommand(t, dir, "doctor")).Stdout
	}
	minionWants(t, doctor("\npublish_sni: a-pub.test"), "accepted as a", "ok    publish")
	minionWants(t, doctor(""), "ok    sign-in", "FAIL  publish", "publish_sni")
}

// The masters have different keys and CAs, and share only a signing key.
func TestMinionsFailOverWhenTheFirstMasterDies(t *testing.T) {
	t.Parallel()
	_, signer, signerPublic := minionKey(t)
	var masters [2]*strait
	files := map[string]string{"pki/master_sign.pub": signerPublic}
	for i, name := range []string{"first", "second"} {
		masters[i] = startStrait(t, `[tenant.acme]
names = ["acme.salt.test"]
auto_accept = true
master_sign_pubkey = true
master_sign_key = "sign.pem"
pillar_roots = { base = ["pillar"] }
`, map[string]string{"sign.pem": signer, "pillar/top.sls": "base: {'*': [p]}", "pillar/p.sls": "from: " + name})
		files["ca.crt"] += masters[i].must("pki", "ca.crt")
	}
	route := fmt.Sprintf("master: [%s, %s]\nmaster_type: failover\nmaster_sni: acme.salt.test\nssl: {ca_certs: ca.crt}\n", masters[0].Addr, masters[1].Addr)

	ids := []string{"agent", "tcp", "zeromq"}
	files["minion.yaml"] = route + "id: agent\nverify_master_pubkey_sign: True"
	lab.Start(t, minionCommand(t, lab.WriteTree(t, lab.Dir(t), files), "serve"))
	for transport, release := range map[string]string{"tcp": lab.Oldest, "zeromq": lab.Latest} {
		lab.StartMinion(t, behindRelay(t, route, files, lab.MinionOptions{
			ID: transport, Transport: transport, Release: release,
			Config: map[string]any{"verify_master_pubkey_sign": true}, PKI: map[string]string{"master_sign.pub": signerPublic},
		}))
	}
	for _, id := range ids {
		masters[0].awaitPing("acme", id)
	}
	if known := masters[1].must("key", "-L"); strings.Contains(known, "agent") || strings.Contains(known, "tcp") {
		t.Fatalf("the second master was dialled while the first lived:\n%s", known)
	}

	masters[0].Kill()
	for _, id := range ids {
		masters[1].awaitPing("acme", id)
		wantValue(t, id+"'s pillar", masters[1].job("acme", id, "pillar.ls").Get(id), `["from"]`)
	}
}
