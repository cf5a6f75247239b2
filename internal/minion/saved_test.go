package minion

import (
	"path/filepath"
	"strings"
	"testing"

	"strait/auth"
	"strait/internal/lab"
	"strait/tls"
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	pair, err := tls.NewCA("salt")
	if err != nil {
		t.Fatal(err)
	}
	private, _ := lab.KeyPair(t)
	const settings = "master: salt.example.com\nssl:\n  ca_certs: tls.pem\n  certfile: tls.pem\n"
	for form, pem := range lab.SavedPEM(string(pair)) {
		saved := func(text string) string { return lab.SavedPEM(text)[form] }
		dir := lab.WriteTree(t, t.TempDir(), map[string]string{
			"minion.yaml": saved(settings), "minion_id": saved("web01\n"), "grains": saved("roles: [web]\n"),
			"tls.pem": pem, "pki/minion.pem": saved(private),
		})
		cfg, err := Load(filepath.Join(dir, "minion.yaml"))
		if err == nil {
			err = cfg.Check()
		}
		if err != nil || cfg.Agent.ID != "web01" || len(cfg.Agent.Dial.CAs) != 1 {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestATokenInQuotes(t *testing.T) {
	want := auth.JoinToken{Secret: "s", Address: "salt.example.com:443"}
	for _, form := range []string{`"TOKEN"`, "'TOKEN'\r\n", "“TOKEN”", "`TOKEN`"} {
		if got, err := auth.ParseJoinToken(strings.Replace(form, "TOKEN", want.Text(), 1)); err != nil || got != want {
			t.Errorf("%q: %v", form, err)
		}
	}
}
