package tree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/config"
)

var quiet = log.New(io.Discard, "", 0)

func loadGit(t *testing.T, o GitOptions, toml string, a ...any) (*Git, error) {
	dir := write(t, t.TempDir(), map[string]string{"c.toml": fmt.Sprintf(toml, a...)})
	var cfg GitConfig
	if _, err := config.Load(dir+"/c.toml", &cfg); err != nil {
		return nil, err
	}
	g, err := cfg.Open(o)
	if err == nil {
		t.Cleanup(g.Close)
	}
	return g, err
}

func gitOptions(t *testing.T) GitOptions { return GitOptions{Cache: t.TempDir(), Log: zap.NewNop()} }

func openRemotes(t *testing.T, o GitOptions, toml string, a ...any) *Git {
	t.Helper()
	g, err := loadGit(t, o, toml, a...)
	must(t, err)
	return g
}

func TestEachTransportFollowsBranchesAndTags(t *testing.T) {
	t.Setenv("PATH", "") // no git program
	large := strings.Repeat("0123456789", smallBlob/5)
	for name, remote := range map[string]func(*testing.T, *testRepo) string{
		"path": func(_ *testing.T, r *testRepo) string { return fmt.Sprintf("%q", r.dir) },
		"file": func(_ *testing.T, r *testRepo) string { return fmt.Sprintf(`"file://%s/.git"`, r.dir) },
		"https": func(_ *testing.T, r *testRepo) string {
			s, ca := r.serveHTTPS("deploy", "hunter2")
			return fmt.Sprintf(`{url = "%s/r.git", user = "deploy", password = "hunter2", ca_certs = %q}`, s.URL, ca)
		},
		"ssh": func(t *testing.T, r *testRepo) string {
			host, _ := newKey(t, "")
			client, file := newKey(t, "")
			address := r.serveSSH(host, client)
			return fmt.Sprintf(`{url = "ssh://git@%s/r.git", privkey = %q, known_hosts = %q}`, address, file, knownHostsFile(t, address, host))
		},
	} {
		t.Run(name, func(t *testing.T) {
			repo := newRepo(t, map[string]string{"still": "still", "sub/large": large})
			one := repo.commit(map[string]string{"sub/f": "one"})
			repo.branch("feature/x", one)
			_, err := repo.CreateTag("v1", one, &git.CreateTagOptions{Tagger: author, Message: "v1"})
			must(t, err)
			repo.commit(map[string]string{"sub/f": "two"})

			g := openRemotes(t, gitOptions(t), "gitfs_remotes = [%s]", remote(t, repo))
			expect(t, g, map[string]string{"base:sub/f": "two", "feature/x:sub/f": "one", "v1:sub/f": "one", "master:sub/f": "absent", "base:sub/large": large})
			before := current(t, g)
			must(t, g.Update(t.Context()))
			if current(t, g) != before {
				t.Error("a fetch that brought nothing gave a new snapshot")
			}

			repo.commit(map[string]string{"sub/f": "three"})
			must(t, repo.Storer.RemoveReference(plumbing.NewBranchReferenceName("feature/x")))
			must(t, g.Update(t.Context()))
			expect(t, g, map[string]string{"base:sub/f": "three", "base:sub/large": large})
			if got := current(t, g).Envs(); !slices.Equal(got, []string{"base", "v1"}) {
				t.Errorf("envs: %q", got)
			}
			was, _ := before.Env("base").Lookup("still")
			if now, _ := current(t, g).Env("base").Lookup("still"); now != was {
				t.Error("an unchanged file has a new identity")
			}

			repo.branch("master", one) // a forced push
			must(t, g.Update(t.Context()))
			expect(t, g, map[string]string{"base:sub/f": "one"})
		})
	}
}

func TestRemoteSettings(t *testing.T) {
	repo := newRepo(t, map[string]string{
		"README": "top", "salt/d/f": "master", "salt/link": "-> d/f", "salt/folder": "-> ./d", "salt/out": "-> ../README", "salt/abs": "-> /etc/hostname",
	})
	first, _ := repo.Head()
	repo.branch("dev", repo.commit(map[string]string{"salt/d/f": "dev"}))
	repo.branch("master", first.Hash())
	repo.branch(AnyEnv, first.Hash())
	other := newRepo(t, map[string]string{"README": "other", "extra": "extra"})

	for settings, want := range map[string]map[string]string{
		`gitfs_remotes = [%q, %q]`: {"base:README": "top", "base:extra": "extra", "dev:extra": "absent", "base:salt/out": "top", "any:README": "absent"},
		`gitfs_remotes = [{url = %q, root = "salt/", mountpoint = "salt://a/b"}, %q]`: {
			"base:a/b/d/f": "master", "base:a/b/link": "master", "base:a/b/folder/f": "master", "base:a/b/abs": "absent", "base:README": "other",
		},
		"gitfs_root = 'salt'\ngitfs_remotes = [{%q = [{base = 'dev'}]}, {url = %q, root = ''}]": {"base:d/f": "dev", "master:d/f": "master", "base:extra": "extra"},
		`gitfs_remotes = [%q, {url = %q, all_saltenvs = "master"}]`:                             {"dev:extra": "extra", "any:extra": "extra", "dev:README": "top"},
		"gitfs_saltenv_blacklist = ['d.v']\ngitfs_remotes = [%q, %q]":                           {"dev:README": "absent", "base:README": "top"},
		"gitfs_saltenv_whitelist = ['d*']\ngitfs_remotes = [%q, %q]":                            {"dev:README": "top", "base:README": "absent"},
		"gitfs_saltenv_whitelist = ['d*']\ngitfs_fallback = 'master'\ngitfs_remotes = [%q, %q]": {
			"dev:extra": "extra", "demo:README": "top", "base:README": "absent", "any:README": "absent", AnyEnv + ":README": "absent",
		},
		`gitfs_remotes = [{url = %q, fallback = "master"}, {url = %q, all_saltenvs = "master", saltenv_blacklist = ["dev", "qa"]}]`: {
			"dev:extra": "absent", "dev:README": "top", "qa:extra": "absent", "qa:README": "top", "any:extra": "extra",
		},
		"gitfs_ref_types = ['tag']\ngitfs_remotes = [%q, %q]": {"base:README": "absent"},
		`gitfs_remotes = [{url = %q, disable_saltenv_mapping = true, saltenv = {qa = {ref = "dev", root = "salt"}}}, %q]`: {
			"qa:d/f": "dev", "dev:README": "absent", "base:README": "top",
		},
	} {
		t.Run(settings, func(t *testing.T) { expect(t, openRemotes(t, gitOptions(t), settings, repo.dir, other.dir), want) })
	}

	t.Run("pillar", func(t *testing.T) {
		open := func(text string) *Git {
			remote, err := ParseRemote(text + " " + repo.dir)
			must(t, err)
			g, err := GitPillarConfig{GitRoot: "salt"}.OpenGit(gitOptions(t), remote)
			must(t, err)
			t.Cleanup(g.Close)
			return g
		}
		expect(t, open("master"), map[string]string{"base:d/f": "master", "dev:d/f": "absent"})
		expect(t, open("dev"), map[string]string{"dev:d/f": "dev", "base:d/f": "absent"})
		expect(t, open(AnyEnv), map[string]string{"dev:d/f": "dev", "base:d/f": "master"})
		if got := read(open("nope"), "nope", "d/f"); !strings.Contains(got, `no branch, tag or commit "nope"`) {
			t.Errorf("a missing branch gave %q", got)
		}
	})
}

func TestTheTimerFetches(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "one"})
	g := openRemotes(t, gitOptions(t), "gitfs_update_interval = '20ms'\ngitfs_remotes = [%q]", repo.dir)
	await(t, g, "base", "f", "one")
	repo.commit(map[string]string{"f": "two"})
	await(t, g, "base", "f", "two")
}

func TestARemoteThatIsDown(t *testing.T) {
	s, ca := newRepo(t, map[string]string{"f": "kept"}).serveHTTPS("", "")
	o := gitOptions(t)
	open := func(o GitOptions) *Git {
		return openRemotes(t, o, "gitfs_ca_certs = %q\ngitfs_remotes = [%q]", ca, s.URL)
	}
	g := open(o)
	expect(t, g, map[string]string{"base:f": "kept"})
	s.Close()
	if g.Fault() != nil || g.Update(t.Context()) == nil || g.Fault() == nil {
		t.Error("the update of a remote that is down succeeded")
	}
	expect(t, g, map[string]string{"base:f": "kept"})
	g.Close()
	expect(t, open(o), map[string]string{"base:f": "kept"})
	if _, err := open(gitOptions(t)).Current(); err == nil {
		t.Error("a remote that was never fetched was taken for empty")
	}
}

func TestCredentialsAreChecked(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "content"})
	s, ca := repo.serveHTTPS("deploy", "right-secret")
	https := strings.TrimPrefix(s.URL, "https://")
	host, _ := newKey(t, "")
	client, clientFile := newKey(t, "phrase-secret")
	stranger, strangerFile := newKey(t, "")
	address := repo.serveSSH(host, client)
	ssh := func(key, passphrase, hosts string) string {
		return fmt.Sprintf(`url = "ssh://git@%s/r", privkey = %q, passphrase = %q, known_hosts = %q`, address, key, passphrase, hosts)
	}
	known := knownHostsFile(t, address, host)

	for remote, want := range map[string]string{
		fmt.Sprintf(`url = "https://deploy:right-secret@%s", ca_certs = %q`, https, ca):  "content",
		fmt.Sprintf(`url = "https://deploy:right-secret@%s", ssl_verify = false`, https): "content",
		fmt.Sprintf(`url = "https://deploy:right-secret@%s"`, https):                     "certificate",
		fmt.Sprintf(`url = "https://deploy:wrong-secret@%s", ca_certs = %q`, https, ca):  "authentication required",
		fmt.Sprintf(`url = "https://token-secret@%s", ca_certs = %q`, https, ca):         "authentication required",

		ssh(clientFile, "phrase-secret", known):                                "content",
		ssh(strangerFile, "", known):                                           "unable to authenticate",
		ssh(clientFile, "phrase-secret", knownHostsFile(t, address, stranger)): "key mismatch",
		ssh(strangerFile, "", knownHostsFile(t, "127.0.0.1:1", host)):          "key is unknown",
	} {
		core, logs := observer.New(zap.DebugLevel)
		o := GitOptions{Cache: t.TempDir(), Log: zap.New(core)}
		got := read(openRemotes(t, o, "gitfs_remotes = [{%s}]", remote), "base", "f")
		if !strings.Contains(got, want) {
			t.Errorf("%s: %q, want %q", remote, got, want)
		}
		for _, entry := range logs.All() {
			got += fmt.Sprint(entry.ContextMap())
		}
		if strings.Contains(got, "-secret") {
			t.Errorf("a secret shows in %s", got)
		}
	}
}

func TestCloseEndsAFetchFromASilentServer(t *testing.T) {
	connected := make(chan bool, 2)
	address := listen(t, func(conn net.Conn) {
		_, _ = conn.Read(make([]byte, 1))
		connected <- true
		_, _ = io.Copy(io.Discard, conn)
	})
	key, file := newKey(t, "")
	g := openRemotes(t, gitOptions(t), `gitfs_remotes = ["http://%s/r", {url = "ssh://%[1]s/r", privkey = %q, known_hosts = %q}]`,
		address, file, knownHostsFile(t, address, key))
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := g.Update(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
	<-connected
	<-connected
	g.Close()
}

// CVE-2023-20898.
func TestCVE202320898RemotesAndRefsNeverShareACopy(t *testing.T) {
	a, b := newRepo(t, map[string]string{"f": "a"}), newRepo(t, map[string]string{"f": "b"})
	a.branch("x/y", a.commit(map[string]string{"f": "slash"}))
	a.branch("x_y", a.commit(map[string]string{"f": "underscore"}))
	o := gitOptions(t)
	g := openRemotes(t, o, `gitfs_remotes = [{url = %q, mountpoint = "a"}, {url = %q, mountpoint = "b"}]`, a.dir, b.dir)
	expect(t, g, map[string]string{"base:b/f": "b", "x/y:a/f": "slash", "x_y:a/f": "underscore", "x/y:b/f": "absent"})
}

func TestCVE202522240AnEnvironmentNamesNoPath(t *testing.T) {
	o := gitOptions(t)
	write(t, o.Cache, map[string]string{"victim/f": "here"})
	g := openRemotes(t, o, "gitfs_remotes = [%q]", newRepo(t, map[string]string{"f": "f"}).dir)
	expect(t, g, map[string]string{"../victim:f": "absent", o.Cache + "/victim:f": "absent", "HEAD:f": "absent", "refs/heads/master:f": "absent"})
	if entries, _ := os.ReadDir(o.Cache); len(entries) != 2 {
		t.Errorf("the cache holds %v", entries)
	}
}

func TestBadRemotes(t *testing.T) {
	for remote, want := range map[string]string{
		`7`:                                       "a URL or a table",
		`{root = "salt"}`:                         "needs a url",
		`{url = "x", mountpiont = "a"}`:           `did you mean "mountpoint"`,
		`{url = "x", password = 12345}`:           "password: must be a string",
		`{url = "x", ref_types = ["branches"]}`:   "not branch, tag or sha",
		`"http://me:a-secret@127.0.0.1:1/r"`:      "insecure_auth",
		`"http://a-secret@127.0.0.1:1/r"`:         "may be a token",
		`"https://me:a-secret@127.0.0.1:port/r"`:  "cannot be read",
		`"ftp://127.0.0.1:1/r"`:                   "not supported",
		`{url = "x", saltenv = {a = {rot = ""}}}`: "write it as",
	} {
		_, err := loadGit(t, gitOptions(t), "gitfs_remotes = [%s]", remote)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "a-secret") {
			t.Errorf("%s: %v, want %q", remote, err, want)
		}
	}
}

func TestEveryURLOfARepositoryHasOneName(t *testing.T) {
	for _, url := range []string{"git@Example.com:org/repo.git", "ssh://git@example.com:2222/org/repo", "https://me:pw@example.com/org/repo.git/"} {
		if e, err := newEndpoint(url, settings{}, "/etc"); err != nil || e.name != "example.com/org/repo" {
			t.Errorf("%s: %+v, %v", url, e, err)
		}
	}
}
