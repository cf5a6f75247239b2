package master

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"strait/internal/fileserver"
	"strait/internal/lab"
	"strait/internal/pillar"
	"strait/internal/value"
)

const usersTop = "base: {'*': [users]}"

// listed returns the files of an environment, or "failed: " and the cause.
func (r *rig) listed(env string) string {
	paths, err := r.acme().Files().List(r.t.Context(), fileserver.Minion{ID: "web01"}, fileserver.Files, env, "")
	if err != nil {
		return "failed: " + err.Error()
	}
	return strings.Join(paths, " ")
}

// compiled returns the pillar of web01, or "failed: " and the cause.
func (r *rig) compiled(env string) string {
	result, err := r.handle().Pillar.Compile(r.t.Context(), "web01", &value.Map{}, pillar.Query{PillarEnv: env})
	if err != nil {
		return "failed: " + err.Error()
	}
	return result.Data.String()
}

// awaitAnswer waits until get gives want, or a failure that holds what follows "failed: " in want. Meanwhile it may give
// only other failures, or the last good answer.
func awaitAnswer(t *testing.T, get func() string, lastGood, want string) {
	t.Helper()
	cause, wantFailure := strings.CutPrefix(want, "failed: ")
	var got string
	for deadline := time.Now().Add(lab.Timeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		got = get()
		failed := strings.HasPrefix(got, "failed: ")
		if got == want || wantFailure && failed && strings.Contains(got, cause) {
			return
		} else if !failed && got != lastGood {
			break
		}
	}
	t.Fatalf("got %q, want %q", got, want)
}

// unmount leaves of a folder what an unmounted volume does.
func (r *rig) unmount(dir string) {
	check(r.t, os.Rename(filepath.Join(r.dir, dir), filepath.Join(r.dir, "volume")))
	r.write(dir+"/.keep", "")
}

func (r *rig) mount(dir string) {
	check(r.t, os.RemoveAll(filepath.Join(r.dir, dir)))
	check(r.t, os.Rename(filepath.Join(r.dir, "volume"), filepath.Join(r.dir, dir)))
}

func TestAMistypedRootFails(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"file_roots = {base = ['salt', 'formulsa']}\npillar_roots = {base = ['pilar']}", map[string]string{"salt/a": "", "pillar/top.sls": ""})
	m := r.signedIn("web01", 3)
	if got := m.pillar(); !got.Has("_errors") {
		t.Fatalf("the pillar is %s", got)
	}
	m.wantNotice(filesFailedNotice, "_file_list", "saltenv", "base")
	r.wantFault("files", "formulsa does not exist")
	r.wantFault("pillar", "pilar does not exist")
}

func TestARootThatLosesItsContentFailsUntilThatIsAllowed(t *testing.T) {
	files := map[string]string{
		"salt/a": "", "formulas/b": "", "envs/dev/c": "", "envs/qa/d": "", "tree/hosts/web01/key": "k",
		"pillar/top.sls": usersTop, "pillar/users.sls": "users: [alice]", "penvs/dev/top.sls": "dev: {'*': [u]}", "penvs/dev/u.sls": "u: 1",
	}
	const settings = openTenant + `file_roots = {base = ['salt', 'formulas'], __env__ = ['envs/__env__']}
pillar_roots = {base = ['pillar'], __env__ = ['penvs/__env__']}
ext_pillar = [{file_tree = {root_dir = 'tree'}}]`
	const whole = "{'users': ['alice'], 'key': 'k'}"
	type loss struct {
		part, env, root, cause, before, after string
		lose                                  string // a name to move away, if the root is not unmounted
	}
	lab.Together(t, map[string]loss{
		"a file root":             {"files", "base", "formulas", "formulas had files and is empty", "a b", ".keep a", ""},
		"an environment's folder": {"files", "dev", "envs/dev", "envs/dev had files and has vanished", "c", "", "envs/dev"},
		"a pillar root":           {"pillar", "", "pillar", "pillar had files and is empty", whole, "{'key': 'k'}", ""},
		"a pillar's top file":     {"pillar", "", "pillar", "pillar has lost its top.sls", whole, "{'key': 'k'}", "pillar/top.sls"},
		"a pillarenv's folder":    {"pillar", "dev", "penvs/dev", "penvs/dev had files and has vanished", "{'u': 1, 'key': 'k'}", "{'key': 'k'}", "penvs/dev"},
		"a file_tree":             {"pillar", "", "tree", "tree had files and is empty", whole, "{'users': ['alice']}", ""},
	}, func(t *testing.T, c loss) {
		r := newRig(t, settings, files)
		get := func() string { return r.compiled(c.env) }
		if c.part == "files" {
			get = func() string { return r.listed(c.env) }
		}
		lose := func() { r.unmount(c.root) }
		if c.lose != "" {
			lose = func() { check(t, os.Rename(filepath.Join(r.dir, c.lose), filepath.Join(r.dir, "volume"))) }
		}
		awaitAnswer(t, get, "", c.before)
		lose()
		awaitAnswer(t, get, c.before, "failed: "+c.cause)
		r.wantFault(c.part, c.cause)
		if c.lose == "envs/dev" {
			awaitAnswer(t, func() string { return r.listed("qa") }, "", "d")
		}

		check(t, os.RemoveAll(filepath.Join(r.dir, "data/tenants"))) // as on another node
		r.restart()
		awaitAnswer(t, get, "", "failed: "+c.cause)
		r.allowEmpty(filepath.Join(r.dir, c.root))
		awaitAnswer(t, get, "", c.after)

		r.mount(cmp.Or(c.lose, c.root))
		awaitAnswer(t, get, c.after, c.before)
		lose()
		r.restart()
		awaitAnswer(t, get, "", "failed: "+c.cause)
	})
}

func TestRootsNotedInADataFolderAreCarriedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"file_roots = {base = ['salt']}", map[string]string{"salt/.keep": ""})
	r.write("data/tenants/acme/files/roots/0123456789abcdef0123456789abcdef", filepath.Join(r.dir, "salt")+"\n")
	awaitAnswer(t, func() string { return r.listed("base") }, "", "failed: had files and is empty")
	if _, err := os.Stat(filepath.Join(r.dir, "data/tenants/acme/files/roots")); err == nil {
		t.Error("the notes are still there")
	}
	r.restart()
	awaitAnswer(t, func() string { return r.listed("base") }, "", "failed: had files and is empty")
}

func TestANewTenantGetsItsFolders(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant, nil)
	check(t, r.registry.Hosting.Add(t.Context(), "test", "globex", ""))
	for _, dir := range []string{"salt", "pillar"} {
		must(os.Stat(filepath.Join(r.dir, "srv/globex", dir)))
	}
}

// A gitRepo is a local remote.
type gitRepo struct {
	*git.Repository
	t   *testing.T
	dir string
}

func newGitRepo(t *testing.T, files map[string]string) *gitRepo {
	dir := t.TempDir()
	g := &gitRepo{must(git.PlainInit(dir, false)), t, dir}
	g.commit(files)
	return g
}

func (g *gitRepo) commit(files map[string]string) plumbing.Hash {
	lab.WriteTree(g.t, g.dir, files)
	work := must(g.Worktree())
	check(g.t, work.AddWithOptions(&git.AddOptions{All: true}))
	return must(work.Commit("change", &git.CommitOptions{Author: &object.Signature{Name: "test", Email: "test@example.com"}}))
}

// branch makes a branch at HEAD.
func (g *gitRepo) branch(name string) {
	check(g.t, g.Storer.SetReference(plumbing.NewHashReference(plumbing.NewBranchReferenceName(name), must(g.Head()).Hash())))
}

func (g *gitRepo) deleteBranch(name string) {
	check(g.t, g.Storer.RemoveReference(plumbing.NewBranchReferenceName(name)))
}

func (g *gitRepo) renameMaster() {
	g.branch("main")
	check(g.t, g.Storer.SetReference(plumbing.NewSymbolicReference(plumbing.HEAD, plumbing.Main)))
	g.deleteBranch("master")
}

// gitSettings has one repository serve files, pillar and the policy. Each of keys goes into the table of one of them.
func gitSettings(g *gitRepo, keys ...any) string {
	return openTenant + fmt.Sprintf(`policy = 'policy.yaml'
file_roots = {base = ['salt']}
gitfs_remotes = [{url = %[1]q, root = 'states' %[2]s}]
ext_pillar = [{git = [{url = %[1]q %[3]s}]}]
policy_remote = {url = %[1]q %[4]s}`, append([]any{g.dir}, keys...)...)
}

var gitFiles = map[string]string{"states/b": "", "top.sls": usersTop, "users.sls": "users: 1", "policy.yaml": "{}"}

func (r *rig) wantServed(files, pillar string) {
	r.t.Helper()
	if gotFiles, gotPillar := r.listed("base"), r.compiled(""); gotFiles != files || gotPillar != pillar {
		r.t.Fatalf("got the files %q and the pillar %s, want %q and %s", gotFiles, gotPillar, files, pillar)
	}
}

func TestARemoteWithNoMasterIsServedFromItsHead(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, gitFiles)
	r := newRig(t, gitSettings(g, "", "", ""), map[string]string{"salt/a": ""})
	r.wantServed("a b", "{'users': 1}")
	g.branch("other")
	check(t, r.acme().UpdateSources(t.Context()))
	g.renameMaster()
	g.commit(map[string]string{"states/c": "", "users.sls": "users: 2"})
	errUpdate := r.acme().UpdateSources(t.Context())
	r.wantServed("a b c", "{'users': 2}")
	check(t, errUpdate)
	newRig(t, gitSettings(g, "", "", ""), map[string]string{"salt/a": ""}).wantServed("a b c", "{'users': 2}")
}

func TestAConfiguredBranchThatVanishesKeepsItsLastCommit(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, gitFiles)
	r := newRig(t, gitSettings(g, ", base = 'master'", ", branch = 'master'", ", branch = 'master'"), map[string]string{"salt/a": ""})
	r.wantServed("a b", "{'users': 1}")
	g.renameMaster()
	for range 2 {
		if err := r.acme().UpdateSources(t.Context()); err == nil {
			t.Error("the update succeeded")
		}
		r.wantServed("a b", "{'users': 1}")
		for _, part := range []string{"files", "pillar", "policy"} {
			r.wantFault(part, `no branch, tag or commit "master"`)
		}
		r.restart()
	}
	fresh := newRig(t, gitSettings(g, ", base = 'master'", ", branch = 'master'", ""), map[string]string{"salt/a": ""})
	awaitAnswer(t, func() string { return fresh.listed("base") }, "", `failed: "master"`)
	awaitAnswer(t, func() string { return fresh.compiled("") }, "", `failed: "master"`)
}

func TestABranchThatWasServedMayNotVanishUntilThatIsAllowed(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, gitFiles)
	g.branch("dev")
	g.branch("unused")
	r := newRig(t, gitSettings(g, "", "", ""), map[string]string{"salt/a": ""})
	dev := func() string { return r.listed("dev") }
	awaitAnswer(t, dev, "", "b")
	g.deleteBranch("unused")
	check(t, r.acme().UpdateSources(t.Context()))
	g.deleteBranch("dev")
	g.commit(map[string]string{"states/c": ""})
	if err := r.acme().UpdateSources(t.Context()); err == nil {
		t.Error("the update succeeded")
	}
	awaitAnswer(t, dev, "", "b")
	r.wantServed("a b c", "{'users': 1}")
	r.wantFault("files", "#dev had files and has vanished")

	check(t, r.Close())
	check(t, os.RemoveAll(filepath.Join(r.dir, "data/tenants"))) // as on a node that never had the branch
	r.restart()
	awaitAnswer(t, dev, "", "failed: #dev had files and has vanished")
	if envs := must(r.acme().Files().AllEnvs(t.Context())); !slices.Equal(envs, []string{"base"}) {
		t.Errorf("every highstate would look in %q", envs)
	}
	r.allowEmpty("gitfs:" + g.dir + ":states#dev")
	awaitAnswer(t, dev, "", "")
}

func TestAGitPillarKeepsItsTopFile(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, gitFiles)
	r := newRig(t, gitSettings(g, "", "", ""), map[string]string{"salt/a": ""})
	r.wantServed("a b", "{'users': 1}")
	check(t, os.Remove(filepath.Join(g.dir, "top.sls")))
	g.commit(nil)
	_ = r.acme().UpdateSources(t.Context())
	r.wantServed("a b", "{'users': 1}")
	r.wantFault("pillar", "has lost its top.sls")
	r.allowEmpty("git:" + g.dir + "#base")
	awaitAnswer(t, func() string { return r.compiled("") }, "{'users': 1}", "{}")
}

func TestAGitPillarWhoseEnvironmentIsTheOneAskedFor(t *testing.T) {
	t.Parallel()
	g := newGitRepo(t, map[string]string{"top.sls": "{{ saltenv }}: {'*': [a]}", "a.sls": "env: {{ saltenv }}"})
	r := newRig(t, openTenant+fmt.Sprintf("ext_pillar = [{git = [{url = %q, branch = 'master', env = '__env__'}]}]", g.dir), nil)
	for asked, env := range map[string]string{"dev": "dev", "base": "base", "": "master"} {
		awaitAnswer(t, func() string { return r.compiled(asked) }, "", "{'env': '"+env+"'}")
	}
}

func TestALinkThatLeavesThePillarFailsUnlessItLeadsIntoALinkRoot(t *testing.T) {
	files := map[string]string{
		"pillar/users/ann.sls": "ann: 1", "tree/hosts/web01/k": "v", "private/bob.sls": "bob: 2", "private/more/cy.sls": "cy: 3",
		"private/top.sls": "base: {'*': [users.ann]}", "private/key": "secret", "private-not/x": "",
	}
	type link struct{ top, link, to, want string }
	lab.Together(t, map[string]link{
		"under a glob":           {"[users.*]", "pillar/users/bob.sls", "../../private/bob.sls", "{'ann': 1, 'bob': 2, 'k': 'v'}"},
		"a folder under a glob":  {"[users.*]", "pillar/users/more", "../../private/more", "{'ann': 1, 'cy': 3, 'k': 'v'}"},
		"with ignore_missing":    {"[bob, {ignore_missing: true}]", "pillar/bob.sls", "../private/bob.sls", "{'bob': 2, 'k': 'v'}"},
		"in a folder, ignorably": {"[more.cy, {ignore_missing: true}]", "pillar/more", "../private/more", "{'cy': 3, 'k': 'v'}"},
		"as the top file":        {"", "pillar/top.sls", "../private/top.sls", "{'ann': 1, 'k': 'v'}"},
		"in a file_tree":         {"[]", "tree/hosts/web01/key", "../../../private/key", "{'k': 'v', 'key': 'secret'}"},
	}, func(t *testing.T, c link) {
		const settings = openTenant + "pillar_roots = {base = ['pillar']}\next_pillar = [{file_tree = {root_dir = 'tree'}}]\n"
		r := newRig(t, settings, files)
		if c.top != "" {
			r.write("pillar/top.sls", "base: {'*': "+c.top+"}")
		}
		check(t, os.Symlink(c.to, filepath.Join(r.dir, c.link)))
		get := func() string { return r.compiled("") }
		awaitAnswer(t, get, "", "failed: "+c.link+": it is a link to")
		r.wantFault("pillar", c.link)
		check(t, r.Reload(must(r.load(settings+"link_roots = ['private-not', 'private/more/deeper']"))))
		awaitAnswer(t, get, "", "failed: "+c.link+": it is a link to")
		check(t, r.Reload(must(r.load(settings+"link_roots = ['private']"))))
		awaitAnswer(t, get, "", c.want)
		r.unmount("private")
		awaitAnswer(t, get, c.want, "failed: which does not exist")
	})
}

// The cases record what Salt 3008.6 gives, which follows every link.
func TestRecordedPillarsWithLinks(t *testing.T) {
	t.Parallel()
	var cases []struct {
		Name         string
		Files, Links map[string]string
		Expect       *value.Map
	}
	check(t, json.Unmarshal([]byte(lab.ReadFile(t, "testdata/links.json")), &cases))
	for _, c := range cases {
		const settings = openTenant + "pillar_roots = {base = ['pillar/root']}\n"
		r := newRig(t, settings, nil)
		dir := lab.WriteTree(t, filepath.Join(r.dir, "pillar"), c.Files)
		for link, to := range c.Links {
			check(t, os.Symlink(to, filepath.Join(dir, link)))
		}
		get := func() string { return r.compiled("") }
		awaitAnswer(t, get, "", "failed: outside the roots")
		check(t, r.Reload(must(r.load(settings+"link_roots = ['pillar']"))))
		awaitAnswer(t, get, "", c.Expect.String())
	}
}

func TestADownloadKeepsToTheVersionThatItBeganWith(t *testing.T) {
	lab.Together(t, map[string]func(r *rig){
		"overwritten": func(r *rig) { r.write("salt/f", "NEW NEW NEW NEW") },
		"renamed over": func(r *rig) {
			r.write("next", "NEW NEW NEW NEW")
			check(r.t, os.Rename(r.dir+"/next", r.dir+"/salt/f"))
		},
		"overwritten, with a reload": func(r *rig) {
			r.write("salt/f", "NEW NEW NEW NEW")
			check(r.t, r.Reload(must(r.load(openTenant+"file_buffer_size = 5\nfile_roots = {base = ['salt']}"))))
		},
		"removed": func(r *rig) { check(r.t, os.Remove(r.dir+"/salt/f")) },
	}, func(t *testing.T, replace func(*rig)) {
		for _, old := range []string{"old old old", "old"} {
			r := newRig(t, openTenant+"file_buffer_size = 4\nfile_roots = {base = ['salt']}", map[string]string{"salt/f": old, "salt/g": ""})
			m := r.signedIn("web01", 3)
			chunk := func(offset int) string {
				return string(m.ask("_serve_file", "saltenv", "base", "path", "f", "loc", offset).(*value.Map).Bytes("data"))
			}
			rest := func(got string) string {
				for more := chunk(len(got)); more != ""; more = chunk(len(got)) {
					got += more
				}
				return got
			}
			first := chunk(0)
			replace(r)
			r.write("salt/marker", "")
			lab.Eventually(t, "the change", func() bool { return strings.HasSuffix(r.listed("base"), "marker") })
			if got := rest(first); got != old {
				t.Errorf("the download gave %q", got)
			}
			if got := rest(""); got != "" && got != "NEW NEW NEW NEW" {
				t.Errorf("the next download gave %q", got)
			}
		}
	})
}
