//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/store"
	"strait/internal/value"
)

// automatedSite has the usual reactors, in both styles, and an orchestration. Its states leave files in the minion's root_dir.
var automatedSite = map[string]string{
	"reactor/accept.sls": `{% if data.get('act') == 'pend' and data['id'].startswith('web') %}
accept:
  wheel.key.accept:
    - args:
      - match: {{ data['id'] }}
{% endif %}
`,
	"reactor/start.sls": `sync:
  local.saltutil.sync_all:
    - tgt: {{ data['id'] }}
    - order: 1
highstate:
  local.state.apply:
    - tgt: {{ data['id'] }}
    - kwarg:
        queue: True
        pillar: {cause: {{ tag }}}
`,
	"_modules/site.py": "def name():\n    return 'synced'\n",
	"top.sls":          "base:\n  '*': [started]\n",
	"started.sls":      "{{ opts.root_dir }}/started:\n  file.managed:\n    - contents: {{ salt['site.name']() }} by {{ pillar.cause }}\n",
	"orch/nightly.sls": `first:
  salt.function:
    - name: test.ping
    - tgt: web01
second:
  salt.state:
    - tgt: web01
    - sls: nightly
    - queue: True
    - pillar: {word: {{ pillar.word }}}
    - require: [salt: first]
`,
	"nightly.sls": "{{ opts.root_dir }}/nightly:\n  file.managed:\n    - contents: {{ pillar.word }}\n",
}

// wantAutomation starts two stock minions at a master that has automatedSite, and returns once all has happened to them.
func wantAutomation(t *testing.T, master *lab.Process, addr string, listKeys func() string, orchestrate func()) {
	o := lab.MinionOptions{ID: "db01", Master: addr, Config: map[string]any{"auth_tries": 1, "master_tries": 1}}
	stranger := lab.NewMinion(t, o)
	stranger.Call("--timeout=1", "test.ping") // it offers its key, and gives up
	o.ID = "web01"
	web := lab.StartMinion(t, o)
	awaitFile := func(name, want string) {
		master.Until("have written "+name, func() bool {
			text, _ := os.ReadFile(filepath.Join(web.Dir, name))
			return string(text) == want
		})
	}
	awaitFile("started", "synced by salt/minion/web01/start\n")
	keys := parseMap(t, listKeys(), "")
	wantValue(t, "the keys", []any{keys.Get("minions"), keys.Get("minions_pre")}, `[["web01"], ["db01"]]`)
	orchestrate()
	awaitFile("nightly", "scheduled\n")
}

func under(folder string, files map[string]string) map[string]string {
	moved := map[string]string{}
	for name, text := range files {
		moved[folder+"/"+name] = text
	}
	return moved
}

func withPython(t *testing.T, settings string) string {
	return fmt.Sprintf("salt_python = %q\n[tenant.acme]\ndefault = true\npython = \"host\"\nfile_roots = { base = [\"salt\"] }\n%s",
		lab.Salt(t, lab.Latest, "python").Path, settings)
}

func TestReactorsAndAScheduleServeStockMinions(t *testing.T) {
	t.Parallel()
	s := startStrait(t, withPython(t, `
		reactor = [{ "salt/auth" = "salt://reactor/accept.sls" }, { "salt/minion/*/start" = ["salt://reactor/start.sls"] }]
		schedule.nightly = { function = "state.orchestrate", args = ["orch.nightly"], kwargs = { pillar = { word = "scheduled" } }, seconds = 15 }
	`), under("salt", automatedSite))
	s.must("check")
	wantAutomation(t, s.Process, s.Addr, func() string { return s.must("key", "-L", "--out=json") }, func() {})
	if audit := s.must("audit", "--actor", "schedule:nightly"); !strings.Contains(audit, "state.sls on 1 minions") || !strings.Contains(audit, "because of the schedule") {
		t.Errorf("the orchestration's steps are not audited as the schedule's:\n%s", audit)
	}
}

// The same site and the same checks, so that they are known to describe Salt. The schedule of a master of 3007.17 or 3008.6
// fails with a RecursionError, so salt-run starts the orchestration.
func TestReactorsAndTheOrchestrationUnderSaltMaster(t *testing.T) {
	t.Parallel()
	m := lab.StartMaster(t, lab.MasterOptions{Files: automatedSite, Config: map[string]any{
		"auto_accept": false,
		"reactor":     []any{map[string]any{"salt/auth": "salt://reactor/accept.sls"}, map[string]any{"salt/minion/*/start": []string{"salt://reactor/start.sls"}}},
	}})
	wantAutomation(t, m.Process, m.Addr, func() string { return lab.Output(t, m.Command("salt-key", "-L", "--out=json")) }, func() {
		lab.Output(t, m.Command("salt-run", "state.orchestrate", "orch.nightly", "pillar={word: scheduled}"))
	})
}

func TestReactorFilesAndReturnersInPython(t *testing.T) {
	t.Parallel()
	out := filepath.Join(lab.Dir(t), "later", "events.json")
	s := startStrait(t, withPython(t, fmt.Sprintf(`reactor = [{ "py" = "salt://py.sls" }, { "jinja" = "salt://jinja.sls" }, { "mako" = "salt://mako.sls" }]
		event_return = "rawfile_json"
		event_return_whitelist = ["done/*"]
		salt_options = { "rawfile_json.filename" = %q }`, out)), map[string]string{
		"salt/py.sls": "#!py\ndef run():\n    return {'a': {'runner.event.send': [{'tag': 'done/' + tag}, {'data': {'x': data['x']}}]}}\n",
		"salt/jinja.sls": `{% set envs = salt['saltutil.runner']('fileserver.envs') %}{% macro field(k, v) %}        {{ k }}: {{ v }}{% endmacro %}
{% load_yaml as more %}z: {{ data.get('z', 'é') }}{% endload %}
a:
  runner.event.send:
    - tag: done/{{ tag }}
    - data:
{{ field('x', data.x) }}
        envs: {{ envs }}
        more: {{ more | json }}
`,
		"salt/mako.sls": "#!mako|yaml\na: ${data['x']}\n",
	})
	const added = `"a\n        runas: root"`
	if result := s.run("reactor", "test", "mako", "{x: a}"); !strings.Contains(result.Stdout, "cannot use mako") {
		t.Errorf("a file in Mako gives %+v", result)
	}
	s.must("runner", "event.send", "jinja", "{x: "+added+"}")
	s.must("runner", "event.send", "jinja", `{x: a, z: "a\nb: c"}`)
	s.must("runner", "event.send", "py", "{x: "+added+"}")
	s.must("runner", "event.send", "jinja", "{x: plain}")
	s.Until("refuse two events, and find the returner failing", func() bool {
		return strings.Count(s.must("audit", "--action", "reactor.fail"), "would not stay one value") == 2 &&
			strings.Contains(s.must("reactor", "list"), "its events wait")
	})

	s.Kill()
	lab.WriteTree(t, filepath.Dir(out), map[string]string{"events.json": ""})
	s.start()
	s.Until("feed the returner", func() bool { return strings.Count(lab.ReadFile(t, out), "\n") == 2 })
	events := &value.Map{}
	for line := range strings.Lines(lab.ReadFile(t, out)) {
		event := parseMap(t, line, "")
		event.Map("data").Delete("_stamp")
		events.Set(event.Get("tag"), event.Get("data"))
	}
	wantValue(t, "the returner's events", events, `{"done/py": {"x": `+added+`, "_depth": 1},
		"done/jinja": {"x": "plain", "envs": ["base"], "more": {"z": "é"}, "_depth": 1}}`)
}

func TestEachOfTenThousandEventsStartsOneJobThoughNodesAreKilled(t *testing.T) {
	t.Parallel()
	const events, perRequest, kills = 10_000, 20, 6
	url := lab.StartPostgres(t).NewDatabase(t)
	var nodes []*strait
	for _, name := range []string{"a", "b"} {
		nodes = append(nodes, startStrait(t, fmt.Sprintf(`store = %q
			store_key = "store.key"
			node_name = %q
			[tenant.acme]
			default = true
			auto_accept = true
			file_roots = { base = ["salt"] }
			max_reaction_rate = 100_000
			reactor = [{ count = "salt://count.sls" }]`, url, name), map[string]string{
			"store.key": strings.Repeat("k", 64), "salt/count.sls": "a:\n  local.test.echo:\n    - tgt: {{ data.id }}\n    - arg: [{{ data.n }}]\n",
		}))
	}
	db, errOpen := store.Open(t.Context(), url, zap.NewNop())
	key, errKey := auth.GenerateKey()
	if errOpen != nil || errKey != nil {
		t.Fatal(errOpen, errKey)
	}
	defer db.Close()
	if err := db.UseKeyFile(t.Context(), filepath.Join(nodes[0].Dir, "store.key")); err != nil {
		t.Fatal(err)
	}
	rows := db.Tenant("acme")

	// A request whose answer is lost may have been stored or not. Its numbers are not used again, and may have one job or none.
	acknowledged := map[int64]bool{}
	var raising sync.WaitGroup
	defer raising.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	raising.Go(func() {
		var clients []*channel.Client
		for _, s := range nodes {
			to := channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: s.Addr})
			clients = append(clients, channel.New(channel.Config{Minion: auth.Minion{ID: "web01", Key: key}, Dial: to}))
			defer clients[len(clients)-1].Close()
		}
		for first := int64(0); len(acknowledged) < events && ctx.Err() == nil; first += perRequest {
			var list []any
			for n := range int64(perRequest) {
				list = append(list, value.MapOf("tag", "count", "data", value.MapOf("n", first+n)))
			}
			brief, done := context.WithTimeout(ctx, 5*time.Second)
			reply, err := clients[first/perRequest%2].Request(brief, value.MapOf("cmd", "_minion_event", "events", list))
			done()
			for n := int64(0); n < perRequest && err == nil && reply == true; n++ {
				acknowledged[first+n] = true
			}
			clusterPause(ctx, 20*time.Millisecond)
		}
	})

	runs := func() int64 {
		records, _ := rows.Automations(ctx) // a failure counts as none yet
		return records["reactor:salt://count.sls"].Runs
	}
	random := rand.New(rand.NewPCG(1, 2))
	for i := range int64(kills) {
		at := i*events/kills + 1 + random.Int64N(events/kills/2)
		lab.Eventually(t, fmt.Sprint(at, " jobs"), func() bool { return runs() >= at })
		victims := [][]*strait{nodes[:1], nodes[1:], nodes}[(i+random.Int64N(2))%3]
		for _, s := range victims {
			s.Kill()
		}
		for _, s := range victims {
			s.start()
		}
	}
	raising.Wait()
	lab.Eventually(t, "an empty queue", func() bool {
		backlogs, err := rows.Backlogs(ctx)
		return err == nil && len(backlogs) == 0
	})

	started := map[int64]int{}
	for job, err := range rows.Jobs(ctx, math.MaxInt64) {
		if err != nil {
			t.Fatal(err)
		}
		if job.Load.Text("fun") == "test.echo" {
			started[job.Load.List("arg")[0].(int64)]++
		}
	}
	for n := range acknowledged {
		if started[n] == 0 {
			t.Errorf("the event %d has started no job", n)
		}
	}
	for n, count := range started {
		if count > 1 {
			t.Errorf("the event %d has started %d jobs", n, count)
		}
	}
	t.Logf("%d events were acknowledged, and %d started a job", len(acknowledged), len(started))
}
