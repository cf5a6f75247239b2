//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"strait/internal/lab"
)

func TestAStockMinionKeepsWhatAFailingSourceGaveIt(t *testing.T) {
	master := newStrait(t, `[tenant.acme]
default = true
auto_accept = true
file_roots = {base = ["salt"]}
pillar_roots = {base = ["pillar"]}
gitfs_remotes = [{url = "repo", base = "master"}]
`, map[string]string{
		"salt/site.sls": `
{{ opts.root_dir }}/site:
  file.recurse: [{source: 'salt://files'}, {clean: true}, {keep_symlinks: true}]
{{ opts.root_dir }}/users:
  file.managed: [{contents: "users={{ pillar.get('users', '') }}"}]
`,
		"salt/top.sls": "base: {'*': [site]}", "salt/files/local": "local", "repo/files/remote": "remote",
		"pillar/top.sls": "base: {'*': [users]}", "pillar/users.sls": "users: alice,bob",
	})
	git := func(args ...string) {
		common := []string{"-C", master.Dir + "/repo", "-c", "user.name=test", "-c", "user.email=test@example.com"}
		lab.Output(t, exec.Command(lab.Program(t, "git", "git"), append(common, args...)...))
	}
	const linkText = "/etc/no-such-file"
	if err := os.Symlink(linkText, master.Dir+"/repo/files/link"); err != nil {
		t.Fatal(err)
	}
	git("init", "-qb", "master")
	git("add", ".")
	git("commit", "-qm", "first")
	master.start()
	minion := lab.NewMinion(t, lab.MinionOptions{Release: lab.Latest, ID: "web01", Master: master.Addr})
	apply := func(wantSuccess bool) {
		t.Helper()
		if result := minion.Call("--retcode-passthrough", "state.apply", "site"); (result.Code == 0) != wantSuccess {
			t.Fatalf("state.apply exited %d: %s%s", result.Code, result.Stdout, result.Stderr)
		}
		link, _ := os.Readlink(filepath.Join(minion.Dir, "site/link"))
		if got := lab.ReadFile(t, minion.Dir, "site/remote") + " " + lab.ReadFile(t, minion.Dir, "users"); got != "remote users=alice,bob\n" || link != linkText {
			t.Fatalf("the minion has %q, and a link to %q", got, link)
		}
	}
	apply(true)

	git("branch", "-m", "master", "main")
	if result := master.run("runner", "fileserver.update"); result.Code == 0 {
		t.Errorf("the update succeeded: %s", result.Stdout)
	}
	apply(true)
	if check := master.run("check"); strings.Contains(check.Stderr, "top.sls") {
		t.Errorf("check blames the top file for the remote's fault: %s", check.Stderr)
	}

	if err := os.Remove(master.Dir + "/pillar/top.sls"); err != nil {
		t.Fatal(err)
	}
	apply(false)
	check, diagnosis := master.run("check"), master.must("diagnose", "web01")
	for _, cause := range []string{`no branch, tag or commit "master"`, "has lost its top.sls"} {
		if check.Code != 1 || !strings.Contains(check.Stderr, cause) || !strings.Contains(diagnosis, cause) {
			t.Errorf("want %q; check exited %d with %s\ndiagnose gave %s", cause, check.Code, check.Stderr, diagnosis)
		}
	}
}

func TestAStockMinionCopiesDeadLinksAndIsToldOfAFailingRoot(t *testing.T) {
	for _, release := range []string{"3005.1", lab.Latest} {
		master := startStrait(t, "[tenant.acme]\ndefault = true\nauto_accept = true\nfile_roots = {base = ['salt']}", map[string]string{
			"salt/site.sls": `{{ opts.root_dir }}/site:
  file.recurse: [{source: 'salt://files'}, {clean: true}, {keep_symlinks: true}, {force_symlinks: true}]`,
			"salt/files/f": "f",
		})
		for name, text := range map[string]string{"mask": "/dev/null", "gone": "/no/such/file"} {
			if err := os.Symlink(text, master.Dir+"/salt/files/"+name); err != nil {
				t.Fatal(err)
			}
		}
		minion := lab.NewMinion(t, lab.MinionOptions{Release: release, ID: "web01", Master: master.Addr})
		apply := func(want string) {
			t.Helper()
			result := minion.Call("--retcode-passthrough", "state.apply", "site")
			mask, _ := os.Readlink(minion.Dir + "/site/mask")
			gone, _ := os.Readlink(minion.Dir + "/site/gone")
			output := result.Stdout + result.Stderr
			if (result.Code == 0) != (want == "") || !strings.Contains(output, want) || mask != "/dev/null" || gone != "/no/such/file" {
				t.Fatalf("%s exited %d, with links to %q and %q: %s", release, result.Code, mask, gone, output)
			}
		}
		apply("")
		if err := os.Rename(master.Dir+"/salt", master.Dir+"/unmounted"); err != nil {
			t.Fatal(err)
		}
		apply(map[string]string{"3005.1": "Nonce verification error", lab.Latest: "files failed; see master"}[release])
	}
}
