package migrate

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/tenant"
)

func TestMain(m *testing.M) {
	_ = os.Setenv("PATH", "") // an installed Salt would compare the pillars
	m.Run()
}

var testKeys = sync.OnceValue(func() (keys [3]*rsa.PrivateKey) {
	for i := range keys {
		keys[i], _ = auth.GenerateKey()
	}
	return keys
})

func private(i int) string { return string(auth.PrivateText(testKeys()[i])) }
func public(i int) string  { return auth.PublicText(&testKeys()[i].PublicKey) }

const pki = "etc/salt/pki/master/"

// A site is a Salt master's root_dir, and a place for ours beside it.
type site struct {
	*testing.T
	root string
	Options
}

// newSite lays out a master that has the given settings and files. ROOT in them stands for its root_dir.
func newSite(t *testing.T, settings string, files map[string]string) *site {
	s := &site{T: t, root: lab.Dir(t)} // whose name needs no quotes in YAML
	s.Options = Options{Salt: filepath.Join(s.root, "etc/salt"), Config: filepath.Join(t.TempDir(), "strait/master.toml"), Tenant: "acme"}
	for _, option := range []string{"file_roots", "pillar_roots"} {
		if !strings.Contains(settings, option) {
			settings += "\n" + option + ": {base: [ROOT/srv]}"
		}
	}
	s.write(map[string]string{"etc/salt/master": "root_dir: ROOT\n" + settings, pki + "master.pem": private(0), "srv/README": ""})
	s.write(files)
	return s
}

func (s *site) write(files map[string]string) {
	for name, text := range files {
		lab.WriteTree(s, s.root, map[string]string{name: strings.ReplaceAll(text, "ROOT", s.root)})
	}
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) configure(text string) {
	lab.WriteTree(s, filepath.Dir(s.Config), map[string]string{"master.toml": text})
}

func (s *site) text() string { return strings.ReplaceAll(lab.ReadFile(s, s.Config), s.root, "ROOT") }

// run imports, and sees that Salt's files are as they were. There must be a warning with each text, and no other. The
// blockers must be those of Without.
func (s *site) run(warnings ...string) *Report {
	s.Helper()
	before := contents(s, s.root)
	report, err := Import(s.Context(), s.Options)
	if errors.Is(err, ErrBlocked) {
		s.Fatalf("blocked: %s", reasons(report.Blockers))
	}
	s.ok(err)
	if !maps.Equal(before, contents(s, s.root)) {
		s.Error("the import changed Salt's files")
	}
	s.wantWarnings(report, warnings...)
	return report
}

// wantBlocked sees that an import writes nothing, because of just these blockers. Then it accepts their loss.
func (s *site) wantBlocked(names ...string) *Report {
	s.Helper()
	dir := filepath.Dir(s.Config)
	before, existed := contents(s, dir), exists(dir)
	s.Without = nil
	report, err := Import(s.Context(), s.Options)
	if !errors.Is(err, ErrBlocked) {
		s.Fatalf("got %v, want the blockers %q", err, names)
	}
	if got := namesOf(report.Blockers); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(names))) {
		s.Fatalf("want the blockers %q, got:\n%s", names, reasons(report.Blockers))
	}
	after := contents(s, dir)
	if before["master.toml"] != after["master.toml"] || len(before) != len(after) || exists(dir) != existed {
		s.Errorf("a blocked import left %q", slices.Sorted(maps.Keys(after)))
	}
	s.Without = names
	return report
}

func reasons(blockers []*Blocker) (text string) {
	for _, b := range blockers {
		text += b.Name + ": " + strings.Join(b.Reasons, "; ") + "\n"
	}
	return text
}

func (s *site) wantWarnings(report *Report, wanted ...string) {
	s.Helper()
	left := slices.Clone(report.Warnings)
	for _, want := range wanted {
		if i := slices.IndexFunc(left, func(w string) bool { return strings.Contains(w, want) }); i >= 0 {
			left = slices.Delete(left, i, i+1)
		} else {
			s.Errorf("no warning has %q", want)
		}
	}
	for _, warning := range left {
		s.Errorf("unexpected warning: %s", warning)
	}
}

func (s *site) wantRefusal(want string) {
	s.Helper()
	before := contents(s, filepath.Dir(s.Config))["master.toml"]
	if _, err := Import(s.Context(), s.Options); err == nil || !strings.Contains(err.Error(), want) {
		s.Errorf("got %v, want an error with %q", err, want)
	}
	if contents(s, filepath.Dir(s.Config))["master.toml"] != before {
		s.Error("a refused import changed the configuration")
	}
}

func (s *site) wantLines(lines ...string) {
	s.Helper()
	for _, line := range lines {
		if text := s.text(); !strings.Contains("\n"+text, "\n"+line+"\n") {
			s.Errorf("no line %s in:\n%s", line, text)
		}
	}
}

// open starts the imported master, without listening.
func (s *site) open() *tenant.Tenant {
	s.Helper()
	cfg, err := master.LoadConfig(s.Config)
	s.ok(err)
	server, err := master.Open(s.Context(), cfg, zap.NewNop())
	s.ok(err)
	s.Cleanup(func() { s.ok(server.Close()) })
	tenant, err := server.Registry().Tenant(s.Tenant)
	s.ok(err)
	return tenant
}

// wantKeys takes "ID STATE N" for each key, N being its place among the test's.
func (s *site) wantKeys(tenant *tenant.Tenant, want ...string) {
	s.Helper()
	var got []string
	s.ok(s.acquire(tenant).Enrol.FindKeys(s.Context(), enrol.Search{Globs: []string{"*"}}, func(key enrol.Key) {
		got = append(got, fmt.Sprint(key.ID, " ", key.State, " ", slices.Index([]string{public(0), public(1), public(2)}, key.PublicKey)))
	}))
	if slices.Sort(got); !slices.Equal(got, want) {
		s.Errorf("the keys are %q, want %q", got, want)
	}
}

func (s *site) change(tenant *tenant.Tenant, act enrol.Act, id string, state store.KeyState) {
	s.Helper()
	changed, err := s.acquire(tenant).Enrol.ChangeKeys(s.Context(), "test", act, []enrol.Key{{ID: id, State: state}})
	if s.ok(err); len(changed) != 1 {
		s.Fatalf("cannot %s %s", act, id)
	}
}

func (s *site) wantMode(path string, want fs.FileMode) {
	s.Helper()
	info, err := os.Stat(path)
	if s.ok(err); info.Mode().Perm() != want {
		s.Errorf("%s has the mode %v, want %v", path, info.Mode().Perm(), want)
	}
}

func contents(t lab.T, dir string) map[string]string {
	files := map[string]string{}
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = lab.ReadFile(t, dir, name)
		}
		return nil
	})
	return files
}

func (s *site) acquire(t *tenant.Tenant) *tenant.Handle {
	h, err := t.Acquire(context.Background())
	s.ok(err)
	return h
}
