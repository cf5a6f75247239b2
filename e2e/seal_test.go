//go:build e2e

package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

const sealedPassword = "correct-horse-battery"

// filesWith returns the files under a folder that have a text in them.
func filesWith(t *testing.T, dir, text string) (found []string) {
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(lab.ReadFile(t, path), text) {
			found = append(found, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestAfterInitAStockMinionsSecretsAreSealed(t *testing.T) {
	s := newStrait(t, "", nil)
	s.Config = filepath.Join(s.Dir, "etc", "master.toml")
	s.must("init", "--listen", s.Addr)
	s.write(map[string]string{
		"etc/master.toml":       strings.Replace(lab.ReadFile(t, s.Config), "auto_accept = false", "auto_accept = true", 1),
		"etc/pillar/common.sls": "password: " + sealedPassword,
	})
	s.start()
	lab.StartMinion(t, lab.MinionOptions{ID: "web01", Master: s.Addr, Config: map[string]any{"grains": map[string]any{"pin": sealedPassword}}})
	s.awaitPing("main", "web01")
	if got := s.must("run", "web01", "pillar.get", "password", "unmask=True"); !strings.Contains(got, sealedPassword) {
		t.Errorf("the pillar has %s", got)
	}
	s.must("run", "web01", "event.send", "deploy/done", "password="+sealedPassword)
	s.must("run", "web01", "mine.send", "echo", "mine_function=test.echo", sealedPassword)
	if got := s.must("runner", "mine.get", "web01", "echo"); !strings.Contains(got, sealedPassword) {
		t.Errorf("the mine has %s", got)
	}
	s.must("tenant", "add", "globex", "--set", fmt.Sprintf("webhook_secret=%q", sealedPassword))
	s.must("backup", filepath.Join(s.Dir, "etc", "data", "strait.backup"))
	for _, secret := range []string{sealedPassword, "PRIVATE KEY"} {
		if found := filesWith(t, filepath.Join(s.Dir, "etc", "data"), secret); found != nil {
			t.Errorf("%q is in %v", secret, found)
		}
	}
}

func TestSealLeavesNothingInPostgresTables(t *testing.T) {
	pg := lab.StartPostgres(t)
	url := pg.NewDatabase(t)
	db, err := store.Open(t.Context(), url, zap.NewNop()) // as a release that needed no key filled it
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	acme := db.Tenant("acme")
	if err = acme.Ensure(t.Context()); err == nil {
		err = acme.Update(t.Context(), func(tx *store.Tx) error {
			if _, err := tx.AddJob(store.Job{Load: value.MapOf("fun", "test.echo", "arg", []any{sealedPassword})}, nil, time.Time{}); err != nil {
				return err
			}
			return tx.PutSecret("tenant.secret", []byte(sealedPassword))
		})
	}
	if err != nil {
		t.Fatal(err)
	}
	tableFiles := func() []string {
		pg.Query(t, url, "CHECKPOINT")
		return filesWith(t, filepath.Join(pg.Query(t, url, "SHOW data_directory"), "base"), sealedPassword)
	}
	if len(tableFiles()) < 2 {
		t.Fatal("the secrets are not in the tables' files to begin with")
	}

	s := newStrait(t, fmt.Sprintf("store = %q\n[tenant.acme]\nkeep_jobs_seconds = 0\n", url), nil)
	if got := s.run("serve"); got.Code != 1 || !strings.Contains(got.Stderr, "master pki seal") {
		t.Fatalf("without a key: %+v", got)
	}
	s.must("backup", filepath.Join(s.Dir, "before.backup"))
	s.must("pki", "seal")
	if found := tableFiles(); found != nil {
		t.Errorf("the secret is left in %v", found)
	}
	s.start()
	if got := s.must("runner", "jobs.list_jobs"); !strings.Contains(got, sealedPassword) {
		t.Errorf("the jobs are %s", got)
	}
}
