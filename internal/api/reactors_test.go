package api_test

import (
	"bufio"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/value"
)

const echoReactor = "echo:\n  local.test.echo:\n    - tgt: web01\n    - arg: [{{ data.text | json }}]\n"

// newReactorFixture has the accepted key web01, and a reactor file for the tags that start with each file's name.
func newReactorFixture(t *testing.T, settings string, files map[string]string) *fixture {
	f := newFixture(t, "", "")
	f.key("web01", store.Accepted)
	var rules []string
	for name, text := range files {
		lab.WriteTree(t, f.dir, map[string]string{"salt/" + name + ".sls": text})
		rules = append(rules, fmt.Sprintf(`{ "%s*" = ["salt://%[1]s.sls"] }`, name))
	}
	f.reload("reactor = [" + strings.Join(rules, ", ") + "]\n" + settings)
	return f
}

func (f *fixture) reload(settings string) { f.check(f.master.Reload(f.configure("", settings))) }

func (f *fixture) announce(tag string, pairs ...any) {
	f.check(f.acme.Events.Announce(f.t.Context(), tag, value.MapOf(pairs...)))
}

// awaitAutomation waits until one passes a test, and returns it.
func (f *fixture) awaitAutomation(kind, name string, test func(client.Automation) bool) (found client.Automation) {
	f.t.Helper()
	operator := f.operator("acme")
	lab.Eventually(f.t, "the "+kind+" "+name, func() bool {
		var all []client.Automation
		f.check(operator.Call(f.t.Context(), "GET", "reactors", nil, &all))
		return slices.ContainsFunc(all, func(a client.Automation) bool {
			found = a
			return a.Kind == kind && a.Name == name && test(a)
		})
	})
	return found
}

func ran(n int64) func(client.Automation) bool {
	return func(a client.Automation) bool { return a.Runs >= n }
}

func failedWith(text string) func(client.Automation) bool {
	return func(a client.Automation) bool { return strings.Contains(a.LastError, text) }
}

// echoed returns the arguments of the stored jobs of test.echo, oldest first.
func (f *fixture) echoed() (texts []any) {
	for job, err := range f.acme.Rows.Jobs(f.t.Context(), math.MaxInt64) {
		if f.check(err); job.Load.Text("fun") == "test.echo" {
			texts = append(texts, job.Load.List("arg")[0])
		}
	}
	slices.Reverse(texts)
	return texts
}

func (f *fixture) audited(action string) string {
	records, err := f.acme.Rows.Audit(f.t.Context(), store.AuditFilter{Action: action, Limit: 100})
	f.check(err)
	return fmt.Sprint(records)
}

func TestAReactionGetsTheProvenIDAndIsAuditedWithItsEvent(t *testing.T) {
	f := newReactorFixture(t, "", map[string]string{"site": "a:\n  local.test.echo:\n    - tgt: {{ data['id'] }}\n    - arg: [{{ data['id'] }}]\n"})
	minion := f.minion("db01")
	for _, load := range []string{`{cmd: _minion_event, tag: site/one, data: {}}`, `{cmd: _minion_event, events: [{tag: site/two, data: {id: web01}}]}`} {
		_, err := minion.Request(t.Context(), f.yaml(load).(*value.Map))
		f.check(err)
	}
	f.awaitAutomation("reactor", "salt://site.sls", func(a client.Automation) bool { return a.Runs == 2 && a.LastResult == "succeeded" })
	f.wantValue("the arguments", f.echoed(), `[db01, db01]`)
	for _, words := range []string{"reactor:salt://site.sls job.run", "because of event ", " site/two"} {
		f.wantText("the audit log", f.audited("job"), words, true)
	}
}

func TestAutomationHasOnlyItsRights(t *testing.T) {
	f := newReactorFixture(t, `automation_rights = ["test.echo", { "@runner" = ["fileserver.envs"] }]
		schedule = { allowed = { function = "fileserver.envs", days = 1 }, refused = { function = "manage.present", days = 1 } }`,
		map[string]string{"go": "a: {local.cmd.run: [tgt: web01]}\nb: {wheel.key.delete: [match: web01]}\n" + echoReactor})
	f.announce("go", "text", "a")
	f.awaitAutomation("reactor", "salt://go.sls", func(a client.Automation) bool { return a.Runs == 1 && a.Errors == 2 })
	f.awaitAutomation("schedule", "allowed", ran(1))
	f.awaitAutomation("schedule", "refused", failedWith("may not make this call"))
	if f.jobCount("cmd.run")+f.jobCount("key.delete")+f.jobCount("manage.present") > 0 {
		t.Error("a job has started without the right")
	}
	f.wantText("the audit log", f.audited("reactor.fail"), "may not make this call of cmd.run", true)
}

func TestAReactorThatTriggersItselfIsStopped(t *testing.T) {
	f := newReactorFixture(t, "max_reaction_depth = 3", map[string]string{
		"again":     "a: {runner.event.send: [args: [tag: again]]}",
		"salt/job/": "{% if '/ret/' in tag and data.fun == 'test.true' %}a: {local.test.true: [tgt: db01]}{% endif %}",
		"salt/run/": "a: runner.fileserver.envs",
	})
	f.minion("db01")
	f.announce("again")
	f.low(f.user("admin", `['@admin']`), `{client: local, tgt: db01, fun: test.true}`)
	for _, file := range []string{"again", "salt/job/"} {
		if a := f.awaitAutomation("reactor", "salt://"+file+".sls", failedWith("max_reaction_depth is 3")); a.Runs != 3 {
			t.Errorf("%s ran %d times", file, a.Runs)
		}
	}
	if n := f.jobCount("fileserver.envs"); n > 0 {
		t.Errorf("the events of a reaction's own runner have started %d jobs", n)
	}
}

func TestAFloodWaitsAndLosesNothing(t *testing.T) {
	f := newReactorFixture(t, "max_reaction_rate = 10", map[string]string{"go": echoReactor})
	var want []any
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error {
		for want = nil; len(want) < 80; want = append(want, int64(len(want))) {
			tx.Announce("", "go", value.MapOf("text", int64(len(want))))
		}
		return nil
	}))
	f.awaitAutomation("reactor", "salt://go.sls", ran(80))
	if !value.Equal(f.echoed(), want) {
		t.Errorf("the jobs are %v", f.echoed())
	}
}

func TestAFullQueueDropsItsOldestEventsLoudly(t *testing.T) {
	const settings = "reactor = [{ go = 'salt://go.sls' }]\nmax_reaction_rate = 1\n"
	f := newReactorFixture(t, "max_reaction_rate = 1", map[string]string{"go": echoReactor})
	for i := range 100 {
		f.announce("go", "text", int64(i))
	}
	f.awaitAutomation("reactor", "", func(a client.Automation) bool { return failedWith("max_reaction_rate")(a) && a.Waiting > 0 })
	f.reload(settings + "max_event_queue = 400")
	f.awaitAutomation("reactor", "", failedWith("events are dropped: they were the oldest"))
	lab.Eventually(t, "the newest event's job", func() bool { return slices.Contains(f.echoed(), any(int64(99))) })

	for range 20 {
		f.announce("go", "text", "left")
	}
	f.reload("")
	lab.Eventually(t, "the lease to be given up", func() bool {
		leases, err := f.master.Store().Leases(t.Context())
		return err == nil && len(leases) == 0
	})
	f.wantText("the audit log", f.audited("reactor.fail"), "dropped: ", true)
}

func TestATenantStoresOnlyTheEventsThatItWants(t *testing.T) {
	f := newFixture(t, "", "")
	for i, settings := range []string{"", "event_return = 'x'\nevent_return_whitelist = ['salt/auth', 'a/*']\nevent_return_blacklist = ['a/no']"} {
		want := 2 * i
		f.reload(settings)
		f.announce("a/yes")
		f.announce("a/no")
		f.minion(fmt.Sprint("web", want))
		queued, err := f.acme.Rows.QueuedEvents(t.Context(), "returner:x", 0)
		tags := map[string]bool{}
		for _, event := range queued {
			tags[event.Change.Tag] = true
		}
		if f.check(err); len(tags) != want || f.acme.Rows.HasReaders("salt/auth") != (want > 0) {
			t.Errorf("with %q, the queue has %v", settings, tags)
		}
	}
	f.awaitAutomation("returner", "x", failedWith("its events wait"))
}

func TestAnEventLoadsItsTenantAfterASuspension(t *testing.T) {
	f := newReactorFixture(t, "", map[string]string{"go": echoReactor + "then: {local.test.echo: [tgt: web01, arg: [second]]}"})
	operator := f.operator("")
	f.check(operator.Call(t.Context(), "POST", "/v1/tenants/acme/suspend", nil, nil))
	f.announce("go", "text", "first")
	f.check(operator.Call(t.Context(), "POST", "/v1/tenants/acme/resume", nil, nil))
	f.awaitAutomation("reactor", "salt://go.sls", ran(2))
	f.wantValue("the jobs", f.echoed(), `[first, second]`)
}

func TestANodeFinishesTheReactionsThatAnotherBegan(t *testing.T) {
	f := newReactorFixture(t, "", map[string]string{"go": echoReactor})
	operator := f.operator("")
	f.check(operator.Call(t.Context(), "POST", "/v1/tenants/acme/suspend", nil, nil))
	f.announce("go", "text", "from the file as it is now")
	queued, err := f.acme.Rows.QueuedEvents(t.Context(), "reactor:", 0)
	f.check(err)
	const step = "{file: 'salt://go.sls', client: local, fun: test.echo, job: {tgt: web01}, arg: [%s]}"
	steps := f.yaml(fmt.Sprintf("[1, "+step+", "+step+", "+step+"]", "done", "second", "third")).([]any)
	at := queued[0].Cursor
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.PutSteps(at, steps) }))
	at.Step++
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.FinishStep(at) }))
	if err := f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error { return tx.FinishStep(at) }); err == nil {
		t.Error("a cursor has moved twice")
	}
	f.check(operator.Call(t.Context(), "POST", "/v1/tenants/acme/resume", nil, nil))
	f.awaitAutomation("reactor", "salt://go.sls", ran(2))
	f.wantValue("the jobs", f.echoed(), `[second, third]`)
}

func TestTheScheduleKeepsToMaxrunningAndReportsWhatItMissed(t *testing.T) {
	f := newReactorFixture(t, fmt.Sprintf(`schedule.slow = { function = "manage.up", seconds = 1 }
		schedule.off = { function = "fileserver.envs", seconds = 1, enabled = false }
		schedule.late = { function = "fileserver.envs", cron = "0 %d * * *", timezone = "UTC" }`, (time.Now().UTC().Hour()+12)%24), nil)
	if a := f.awaitAutomation("schedule", "slow", failedWith("maxrunning is 1")); a.Runs != 1 || a.LastResult != "running" {
		t.Errorf("while web01 does not answer: %+v", a)
	}
	f.awaitAutomation("schedule", "late", func(a client.Automation) bool { return !a.Next.IsZero() })
	f.check(f.acme.Rows.Update(t.Context(), func(tx *store.Tx) error {
		records, err := tx.Automations(tx.Context())
		missed := records["schedule:late"]
		missed.Due = missed.Due.Add(-72 * time.Hour)
		if err != nil {
			return err
		}
		return tx.MoveSchedule(records["schedule:late"], missed)
	}))
	if a := f.awaitAutomation("schedule", "late", failedWith("missed")); time.Until(a.Next) < 0 || f.jobCount("fileserver.envs") > 0 {
		t.Errorf("after three missed days: %+v", a)
	}
}

// eventsAfter returns the tags and ids of a resumed stream, up to the tag end.
func (f *fixture) eventsAfter(c *client.Client, id string) (tags []string, ids map[string]string) {
	response := f.open(f.t.Context(), c.Token, "GET /events", "", "Last-Event-ID", id)
	defer response.Body.Close()
	f.announce("end")
	ids = map[string]string{}
	for lines := bufio.NewScanner(response.Body); ids["end"] == "" && lines.Scan(); {
		if tag, ok := strings.CutPrefix(lines.Text(), "tag: "); ok {
			tags = append(tags, tag)
		} else if id, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
			ids[tags[len(tags)-1]] = id
		}
	}
	return tags, ids
}

func TestEventsResumeFromLastEventID(t *testing.T) {
	f := newFixture(t, "", "")
	admin := f.user("admin", `['@admin']`)
	_, ids := f.eventsAfter(admin, "")
	f.announce("one")
	f.check(f.master.Store().Tenant("globex").Update(t.Context(), func(tx *store.Tx) error {
		tx.Announce("", "of/globex", &value.Map{})
		return nil
	}))
	f.announce("two")
	tags, later := f.eventsAfter(admin, ids["end"])
	f.wantValue("the resumed events", value.List(tags), `[one, two, end]`)
	tags, _ = f.eventsAfter(admin, later["one"])
	f.wantValue("those after the first", value.List(tags), `[two, end]`)

	f.check(f.master.Store().PruneChanges(t.Context(), time.Now().Add(time.Hour)))
	for _, id := range []string{later["one"], "9223372036854775807"} {
		if tags, _ = f.eventsAfter(admin, id); tags[0] != "strait/events/gap" || tags[len(tags)-1] != "end" {
			t.Errorf("after %s, which the log lacks, come %v", id, tags)
		}
	}
	f.want(http.StatusBadRequest, admin.Token, "GET /events", "", "Last-Event-ID", "soon")
}
