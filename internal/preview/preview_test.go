package preview_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/preview"
	"strait/internal/value"
)

var minionKey = sync.OnceValues(auth.GenerateKey)

var usualTree = files{
	"policy.yaml":       "files:\n  - {path: 'db/**', allow: 'db*'}\n  - {path: '**', allow: '*'}\n",
	"pillar/top.sls":    "base:\n  '*': [common]\n  'db*': [db]\n",
	"pillar/common.sls": "ntp: {server: a, port: 123}\nos: {{ grains.os }}\n",
	"pillar/db.sls":     "db:\n  password: swordfish\n",
	"salt/top.sls":      "base:\n  'web*': [nginx]\n  'db*': [db]\n",
	"salt/nginx/init.sls": "{% from tpldir ~ '/map.jinja' import name %}\ninclude:\n  - .logs\n  - users\n" +
		"conf:\n  file.managed:\n    - source: salt://{{ tpldir }}/files/nginx.conf\n",
	"salt/nginx/logs.sls":         "logs:\n  file.recurse:\n    - source: salt://rotate\n",
	"salt/nginx/map.jinja":        "{% set name = 'nginx' %}\n",
	"salt/nginx/files/nginx.conf": "one\n",
	"salt/rotate/daily":           "one\n",
	"salt/rotate-not/daily":       "one\n",
	"salt/users.sls":              "root: user.present\n",
	"salt/db/init.sls":            "conf:\n  file.managed:\n    - source: salt://db/files/{{ grains.os }}.conf\n",
	"salt/db/files/Debian.conf":   "one\n",
	"salt/_modules/mine.py":       "one\n",
}

func newFleet(t *testing.T) *site {
	s := newSite(t, "", "")
	s.enrol(value.MapOf("os", "Debian"), "web01", "web02", "db01")
	s.serve(usualTree)
	return s
}

func TestChangesAreGroupedByTheMinionsThatHaveThem(t *testing.T) {
	s := newFleet(t)
	s.wantPreview(nil, "unchanged")
	s.wantPreview(files{"pillar/db.sls": "# a comment\n" + usualTree["pillar/db.sls"]}, "unchanged")
	s.wantPreview(files{
		"pillar/common.sls": "ntp: {server: b, pool: [c]}\nos: {{ grains.os }}\n",
		"pillar/db.sls":     "db:\n  password: hunter2\n",
		"salt/top.sls":      "base:\n  'web01': [nginx]\n  'db*': [db, users]\n",
	}, "changed",
		"[db01 web01 web02] +pillar ntp:pool -pillar ntp:port ~pillar ntp:server",
		"[db01] +state users ~pillar db:password",
		"[web02] -state nginx")
	s.wantPreview(files{"pillar/common.sls": "ntp: {server: a, port: 123.0}\nos: {name: x}\n"}, "changed",
		"[db01 web01 web02] +pillar os:name -pillar os ~pillar ntp:port")
}

func TestAnEditedFileIsShownForTheMinionsWhoseStatesUseIt(t *testing.T) {
	s := newFleet(t)
	for _, path := range []string{"nginx/init.sls", "nginx/logs.sls", "nginx/map.jinja", "nginx/files/nginx.conf", "rotate/daily", "users.sls"} {
		s.wantPreview(files{"salt/" + path: usualTree["salt/"+path] + "# more\n"}, "changed", "[web01 web02] ~salt://"+path)
	}
	s.wantPreview(files{"salt/db/files/Debian.conf": "two\n"}, "changed", "[db01] ~salt://db/files/Debian.conf")
	s.wantPreview(files{"salt/_modules/mine.py": "two\n"}, "changed", "[db01 web01 web02] ~salt://_modules/mine.py")
	s.wantPreview(files{"salt/rotate-not/daily": "two\n"}, "changed", "other salt://rotate-not/daily")
}

func TestFileAccessFollowsThePolicy(t *testing.T) {
	s := newFleet(t)
	s.wantPreview(files{"salt/db/key": "new\n", "salt/rotate-not/daily": gone}, "changed",
		"[db01 web01 web02] -salt://rotate-not/daily", "[db01] +salt://db/key")
	s.wantPreview(files{"policy.yaml": "files:\n  - {path: 'db/**', allow: 'db* or web01'}\n  - {path: '**', allow: '*'}\n"}, "changed",
		"[web01] +salt://db/files/Debian.conf +salt://db/init.sls")
	s.wantPreview(files{
		"policy.yaml":          "files:\n  - {path: 'hosts/{id}/**', allow: '*'}\n  - {path: 'hosts/**', allow: []}\n" + usualTree["policy.yaml"][len("files:\n"):],
		"salt/hosts/web01/key": "1", "salt/hosts/web02/key": "2",
	}, "changed", "[web01] +salt://hosts/web01/key", "[web02] +salt://hosts/web02/key")
}

func TestATreeThatNewlyFailsIsRefused(t *testing.T) {
	s := newFleet(t)
	for _, c := range []struct{ path, text, want string }{
		{"pillar/db.sls", "db:\n  a: b\n c: d\n", "[db01] pillar db.sls:3: bad YAML: did not find expected key"},
		{"pillar/db.sls", "a: 1\n{% if x %}\n", "[db01] pillar db.sls:2: bad Jinja: this 'if' is never closed with 'endif'"},
		{"pillar/db.sls", "a: {{ grains.rack }}\n", "[db01] pillar db.sls:1: the template uses a key or an attribute that is not there"},
		{"pillar/db.sls", gone, `[db01] pillar top.sls:3: sls "db" not found: environment base has no db.sls or db/init.sls`},
		{"salt/top.sls", "base:\n  'web*': nginx: x\n", "[db01 web01 web02] states top.sls:2: bad YAML: mapping values are not allowed in this context"},
		{"salt/top.sls", "base:\n  'web*': {a: b}\n", "[db01 web01 web02] states top.sls:2: target … must hold a list of sls names; write [] for none"},
		{"salt/top.sls", "base:\n  'web*':\n    - ngnix\n", `[web01 web02] states top.sls:3: the state "ngnix" is not in the environment base`},
		{"salt/top.sls", "base:\n  '*': [db]\n", `[web01 web02] states top.sls:2: the state "db" is assigned to minions that the policy hides it from`},
		{"salt/users.sls", "a:\n  b: c\n d: e\n", "[web01 web02] states users.sls:3: bad YAML: did not find expected key"},
		{"salt/users.sls", lab.UTF16("root: user.present\n"), "[web01 web02] states users.sls:1: minions cannot read UTF-16"},
		{"salt/nginx/map.jinja", lab.UTF16("{% set name = 1 %}"), "[web01 web02] states nginx/map.jinja:1: minions cannot read UTF-16"},
		{"salt/db/init.sls", "# db\ninclude:\n  - users\n  - userz\n", `[db01] states db/init.sls:2: the included state "userz" is not in the environment base`},
		{"salt/db/init.sls", "include: [db, nginx.logs, ..users, .logs]\n", `[db01] states db/init.sls:1: the included state "db/logs" is not`},
		{"salt/nginx/map.jinja", "{% set name = %}\n", "[web01 web02] states nginx/map.jinja:1: bad Jinja: expected an expression"},
	} {
		result := s.push(client.PushRequest{}, files{c.path: c.text})
		if got := summarise(result.Preview); result.Served || len(result.Problems) != 1 || !strings.HasPrefix(got, "refused\nfails "+c.want) {
			t.Errorf("%s as %q: served is %v, with the problems %q and\n%s\nwant %s", c.path, c.text, result.Served, result.Problems, got, c.want)
		}
	}
	failingTest := usualTree["policy.yaml"] + "tests:\n  - {minion: web01, can: ['salt://db/init.sls']}\n"
	result := s.push(client.PushRequest{DryRun: true}, files{"policy.yaml": failingTest})
	if result.Preview.Outcome != client.TreeRefused || !strings.Contains(fmt.Sprint(result.Problems), "policy.yaml:5: test failed") {
		t.Errorf("a policy that fails its test: %+v", result)
	}
}

func TestWhatOnlyAMinionCanJudgeIsNotRefused(t *testing.T) {
	s := newFleet(t)
	s.serve(files{
		"salt/users.sls":      "{{ salt['cmd.run']('id') | its_own_filter }}: {% if a %}[{% endif %}\n",
		"salt/nginx/logs.sls": "#!py\ndef run(): return {'{%': [}\n",
		"salt/unused.sls":     "a: [\n",
		"salt/db/init.sls":    "include: [db.plain, 'none.*']\n",
		"salt/db/plain.sls":   "{% if pillar.extra %}\ninclude: [db.extra, absent]\n{% endif %}\n",
		"salt/db/extra.sls":   "include: [another.formula]\n",
	})
	s.wantPreview(files{"salt/top.sls": "base:\n  '*': [{{ salt['cmd.run']('hostname') }}]\n"}, "changed",
		"unknown [db01 web01 web02] states top.sls:2: only the minion can evaluate all of this top file, so it may get other states than are shown")
}

func TestAnOldFailureRefusesNothing(t *testing.T) {
	s := newFleet(t)
	const broken = "a: {{ grains.rack }}\n"
	if result := s.push(client.PushRequest{Force: true}, files{"pillar/db.sls": broken}); !result.Served || !result.Push.Forced {
		t.Fatalf("a forced push: %+v", result)
	}
	const fails = "pillar db.sls:2: the template uses a key or an attribute that is not there"
	s.wantPreview(files{"pillar/db.sls": "moved: down\n" + broken}, "unchanged", "warning [db01] "+fails+"; the served tree fails in the same way")
	s.serve(files{"pillar/db.sls": "moved: down\n" + broken})
	s.wantPreview(files{"pillar/top.sls": "base:\n  '*': [common]\n  'db* or web02': [db]\n"}, "refused",
		"fails [web02] "+fails, "warning [db01] "+fails+"; the served tree fails in the same way")
}

func TestATreeIsCheckedBeforeAnyMinionHasCome(t *testing.T) {
	s := newSite(t, "", "")
	s.served = usualTree
	for path, text := range (files{
		"pillar/top.sls": "base: [\n", "pillar/db.sls": "a: [\n", "pillar/common.sls": "{% endif %}\n",
		"salt/top.sls": "base:\n  '*': [missing]\n",
	}) {
		if result := s.push(client.PushRequest{}, files{path: text}); result.Served || len(result.Preview.Failures) != 1 {
			t.Errorf("%s as %q: %s", path, text, summarise(result.Preview))
		}
	}
	s.enrol(nil, "db01") // which has sent no grains, so that common.sls fails for it
	s.serve(files{"pillar/top.sls": "base:\n  '*': [common]\n  'not db*': [hosts.{{ grains.id | replace('.', '_') }}]\n"})
}

func TestAFileThatNoMinionGetsOnlyWarns(t *testing.T) {
	s := newFleet(t)
	s.wantPreview(files{"pillar/top.sls": usualTree["pillar/top.sls"] + "  'mail*': [mail]\n", "pillar/mail.sls": "a: *b\n"},
		"unchanged", "warning [] pillar mail.sls:1: bad YAML; no minion gets this file now")
}

func TestAValueThatDiffersAtEachCompileIsNoChange(t *testing.T) {
	s := newFleet(t)
	const random = "token: {% for _ in range(8) %}x{{ range(1000) | random }}{% endfor %}\n"
	s.serve(files{"pillar/db.sls": random})
	s.wantPreview(files{"pillar/db.sls": random + "# more\n"}, "unchanged",
		"warning [db01] pillar : the key token has another value at each compile, so it is not compared")

	const many = 50 // more than it takes to believe that a key is steady
	for i := range many {
		s.enrol(value.MapOf("os", "Debian"), fmt.Sprint("db1", i))
	}
	s.serve(files{"pillar/db.sls": random + "port: 1\n"})
	p := s.push(client.PushRequest{DryRun: true}, files{"pillar/db.sls": random + "port: 2\n"}).Preview
	if len(p.Changes) != 1 || p.Affected != many+1 || fmt.Sprint(p.Changes[0].Changes.Pillar) != "[port]" {
		t.Errorf("over many minions: %s", summarise(p))
	}
}

func TestNoFailureQuotesAValue(t *testing.T) {
	s := newFleet(t)
	const set = "{% set secret = 'sword' ~ 'fish' %}"
	for _, text := range []string{
		"a: *swordfish", "a: !swordfish b", "a: !!int swordfish", "a: &swordfish 1\nb: &swordfish 2", "swordfish: 1\nswordfish: 2", "a: !!binary swordfish-",
		"a: x{{ swordfish }}", "a: x{% swordfish %}", "a: {{ 1 swordfish }}", "a: {{ 1 'swordfish' }}", "a: {{ 1 | swordfish }}", "#!json\n{\"a\": swordfish}",
		set + "a: {{ grains[secret] }}", set + "{{ raise(secret) }}", set + "{% include secret %}", set + "{{ ('{' ~ secret) | load_json }}",
		set + "{{ ('a: *' ~ secret) | load_yaml }}", set + "{{ salt[secret]() }}", set + "{{ secret | regex_match('(' ~ secret) }}", set + "{{ [1].index(secret) }}",
	} {
		for _, path := range []string{"pillar/db.sls", "pillar/top.sls", "salt/top.sls"} {
			result := s.push(client.PushRequest{DryRun: true}, files{path: text + "\n"})
			told, _ := json.Marshal(result)
			if strings.Contains(string(told), "swordfish") || path != "salt/top.sls" && result.Preview.Outcome != client.TreeRefused {
				t.Errorf("%s as %q: %s", path, text, told)
			}
		}
	}
	result := s.push(client.PushRequest{DryRun: true, Causes: true}, files{"pillar/db.sls": "a: *swordfish\n"})
	if !strings.Contains(fmt.Sprint(result.Problems), "swordfish") {
		t.Errorf("the cause was asked for: %q", result.Problems)
	}
}

func TestADryRunStoresNothingAndStopsWithItsCaller(t *testing.T) {
	s := newFleet(t)
	s.wantPreview(files{"pillar/db.sls": "schedule: {a: {function: test.ping}}\n"}, "changed", "[db01] +pillar schedule:a:function -pillar db:password")
	record, err := s.rows().PillarRecord(t.Context(), "db01")
	s.must(err)
	var pillar value.Map
	s.must(s.api.Call(t.Context(), "GET", "pillar/db01", nil, &pillar))
	if record.Schedule != nil || pillar.Map("db").Text("password") != "swordfish" {
		t.Errorf("after a dry run, the record is %+v and the pillar %v", record, &pillar)
	}

	acme, err := s.server.Registry().Tenant("acme")
	s.must(err)
	h, err := acme.Acquire(t.Context())
	s.must(err)
	for range h.Turns.Config.MaxRenders { // so that the run must wait
		leave, err := h.Turns.Render(t.Context())
		s.must(err)
		defer leave()
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for h.Turns.Gates.Renders.Waiting() == 0 && ctx.Err() == nil {
			runtime.Gosched()
		}
		cancel()
	}()
	defer cancel()
	if _, err := preview.Run(ctx, h, h, preview.Options{Changes: true}); !errors.Is(err, context.Canceled) {
		t.Errorf("a run that waits for its turn, and whose caller has gone: %v", err)
	}
}
