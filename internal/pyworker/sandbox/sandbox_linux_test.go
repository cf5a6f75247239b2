package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

func TestMounts(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	lab.WriteTree(t, dir, map[string]string{"opt/etc/master.toml": "", "opt/globex/top.sls": "", "acme/top.sls": "", "data/strait.db": "", "else/x": ""})
	if err := errors.Join(os.Symlink(dir+"/else", dir+"/acme/extmods"), os.Symlink(dir, dir+"/all")); err != nil {
		t.Fatal(err)
	}
	spec := Spec{
		Programs: []string{dir + "/opt"}, Trees: []string{dir + "/acme/extmods", dir + "/acme", dir + "/missing"},
		Private: []string{dir + "/opt/etc/master.toml", dir + "/opt/globex", dir + "/data", ""},
	}
	args, err := spec.mounts()
	line := strings.ReplaceAll(strings.Join(args, " "), dir, "")
	if want := "--tmpfs /opt/etc --tmpfs /opt/globex --ro-bind /acme /acme"; err != nil || !strings.Contains(line, want) || strings.Contains(line, "/else") {
		t.Errorf("got %s, %v", line, err)
	}
	for _, tree := range []string{dir, dir + "/all", dir + "/data"} {
		spec.Trees = []string{tree}
		if _, err := spec.mounts(); err == nil {
			t.Errorf("%s may be read", tree)
		}
	}
}

func TestExceeds(t *testing.T) {
	for name, want := range map[string]bool{"small": false, "not\xffutf8/big": true, strings.Repeat("d/", 100) + "small": true} {
		content := "x"
		if strings.HasSuffix(name, "big") {
			content = strings.Repeat("x", 2<<20)
		}
		dir := lab.WriteTree(t, t.TempDir(), map[string]string{name: content})
		home, err := os.OpenRoot(dir)
		if err := errors.Join(err, syscall.Mkfifo(dir+"/pipe", 0o600)); err != nil {
			t.Fatal(err)
		}
		if Exceeds(home, 1<<20) != want {
			t.Errorf("%q: want %v", name, want)
		}
		if err := Empty(home); err != nil || Exceeds(home, 2*entrySize) {
			t.Errorf("%q was not emptied: %v", name, err)
		}
		home.Close()
	}
}
