package compat

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"strait/internal/lab"
)

func TestNoCommandChangesTheFormatUnderAReleasedMaster(t *testing.T) {
	t.Parallel()
	s := copySite(t, "testdata/baeedc6")
	running := flock.New(filepath.Join(s.dir, "data/master.lock"))
	s.check(running.Lock())
	for _, line := range []string{
		"check", "pillar web01", "pki status", "pki master.pub", "pki rotate ca --dry-run", "export --dry-run keys", "backup new.backup",
	} {
		s.master(line)
	}
	key := lab.ReadFile(t, s.dir, "store.key")
	for _, line := range []string{"serve", "pki seal", "restore --force new.backup", "pki rotate ca -y", "pki rotate store-key -y"} {
		if got := lab.Run(t, s.command("master", line)); got.Code != 1 || !strings.Contains(got.Stderr, "earlier release") {
			t.Errorf("master %s: %+v", line, got)
		}
	}
	if !strings.Contains(lab.ReadFile(t, s.dir, "store.key"), strings.TrimSpace(key)) {
		t.Error("the store key is lost")
	}
	if strings.Contains(lab.ReadFile(t, s.dir, "data/strait.db"), "data_keys") {
		t.Error("the database has a table of a later format")
	}
	s.check(running.Unlock())
	s.master("restore --force new.backup")
}
