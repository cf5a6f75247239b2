//go:build e2e

package e2e

import (
	"crypto/rsa"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

var orchFiles = map[string]string{
	"pillar/top.sls":   "base:\n  'web*': [peers]\n",
	"pillar/peers.sls": "#!py\ndef run():\n    return {'answer': __salt__['saltutil.runner']('own.add', arg=[40, 2])}\n",
	"salt/_runners/own.py": `
import salt.client, salt.pillar, salt.runner, salt.utils.event

def add(a, b):
    return {"sum": a + b}

def about_me():
    me = __opts__["id"]
    return salt.client.LocalClient().cmd(me, "test.ping")

def pillar_of(minion):
    return salt.pillar.get_pillar(__opts__, {}, minion).compile_pillar()

def imitate():
    return salt.utils.event.get_master_event(__opts__, "", listen=False).fire_event({}, "salt/minion/web1/start")

def forever():
    return salt.runner.RunnerClient(__opts__).cmd("own.forever")
`,
	"salt/pings.sls": `
web: {salt.function: [{name: test.ping}, {tgt: 'web*'}]}
db: {salt.function: [{name: test.ping}, {tgt: 'db*'}]}
keys: {salt.wheel: [{name: key.delete}, {match: nobody}]}
both:
  salt.parallel_runners:
    - runners:
        one: [{name: own.add}, {kwarg: {a: 1, b: 2}}]
        two: [{name: own.add}, {kwarg: {a: 3, b: 4}}]
`,
	// Each minion notes its step, and then waits for the gate.
	"salt/gated.sls": `
first: {salt.function: [{name: test.ping}, {tgt: '*'}]}
{% for step in ["second", "third"] %}
{{ step }}:
  salt.function: [{name: cmd.run}, {tgt: '*'}, {batch: 1}, {arg: ['echo {{ step }} >> {{ pillar.ran }}; until [ -e {{ pillar.ran }}.gate ]; do sleep 0.1; done']}]
{% endfor %}
`,
}

const orchSettings = `store = %q
store_key = "store.key"
node_name = %q
salt_python = %q
[api]
listen = %q
[tenant.acme]
default = true
auto_accept = true
python = "sandbox"
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
peer = { "web1" = ["test.ping"] }
peer_run = { "web.*" = ["own.about_me", "own.pillar_of", { "own.add" = { args = ["1", ".*"] } }] }
`

// An orchSite is two nodes on one database. Its agents web1, web2 and db1 are connected to b.
type orchSite struct {
	t    *testing.T
	a, b *strait
	api  string          // of b
	key  *rsa.PrivateKey // of every minion
}

func startOrchSite(t *testing.T) *orchSite {
	url, s := lab.StartPostgres(t).NewDatabase(t), &orchSite{t: t, api: lab.FreeAddr(t)}
	files := maps.Clone(orchFiles)
	files["store.key"] = strings.Repeat("k", 64)
	python := lab.Salt(t, lab.Latest, "python").Path
	s.a = startStrait(t, fmt.Sprintf(orchSettings, url, "a", python, lab.FreeAddr(t)), files)
	s.b = startStrait(t, fmt.Sprintf(orchSettings, url, "b", python, s.api), files)
	s.key, _, _ = minionKey(t)
	agents := &clusterLoad{t: t}
	for _, id := range []string{"web1", "web2", "db1"} {
		agents.startAgent(id, s.key, nil, dial.Config{Plain: true}, dial.Master{Addr: s.b.Addr})
		s.b.awaitPing("acme", id)
	}
	return s
}

// logIn adds a user, and returns a function that calls a runner as that user, through salt-api.
func (s *orchSite) logIn(name, rights string) func(fun string, args ...any) (status int, answer string) {
	add := s.b.command("user", "add", name, "--rights", rights)
	add.Stdin = strings.NewReader("correct horse battery\n")
	lab.Output(s.t, add)
	_, _, token := requestAPI(s.t, s.api, "", "POST", "/login", fmt.Sprintf(`{"username": %q, "password": "correct horse battery", "eauth": "auto"}`, name))
	return func(fun string, args ...any) (int, string) {
		status, answer, _ := requestAPI(s.t, s.api, token, "POST", "/", fmt.Sprintf(`{"client": "runner", "fun": %q, "arg": %s}`, fun, value.JSON(append([]any{}, args...))))
		return status, answer
	}
}

var anyJID = regexp.MustCompile(`\d{20}`)

// startGated starts an orchestration on a node, and returns once one minion is at work on its second step.
func (s *orchSite) startGated(node *strait) (client *lab.Process, jid, ran string) {
	ran = filepath.Join(lab.WriteTree(s.t, lab.Dir(s.t), map[string]string{"ran": ""}), "ran")
	client = lab.Start(s.t, node.command("runner", "state.orchestrate", "gated", fmt.Sprintf("pillar={ran: %s}", ran)))
	client.Until("begin its second step", func() bool { return lab.ReadFile(s.t, ran) != "" })
	if !strings.Contains(client.Log(), "succeeded    first (salt.function") {
		s.t.Errorf("while its second step runs, the command has printed:\n%s", client.Log())
	}
	return client, anyJID.FindString(s.b.must("runner", "jobs.last_run", "function=runner.state.orchestrate", "--out=json")), ran
}

// wantNoMore lets the minion finish, and fails if anything else of the orchestration has run.
func (s *orchSite) wantNoMore(ran string) {
	s.t.Helper()
	lab.WriteTree(s.t, filepath.Dir(ran), map[string]string{"ran.gate": ""})
	s.b.Until("end the batch", func() bool { return !anyJID.MatchString(s.b.must("runner", "batch.list_active")) })
	if got := lab.ReadFile(s.t, ran); got != "second\n" {
		s.t.Errorf("the minions have run:\n%s", got)
	}
}

func wantHas(t *testing.T, what, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, got)
		}
	}
}

func TestOrchestration(t *testing.T) {
	t.Parallel()
	s := startOrchSite(t)
	part := func(name string, test func(*orchSite, *testing.T)) {
		t.Run(name, func(t *testing.T) {
			site := *s
			site.t = t
			test(&site, t)
		})
	}
	part("rights and audit", (*orchSite).testRights)
	part("peer_run", (*orchSite).testPeerRun)
	part("runners in pillars", (*orchSite).testPillars)
	part("stopping", (*orchSite).testStopping)
	part("a node dies", (*orchSite).testLoss)
}

func (s *orchSite) testRights(t *testing.T) {
	ann := s.logIn("ann", `[{"@runner": [{"state.orchestrate": {args: [pings]}}, "own.*", salt.cmd, "test.*", state.soft_kill, state.orch_show_sls]}, "@jobs", {"web*": [test.ping]}]`)
	_, answer := ann("state.orchestrate", "pings")
	steps := parseMap(t, answer, "").List("return")[0].(*value.Map).Map("data")
	steps = steps.Map(steps.Keys()[0])
	wantValue(t, "the step on her minions", steps.Map("salt_|-web_|-test.ping_|-function").Get("changes"), `{"ret": {"web1": true, "web2": true}}`)
	wantValue(t, "the parallel runners", steps.Map("salt_|-both_|-both_|-parallel_runners").Get("changes"), `{"ret": {"one": {"sum": 3}, "two": {"sum": 7}}}`)
	wantHas(t, "the step on others", steps.Map("salt_|-db_|-test.ping_|-function").Text("comment"), "the user ann may not make this call of test.ping")
	wantHas(t, "the wheel's step", steps.Map("salt_|-keys_|-key.delete_|-wheel").Text("comment"), "the user ann may not make this call of the wheel")
	wantHas(t, "her audit records", s.b.must("audit", "--actor", "ann"), "state.orchestrate", "test.ping on 2 minions", "own.add", "api.forbidden")

	for _, call := range [][]any{
		{"state.orchestrate", "gated"}, {"state.orchestrate", "gated", "mods=pings"}, {"state.orchestrate_single", "cmd.run", "id"}, {"salt.cmd", "test.ping"},
		{"test.get_opts"}, {"state.orch_show_sls", "pings"},
	} {
		if status, answer := ann(value.Str(call[0]), call[1:]...); status != 401 && status != 403 {
			t.Errorf("%v gives %d: %s", call, status, answer)
		}
	}
	for want, call := range map[string][]any{
		"needs the right @pillar":            {"own.pillar_of", "web1"},
		"this needs the right @pillar":       {"own.pillar_of", "web1_master"},
		"sending it needs the right @admin":  {"own.imitate"},
		"calls are inside one another":       {"own.forever"},
		"missing a required argument: 'b'":   {"own.add", 1},
		"'__pub_user' cannot be an argument": {"own.add", 1, 2, "__pub_user=root"},
	} {
		_, answer := ann(value.Str(call[0]), call[1:]...)
		wantHas(t, fmt.Sprint(call), answer, want)
	}

	theirs := anyJID.FindString(s.b.must("runner", "--async", "own.pillar_of", "web1"))
	s.b.Until("store the result", func() bool { return strings.Contains(s.a.must("runner", "jobs.lookup_jid", theirs), "42") })
	if _, answer := ann("jobs.lookup_jid", theirs); strings.Contains(answer, "answer") {
		t.Errorf("she reads the result of the operator's runner: %s", answer)
	}
	_, answer = ann("state.soft_kill", theirs)
	wantHas(t, "her end of the operator's runner", answer, "is not found")
	s.b.must("runner", "state.soft_kill", "jid="+theirs)
}

func (s *orchSite) testPeerRun(t *testing.T) {
	web1, db1 := s.connect("web1"), s.connect("db1")
	ask := func(minion *channel.Client, fun string, args ...any) any {
		answer, err := minion.Request(t.Context(), value.MapOf("cmd", "minion_runner", "fun", fun, "arg", append([]any{}, args...)))
		if err != nil {
			t.Fatal(err)
		}
		return answer
	}
	const refused = `{"error": "the master refused: peer_run does not allow this call", "success": false}`
	wantValue(t, "a call that is allowed", ask(web1, "own.add", "1", "2"), `{"sum": 3}`)
	wantValue(t, "one with another argument", ask(web1, "own.add", "2", "2"), refused)
	wantValue(t, "one of another minion's", ask(db1, "own.add", "1", "2"), refused)
	wantValue(t, "a job on the minion that asks", ask(web1, "own.about_me"), `{"web1": true}`)
	wantHas(t, "a job that peer does not allow", value.Str(ask(s.connect("web2"), "own.about_me")), "the minion web2 may not make this call of test.ping")
	wantValue(t, "its own pillar", ask(web1, "own.pillar_of", "web1"), `{"answer": {"sum": 42}}`)
	wantHas(t, "another's pillar", value.Str(ask(web1, "own.pillar_of", "web2")), "needs the right @pillar")
	wantHas(t, "its audit records", s.b.must("audit", "--actor", "minion:web1"), "own.about_me", "test.ping on 1 minions")
}

// connect returns a client that speaks as a minion, as salt-call does beside the daemon.
func (s *orchSite) connect(id string) *channel.Client {
	c := channel.New(channel.Config{
		Minion: auth.Minion{ID: id, Key: s.key}, Version: 3, Dial: channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: s.b.Addr}),
	})
	s.t.Cleanup(c.Close)
	return c
}

// testPillars has more minions ask at once than there are cores or workers.
func (s *orchSite) testPillars(t *testing.T) {
	farm := make([]*channel.Client, 40)
	for i := range farm { // one at a time, since a busy master drops a sign-in that has waited
		farm[i] = s.connect(fmt.Sprint("webfarm", i))
		if _, err := farm[i].SignIn(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
	var minions sync.WaitGroup
	for _, minion := range farm {
		minions.Go(func() {
			pillar, err := minion.Pillar(t.Context(), value.MapOf("grains", &value.Map{}))
			if err != nil || pillar.Map("answer").Int("sum") != 42 {
				t.Errorf("got %v, %v", pillar, err)
			}
		})
	}
	minions.Wait()
	if records := strings.Count(s.b.must("audit", "--action", "runner.call"), "pillar:"); records == 0 || records > 20 {
		t.Errorf("the pillars have made %d audit records, want one for each minute", records)
	}
}

func (s *orchSite) testStopping(t *testing.T) {
	client, jid, ran := s.startGated(s.a)
	s.b.must("job", "stop", jid)
	if client.Wait() != 1 || !strings.Contains(client.Log(), "the job was stopped by") {
		t.Errorf("the command said:\n%s", client.Log())
	}
	s.wantNoMore(ran)
	wantHas(t, "the stored result", s.b.must("runner", "jobs.lookup_jid", jid), "the job was stopped by")

	client, _, ran = s.startGated(s.a)
	client.Signal(os.Interrupt)
	if client.Wait() != 1 || !strings.Contains(client.Log(), "is stopped") {
		t.Errorf("the interrupted command said:\n%s", client.Log())
	}
	s.wantNoMore(ran)

	client, jid, _ = s.startGated(s.a)
	s.b.must("job", "stop", "--kill", jid)
	client.Wait()
	wantHas(t, "the audit log", s.b.must("audit", "--action", "job.run"), "saltutil.kill_job on 1 minions")

	client, jid, ran = s.startGated(s.a)
	client.Kill()
	lab.WriteTree(t, filepath.Dir(ran), map[string]string{"ran.gate": ""})
	s.b.Until("finish without its command", func() bool { return strings.Contains(s.b.must("runner", "jobs.status", jid), "returned") })
	if got := lab.ReadFile(t, ran); got != strings.Repeat("second\n", 3)+strings.Repeat("third\n", 3) {
		t.Errorf("the minions have run:\n%s", got)
	}
}

func (s *orchSite) testLoss(t *testing.T) {
	client, jid, ran := s.startGated(s.a)
	s.a.Kill()
	if client.Wait() != 1 || !strings.Contains(client.Log(), "jobs.status "+jid) {
		t.Errorf("the command said:\n%s", client.Log())
	}
	lab.WriteTree(t, filepath.Dir(ran), map[string]string{"ran.gate": ""})
	s.a.start()
	s.b.Until("report it lost", func() bool { return strings.Contains(s.b.must("runner", "jobs.status", jid), "lost") })
	s.b.Until("end the batch", func() bool { return !anyJID.MatchString(s.b.must("runner", "batch.list_active")) })
	if got := lab.ReadFile(t, ran); got != strings.Repeat("second\n", 3) { // a batch is a job of its own, which another node finishes
		t.Errorf("the minions have run:\n%s", got)
	}
}
