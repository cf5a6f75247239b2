package review_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/pyworker"
	"strait/internal/review"
)

func TestACheckoutsPythonNeverRunsOnTheHost(t *testing.T) {
	files := map[string]string{"pillar/top.sls": ""}
	home, checkout := lab.WriteTree(t, t.TempDir(), files), lab.WriteTree(t, t.TempDir(), files)
	for mode, want := range map[pyworker.Mode]pyworker.Mode{pyworker.Host: pyworker.Sandbox, pyworker.Off: pyworker.Off} {
		cfg, err := master.ParseConfig(filepath.Join(home, "master.toml"), fmt.Sprintf("[tenant.acme]\npillar_roots = {base = ['pillar']}\npython = %q", mode))
		if err != nil {
			t.Fatal(err)
		}
		table := cfg.Tenants["acme"]
		if _, _, err := review.Rebase(table, checkout); err != nil || table.Mode != want {
			t.Errorf("%s becomes %s (%v)", mode, table.Mode, err)
		}
	}
}
