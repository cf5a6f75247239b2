package migrate

import (
	"testing"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"strait/internal/fileserver"
)

func TestAnImportedGitRemoteServesAsItDidInSalt(t *testing.T) {
	t.Parallel()
	s := newSite(t, `fileserver_backend: [git, roots]
gitfs_base: main
gitfs_remotes:
  - file://ROOT/repo:
    - root: states
    - mountpoint: salt://web
    - saltenv:
      - qa:
        - ref: main
        - mountpoint: salt://trial
`, map[string]string{"repo/states/init.sls": "from git", "repo/notes": "not served", "srv/web/init.sls": "from roots", "srv/motd": "from roots"})
	repo, err := git.PlainInitWithOptions(s.root+"/repo", &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	s.ok(err)
	work, err := repo.Worktree()
	s.ok(err)
	s.ok(work.AddGlob("."))
	_, err = work.Commit("first", &git.CommitOptions{Author: &object.Signature{Name: "test", Email: "test@example.com"}})
	s.ok(err)

	s.run()
	files := s.open().Files()
	for at, want := range map[[2]string]string{
		{"base", "web/init.sls"}: "from git", {"base", "motd"}: "from roots", {"qa", "trial/init.sls"}: "from git",
		{"base", "notes"}: "", {"base", "web/notes"}: "", {"main", "web/init.sls"}: "",
	} {
		if chunk, err := files.Read(t.Context(), fileserver.Minion{ID: "web01"}, at[0], at[1], 0); string(chunk.Data) != want {
			t.Errorf("%s is %q (%v), want %q", at, chunk.Data, err, want)
		}
	}
}
