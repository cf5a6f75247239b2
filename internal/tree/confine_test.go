package tree

import (
	"bytes"
	"compress/zlib"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"

	"strait/internal/egress"
)

// openConfined opens one remote, given as pairs of keys and values, that may reach the listed addresses.
func openConfined(t *testing.T, o GitOptions, reach []string, pairs ...string) (*Git, error) {
	table := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		table[pairs[i]] = pairs[i+1]
	}
	remote, err := ParseRemote(table)
	must(t, err)
	list, err := egress.Parse(reach...)
	must(t, err)
	g, err := GitConfig{Remotes: []Remote{remote.Confined(list)}}.Open(o)
	if err == nil {
		t.Cleanup(g.Close)
	}
	return g, err
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestAConfinedRemoteIsFetchedOnlyWhereEgressAllows(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "one"})
	web, ca := repo.serveHTTPS("deploy", "hunter2")
	host, _ := newKey(t, "")
	client, key := newKey(t, "")
	shell := repo.serveSSH(host, client)
	for address, remote := range map[string][]string{
		web.Listener.Addr().String(): {"url", web.URL + "/r.git", "user", "deploy", "password", "hunter2", "ca_certs", textOf(t, ca)},
		shell:                        {"url", "ssh://git@" + shell + "/r.git", "privkey", textOf(t, key), "known_hosts", textOf(t, knownHostsFile(t, shell, host))},
	} {
		g, err := openConfined(t, gitOptions(t), []string{address}, remote...)
		must(t, err)
		expect(t, g, map[string]string{"base:f": "one"})
		for _, reach := range [][]string{nil, {"127.0.0.1:1"}} {
			g, err := openConfined(t, gitOptions(t), reach, remote...)
			must(t, err)
			if err := g.Update(t.Context()); err == nil || !strings.Contains(SafeText(err), egress.ErrRefused.Error()) {
				t.Errorf("%s with egress %q: %v", remote[1], reach, err)
			}
		}
	}
}

func TestARedirectIsHeldToEgress(t *testing.T) {
	var reached atomic.Int32
	behind := listen(t, func(net.Conn) { reached.Add(1) })
	front := httptest.NewServer(http.RedirectHandler("http://"+behind+"/r.git/info/refs?service=git-upload-pack", http.StatusFound))
	defer front.Close()
	for want, reach := range [][]string{{front.Listener.Addr().String()}, {front.Listener.Addr().String(), behind}} {
		g, err := openConfined(t, gitOptions(t), reach, "url", front.URL+"/r.git")
		must(t, err)
		if err := g.Update(t.Context()); err == nil || min(int(reached.Load()), 1) != want {
			t.Errorf("with egress %q: %d connections, and %v", reach, reached.Load(), err)
		}
	}
}

func TestAConfinedRemoteUsesNothingOfTheHosts(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "one"})
	host, _ := newKey(t, "")
	_, key := newKey(t, "")
	const shell = "ssh://git@127.0.0.1:1/r.git"
	hosts := knownHostsFile(t, "127.0.0.1:1", host)
	for _, c := range [][]string{
		{"only the host can name a path", "url", repo.dir},
		{"only the host can name a path", "url", "file://" + repo.dir},
		{"only the host can name a path", "url", "FILE://" + repo.dir},
		{"only the host can name a path", "url", "states.git"},
		{"only the host can name a path", "url", "git://127.0.0.1:1/r.git"},
		{"only the host can give a remote a proxy", "url", "https://127.0.0.1:1/r.git", "proxy", "http://127.0.0.1:1"},
		{"ca_certs must be", "url", "https://127.0.0.1:1/r.git", "ca_certs", key},
		{"at least 10s", "url", "https://127.0.0.1:1/r.git", "update_interval", "1s"},
		{"privkey must be", "url", shell, "privkey", key, "known_hosts", textOf(t, hosts)},
		{"known_hosts must be", "url", shell, "privkey", textOf(t, key), "known_hosts", hosts},
		{"needs known_hosts", "url", shell, "privkey", textOf(t, key)},
		{"needs privkey", "url", shell, "known_hosts", textOf(t, hosts)},
	} {
		if _, err := openConfined(t, gitOptions(t), nil, c[1:]...); err == nil || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("%q: got %v, want %s", c[1:3], err, c[0])
		}
	}
}

func TestEndlessRefsAreCutOff(t *testing.T) {
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	ref := strings.Repeat("1", 40) + " refs/heads/"
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err := fmt.Fprint(w, line("# service=git-upload-pack\n"), "0000", line(ref+"a\x00ofs-delta\n"))
		for more := line(ref + strings.Repeat("a", 60_000) + "\n"); err == nil; {
			_, err = fmt.Fprint(w, more)
		}
	}))
	defer server.Close()
	g, err := openConfined(t, gitOptions(t), []string{server.Listener.Addr().String()}, "url", server.URL+"/r.git")
	must(t, err)
	if err := g.Update(t.Context()); err == nil || !strings.Contains(err.Error(), errTooManyRefs.Error()) {
		t.Error(err)
	}
}

func TestAPackIsLookedOverBeforeItIsIndexed(t *testing.T) {
	deltaOf := func(size uint64) *bytes.Buffer {
		delta := binary.AppendUvarint([]byte{1}, size)
		pack := bytes.NewBufferString("PACK\x00\x00\x00\x02\x00\x00\x00\x01")
		pack.WriteByte(byte(plumbing.REFDeltaObject)<<4 | byte(len(delta)))
		pack.Write(plumbing.ZeroHash[:])
		z := zlib.NewWriter(pack)
		_, err := z.Write(delta)
		must(t, errors.Join(err, z.Close()))
		return pack
	}
	must(t, checkPack(deltaOf(maxObjectSize)))
	if err := checkPack(deltaOf(maxObjectSize + 1)); !errors.Is(err, errObjectTooLarge) {
		t.Error(err)
	}
	if err := checkPack(strings.NewReader("PACK\x00\x00\x00\x02\x7f\x00\x00\x00")); !errors.Is(err, errTooManyObjects) {
		t.Error(err)
	}
}

func noise(size int) string {
	data := make([]byte, size)
	rand.Read(data)
	return string(data)
}

func TestPacksAreCompactedWhileTheyServe(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "0", "kept": "kept"})
	server, ca := repo.serveHTTPS("deploy", "hunter2")
	o, remote := gitOptions(t), `gitfs_remotes = [{url = "%s/r.git", user = "deploy", password = "hunter2", ca_certs = %q}]`
	g, other := openRemotes(t, o, remote, server.URL, ca), openRemotes(t, o, remote, server.URL, ca)
	g.mirrors[0].compactAt = 3
	must(t, other.Update(t.Context()))
	var packs []int
	for i := range 4 {
		repo.commit(map[string]string{"f": fmt.Sprint(i + 1)})
		must(t, g.Update(t.Context()))
		expect(t, g, map[string]string{"base:f": fmt.Sprint(i + 1)})
		packs = append(packs, len(packsIn(g.mirrors[0].dir)))
	}
	if fmt.Sprint(packs) != "[2 3 1 2]" {
		t.Errorf("the copy had %v packs", packs)
	}
	expect(t, other, map[string]string{"base:f": "0", "base:kept": "kept"}) // whose pack has gone
}

func TestCopiesStayWithinTheirLimit(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "small"})
	first, err := repo.Head()
	must(t, err)
	server, ca := repo.serveHTTPS("deploy", "hunter2")
	o := gitOptions(t)
	o.Copies = &Copies{Caches: []string{o.Cache}, Max: 400 << 10}
	open := func(name string) *Git {
		g, err := openConfined(t, o, []string{server.Listener.Addr().String()},
			"url", server.URL+"/"+name, "user", "deploy", "password", "hunter2", "ca_certs", textOf(t, ca))
		must(t, err)
		return g
	}
	rewrite := func(content string) {
		work, err := repo.Worktree()
		must(t, err)
		must(t, work.Reset(&git.ResetOptions{Commit: first.Hash(), Mode: git.HardReset}))
		repo.commit(map[string]string{"f": content})
	}
	g, fits := open("r.git"), noise(200<<10)
	rewrite(fits)
	must(t, g.Update(t.Context()))

	rewrite(noise(500 << 10))
	if err := g.Update(t.Context()); err == nil || !strings.Contains(SafeText(err), "max_git_bytes") {
		t.Errorf("a repository that is too large: %v", err)
	}
	expect(t, g, map[string]string{"base:f": fits})

	fits = noise(200 << 10) // but not beside the history that it replaces
	rewrite(fits)
	must(t, g.Update(t.Context()))
	expect(t, g, map[string]string{"base:f": fits})

	moved := open("moved.git")
	if err := moved.Update(t.Context()); err == nil {
		t.Error("a second copy passed the limit")
	}
	g.Close()
	must(t, moved.Update(t.Context()))

	rewrite(strings.Repeat("0", 1<<20))
	must(t, moved.Update(t.Context()))
	if got := read(moved, "base", "f"); !strings.Contains(got, "max_git_bytes") {
		t.Errorf("a file that is too large once it is unpacked: %.80s", got)
	}
	if size := o.Copies.Size(); size == 0 || size > int64(o.Copies.Max) {
		t.Errorf("the copies take %d bytes", size)
	}
}
