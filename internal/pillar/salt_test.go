//go:build e2e

package pillar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// saltPillar compiles each job's pillar from the same master.toml as we read, and answers null where that fails.
const saltPillar = `
import copy, json, logging, os, sys, tempfile, tomllib
import salt.config, salt.pillar, salt.utils.data
logging.disable(logging.CRITICAL)
answers = []
with tempfile.TemporaryDirectory() as cache:
    for job in json.load(sys.stdin):
        os.chdir(job["Dir"])
        with open("master.toml", "rb") as f:
            opts = copy.deepcopy(salt.config.DEFAULT_MASTER_OPTS) | {"pillar_roots": {"base": ["."]}} | tomllib.load(f)
        opts["pillar_roots"] = {env: [os.path.abspath(r) for r in roots] for env, roots in opts["pillar_roots"].items()}
        opts.update(cachedir=cache, extension_modules=cache, file_roots={}, id="master", __role="master")
        try:
            data = salt.pillar.Pillar(opts, job["Grains"], job["Grains"]["id"], job["SaltEnv"] or None,
                                      pillarenv=job["PillarEnv"] or None).compile_pillar()
        except Exception as e:
            data = {"_errors": [repr(e)]}
        if "_errors" in data:
            print(job["Dir"], data["_errors"], file=sys.stderr)
        answers.append(None if "_errors" in data else salt.utils.data.decode(data, keep=True))
print(json.dumps(answers))
`

type comparison struct {
	f     *fixture
	req   Request
	about string
}

// compareWithSalt checks that both give the same data in the same order, or both fail, and counts the former.
func compareWithSalt(t *testing.T, cases []comparison) (compiled int) {
	t.Helper()
	var jobs []map[string]any
	for _, c := range cases {
		jobs = append(jobs, map[string]any{"Dir": c.f.dir, "Grains": c.req.Minion.Grains, "SaltEnv": c.req.SaltEnv, "PillarEnv": c.req.PillarEnv})
	}
	input, err := json.Marshal(jobs)
	check(t, err)
	var answers []*value.Map
	check(t, json.Unmarshal([]byte(lab.Python(t, lab.Latest, saltPillar, string(input))), &answers))
	for i, c := range cases {
		switch result, err := c.f.compile(c.req); {
		case (err != nil) != (answers[i] == nil):
			t.Errorf("%s\nwe fail with %v, and Salt gives %s", c.about, err, value.JSON(answers[i]))
		case err != nil:
		case string(value.JSON(result.Data)) != string(value.JSON(answers[i])):
			t.Errorf("%s\nours   %s\nSalt's %s", c.about, value.JSON(result.Data), value.JSON(answers[i]))
		default:
			compiled++
		}
	}
	return compiled
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) some(most int, item func() string) string {
	items := make([]string, g.IntN(most+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, ", ")
}

func (g generator) data(tag string, depth int) string {
	var pairs []string
	for _, key := range g.Perm(4)[:1+g.IntN(3)] {
		v := g.pick(tag, "["+tag+", 1]", "[true, {x: 1}]", "null", "'{{ who | default(0) }}'", "{}")
		if depth > 0 && g.IntN(4) > 0 {
			v = "{" + g.data(tag, depth-1) + "}"
		}
		pairs = append(pairs, fmt.Sprintf("k%d: %s", key, v))
	}
	return strings.Join(pairs, ", ")
}

func (g generator) name() string {
	return g.pick("a", "b", "d", "d.a", "d.c", "d/c", "d.*", "[ab]", "empty")
}

func (g generator) sls(tag string) string {
	includes := g.some(2, func() string {
		name := "'" + g.pick(g.name(), g.name(), ".a", ".c", "..b") + "'"
		return g.pick(name, name, "{"+name+": {key: 'k1:k2'} }", "{"+name+": {defaults: {who: "+tag+"} } }")
	})
	anchors := g.pick("", "", "", ", k4: &x {k0: "+tag+"}, k5: *x", ", k4: {"+tag+": 1}")
	return "{include: [" + includes + "], " + g.data(tag, 2) + anchors + "}"
}

func (g generator) top() (text string) {
	for _, env := range g.Perm(3)[:1+g.IntN(3)] {
		text += []string{"base", "qa", "dev"}[env] + ":\n"
		for _, target := range g.Perm(5)[:1+g.IntN(3)] {
			text += fmt.Sprintf("  '%s': [%s%s]\n", []string{"*", "web*", "db*", "G@os:Debian", "I@ext:1"}[target],
				g.pick("", "", "order: -1, ", "order: 2, ", "ignore_missing: true, gone, "), g.some(3, func() string { return "'" + g.name() + "'" }))
		}
	}
	return text
}

func TestGeneratedTreesAgainstSalt(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	cases := make([]comparison, 80)
	for i := range cases {
		tree := files{"ext.json": `{"ext": 1, "k0": {"k1": ["ext"]}}`}
		for _, env := range []string{"base", "qa", "dev"} {
			for _, name := range []string{"a", "b", "c", "d/init", "d/a", "d/c"} {
				tree[env+"/"+name+".sls"] = g.sls(env + "-" + name)
			}
			tree[env+"/empty.sls"], tree[env+"/more.sls"] = "", g.top()
			tree[env+"/top.sls"] = g.pick("", g.top(), g.top(), "include: [more]\n"+g.top())
		}
		settings := strings.Join([]string{
			fmt.Sprintf("pillar_source_merging_strategy = '%s'", g.pick("smart", "smart", "smart", "recurse", "overwrite", "aggregate", "none")),
			"pillar_merge_lists = " + g.pick("true", "false"),
			"pillar_includes_override_sls = " + g.pick("true", "false"),
			"ext_pillar_first = " + g.pick("true", "false"),
			g.pick("", "", "", "pillarenv_from_saltenv = true", "env_order = ['dev', 'base']"),
			g.pick("", "ext_pillar = [{cmd_json = 'cat DIR/ext.json'}]"),
			"[pillar_roots]\nqa = ['qa']\nbase = ['base', 'qa']\ndev = ['dev']",
		}, "\n")
		req := as("web01", "os", "Debian")
		req.SaltEnv, req.PillarEnv = g.pick("", "", "dev"), g.pick("", "", "", "", "", "qa", "other")
		settings = strings.ReplaceAll(settings, "DIR", lab.WriteTree(t, t.TempDir(), files{"ext.json": tree["ext.json"]}))
		cases[i] = comparison{setup(t, settings, tree), req, fmt.Sprintf("tree %d: %s\n%q %q", i, settings, req.SaltEnv, req.PillarEnv)}
	}
	if compiled := compareWithSalt(t, cases); compiled < len(cases)*3/4 {
		t.Errorf("only %d trees compiled", compiled)
	}
}

func TestCornersAgainstSalt(t *testing.T) {
	const both = "base: {'*': [a, b]}"
	ft := lab.WriteTree(t, t.TempDir(), files{"hosts/web01/tls/key": "own\n\n", "hosts/web02/key": "other"})
	var cases []comparison
	for _, c := range []struct {
		about, settings, saltenv string
		tree                     files
	}{
		{about: "a template changes grains", tree: files{
			"top.sls": both + "\n{% do grains.update(top=1) %}", "a.sls": "{% do grains.update(a=2) %}", "b.sls": "b: {{ [grains.top, grains.a] }}",
		}},
		{about: "a template changes pillar", tree: files{
			"top.sls": both, "a.sls": "{% do pillar.update(x={'k': 1}, y=1) %}\na: 1", "b.sls": "x: {j: {{ pillar.get('y') }} }",
		}},
		{about: "a template changes what ext_pillar gave", settings: "ext_pillar_first = true\next_pillar = [{cmd_yaml = 'echo \"x: {k: 1}\"'}]", tree: files{
			"top.sls": both + "\n{{ '#' if 'x' not in pillar }}x", "a.sls": "{% do pillar.x.update(i=2) %}\na: 1", "b.sls": "x: {j: {{ pillar.x | length }} }",
		}},
		{about: "opts", saltenv: "dev", tree: files{"top.sls": both, "a.sls": "a: {{ [opts.id, opts.saltenv, opts.pillarenv, saltenv] }}", "b.sls": ""}},
		{about: "any environment", settings: "pillar_roots = {__env__ = ['.']}", saltenv: "dev", tree: files{
			"top.sls": "{{ saltenv }}: {'*': [a]}\nbase: {'*': [a]}", "a.sls": "{{ saltenv }}: 1",
		}},
		{about: "a folder for each environment", settings: "pillar_roots = {__env__ = ['envs/__env__'], base = ['b']}", saltenv: "dev", tree: files{
			"envs/dev/top.sls": "dev: {'*': [a]}", "envs/dev/a.sls": "a: dev", "b/top.sls": "base: {'*': [a]}", "b/a.sls": "a: base\nb: 1",
		}},
		{about: "another top file", settings: "state_top = 'tops/main.sls'", tree: files{"tops/main.sls": "base: {'*': [a]}", "a.sls": "a: 1"}},
		{about: "a file beats a folder", tree: files{"top.sls": both, "a.sls": "a: 1", "a/init.sls": "a: 2", "b/init.sls": "[]"}},
		{about: "an include of the folder", tree: files{"top.sls": "base: {'*': [a.b]}", "a/b.sls": "include: [., ..c]", "a/c.sls": "c: 1", "a/init.sls": "include: [.d]\na: {{ sls }}", "a/d.sls": "d: 1"}},
		{about: "init by name", tree: files{"top.sls": "base: {'*': [a.init]}", "a/init.sls": "include: [.b]", "a/b.sls": "b: 1"}},
		{about: "a dot in a file's name", tree: files{"top.sls": "base: {'*': ['a*']}", "a.b.sls": "b: 1"}},
		{about: "a glob that finds nothing", tree: files{"top.sls": "base: {'*': ['z*']}"}},
		{about: "optional elsewhere", tree: files{"top.sls": "base: {db: [ignore_missing: true, a, z], '*': [a, b]}", "b.sls": "include: [z]\nb: 1"}},
		{about: "an unknown environment", tree: files{"top.sls": "base: {'*': [a]}\nqa: {'*': [a]}", "a.sls": "a: 1"}},
		{about: "an unknown environment for others", tree: files{"top.sls": "base: {'*': [a]}\nqa: {db: [a]}", "a.sls": "a: 1"}},
		{about: "mistakes", tree: files{"top.sls": "include: [z]\nbase: {'N@z or *': [a], 7: [a], '* *': [a], '*': [1, {x: a}, b]}", "a.sls": "a: 1", "b.sls": "b: 1"}},
		{about: "an empty include", tree: files{"top.sls": both, "a.sls": "include:\na: 1", "b.sls": ""}},
		{about: "an empty entry", tree: files{"top.sls": "base:\n  db:\n  '*': [a]", "a.sls": "a: 1"}},
		{about: "file_tree", settings: "ext_pillar = [{file_tree = {root_dir = '" + ft + "'}}]", tree: files{"top.sls": "base: {'*': [a]}", "a.sls": "tls: {ca: 1}"}},
	} {
		req := as("web01", "os", "Debian")
		req.SaltEnv = c.saltenv
		cases = append(cases, comparison{setup(t, c.settings, c.tree), req, c.about})
	}
	t.Log(compareWithSalt(t, cases), "trees compiled")
}
