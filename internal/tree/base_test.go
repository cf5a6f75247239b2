package tree

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/lab"
)

// A sharedMemory is the Memory of several nodes.
type sharedMemory struct {
	mu    sync.Mutex
	names []string
}

func (m *sharedMemory) Names() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.names), nil
}

func (m *sharedMemory) Add(names ...string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.names = append(m.names, names...)
	return nil
}

func wantFault(t *testing.T, err error, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("the fault is %v, want %q", err, want)
	}
}

func TestABranchStaysBaseUntilItIsRenamed(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "first"})
	stale, wip := repo.commit(map[string]string{"f": "stale"}), repo.commit(map[string]string{"f": "wip"})
	good := repo.commit(map[string]string{"f": "good"})
	checkOut := func(branch string, at plumbing.Hash) {
		repo.branch(branch, at)
		must(t, repo.Storer.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, plumbing.NewBranchReferenceName(branch))))
	}
	core, logs := observer.New(zap.WarnLevel)
	memory := &sharedMemory{}
	node := func(cache string) *Git {
		g := openRemotes(t, GitOptions{Cache: cache, Log: zap.New(core), Memory: memory}, "gitfs_remotes = [%q]", repo.dir)
		expect(t, g, map[string]string{"base:f": "good"})
		return g
	}
	cache, lateCache := t.TempDir(), t.TempDir()
	g := node(cache)
	node(lateCache).Close()
	staysGood := func() {
		t.Helper()
		must(t, g.Update(t.Context()))
		expect(t, g, map[string]string{"base:f": "good"})
	}

	checkOut("main", good)
	must(t, repo.Storer.RemoveReference(plumbing.Master))
	staysGood()
	if n := logs.FilterField(zap.String("branch", "main")).Len(); n != 1 {
		t.Errorf("the rename was logged %d times", n)
	}
	checkOut("wip", wip)
	staysGood()
	repo.branch("master", stale)
	staysGood()
	g.Close()
	g = node(cache)
	node(t.TempDir()).Close()
	late := node(lateCache)
	must(t, late.Update(t.Context()))
	expect(t, late, map[string]string{"base:f": "good"})

	must(t, repo.Storer.RemoveReference(plumbing.Main))
	wantFault(t, g.Update(t.Context()), `has lost its branch "main", and no other is clearly its new name; restore it, or set the remote's base`)
	expect(t, g, map[string]string{"base:f": "good"})
}

func TestADetachedHeadAsksForABranch(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "first"})
	at := repo.commit(map[string]string{"f": "second"})
	repo.branch("a", at)
	repo.branch("b", at)
	must(t, repo.Storer.RemoveReference(plumbing.Master))
	must(t, repo.Storer.SetReference(plumbing.NewHashReference(plumbing.HEAD, at)))
	g := openRemotes(t, gitOptions(t), "gitfs_remotes = [%q]", repo.dir)
	if got := fmt.Sprint(current(t, g).Warnings()); !strings.Contains(got, "set the remote's base") {
		t.Errorf("warnings: %s", got)
	}
}

func TestAGitPillarMayNotBlankItsTop(t *testing.T) {
	repo := newRepo(t, map[string]string{"top.sls": "base: {}", "f": "f"})
	repo.branch("main", repo.commit(map[string]string{"f": "main"}))
	must(t, repo.Storer.RemoveReference(plumbing.Master))
	remote, err := ParseRemote(repo.dir)
	must(t, err)
	o := gitOptions(t)
	o.Top = "top.sls"
	g, err := GitPillarConfig{}.OpenGit(o, remote)
	must(t, err)
	defer g.Close()
	expect(t, g, map[string]string{"base:f": "main"})
	repo.branch("main", repo.commit(map[string]string{"top.sls": "\n"}))
	err = g.Update(t.Context())
	wantFault(t, err, "has lost its top.sls")
	if strings.Contains(fmt.Sprint(err), "@master") {
		t.Errorf("the fault names a branch that was never served: %v", err)
	}
	expect(t, g, map[string]string{"base:top.sls": "base: {}"})
}

func TestABlankTopIsALostTop(t *testing.T) {
	for _, blank := range []string{"", " \r\n\t", "\xef\xbb\xbf\n", "\xff\xfe\n\x00"} {
		for _, forStates := range []bool{false, true} {
			dir := t.TempDir()
			write(t, dir, map[string]string{"top.sls": "# on purpose", "f": "f"})
			s := Options{Top: "top.sls", ForStates: forStates}.Watch(map[string][]string{"base": {dir}}, zap.NewNop())
			defer s.Close()
			current(t, s)
			must(t, s.Fault())
			must(t, os.WriteFile(dir+"/top.sls", []byte(blank), 0o644))
			var err error
			lab.Eventually(t, "the fault", func() bool {
				_, err = s.Current()
				return s.Fault() != nil
			})
			wantFault(t, s.Fault(), "has lost its top.sls")
			if served := err == nil; served != forStates || IsTemporary(err) {
				t.Errorf("for states %v, the top %q gives the error %v", forStates, blank, err)
			}
		}
	}
}

func TestALinkToNoContentIsListedOnlyForStates(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, map[string]string{"secret": "s", "base/mask": "-> /dev/null", "base/gone": "-> " + dir + "/gone", "base/out": "-> ../secret"})
	roots := map[string][]string{"base": {dir + "/base"}}
	states, pillar := Options{ForStates: true}.Watch(roots, zap.NewNop()), Watch(roots, zap.NewNop())
	defer states.Close()
	defer pillar.Close()
	var links []string
	for _, entry := range current(t, states).Env("base").Entries() {
		links = append(links, entry.Link)
	}
	if want := []string{dir + "/gone", "/dev/null", ""}; !slices.Equal(links, want) {
		t.Errorf("links: %q, want %q", links, want)
	}
	expect(t, states, map[string]string{"base:mask": "absent", "base:gone": "absent"})
	await(t, states, "base", "out", "outside the roots")
	await(t, pillar, "base", "mask", "outside the roots")
	await(t, pillar, "base", "gone", "outside the roots")
}
