//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"strait/internal/lab"
)

// lookAround is a pillar that reports which of the master's files it can see, and what git and its own root hold.
const lookAround = `#!py
import os
def run():
    host = __opts__["host_dir"]
    paths = ["master.toml", "data/strait.db", "data/master.sock", "globex/top.sls", "current/top.sls"]
    return {
        "seen": [path for path in paths if os.path.exists(f"{host}/{path}")],
        "git": [__salt__["site.version"](), __salt__["cp.get_file_str"]("salt://motd")],
        "release": open(f"{host}/current/release").read(),
    }
`

func TestASandboxSeesItsOwnTreesAsTheyChange(t *testing.T) {
	t.Parallel()
	files := map[string]string{"globex/top.sls": "base: {}"}
	for _, release := range []string{"1", "2", "greedy"} {
		files[release+"/top.sls"], files[release+"/look.sls"], files[release+"/release"] = "base: {'*': [look]}", lookAround, release
	}
	s := newStrait(t, "", files)
	commit := func(version string) {
		s.write(map[string]string{"repo/_modules/site.py": "def version(): return " + version, "repo/motd": "motd " + version})
		git := exec.Command("sh", "-ec", "git init -qb master; git add .; git -c user.name=test -c user.email=test@example.com commit -qm change")
		git.Dir = s.Dir + "/repo"
		lab.Output(t, git)
	}
	deploy := func(release string) {
		if err := errors.Join(os.Symlink(release, s.Dir+"/next"), os.Rename(s.Dir+"/next", s.Dir+"/current")); err != nil {
			t.Fatal(err)
		}
	}
	// A link that one tenant can make must not keep another's sandbox from starting.
	if err := os.Symlink("../current", s.Dir+"/globex/extmods"); err != nil {
		t.Fatal(err)
	}
	commit("1")
	deploy("1")
	s.configure(fmt.Sprintf(`salt_python = %q
[tenant.acme]
python = "sandbox"
pillar_roots.base = ["current"]
gitfs_remotes = ["file://%[2]s/repo"]
gitfs_update_interval = 1
salt_options.host_dir = %[2]q
[tenant.globex]
pillar_roots.base = ["globex"]
extension_modules = "globex/extmods"
[tenant.greedy]
python = "sandbox"
pillar_roots.base = ["greedy"]
module_dirs = ["globex/.."]
`, lab.Salt(t, lab.Latest, "python").Path, s.Dir))
	s.start()

	pillar := func(tenant string) lab.Result { return s.run("pillar", "--tenant", tenant, "web01") }
	has := func(text string) func() bool {
		return func() bool { return strings.Contains(strings.Join(strings.Fields(pillar("acme").Stdout), ""), text) }
	}
	if !has(`{"seen":["current/top.sls"],"git":[1,"motd1"],"release":"1"}`)() {
		t.Fatalf("got %+v", pillar("acme"))
	}
	deploy("2")
	s.Until("serve the new release", has(`"release":"2"`))
	commit("2")
	s.Until("load the new commit's module", has(`"git":[2,"motd2"]`))

	if result := pillar("greedy"); result.Code == 0 || !strings.Contains(result.Stdout+result.Stderr, "which a sandbox must not read") {
		t.Errorf("a root that holds the master's files gave %+v", result)
	}
}
