//go:build e2e

package soak

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"strait/internal/lab"
)

// Each tenant has two releases of its trees, which differ in one file's name, and a git remote. The first tenant's roots
// are mounted volumes.
var (
	releases = []string{"blue", "green"}
	roots    = []string{"salt", "pillar"}
)

// highstate keeps a copy of app/ and a file made from the pillar. The other states give its return a real one's size.
const highstate = `app:
  file.recurse: [name: {{ opts.root_dir }}/app, source: salt://app, clean: true]
secret:
  file.managed: [name: {{ opts.root_dir }}/secret, contents: "{{ pillar.get('secret', 'a default') }}"]
{% for n in range(50) %}
state {{ n }}:
  test.succeed_without_changes: [comment: {{ 'done' * 1000 }}]
{% endfor %}
`

// appFiles returns the sorted names in app/ under a release.
func appFiles(release string) []string {
	return []string{"a", "b", "c", "d", "e", "from-git", "only-in-" + release, "z"}
}

func releaseFiles(tenant, release string) map[string]string {
	files := map[string]string{
		"pillar/top.sls":  "base: {'*': [edition, turn, 'hosts.{{ opts.id }}', ignore_missing: true]}",
		"pillar/turn.sls": "turn: {{ grains.get('turn', 0) }}",
		"salt/top.sls":    "base: {'*': [site]}",
		"salt/site.sls":   highstate,
		"salt/archive":    archive(tenant),
		"salt/page":       strings.Repeat("x", 12<<10),
	}
	for _, file := range appFiles(release) {
		files["salt/app/"+file] = file
	}
	delete(files, "salt/app/from-git")
	for _, id := range append(slices.Clone(ids), stockID) {
		files["pillar/hosts/"+id+".sls"] = "secret: " + name{tenant, id}.secret("pillar")
		files["salt/hosts/"+id+"/key"] = name{tenant, id}.secret("key")
	}
	return files
}

func (s *site) writeTrees() {
	for _, tenant := range tenants {
		home := lab.WriteTree(s.t, filepath.Join(s.dir, tenant), map[string]string{"policy.yaml": policy, "formulas/app/from-git": "from-git"})
		for _, release := range releases {
			lab.WriteTree(s.t, filepath.Join(home, release), releaseFiles(tenant, release))
		}
		s.shell(filepath.Join(home, "formulas"), "git init -qb master && git add . && git commit -qm formulas")
	}
	s.shell(filepath.Join(s.dir, tenants[1]), "cp -a blue/* .")
	s.shell(filepath.Join(s.dir, tenants[0]), "mkdir salt pillar && cp -a blue volumes")
	for _, root := range roots {
		s.mount(root)
		s.t.Cleanup(func() { _ = s.unmount(root) }) // a failed run may have left it unmounted
	}
}

func (s *site) shell(dir, script string) {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_AUTHOR_NAME=soak", "GIT_COMMITTER_NAME=soak", "EMAIL=soak@example.com")
	lab.Output(s.t, cmd)
}

func (s *site) mount(root string) {
	home := filepath.Join(s.dir, tenants[0])
	s.check(syscall.Mount(filepath.Join(home, "volumes", root), filepath.Join(home, root), "", syscall.MS_BIND, ""))
}

func (s *site) unmount(root string) error {
	return syscall.Unmount(filepath.Join(s.dir, tenants[0], root), syscall.MNT_DETACH)
}

// deploy changes the first tenant's trees in place, while minions read them.
func (r *run) deploy() fault {
	ways := []string{"rm -rf volumes/%[2]s/* && cp -a %[1]s/%[2]s/. volumes/%[2]s", "rsync -aI --delete %[1]s/%[2]s/ volumes/%[2]s"}
	return fault{name: "deploy in place", sign: "deploys", strike: func() int {
		way, release := ways[r.dice.IntN(len(ways))], releases[r.dice.IntN(len(releases))]
		for _, root := range roots {
			r.shell(filepath.Join(r.dir, tenants[0]), fmt.Sprintf(way, release, root))
		}
		return 1
	}}
}

// breakSource does some harm once all of a tenant's sources are sound, and waits until a node reports one as failing.
func (r *run) breakSource(tenant string, harm func()) int {
	failing := func() int { return r.sum("strait_master_source_failing", tenant) }
	r.await("the sources to be sound", func() bool { return failing() == 0 })
	return r.bite(failing, harm)
}

func (r *run) unmountRoot() fault {
	var root string
	return fault{
		name: "unmount a root", sign: "sources seen to fail",
		strike: func() int {
			root = roots[r.dice.IntN(len(roots))]
			return r.breakSource(tenants[0], func() { r.check(r.unmount(root)) })
		},
		heal: func() { r.mount(root) },
	}
}

func (r *run) renameRoot() fault {
	var root string
	return fault{
		name: "rename a root", sign: "sources seen to fail",
		strike: func() int {
			root = filepath.Join(r.dir, tenants[1], roots[r.dice.IntN(len(roots))])
			return r.breakSource(tenants[1], func() { r.check(os.Rename(root, root+".old")) })
		},
		heal: func() { r.check(os.Rename(root+".old", root)) },
	}
}

// renameBranch takes away the branch that the second tenant's configuration names.
func (r *run) renameBranch() fault {
	rename := func(from, to string) {
		r.shell(filepath.Join(r.dir, tenants[1], "formulas"), "git branch -m "+from+" "+to)
		for _, n := range r.nodes {
			lab.Run(r.t, n.command("runner", "--tenant", tenants[1], "fileserver.update"))
		}
	}
	return fault{
		name: "rename a branch", sign: "sources seen to fail",
		strike: func() int { return r.breakSource(tenants[1], func() { rename("master", "main") }) },
		heal:   func() { rename("main", "master") },
	}
}
