package tree

import (
	"crypto"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
)

func TestMain(m *testing.M) {
	// The regular expressions' clock stops by itself, a little after its last use.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes files under dir. A name that ends in a slash is a folder, and
// content that starts with "-> " is a symlink.
func write(t testing.TB, dir string, files map[string]string) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if to, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(to, path+".new"))
			must(t, os.Rename(path+".new", path))
		} else if strings.HasSuffix(name, "/") {
			must(t, os.MkdirAll(path, 0o755))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return dir
}

func watchDirs(t *testing.T, dir string, roots map[string][]string) *Source {
	for _, dirs := range roots {
		for i := range dirs {
			dirs[i] = filepath.Join(dir, dirs[i])
		}
	}
	s := Watch(roots, zap.NewNop())
	t.Cleanup(s.Close)
	return s
}

type source interface{ Current() (*Snapshot, error) }

func current(t *testing.T, s source) *Snapshot {
	t.Helper()
	snapshot, err := s.Current()
	must(t, err)
	return snapshot
}

// read returns a file's content, "absent", or the error.
func read(s source, env, path string) string {
	snapshot, err := s.Current()
	if err != nil {
		return err.Error()
	}
	file, ok := snapshot.Env(env).Lookup(path)
	if !ok {
		return "absent"
	}
	data, err := file.Bytes()
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func await(t *testing.T, s source, env, path, want string) {
	t.Helper()
	deadline := time.Now().Add(20 * time.Second)
	for got := read(s, env, path); !strings.Contains(got, want); got = read(s, env, path) {
		if time.Now().After(deadline) {
			t.Fatalf("%s:%s is %q, want %q", env, path, got, want)
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func expect(t *testing.T, s source, want map[string]string) {
	t.Helper()
	for name, content := range want {
		env, path, _ := strings.Cut(name, ":")
		if got := read(s, env, path); got != content {
			t.Errorf("%s is %.80q, want %.80q", name, got, content)
		}
	}
}

func TestRootsAreOverlaid(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{
		"a/both": "upper", "b/both": "lower", "b/sub/only": "b", "a/sub/empty/": "", "a/.git/config": "x", "a/.hidden": "dot", "a/none": "",
	})
	s := watchDirs(t, dir, map[string][]string{"base": {"a", "b"}, "prod": {"b"}, "bare": nil})
	expect(t, s, map[string]string{
		"base:both": "upper", "prod:both": "lower", "base:sub/only": "b", "base:none": "",
		"base:sub": "absent", "base:.git/config": "absent", "base:../b/both": "absent", "dev:both": "absent",
	})
	snapshot := current(t, s)
	if got := snapshot.Env("base").Paths(); !slices.Equal(got, []string{".hidden", "both", "none", "sub/only"}) {
		t.Errorf("paths: %q", got)
	}
	if got := snapshot.Envs(); !slices.Equal(got, []string{"bare", "base", "prod"}) {
		t.Errorf("envs: %q", got)
	}
}

func TestAnyEnv(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{
		"own/f": "own", "envs/dev/salt/f": "dev", "envs/base/salt/f": "unused", "common/f": "common", "common/g": "g", "salt/f": "outside", "envs/README": "",
	})
	s := watchDirs(t, dir, map[string][]string{"base": {"own"}, AnyEnv: {"envs/__env__/salt", "common"}})
	expect(t, s, map[string]string{"base:f": "own", "base:g": "absent", "dev:f": "dev", "dev:g": "g", "other:f": "common", "..:f": "common"})
	write(t, dir, map[string]string{"envs/new/salt/f": "brand new"})
	await(t, s, "new", "f", "brand new")
}

func TestSymlinks(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{
		"secret": "outside", "base/d/f": "f", "prod/p": "p",
		"base/rel": "-> d/f", "base/abs": "-> " + dir + "/base/d/f", "base/folder": "-> d", "base/d/up": "-> ..", "base/d/hop": "-> ../other",
		"base/other": "-> ../prod/p", "base/out": "-> ../secret", "base/outdir": "-> ..", "base/dangling": "-> nothing", "base/self": "-> self",
	})
	s := watchDirs(t, dir, map[string][]string{"base": {"base"}, "prod": {"prod"}})
	expect(t, s, map[string]string{
		"base:rel": "f", "base:abs": "f", "base:folder/f": "f", "base:other": "p", "base:folder/hop": "p",
		"base:dangling": "absent", "base:self": "absent", "base:d/up/rel": "absent",
	})
	snapshot := current(t, s)
	entry, _ := snapshot.Env("base").Entry("folder/hop")
	if want := []Name{{"", "d/hop"}, {"prod", "p"}}; !reflect.DeepEqual(entry.Aliases, want) || entry.Link != "" {
		t.Errorf("folder/hop: %+v", entry)
	}
	if entry, _ := snapshot.Env("base").Entry("rel"); entry.Link != "d/f" {
		t.Errorf("rel: %+v", entry)
	}
	for _, path := range []string{"out", "outdir/secret"} {
		if got := read(s, "base", path); !strings.Contains(got, "outside the roots") {
			t.Errorf("%s: %q", path, got)
		}
	}
	if s.Fault() == nil {
		t.Error("links that lead outside the roots are no fault")
	}
}

func TestEditsAreFollowed(t *testing.T) {
	for _, mode := range []string{"watched", "polled"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			dir := write(t, t.TempDir(), map[string]string{"r/a/b/f": "one", "r/still": "still"})
			s := watchDirs(t, dir, map[string][]string{"base": {"r"}})
			if mode == "polled" {
				s.Close()
			}
			still, _ := current(t, s).Env("base").Lookup("still")
			// Only events may reveal an edit to a watched tree.
			settled := func() {
				for current(t, s); s.watches.event.Load(); current(t, s) {
					time.Sleep(time.Millisecond)
				}
				if mode == "watched" {
					s.nextScan = time.Now().Add(time.Hour)
				}
			}
			settled()
			write(t, dir, map[string]string{"r/a/b/g": "new"})
			await(t, s, "base", "a/b/g", "new")
			must(t, os.Rename(dir+"/r/a", dir+"/r/moved"))
			await(t, s, "base", "moved/b/f", "one")
			settled()
			write(t, dir, map[string]string{"r/moved/b/h": "after the move"})
			await(t, s, "base", "moved/b/h", "after the move")
			must(t, os.RemoveAll(dir+"/r/moved"))
			write(t, dir, map[string]string{"r/moved/b/f": "again"})
			await(t, s, "base", "moved/b/f", "again")
			settled()
			write(t, dir, map[string]string{"r/moved/b/i": "in the new folder"})
			await(t, s, "base", "moved/b/i", "in the new folder")

			last := current(t, s)
			if now, _ := last.Env("base").Lookup("still"); now != still {
				t.Error("an unchanged file has a new identity")
			}
			s.wrong.Store(true)
			if current(t, s) != last {
				t.Error("a scan that found no change gave a new snapshot")
			}
		})
	}
}

func TestAnEditThatKeepsSizeAndTime(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"f": "abc"})
	s := watchDirs(t, dir, map[string][]string{"base": {"."}})
	old, _ := current(t, s).Env("base").Lookup("f")
	if sum, err := old.Hash(crypto.MD5); sum != "900150983cd24fb0d6963f7d28e17f72" {
		t.Fatal(sum, err)
	}
	write(t, dir, map[string]string{"f": "xyz"})
	must(t, os.Chtimes(dir+"/f", old.ModTime(), old.ModTime()))
	if _, err := old.Bytes(); !errors.Is(err, ErrChanged) {
		t.Fatalf("the old version gave %v", err)
	}
	expect(t, s, map[string]string{"base:f": "xyz"})
}

// The check is made on what was opened, so a link put there since gains nothing.
func TestCVE202641867LinkSwappedInAfterTheScan(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"r/a": "public", "r/b": "public", "r/hidden": "secret", "outside": "secret"})
	env := current(t, watchDirs(t, dir, map[string][]string{"base": {"r"}})).Env("base")
	write(t, dir, map[string]string{"r/a": "-> hidden", "r/b": "-> ../outside"})
	for _, name := range []string{"a", "b"} {
		file, _ := env.Lookup(name)
		if data, err := file.Bytes(); !errors.Is(err, ErrChanged) {
			t.Errorf("%s: %q, %v", name, data, err)
		}
	}
}

func TestSwappedRoots(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{
		"v1/salt/f": "one", "v2/salt/f": "two", "current": "-> v1",
		"volume/..1/f": "one", "volume/..2/f": "two", "volume/..data": "-> ..1", "volume/f": "-> ..data/f",
	})
	s := watchDirs(t, dir, map[string][]string{"deploy": {"current/salt"}, "k8s": {"volume"}})
	single := WatchFile(dir + "/current/salt/f")
	first, err := single.Current()
	must(t, err)
	expect(t, s, map[string]string{"deploy:f": "one", "k8s:f": "one", "k8s:..data/f": "absent", "k8s:..1/f": "absent"})
	write(t, dir, map[string]string{"current": "-> v2", "volume/..data": "-> ..2"})
	await(t, s, "deploy", "f", "two")
	await(t, s, "k8s", "f", "two")
	time.Sleep(rootCheckInterval)
	second, err := single.Current()
	must(t, err)
	if inTree, _ := current(t, s).Env("deploy").Lookup("f"); first.Same(second) || !second.Same(inTree) {
		t.Error("the single file did not follow the swap")
	}
}

func TestMissingRoots(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"file": ""})
	s := watchDirs(t, dir, map[string][]string{"base": {"late"}})
	if got := read(s, "base", "f"); !strings.Contains(got, "late does not exist") {
		t.Errorf("a root that has never existed gave %q", got)
	}
	write(t, dir, map[string]string{"late/f": "here"})
	await(t, s, "base", "f", "here")
	must(t, os.Rename(dir+"/late", dir+"/away"))
	await(t, s, "base", "f", "does not exist")
	must(t, os.Rename(dir+"/away", dir+"/late"))
	await(t, s, "base", "f", "here")

	if _, err := watchDirs(t, dir, map[string][]string{"base": {"file"}}).Current(); err == nil {
		t.Error("a root that is a file was taken for empty")
	}
}

func TestSourcesShareOneWatcher(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"f": "one"})
	var sources []*Source
	for range 200 { // more than Linux allows a user by default
		sources = append(sources, watchDirs(t, dir, map[string][]string{"base": {"."}}))
	}
	if notifier.users != 0 {
		t.Fatal("watching began before the first use")
	}
	for _, s := range sources {
		current(t, s)
	}
	for _, s := range sources[1:] {
		s.Close()
	}
	sources[0].watches.event.Store(false)
	write(t, dir, map[string]string{"g": "two"})
	for start := time.Now(); !sources[0].watches.event.Load(); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			t.Fatal("closing other sources ended this one's watch")
		}
	}
}

func TestATreeThatCannotBeWatchedIsPolled(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"a/f": "", "b/f": ""})
	current(t, watchDirs(t, dir, map[string][]string{"base": {"a"}}))
	must(t, notifier.watcher.Close()) // from now on it refuses, as at the kernel's limit
	s := watchDirs(t, dir, map[string][]string{"base": {"b"}})
	if current(t, s); s.watches.covered || !s.watches.warned {
		t.Fatal("the refusal went unnoticed")
	}
	write(t, dir, map[string]string{"b/g": "new"})
	await(t, s, "base", "g", "new")
}

func TestOverlay(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"a/f": "a", "b/f": "b", "b/g": "g"})
	both := Overlay(
		current(t, watchDirs(t, dir, map[string][]string{"base": {"a"}})),
		current(t, watchDirs(t, dir, map[string][]string{"base": {"b"}, "dev": {"b"}})))
	f, _ := both.Env("base").Lookup("f")
	if !slices.Equal(both.Envs(), []string{"base", "dev"}) || len(both.Env("base").Paths()) != 2 || !strings.HasSuffix(f.Origin(), "a/f") {
		t.Errorf("envs %q, paths %q, f from %s", both.Envs(), both.Env("base").Paths(), f.Origin())
	}
}

func BenchmarkEditAmong100000Files(b *testing.B) {
	dir := b.TempDir()
	for d := range 1000 {
		files := map[string]string{}
		for f := range 100 {
			files[fmt.Sprintf("d%d/f%d", d, f)] = ""
		}
		write(b, dir, files)
	}
	s := Watch(map[string][]string{"base": {dir}}, zap.NewNop())
	defer s.Close()
	for i := 0; i < 2 || s.watches.event.Load(); i++ {
		read(s, "base", "d0/f0")
	}
	for i := 0; b.Loop(); i++ {
		name := fmt.Sprint("d0/new", i)
		write(b, dir, map[string]string{name: "new"})
		for read(s, "base", name) != "new" {
			time.Sleep(time.Millisecond)
		}
	}
}
