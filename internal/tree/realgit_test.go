//go:build e2e

package tree

import (
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"strait/internal/lab"
)

// Git's own server sends deltas, and only what the client lacks; its
// repositories have packs and packed refs.
func TestFollowingRealGit(t *testing.T) {
	program, dir := lab.Program(t, "git", "git"), t.TempDir()
	git := func(args ...string) {
		lab.Output(t, exec.Command(program, append([]string{"-C", dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...))
	}
	body := strings.Repeat("a line that every version has\n", 20_000)
	commit := func(version string, args ...string) {
		write(t, dir, map[string]string{"big": body + version, "d/small": body[:3000] + version})
		git("add", ".")
		git(append([]string{"commit", "-qm", version}, args...)...)
	}
	git("init", "-qb", "master")
	commit("one")
	git("branch", "team")
	git("tag", "-am", "v1", "v1")
	git("tag", "of-a-blob", "HEAD:big")

	server := httptest.NewServer(&cgi.Handler{Path: program, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	remotes := []*Git{openRemotes(t, gitOptions(t), "gitfs_remotes = [%q]", dir), openRemotes(t, gitOptions(t), "gitfs_remotes = [%q]", server.URL+"/.git")}
	check := func(version string, envs ...string) {
		t.Helper()
		for _, g := range remotes {
			must(t, g.Update(t.Context()))
			expect(t, g, map[string]string{"base:big": body + version, "base:d/small": body[:3000] + version, "v1:big": body + "one"})
			if got := current(t, g).Envs(); !slices.Equal(got, envs) {
				t.Errorf("envs: %q, want %q", got, envs)
			}
		}
	}
	check("one", "base", "team", "v1")
	for i := range 3 {
		commit(fmt.Sprint("version ", i))
		commit(fmt.Sprint("longer version ", i))
		git("gc", "-q")
		check(fmt.Sprint("longer version ", i), "base", "team", "v1")
	}
	commit("rewritten", "--amend")
	git("branch", "-m", "team", "team/x") // a ref's file becomes a folder
	git("reflog", "expire", "--expire=now", "--all")
	git("gc", "-q", "--prune=now")
	check("rewritten", "base", "team/x", "v1")
	git("branch", "-m", "team/x", "team")
	check("rewritten", "base", "team", "v1")
}
