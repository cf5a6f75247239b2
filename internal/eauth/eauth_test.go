package eauth

import (
	"strings"
	"testing"

	"strait/internal/config"
)

func parse(text string) (Backends, error) {
	var c struct {
		Backends Backends `toml:"external_auth"`
	}
	_, err := config.Parse("master.toml", []byte("external_auth"+text), &c)
	return c.Backends, err
}

func TestBadTables(t *testing.T) {
	for text, want := range map[string]string{
		` = "pam"`:                  "expected a table",
		`.pam = ["ann"]`:            "pam needs a table",
		`.pam.ann.lee = ["test.*"]`: "quote a name that has a dot",
		`.pam.ann = ["test.("]`:     `pam: "ann"`,
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAVersionChangesOnlyWithItsOwnTable(t *testing.T) {
	before, _ := parse(` = { pam = { ann = ["a.b"], bob = [] }, ldap = { ann = ["a.b"] } }`)
	after, _ := parse(` = { pam = { bob = [], ann = ["a.b"] }, ldap = { ann = ["a.c"] } }`)
	if before.Version("pam") != after.Version("pam") || before.Version("ldap") == after.Version("ldap") || after.Version("auto") != "" {
		t.Errorf("got %v and %v", before, after)
	}
}
