package tree

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"strait/internal/lab"
)

// remotesOf returns a repository as a local remote and as one on the network, each as the start of a table.
func remotesOf(repo *testRepo) []string {
	s, ca := repo.serveHTTPS("", "")
	return []string{fmt.Sprintf("url = %q", repo.dir), fmt.Sprintf(`url = "%s/r.git", ca_certs = %q`, s.URL, ca)}
}

func TestARemoteMayBePinnedToACommit(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "first"})
	pinned := repo.commit(map[string]string{"f": "pinned"}).String()
	repo.commit(map[string]string{"f": "latest"})
	for _, remote := range remotesOf(repo) {
		for _, hash := range []string{pinned, pinned[:7]} {
			g := openRemotes(t, gitOptions(t), "gitfs_remotes = [{%s, base = %q, saltenv = {qa = {ref = %[2]q}}}]", remote, hash)
			expect(t, g, map[string]string{"base:f": "pinned", "qa:f": "pinned", "master:f": "latest"})
			if got := current(t, g).Envs(); !slices.Equal(got, []string{"base", "master", "qa"}) {
				t.Errorf("envs: %q", got)
			}
		}
		for _, keys := range []string{"base = '0123456789abcdef'", fmt.Sprintf("base = %q, ref_types = ['branch']", pinned)} {
			await(t, openRemotes(t, gitOptions(t), "gitfs_remotes = [{%s, %s}]", remote, keys), "base", "f", "no branch, tag or commit")
		}
	}
}

func TestHeadStandsInForAMissingMaster(t *testing.T) {
	repo := newRepo(t, map[string]string{"f": "first"})
	repo.branch("main", repo.commit(map[string]string{"f": "main"}))
	other := repo.commit(map[string]string{"f": "other"})
	must(t, repo.Storer.RemoveReference(plumbing.Master))
	g := openRemotes(t, gitOptions(t), "gitfs_remotes = [%q]", repo.dir) // HEAD names nothing, but there is only one branch
	expect(t, g, map[string]string{"base:f": "main", "main:f": "main"})

	repo.branch("a", other)
	must(t, repo.Storer.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, plumbing.Main)))
	for _, remote := range remotesOf(repo) {
		expect(t, openRemotes(t, gitOptions(t), "gitfs_remotes = [{%s}]", remote), map[string]string{"base:f": "main", "a:f": "other"})
	}
}

func TestExtensionsOfALocalRemote(t *testing.T) {
	for extension, want := range map[string]string{
		"worktreeConfig = true": "content", "preciousObjects = true": "content",
		"objectformat = sha256": "objectFormat = sha256 is not supported", "refstorage = reftable": "refStorage = reftable is not supported",
	} {
		repo := newRepo(t, map[string]string{"f": "content"})
		write(t, repo.dir, map[string]string{".git/config": lab.ReadFile(t, repo.dir, ".git/config") + "[extensions]\n" + extension + "\n"})
		await(t, openRemotes(t, gitOptions(t), "gitfs_remotes = [%q]", repo.dir), "base", "f", want)
	}
}

func TestAMistypedRootOfARemoteFails(t *testing.T) {
	repo := newRepo(t, map[string]string{"salt/f": "f"})
	await(t, openRemotes(t, gitOptions(t), "gitfs_remotes = [{url = %q, root = 'slat'}]", repo.dir), "base", "f", "has no folder slat")
}

func TestWhatGitHoldsOnlyAPointerTo(t *testing.T) {
	repo := newRepo(t, map[string]string{
		"README": "top", "salt/abs": "-> /etc/hostname", "salt/out": "-> ../README", "salt/dangling": "-> nothing",
		"salt/large": lfsPointer + strings.Repeat("0", 64) + "\nsize 12345\n",
	})
	staged, err := repo.Storer.Index()
	must(t, err)
	staged.Entries = append(staged.Entries, &index.Entry{Name: "salt/vendor", Mode: filemode.Submodule, Hash: plumbing.NewHash("12")})
	must(t, repo.Storer.SetIndex(staged))
	repo.commitStaged()

	g := openRemotes(t, gitOptions(t), "gitfs_remotes = [{url = %q, root = 'salt'}]", repo.dir)
	expect(t, g, map[string]string{"base:abs": "absent", "base:dangling": "absent"})
	await(t, g, "base", "out", "outside the remote's root")
	await(t, g, "base", "large", "Git LFS")
	var listed []string
	for _, entry := range current(t, g).Env("base").Entries() {
		listed = append(listed, entry.Path+">"+strings.ReplaceAll(entry.Link, "/..", "")) // go-git commits /etc as /../etc
	}
	if want := []string{"abs>/etc/hostname", "dangling>nothing", "large>", "out>../README"}; !slices.Equal(listed, want) {
		t.Errorf("listed %q, want %q", listed, want)
	}
	if got := current(t, g).Warnings(); len(got) != 1 || !strings.Contains(got[0], "salt/vendor is a submodule") {
		t.Errorf("warnings: %q", got)
	}

	remote, err := ParseRemote(repo.dir)
	must(t, err)
	pillar, err := GitPillarConfig{GitRoot: "salt"}.OpenGit(gitOptions(t), remote)
	must(t, err)
	defer pillar.Close()
	await(t, pillar, "base", "abs", "outside the remote's root") // Salt would read the master's own file
}
