package pillar

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"strait/internal/lab"
	"strait/internal/value"
)

type files = map[string]string

func TestLongAndNamedTargets(t *testing.T) {
	ids := make([]string, 5000)
	for i := range ids {
		ids[i] = fmt.Sprintf("pay%04d", i)
	}
	f := setup(t, `nodegroups = {pci = ["pay0001"]}`, files{
		"top.sls": "base:\n  L@" + strings.Join(ids, ",") + ":\n    - a\n" +
			"  payment hosts:\n    - match: target\n    - target: N@pci or G@roles:pay\n    - b\n" +
			"  listed:\n    - match: target\n    - target: [pay0001, other]\n    - c\n",
		"a.sls": "a: 1", "b.sls": "b: 1", "c.sls": "c: 1",
	})
	f.gives(as("pay4999"), "{'a': 1}")
	f.gives(as("pay5000"), "{}")
	f.gives(as("listed"), "{}")
	matches := f.gives(as("pay0001"), "{'a': 1, 'b': 1, 'c': 1}").Matches
	if len(matches) != 3 || matches[1].Place.String() != "top.sls:4" || matches[1].Target != "N@pci or G@roles:pay" {
		t.Errorf("matches: %+v", matches)
	}
}

func TestFilesAsSaved(t *testing.T) {
	for _, text := range []string{
		"\ufeffbase:\r\n  '*':\r\n    - a\r\n    - empty",
		"#!json\n{\"base\": {\"*\": [\"a\", \"empty\"]}}",
		"\n\nbase:\n\n  '*': [a, empty]\n\n",
	} {
		setup(t, "", files{"top.sls": text, "a.sls": "\ufeffa: 1\r\n", "empty.sls": ""}).gives(as("m"), "{'a': 1}")
	}
	setup(t, "", files{"top.sls": ""}).gives(as("m"), "{}")
	setup(t, "", nil).gives(as("m"), "{}")
}

func TestIncludeOfOwnFolder(t *testing.T) {
	setup(t, "", files{"top.sls": "base: {m: [a.b]}", "a/b.sls": "include: [.]", "a/init.sls": "a: 1"}).gives(as("m"), "{'a': 1}")
}

func TestEveryFailureIsNamedOnce(t *testing.T) {
	setup(t, "", files{
		"top.sls":  "base:\n  '*':\n    - good\n    - gone\n    - broken\n    - nest\n    - list\n  m: [bro*]\nqa:\n  '*': [good]\n",
		"good.sls": "secret: 1", "broken.sls": "a: 1\nb: {{ salt['cmd.run']('id') }}\n", "list.sls": "- a",
		"nest.sls": "{# one #}\ninclude:\n  - good\n  - lost\n  - good:\n",
	}).fails(as("m"), `top.sls:4: sls "gone" not found`, "broken.sls:2: ", `nest.sls:4: sls "lost" not found`,
		`nest.sls:5: include "good" has a colon`, "list.sls:1: a pillar sls must give a map", `top.sls:10: the entry is for environment "qa"`)
}

func TestBadTops(t *testing.T) {
	for text, want := range map[string]string{
		"- a":                                   "top.sls: a top file must map",
		"base:":                                 "top.sls:1: environment 'base' must hold targets",
		"base:\n  '*': a":                       `top.sls:2: target "*" must hold a list`,
		"base:\n  x:\n  - match: range\n  - a":  `top.sls:2: target "x": the "range" matcher is not implemented`,
		"base:\n  x:\n  - target: '*'\n  - a":   `top.sls:2: the named entry "x" needs both`,
		"base:\n  x:\n  - match: target\n  - a": `top.sls:2: the named entry "x" needs both`,
		"base:\n  x: [match: target, target: N@typo]": `top.sls:2: target "x": unknown group "typo"`,
		"base:\n  'not E@(?=a)(a|aa)+\\1$': [a]":      "top.sls:2: target",
	} {
		setup(t, "", files{"top.sls": text, "a.sls": "a: 1"}).fails(as(strings.Repeat("a", 60)+"!"), want)
	}
}

func TestMistakesThatSaltPassesOver(t *testing.T) {
	f := setup(t, "", files{
		"top.sls": "include: [more]\nbase:\n  'not N@typo': [b]\n  '* and': [b]\n  'G@os or m': [a, 404]\n",
		"a.sls":   "a: 1", "b.sls": "b: 1",
	})
	sameErrors(t, f.gives(as("m"), "{'a': 1}").Warnings, `top.sls:3: target "not N@typo": unknown group`, "top.sls:4: ",
		"top.sls:5: 404 is ignored", "top.sls:5: ", `top.sls:1: the include "more" is ignored`)
}

func TestHiddenEnvironment(t *testing.T) {
	tree := files{
		"base/top.sls": "base: {'*': [a]}\nprod: {'*': [secret]}", "prod/top.sls": "prod: {'m*': [secret]}\nbase: {'m*': [b]}",
		"base/a.sls": "sees: {{ salt['pillar.file_exists']('secret.sls') }}", "base/b.sls": "b: 1", "prod/secret.sls": "password: x",
	}
	for _, roots := range []string{`prod = ["prod"]`, `__env__ = ["__env__"]`} {
		for _, option := range []string{"", "pillarenv_from_saltenv = true", `pillar_source_merging_strategy = "none"`} {
			f := setup(t, option+"\n[pillar_roots]\nbase = [\"base\"]\n"+roots, tree)
			allowed := as("m")
			allowed.PillarEnv = "prod"
			f.gives(allowed, "{'password': 'x'}")
			for _, saltenv := range []string{"", "base", "prod", "__env__", "../prod"} {
				for _, pillarenv := range []string{"", "base", "prod", "__env__", "../prod"} {
					req := as("m")
					req.SaltEnv, req.PillarEnv, req.MayUse = saltenv, pillarenv, func(env string) bool { return env == "base" }
					result, err := f.compile(req)
					check(t, err)
					if got := result.Answer.String(); got != "{}" && got != "{'sees': False}" || pillarenv == "base" && got == "{}" {
						t.Errorf("%s, %s: saltenv %q, pillarenv %q: %s", roots, option, saltenv, pillarenv, got)
					}
				}
			}
		}
	}
}

func TestOverrideReachesOnlyTheAnswer(t *testing.T) {
	f := setup(t, "pillar_layers = true\next_pillar_first = true", files{
		"top.sls": "base:\n  '*': [a]\n  'I@app:role:db': [secret]",
		"a.sls":   "app: {role: web, saw: {{ pillar | length }} }", "secret.sls": "password: x",
	})
	req := as("m")
	req.Override = value.MapOf("app", value.MapOf("role", "db"))
	req.Minion.Pillar = req.Override
	if data := f.gives(req, "{'app': {'role': 'db', 'saw': 0}}").Data.String(); data != "{'app': {'role': 'web', 'saw': 0}}" {
		t.Errorf("stored data: %s", data)
	}
}

func TestLayers(t *testing.T) {
	tree := files{
		"top.sls":  "base:\n  'I@role:db': [early]\n  'db*': [role, name]\n  '* and I@role:db': [secret]",
		"role.sls": "role: db", "name.sls": "name: {{ pillar.get('role', 'nobody') }}", "secret.sls": "password: x", "early.sls": "early: 1",
	}
	f := setup(t, "pillar_layers = true", tree)
	f.gives(as("db1"), "{'role': 'db', 'name': 'db', 'password': 'x'}")
	f.gives(as("web1"), "{}")
	setup(t, "", tree).gives(as("db1"), "{'role': 'db', 'name': 'nobody'}")
}

func TestAnchorsCannotTieALoop(t *testing.T) {
	setup(t, "", files{
		"top.sls": "base: {'*': [a, b]}", "a.sls": "a: &d {}\nb: *d", "b.sls": "a: {x: &x {k: 1}}\nb: {x: {y: *x}}",
	}).gives(as("m"), "{'a': {'x': {'k': 1, 'y': {'k': 1}}}, 'b': {'x': {'k': 1, 'y': {'k': 1}}}}")
}

func TestEditServesWithoutRestart(t *testing.T) {
	f := setup(t, "", files{"top.sls": "base: {m: [a]}", "a.sls": "a: 1"})
	f.gives(as("m"), "{'a': 1}")
	lab.WriteTree(t, f.dir, files{"top.sls": "base: {m: [b*]}", "b.sls": "b: 2"})
	lab.Eventually(t, "the edit", func() bool {
		result, err := f.compile(as("m"))
		return err == nil && result.Data.String() == "{'b': 2}"
	})
}

// One Compiler that has served many minions at once must give each what a new Compiler gives.
func TestRememberedEqualsFresh(t *testing.T) {
	tree := files{
		"top.sls":    "base:\n  '*': [common, os]\n  'G@role:db': [db]\n  {{ grains.id }}: [host]\n  'I@app:port:5432': [late]",
		"common.sls": "app: &app {port: 80, tags: [all]}\nspare: *app\nusers: {root: {keys: [a]}}",
		"os.sls":     "include: [{pkg: {key: app, defaults: {os: {{ grains.os }} } } }]\napp: {tags: [{{ grains.os }}]}",
		"pkg.sls":    "pkg: {{ os }}-httpd",
		"db.sls":     "app: {port: 5432, tags: [db]}\nusers: {root: {keys: [b]}}",
		"host.sls":   "users: {root: {keys: [{{ opts.id }}]}}",
		"late.sls":   "tags: {{ pillar.app.tags }}",
	}
	const settings = "pillar_merge_lists = true\npillar_layers = true"
	var requests []Request
	var fresh []string
	for i := range 8 {
		req := as(fmt.Sprint("m", i&1), "os", fmt.Sprint("os", i&2), "role", []string{"web", "db"}[i>>2])
		result, err := setup(t, settings, tree).compile(req)
		check(t, err)
		requests, fresh = append(requests, req), append(fresh, result.Data.String())
	}
	shared := setup(t, settings, tree)
	rapid.Check(t, func(rt *rapid.T) {
		var wg sync.WaitGroup
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 7), 1, 8).Draw(rt, "minions") {
			req := requests[i]
			req.Override = value.MapOf("users", value.MapOf("root", value.MapOf("keys", []string{"forged"})))
			wg.Go(func() {
				if result, err := shared.compile(req); err != nil || result.Data.String() != fresh[i] {
					rt.Errorf("minion %d: %v, %v; want %s", i, result, err, fresh[i])
				}
			})
		}
		wg.Wait()
	})
}

func TestReview(t *testing.T) {
	f := setup(t, `nodegroups = {db = "G@roles:db or G@tier:1"}`, files{
		"top.sls":   "base:\n  'G@roles:web and G@id:w*': [a]\n  'N@db and db*': [b, gone]\n  'S@10.0.0.0/8': []\n  'I@a:b': [twice, '{{ opts.id }}']",
		"twice.sls": "a: 1\na: 2",
		"a.sls":     "{% from 'map.jinja' import x %}\nrole: {{ grains.get('roles') }}\nk: {{ grains.get('ra' ~ 'ck') }}",
		"b.sls":     "{% if grains.stage == 'prod' %}\nb: {{ salt['cmd.run']('id') }}\n{% endif %}", "map.jinja": "\n{% set x = grains.get('os') %}",
	})
	req := as("nobody")
	req.Groups = f.groups
	found, err := f.Review(t.Context(), req, func(grain string) bool { return grain == "roles" })
	check(t, err)
	sameErrors(t, found.Warnings, `top.sls:3: target "N@db and db*": group "db" counts as a whole`,
		`map.jinja:2: the template reads the grain "os"`, `a.sls: the template reads the grain "rack"`,
		`top.sls:3: target "N@db and db*" decides by the grain "tier"`,
		`b.sls:1: the template reads the grain "stage"`, "b.sls:2: cmd.run is not implemented",
		"top.sls:4: target \"S@10.0.0.0/8\" decides by the ipv4", "top.sls:5: target \"I@a:b\" looks at pillar",
		`top.sls:3: sls "gone" not found`, "twice.sls:2: ")
}
