package fileserver

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/config"
	"strait/internal/lab"
	"strait/internal/policy"
	"strait/internal/sls"
	"strait/internal/value"
)

func TestMain(m *testing.M) {
	// The regular expressions' clock stops by itself, a little after its last use.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

func must(t interface {
	Helper()
	Fatal(...any)
}, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tenant is a server, put together from TOML as the master does it.
type tenant struct {
	*Server
	t        testing.TB
	dir      string
	logs     *observer.ObservedLogs
	refusals []Refusal
}

type policyConfig = policy.Config

const roots = `file_roots = {base = ["base"], prod = ["prod"]}` + "\n"

// start writes files, and serves them. A name that ends in a slash is a folder,
// and content that starts with "-> " is a symlink.
func start(t testing.TB, toml string, files map[string]string) *tenant {
	t.Helper()
	if _, has := files["policy.yaml"]; has {
		toml = "policy = 'policy.yaml'\n" + toml
	}
	core, logs := observer.New(zap.WarnLevel)
	x := &tenant{t: t, dir: t.TempDir(), logs: logs}
	if strings.Contains(toml, roots) {
		x.write(map[string]string{"base/": "", "prod/": ""})
	}
	x.write(files)
	x.write(map[string]string{"master.toml": "trusted_grains = ['roles']\n" + toml})
	var cfg struct {
		Config
		policyConfig
	}
	_, err := config.Load(filepath.Join(x.dir, "master.toml"), &cfg)
	must(t, err)
	policies, err := policy.Open(cfg.policyConfig, policy.Options{Base: x.dir, Log: zap.NewNop()})
	must(t, err)
	renderer, err := sls.New(sls.Config{}, zap.NewNop())
	must(t, err)
	x.Server, err = New(cfg.Config, policies, Options{
		Tenant: "acme", Base: x.dir, DataDir: filepath.Join(x.dir, "data"), Log: zap.New(core), Renderer: renderer,
		Refused: func(r Refusal) { x.refusals = append(x.refusals, r) },
	})
	must(t, err)
	t.Cleanup(x.Close)
	return x
}

func (x *tenant) write(files map[string]string) {
	for name, content := range files {
		path := filepath.Join(x.dir, name)
		must(x.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if to, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(x.t, os.Symlink(to, path))
		} else if strings.HasSuffix(name, "/") {
			must(x.t, os.MkdirAll(path, 0o755))
		} else {
			must(x.t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func minion(id string, roles ...string) Minion {
	m := Minion{ID: id, Grains: value.MapOf("id", id, "os", "Debian"), Trusted: &value.Map{}}
	if roles != nil {
		m.Grains.Set("roles", value.List(roles))
		m.Trusted.Set("roles", value.List(roles))
	}
	return m
}

const absent = "(absent)"

// get fetches a file as a minion does, and holds the hash and the stat to it. It
// returns the content, absent, or "failed: " and why.
func (x *tenant) get(m Minion, env, path string) string {
	x.t.Helper()
	ctx := x.t.Context()
	hash, hashErr := x.Hash(ctx, m, env, path)
	stat, statErr := x.Stat(ctx, m, env, path)
	var data []byte
	chunk, err := x.Read(ctx, m, env, path, 0)
	for len(chunk.Data) > 0 {
		data = append(data, chunk.Data...)
		chunk, err = x.Read(ctx, m, env, path, int64(len(data)))
	}
	if fmt.Sprint(err) != fmt.Sprint(hashErr) || fmt.Sprint(err) != fmt.Sprint(statErr) {
		return fmt.Sprintf("unequal: read %v, hash %v, stat %v", err, hashErr, statErr)
	}
	switch {
	case errors.Is(err, ErrAbsent):
		return absent
	case err != nil:
		return "failed: " + err.Error()
	case hash.Sum != fmt.Sprintf("%x", sha256.Sum256(data)) || stat.Size != int64(len(data)):
		return fmt.Sprintf("unequal: %q has %+v and %+v", data, hash, stat)
	}
	return string(data)
}

func (x *tenant) expect(m Minion, env string, want map[string]string) {
	x.t.Helper()
	for path, content := range want {
		if got := x.get(m, env, path); got != content {
			x.t.Errorf("%s gets %q for %q in %q, want %q", m.ID, got, path, env, content)
		}
	}
}

// lists returns the files, folders, empty folders and links, in one line.
func (x *tenant) lists(m Minion, env, prefix string) string {
	var parts []string
	for _, kind := range []Kind{Files, Dirs, EmptyDirs} {
		paths, err := x.List(x.t.Context(), m, kind, env, prefix)
		if err != nil {
			return "failed: " + err.Error()
		}
		parts = append(parts, strings.Join(paths, " "))
	}
	links, err := x.Links(x.t.Context(), m, env, prefix)
	must(x.t, err)
	return strings.Join(append(parts, strings.Join(slices.Sorted(maps.Keys(links)), " ")), "|")
}

func (x *tenant) envs(m Minion) string {
	envs, err := x.Envs(x.t.Context(), m)
	if err != nil {
		return "failed: " + err.Error()
	}
	return strings.Join(envs, " ")
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func fails(t *testing.T, got, why string) {
	t.Helper()
	if !strings.HasPrefix(got, "failed: ") || !strings.Contains(got, why) {
		t.Errorf("got %s, want a failure about %s", got, why)
	}
}

func TestWithoutRulesAllIsServed(t *testing.T) {
	x := start(t, roots+"file_buffer_size = 4", map[string]string{
		"base/a/f": "ten bytes!", "base/ab": "", "base/e/": "", "base/l": "-> a", "base/what?": "q", `base/mnt\x2da.mount`: "unit", "base/a../b": "dots", "prod/p": "p",
	})
	must(t, os.Chmod(x.dir+"/base/a/f", 0o750|os.ModeSetgid))
	m := minion("web01")
	x.expect(m, "base", map[string]string{
		"a/f": "ten bytes!", "./a//f": "ten bytes!", "l/f": "ten bytes!", "ab": "", "|what?": "q", `mnt\x2da.mount`: "unit", "a../b": "dots",
		"p?x=1&saltenv=prod": "p", "p": absent, "a": absent, "what?": absent, "": absent,
	})
	equal(t, x.envs(m), "base prod")
	equal(t, x.lists(m, "base", ""), `a../b a/f ab l/f mnt\x2da.mount what?|a a.. e l|e|l`)
	equal(t, x.lists(m, "base", "/a/"), "a../b a/f ab|a a..||")
	equal(t, x.lists(m, "nope", ""), "|||")
	if stat, _ := x.Stat(t.Context(), m, "base", "a//f"); stat.List()[0] != int64(0o102750) || stat.List()[6] != int64(10) || stat.Path != "a/f" {
		t.Errorf("stat: %+v", stat)
	}
	if chunk, err := x.Read(t.Context(), m, "base", "a/f", 1<<63-1); err != nil || len(chunk.Data) != 0 {
		t.Errorf("far past the end: %+v, %v", chunk, err)
	}
	x.write(map[string]string{"base/a/f": "edited, and longer"})
	lab.Eventually(t, "the edit", func() bool { return x.get(m, "base", "a/f") == "edited, and longer" })
}

func guarded(t *testing.T, toml string) *tenant {
	return start(t, roots+toml, map[string]string{
		"policy.yaml": `files:
- {path: 'hosts/{id}/**', allow: '*'}
- {path: 'hosts/**', allow: []}
- {path: 'db/**', allow: 'G@roles:db'}
- {env: prod, path: '**', allow: 'G@roles:prod'}
- {env: base, path: '**', allow: '*'}`,
		"base/pub/f": "public", "base/db/key": "secret", "base/db/to-public": "-> ../pub/f", "base/hosts/web01/key": "web01's", "base/hosts/web02/key": "web02's",
		"base/pub/to-key": "-> ../db/key", "base/pub/to-db": "-> ../db", "base/pub/to-prod": "-> ../../prod/p", "base/pub/to-host": "-> ../hosts/web02/key",
		"prod/p": "secret", "outside": "secret",
	})
}

func TestHiddenIsAbsent(t *testing.T) {
	x := guarded(t, "")
	web, db := minion("web01"), minion("web02", "db", "prod")
	linked := []string{"db/key", "db/to-public", "pub/to-key", "pub/to-db/key", "pub/to-db/to-public", "pub/to-prod", "pub/to-host", "hosts/web02/key", "p?saltenv=prod"}
	for _, path := range linked {
		if x.get(web, "base", path) != absent || x.get(db, "base", path) == absent {
			t.Errorf("%s: %s gets %q, and %s gets %q", path, web.ID, x.get(web, "base", path), db.ID, x.get(db, "base", path))
		}
	}
	equal(t, x.lists(web, "base", ""), "hosts/web01/key pub/f|hosts hosts/web01 pub||")
	equal(t, x.lists(minion("other"), "base", ""), "pub/f|pub||")
	equal(t, x.lists(web, "prod", ""), "|||")
	equal(t, x.lists(db, "base", "pub/to-"), "pub/to-db/key pub/to-db/to-public pub/to-host pub/to-key pub/to-prod|pub/to-db||pub/to-db pub/to-db/to-public pub/to-host pub/to-key")
	equal(t, x.envs(web), "base")
	equal(t, x.envs(db), "base prod")

	x.refusals = nil
	x.expect(web, "base", map[string]string{"db/nothing": absent})
	e, err := x.Explain(t.Context(), web, "base", "pub/to-key")
	must(t, err)
	if e.Served || e.Summary != "hidden" || len(e.Steps) != 2 || e.Steps[1].Path != "db/key" || e.Steps[1].Rule.Line != 4 || x.refusals != nil {
		t.Errorf("explained as %+v, with refusals %v", e, x.refusals)
	}
	_, _ = x.Hash(t.Context(), web, "base", "db//key")
	if len(x.refusals) != 1 || x.refusals[0].Path != "db/key" || x.refusals[0].Decision.Rule.Line != 4 {
		t.Errorf("refusals: %+v", x.refusals)
	}
}

func TestNoSpellingReachesAHiddenFile(t *testing.T) {
	x := guarded(t, "")
	for cve, requests := range map[string][][2]string{
		"CVE-2024-22232 crafted URL": {
			{"base", "../outside"}, {"base", "pub/../../outside"}, {"base", "pub/../db/key"}, {"base", "|pub/../db/key"}, {"base", `pub\..\db\key`}, {"base", `db\\key`},
			{"base", "./db/key"}, {"base", "db/./key/"}, {"base", "|db/key"}, {"base", "||db/key"}, {"base", "db/key?"}, {"base", "db/key\x00"}, {"base", "db%2Fkey"},
			{"base", "DB/key"}, {"base", "p?saltenv=base&saltenv=prod"}, {"prod", "|p?saltenv=base"}, {"prod", "p?saltenv="}, {"prod", "p?env=base"},
		},
		"CVE-2026-41868 double slash":   {{"base", "db//key"}, {"base", "//db/key"}, {"base", "pub//" + x.dir + "/outside"}},
		"CVE-2020-11652 unchecked path": {{"base", x.dir + "/outside"}, {"base", "/db/key"}, {"base", strings.Repeat("./", 5000) + "db/key"}},
		"CVE-2025-22240 environment":    {{"..", "outside"}, {"base/../prod", "p"}, {"base/db", "key"}, {"prod/", "p"}, {x.dir, "outside"}, {"base", "outside?saltenv=.."}},
		"CVE-2026-41867 symlink":        {{"base", "pub/to-db/../pub/f"}, {"base", "pub/to-db/key"}, {"base", "pub/to-db/../../outside"}},
	} {
		t.Run(cve, func(t *testing.T) {
			for _, r := range requests {
				if got := x.get(minion("web01"), r[0], r[1]); got != absent {
					t.Errorf("%q in %q gives %q", r[1], r[0], got)
				}
			}
		})
	}
}

func TestRulesGoByTheNameThatAnyEnvStandsFor(t *testing.T) {
	x := start(t, `file_roots = {__env__ = ["envs/__env__"]}`, map[string]string{
		"policy.yaml": "files: [{env: dev*, path: '**', allow: '*'}]", "envs/dev1/f": "dev", "envs/prod/f": "prod",
	})
	m := minion("web01")
	x.expect(m, "dev1", map[string]string{"f": "dev", "f?saltenv=prod": absent, "f?saltenv=dev1/../prod": absent, "prod/f?saltenv=dev1/..": absent})
	equal(t, x.envs(m), "__env__")
}

func TestAuditHidesNothing(t *testing.T) {
	x := guarded(t, "files_mode = 'audit'")
	x.expect(minion("web01"), "base", map[string]string{"db/key": "secret", "pub/f": "public"})
	equal(t, x.lists(minion("web01"), "prod", ""), "p|||")
	equal(t, x.envs(minion("web01")), "base prod")
	if n := x.logs.FilterMessageSnippet("would hide").Len(); n != 1 || !x.refusals[0].Audit {
		t.Errorf("%d lines logged; refusals %+v", n, x.refusals)
	}
}

func TestThePolicyIsNeverServed(t *testing.T) {
	const text = "files_mode: audit\n"
	x := start(t, roots+"policy = 'base/policy.yaml'", map[string]string{
		"base/policy.yaml": text, "base/link": "-> policy.yaml", "base/policy.yaml~": "old", "base/.policy.yaml.swp": "new",
		"prod/policy.yaml": text, "base/app/policy.yaml": "another program's",
	})
	must(t, os.Link(x.dir+"/base/policy.yaml", x.dir+"/base/hard"))
	m := minion("web01")
	x.expect(m, "base", map[string]string{"policy.yaml": absent, "link": absent, "hard": absent, "policy.yaml~": absent, "policy.yaml?saltenv=prod": absent})
	equal(t, x.lists(m, "base", ""), "app/policy.yaml|app||")
	must(t, os.Remove(x.dir+"/base/policy.yaml"))
	x.write(map[string]string{"base/policy.yaml": "broken: [", "base/marker": "new"})
	lab.Eventually(t, "the edit", func() bool { return x.get(m, "base", "marker") == "new" })
	x.expect(m, "base", map[string]string{"policy.yaml": absent, "link": absent})
}

func TestFailureIsNeverAbsence(t *testing.T) {
	m := minion("web01")
	x := start(t, roots, map[string]string{"policy.yaml": "flies: []", "base/f": "f"})
	for _, got := range []string{x.get(m, "base", "f"), x.get(m, "base", "nothing"), x.lists(m, "base", ""), x.envs(m)} {
		fails(t, got, "policy.yaml:1")
	}
	x = start(t, roots, map[string]string{"base/f": "f"})
	equal(t, x.get(m, "base", "f"), "f")
	must(t, os.Rename(x.dir+"/base", x.dir+"/away"))
	if _, err := x.Read(t.Context(), m, "base", "f", 0); err == nil || errors.Is(err, ErrAbsent) {
		t.Errorf("the first read after the root went gave %v", err)
	}
	for _, got := range []string{x.get(m, "base", "f"), x.lists(m, "base", ""), x.envs(m)} {
		fails(t, got, "does not exist")
	}
}

func TestIgnoredFiles(t *testing.T) {
	x := start(t, roots+`file_ignore_glob = ["*.swp"]`+"\n"+`file_ignore_regex = ['/\.svn($|/)']`, map[string]string{
		"base/a/f": "f", "base/a/f.swp": "", "base/.svn/entries": "", "base/.svnrc": "rc",
	})
	x.expect(minion("a"), "base", map[string]string{"a/f.swp": absent, ".svn/entries": absent, ".svnrc": "rc"})
	equal(t, x.lists(minion("a"), "base", ""), ".svnrc a/f|a||")
}

func TestHashType(t *testing.T) {
	x := start(t, roots+"hash_type = 'md5'", map[string]string{"base/f": "abc"})
	if hash, err := x.Hash(t.Context(), minion("a"), "base", "f"); hash != (Hash{"900150983cd24fb0d6963f7d28e17f72", "md5"}) {
		t.Error(hash, err)
	}
}

func TestRootsOverGit(t *testing.T) {
	dir := lab.WriteTree(t, t.TempDir(), map[string]string{"both": "git", "db/key": "secret", "top.sls": "base: {'*': [a], other: [b]}"})
	repo, err := git.PlainInit(dir, false)
	must(t, err)
	work, err := repo.Worktree()
	must(t, err)
	must(t, work.AddWithOptions(&git.AddOptions{All: true}))
	_, err = work.Commit("first", &git.CommitOptions{Author: &object.Signature{Name: "test", When: time.Now()}})
	must(t, err)

	toml := fmt.Sprintf("%sgitfs_remotes = [%q]\n", roots, dir)
	files := map[string]string{"base/both": "roots", "policy.yaml": "files: [{path: '*', allow: '*'}]"}
	x, m := start(t, toml, files), minion("web01")
	x.expect(m, "base", map[string]string{"both": "roots", "db/key": absent, "top.sls": "#!json\n" + `{"base":{"*":["a"]}}` + "\n"})
	equal(t, x.lists(m, "base", ""), "both top.sls|||")
	if all, err := x.ListAll(t.Context(), Files, "base", ""); !slices.Equal(all, []string{"both", "db/key", "top.sls"}) {
		t.Error(all, err)
	}
	start(t, toml+`fileserver_backend = ["git", "roots"]`, files).expect(m, "base", map[string]string{"both": "git"})
}

func TestBadConfigurations(t *testing.T) {
	for want, cfg := range map[string]Config{
		"hash_type":          {OwnConfig: OwnConfig{HashType: "crc32"}},
		"file_ignore_regex":  {OwnConfig: OwnConfig{IgnoreRegex: []string{"("}}},
		"fileserver_backend": {OwnConfig: OwnConfig{Backends: []string{"s3fs"}}},
		"url must start":     {HostConfig: HostConfig{HTTP: []Mount{{URL: "127.0.0.1:1"}}}},
		"prefix":             {HostConfig: HostConfig{HTTP: []Mount{{URL: "http://127.0.0.1:1", Prefix: "a/../b"}}}},
	} {
		if _, err := New(cfg, nil, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
