//go:build e2e

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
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

// minionBehindRelay starts a relay with the given settings, and a stock minion behind it.
// It returns the relay's folder too.
func minionBehindRelay(t *testing.T, settings string, o lab.MinionOptions) (relay *lab.Process, dir string, minion *lab.Minion) {
	publish := lab.FreeAddr(t)
	if o.Master = lab.FreeAddr(t); o.Config == nil {
		o.Config = map[string]any{}
	}
	o.Config["publish_port"] = netip.MustParseAddrPort(publish).Port()
	minion = lab.NewMinion(t, o)
	settings += fmt.Sprintf("\nrelay_listen: %s\nrelay_publish_listen: %s\nsalt_config_dir: %s\n", o.Master, publish, minion.ConfigDir)
	dir = lab.WriteTree(t, lab.Dir(t), map[string]string{"minion.yaml": settings})
	relay = lab.Start(t, minionCommand(t, dir, "relay"))
	relay.WaitFor("relaying")
	minion.Start()
	return relay, dir, minion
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

	ssl := "\nssl: {ca_certs: " + filepath.Join(dir, "ca.crt") + "}"
	_, relayDir, a := minionBehindRelay(t, "master: tcp://"+edge+"/?publish_sni=a-pub.test\nmaster_sni: a-ret.test"+ssl, lab.MinionOptions{ID: "a"})
	_, _, b := minionBehindRelay(t, "master: "+edge+"\nmaster_sni: b.test"+ssl, lab.MinionOptions{ID: "b", Release: lab.Oldest, Transport: "zeromq"})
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

	minionWants(t, lab.Output(t, minionCommand(t, relayDir, "doctor")), "accepted as a", "ok    publish")
	lab.WriteTree(t, relayDir, map[string]string{"minion.yaml": "master: " + edge + "\nmaster_sni: a-ret.test\nsalt_config_dir: " + a.ConfigDir + ssl})
	minionWants(t, lab.Run(t, minionCommand(t, relayDir, "doctor")).Stdout, "ok    sign-in", "FAIL  publish", "publish_sni")
}
