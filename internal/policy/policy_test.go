package policy

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing/object"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/internal/lab"
	"strait/internal/target"
	"strait/internal/tree"
	"strait/internal/value"
	"strait/internal/yaml"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, cfg Config, files map[string]string) (*Source, *observer.ObservedLogs) {
	t.Helper()
	if cfg.TrustedGrains == nil {
		cfg.TrustedGrains = []string{"roles", "stage"}
	}
	core, logs := observer.New(zap.WarnLevel)
	s, err := Open(cfg, Options{Tenant: "acme", Base: lab.WriteTree(t, t.TempDir(), files), Cache: t.TempDir(), Log: zap.New(core)})
	must(t, err)
	t.Cleanup(s.Close)
	return s, logs
}

func load(t *testing.T, text string) *Policy {
	t.Helper()
	s, _ := open(t, Config{HostConfig: HostConfig{Policy: "policy.yaml"}}, map[string]string{"policy.yaml": text})
	p, err := s.Current()
	must(t, err)
	return p
}

func grains(t *testing.T, text string) *value.Map {
	t.Helper()
	data, err := yaml.Load([]byte(text))
	must(t, err)
	m, _ := data.(*value.Map)
	return m
}

// ask returns what p says to a minion that only claims its grains.
func ask(t *testing.T, p *Policy, id, claims, subject string) Decision {
	t.Helper()
	belief, err := p.Believe(id, grains(t, claims), nil)
	must(t, err)
	decision, err := (&parser{Policy: p}).ask(belief.Minion(), subject)
	must(t, err)
	return decision
}

const sample = `groups:
  web: 'web* or G@roles:frontend'
  pci: [{% for n in [1, 2] %}pay0{{ n }}.example.com, {% endfor %}]
{# this comment
   takes two lines #}
grains:
  - target: N@pci
    set: {stage: prod}
files:
  - {path: 'hosts/{id}/**', allow: '*'}
  - {path: 'hosts/**', allow: []}
  - {env: prod, path: '**', allow: 'G@stage:prod'}
  - {env: [dev*, qa], path: ['a/*.sls', 'b/{x,y}'], allow: [N@web, db01]}
  - {env: base, path: '**', allow: '*'}
pillar_envs:
  '*': N@web
  base: '*'
  prod: 'G@stage:prod'
tests:
  - {minion: web01, can: ['salt://nginx/init.sls'], cannot: ['salt://top.sls?saltenv=prod', 'pillar://prod']}
  - {minion: x, grains: {stage: prod}, can: 'salt://top.sls?saltenv=prod'}
`

func TestDecisionsNameTheirLine(t *testing.T) {
	for name, text := range map[string]string{
		"clean": sample, "CRLF": strings.ReplaceAll(sample, "\n", "\r\n"), "BOM": "\ufeff" + sample, "no last newline": strings.TrimSpace(sample),
	} {
		p := load(t, text)
		for _, c := range []struct {
			id, claims, subject string
			allowed             bool
			line                int
		}{
			{"web01", "", "salt://hosts/web01/key", true, 10},
			{"web01", "", "salt://hosts/web011/key", false, 11},
			{"web01", "id: web02", "salt://hosts/web02/key", false, 11},
			{"pay01.example.com", "", "salt://x?saltenv=prod", true, 12},
			{"pay03.example.com", "stage: prod", "salt://x?saltenv=prod", false, 12},
			{"db01", "", "salt://b/y?saltenv=qa", true, 13},
			{"web01", "", "salt://a/b.sls?saltenv=dev2", true, 13},
			{"db02", "roles: frontend", "salt://a/b.sls?saltenv=dev2", false, 13},
			{"web01", "", "salt://a/b/c.sls?saltenv=dev2", false, 9},
			{"web01", "", "pillar://prod", false, 18},
			{"web01", "", "pillar://other", true, 16},
			{"db01", "", "pillar://other", false, 16},
			{"db01", "", "pillar://base", true, 17},
		} {
			if got := ask(t, p, c.id, c.claims, c.subject); got.Allowed != c.allowed || got.Rule != (Position{"policy.yaml", c.line}) {
				t.Errorf("%s: %+v gave %v (%s)", name, c, got.Allowed, got)
			}
		}
	}
}

func TestTheManualsStarterPolicyLoads(t *testing.T) {
	_, starter, _ := strings.Cut(lab.ReadFile(t, "../../docs/policy.md"), "```yaml\n")
	starter, _, _ = strings.Cut(starter, "```")
	if p := load(t, starter); p.files == nil || len(p.Warnings("")) > 0 {
		t.Errorf("it has no file rules, or has warnings: %q", p.Warnings(""))
	}
}

func TestWhatIsLeftOutHidesNothingAndWhatIsEmptyHidesAll(t *testing.T) {
	for text, allowed := range map[string]bool{
		"{}": true, "groups:\n": true, "files:\npillar_envs:\n": false, "files: []\npillar_envs: {}\n": false,
	} {
		for _, subject := range []string{"salt://a", "pillar://base"} {
			if got := ask(t, load(t, text), "web01", "", subject); got.Allowed != allowed {
				t.Errorf("%q: %s: %s", text, subject, got)
			}
		}
	}
}

func TestOddIDsGainNothing(t *testing.T) {
	p := load(t, "files: [{path: 'hosts/{id}/**', allow: '*'}, {path: '{a,b}/{id}.pem', allow: '*'}]")
	for _, id := range []string{"*", "**", "web0?", "[w]eb01", "{web01,x}", `\web01`, "web01/sub", ".", "..", "../hosts/web01", "WEB01", "web01,x", ""} {
		for _, path := range []string{"hosts/web01/sub/key", "a/web01.pem", "hosts/key", "hosts/web01/sub/" + strings.ReplaceAll(id, ".", "")} {
			if got := ask(t, p, id, "", "salt://|"+path); got.Allowed {
				t.Errorf("%q reads %s", id, path)
			}
		}
	}
	for _, id := range []string{"*", "[w]eb01", "{web01,x}", `a\b`, "web01.example.com", "é"} {
		if got := ask(t, p, id, "", "salt://|b/"+id+".pem"); !got.Allowed {
			t.Errorf("%q cannot read its own file", id)
		}
	}
}

func TestBadPoliciesAreRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"groups: {}\nfile: []":                                       `2: unknown key "file"; did you mean "files"`,
		"files:\n- path: a\n  alow: '*'":                             `3: unknown key "alow"`,
		"files:\n- {path: a, allow: '*'}\n- {path: b}":               "3: an entry of files needs allow",
		"files:\n  path: a":                                          "1: files must be a list",
		"files:\n- path: a\n  allow: N@nope":                         `3: the target N@nope: unknown group "nope"`,
		"groups:\n  a: N@b\n  b: N@a":                                "cycle: a -> b -> a",
		"groups:\n  a: x\n  b: N@c":                                  `3: group "b"`,
		"files:\n- {path: a, allow: 'G@os:Debian'}":                  `2: the target G@os:Debian: it rests on the grain "os"`,
		"files:\n- {path: a, allow: 'G@Roles:db'}":                   `2: the target G@Roles:db: it rests on the grain "Roles"`,
		"files:\n- {path: a, allow: 'P@*:db'}":                       "2: the target P@*:db: it rests on every grain",
		"files:\n- {path: a, allow: [x, 'S@10.0.0.0/8']}":            "2: the target x, S@10.0.0.0/8: it rests on an address",
		"groups: {g: 'a or I@x:y'}\npillar_envs:\n  prod: N@g":       "3: the target N@g: it rests on pillar",
		"grains:\n- {target: 'G@os:x', set: {roles: a}}":             "2: the target G@os:x",
		"grains:\n- target: a\n  set:\n    role: db":                 `4: the grain "role" is not trusted`,
		"files:\n- {path: a, allow: yes}":                            "2: allow must be text",
		"files:\n- {path: a, allow: 'a and'}":                        "2: the target a and",
		"files:\n- {path: /a, allow: []}":                            `2: path "/a": it can match no file`,
		"files:\n- {path: secret/, allow: []}":                       "end it with /**",
		"files:\n- {path: 'h/{ID}/**', allow: []}":                   "braces hold {id}",
		"files:\n- {path: 'h/{all,{id}}/**', allow: []}":             "cannot be inside braces",
		"files:\n- {path: 'a[', allow: []}":                          "not closed",
		"files:\n- {path: a, env: [], allow: []}":                    "2: env is empty",
		"\nfiles_mode: Audit":                                        "2: files_mode is enforce or audit",
		"files: []\ntests:\n- minion: a\n  can:\n  - salt://x":       "5: test failed: a cannot read salt://x",
		"files_mode: audit\ntests:\n- {minion: a, cannot: salt://x}": "3: test failed: a can read salt://x",
		"tests:\n- {minion: a}":                                      "2: the test asserts nothing",
		"tests:\n- {minion: a, cannot: [x]}":                         "a file is written salt://",
		"groups: {}\nfiles: {{ nope }}":                              "2: ",
		"groups: {}\ngroups: {}":                                     "2: ",
		"- a":                                                        "1: expected a map",
		"{% import_yaml '../outside.yaml' as x %}groups: {{ x }}":    "1: ",
	} {
		s, _ := open(t, Config{HostConfig: HostConfig{Policy: "etc/policy.yaml"}}, map[string]string{"etc/policy.yaml": text, "outside.yaml": "{}"})
		if p, err := s.Current(); p != nil || err == nil || !strings.HasPrefix(err.Error(), "etc/policy.yaml:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestBadConfigurations(t *testing.T) {
	for want, cfg := range map[string]Config{
		"top-level grain":  {OwnConfig: OwnConfig{TrustedGrains: []string{"ec2:tags"}}},
		"twice":            {OwnConfig: OwnConfig{TrustedGrains: []string{"roles", "Roles"}}},
		"carries a secret": {OwnConfig: OwnConfig{TrustedGrains: []string{"strait_join"}}},
		"which is empty":   {HostConfig: HostConfig{TrustedCommand: Command{"x"}}},
		"files_mode":       {OwnConfig: OwnConfig{FilesMode: "off"}},
		"nodegroups: ":     {OwnConfig: OwnConfig{Nodegroups: Nodegroups{"a": "N@a"}}},
	} {
		if _, err := Open(cfg, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func inGroup(t *testing.T, s *Source, group, id string) bool {
	p, err := s.Current()
	if err != nil {
		return false
	}
	members, err := target.Compile("nodegroup", group, target.Options{Groups: p.Groups()})
	must(t, err)
	return members.Match(target.Minion{ID: id})
}

func TestNodegroupsAndGroupsAreOneSet(t *testing.T) {
	cfg := Config{OwnConfig: OwnConfig{Nodegroups: Nodegroups{"old": []any{"a", "b"}, "both": "c"}}}
	if s, _ := open(t, cfg, nil); !inGroup(t, s, "old", "b") || inGroup(t, s, "old", "c") {
		t.Error("nodegroups need no policy file")
	}
	cfg.Policy = "p"
	s, _ := open(t, cfg, map[string]string{"p": "groups: {new: N@old, both: d}"})
	if !inGroup(t, s, "new", "a") || !inGroup(t, s, "both", "d") || inGroup(t, s, "both", "c") {
		t.Error("the policy's groups do not build on the nodegroups")
	}
}

func TestEditsAndTheLastGoodPolicy(t *testing.T) {
	t.Parallel()
	s, logs := open(t, Config{HostConfig: HostConfig{Policy: "policy.yaml"}}, nil)
	edit := func(name, text string) { lab.WriteTree(t, s.options.Base, map[string]string{name: text}) }
	faulty := func(want string) {
		t.Helper()
		lab.Eventually(t, want, func() bool { err := s.Fault(); return err != nil && strings.Contains(err.Error(), want) })
	}
	if p, err := s.Current(); p != nil || err == nil {
		t.Fatal("a missing policy was taken for an empty one")
	}
	edit("policy.yaml", "{% import_yaml 'lists/web.yaml' as web %}groups: {web: {{ web | json }}}")
	faulty("web.yaml")
	edit("lists/web.yaml", "[a]")
	lab.Eventually(t, "the first policy", func() bool { return inGroup(t, s, "web", "a") })
	edit("lists/web.yaml", "[b]")
	lab.Eventually(t, "the edited import", func() bool { return inGroup(t, s, "web", "b") })

	good, _ := s.Current()
	logs.TakeAll()
	edit("policy.yaml", "gruops: {}")
	faulty("gruops")
	edit("policy.yaml", "\n")
	faulty("is empty")
	must(t, os.Remove(filepath.Join(s.options.Base, "policy.yaml")))
	faulty("no such file")
	if p, err := s.Current(); p != good || err != nil {
		t.Errorf("the last good policy is gone: %v", err)
	}
	if n := logs.FilterField(zap.Error(s.Fault())).Len(); n != 1 {
		t.Errorf("the fault was logged %d times", n)
	}
	edit("policy.yaml", "groups: {web: c}")
	lab.Eventually(t, "the mended policy", func() bool { return s.Fault() == nil && inGroup(t, s, "web", "c") })
}

func TestPolicyInGit(t *testing.T) {
	dir := t.TempDir()
	repo, err := git.PlainInit(dir, false)
	must(t, err)
	work, err := repo.Worktree()
	must(t, err)
	commit := func(text string) {
		lab.WriteTree(t, dir, map[string]string{"etc/policy.yaml": text, "etc/other": "x"})
		must(t, work.AddWithOptions(&git.AddOptions{All: true}))
		_, err := work.Commit("change", &git.CommitOptions{Author: &object.Signature{Name: "test", When: time.Now()}})
		must(t, err)
	}
	commit("groups: {web: a}")
	remote, err := tree.ParseRemote(dir)
	must(t, err)
	s, _ := open(t, Config{HostConfig: HostConfig{Policy: "etc/policy.yaml"}, OwnConfig: OwnConfig{PolicyRemote: &remote}}, nil)
	if !inGroup(t, s, "web", "a") {
		t.Fatal(s.Fault())
	}
	commit("groups: {web: b}")

	files, err := tree.GitConfig{Remotes: []tree.Remote{remote}, Root: "etc"}.Open(tree.GitOptions{Cache: t.TempDir(), Log: zap.NewNop()})
	must(t, err)
	defer files.Close()
	snapshot, err := files.Current()
	must(t, err)
	for name, want := range map[string]bool{"policy.yaml": true, "other": false} {
		if file, _ := snapshot.Env("base").Lookup(name); s.Conceals(file) != want {
			t.Errorf("%s: concealed is not %v", name, want)
		}
	}
	must(t, s.Update(t.Context()))
	if !inGroup(t, s, "web", "b") {
		t.Error("the new commit is not in force")
	}
}

func TestWarnings(t *testing.T) {
	p := load(t, `groups: {safe: 'not G@roles:dmz'}
files:
- {path: a, allow: N@safe}
- {path: b, allow: 'web*'}
- {path: 'c/{id}*', allow: '*'}
- {path: d, allow: 'G@roles:db'}
- {path: e, allow: []}
`)
	for anyID, want := range map[string][]string{
		"":            {"3: N@safe gives a right for lacking", "5: in c/{id}*"},
		"auto_accept": {"3: N@safe gives", "4: web* decides by id", "5: c/{id}* decides by id", "5: in c/{id}*"},
	} {
		got := p.Warnings(anyID)
		if len(got) != len(want) {
			t.Fatalf("warnings: %q", got)
		}
		for i := range want {
			if !strings.HasPrefix(got[i], "policy.yaml:"+want[i]) {
				t.Errorf("got %q, want %q", got[i], want[i])
			}
		}
	}
}

func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{"a/b", "|a?b", "a//./b/", "a/../b", "a?x=1&saltenv=prod", "/a", `a\b`} {
		f.Add("base", seed)
	}
	f.Fuzz(func(t *testing.T, env, name string) {
		env, name, ok := Canonical(env, name)
		if !ok {
			return
		}
		if !isClean(name) || !isClean(env) || strings.ContainsRune(env+name, 0) {
			t.Fatalf("%q, %q is not canonical", env, name)
		}
		if env2, name2, _ := Canonical(env, "|"+name); len(name) < maxPath && (env2 != env || name2 != name) {
			t.Fatalf("%q, %q became %q, %q", env, name, env2, name2)
		}
	})
}
