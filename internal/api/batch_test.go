package api_test

import (
	"net/http"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/value"
)

// gatedBatch is a batch of one minion at a time, each of which waits for the file gate.
func (f *fixture) gatedBatch() *value.Map {
	return value.MapOf("tgt", "*", "fun", "cmd.run", "arg", []any{"until [ -e " + f.dir + "/gate ]; do sleep 0.02; done"}, "batch", 1)
}

// startBatch returns the jid of a gatedBatch, once its first minion is at work. Nobody waits for the batch.
func (f *fixture) startBatch(user *client.Client) string {
	f.t.Helper()
	for message, err := range user.Stream(f.t.Context(), "POST", "jobs", f.gatedBatch()) {
		f.check(err)
		jid := message.Text("jid")
		lab.Eventually(f.t, "the first minion", func() bool { return f.storedJob(jid).Map("states").Int("sent") == 1 })
		return jid
	}
	f.t.Fatal("no batch was started")
	return ""
}

func (f *fixture) storedJob(jid string) *value.Map {
	f.t.Helper()
	for job, err := range f.operator("acme").Stream(f.t.Context(), "GET", "jobs/"+jid, nil) {
		f.check(err)
		return job
	}
	return nil
}

// watched returns the state of each minion that a user is told of, and the error that ends the stream.
func (f *fixture) watched(user *client.Client, jid string) (*value.Map, string) {
	states := &value.Map{}
	for message, err := range user.Stream(f.t.Context(), "GET", "jobs/"+jid+"/watch", nil) {
		if err != nil {
			return states, err.Error()
		} else if message.Has("id") {
			states.Set(message.Text("id"), message.Get("state"))
		}
	}
	return states, ""
}

func (f *fixture) wantWatched(user *client.Client, jid, states, ending string) {
	f.t.Helper()
	got, err := f.watched(user, jid)
	if f.wantValue("the outcomes", got, states); !strings.Contains(err, ending) || ending == "" && err != "" {
		f.t.Errorf("the batch ended with %q, want %q", err, ending)
	}
}

func TestABatchOutlivesItsClientAndALogout(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("db01")
	f.minion("web01")
	user := f.user("oncall", `[cmd.run]`)
	jid := f.startBatch(user)
	f.check(user.Logout(t.Context()))
	f.write("gate")
	f.wantWatched(f.operator("acme"), jid, `{db01: returned, web01: returned}`, "")
	f.wantWatched(f.user("web", `['@jobs', {'web*': [cmd.run]}]`), jid, `{web01: returned}`, "")
	f.wantWatched(f.user("other", `[cmd.run]`), jid, `{}`, "not found")
	if state := f.storedJob(jid).Map("batch").Text("state"); state != "finished" || f.jobCount("cmd.run") != 1 {
		t.Errorf("the batch is %s, and has %d jobs", state, f.jobCount("cmd.run"))
	}
}

// CVE-2026-47817: queued jobs ran without the requester's limits.
func TestABatchEndsWithItsRights(t *testing.T) {
	for ending, change := range map[string]func(*fixture){
		"may not":      func(f *fixture) { f.addUser("acme", "oncall", `[test.ping]`) },
		"been removed": func(f *fixture) { f.check(f.operator("acme").Call(f.t.Context(), "DELETE", "users/oncall", nil, nil)) },
	} {
		t.Run(ending, func(t *testing.T) {
			f := newFixture(t, "", "")
			f.minion("web01")
			f.minion("web02")
			jid := f.startBatch(f.user("oncall", `[cmd.run]`))
			change(f)
			f.write("gate")
			f.wantWatched(f.operator("acme"), jid, `{web01: returned}`, ending)
		})
	}
}

func TestABatchSkipsAnIDThatHasChangedHands(t *testing.T) {
	f := newFixture(t, "", "")
	for _, id := range []string{"web01", "web02", "web03"} {
		f.minion(id)
	}
	operator := f.operator("acme")
	jid := f.startBatch(operator)
	f.low(f.user("admin", `['@admin']`), `{client: wheel, fun: key.delete, match: web02}`)
	f.minion("web02")
	f.write("gate")
	got, _ := f.watched(operator, jid)
	f.wantValue("the outcomes", []any{got.Get("web01"), got.Get("web02"), got.Get("web03")}, `[returned, skipped, returned]`)
}

func TestWhoMayStopABatch(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("db01")
	f.minion("web01")
	starter, runner := f.user("starter", `[cmd.run]`), f.user("runner", `['@runner']`)
	own, others := f.startBatch(starter), f.startBatch(starter)
	stop := func(status int, user *client.Client, jid, body string) answer {
		t.Helper()
		return f.want(status, user.Token, "POST /v1/tenants/acme/jobs/"+jid+"/stop", body, "Content-Type", client.JSONType)
	}
	stop(http.StatusNotFound, f.user("colleague", `[cmd.run]`), own, `{}`)
	stop(http.StatusForbidden, f.user("reader", `['@jobs']`), own, `{}`)
	stop(http.StatusForbidden, f.user("narrow", `['@runner', {'web*': [cmd.run]}]`), own, `{}`)
	stop(http.StatusNoContent, starter, own, `{}`)
	stop(http.StatusConflict, starter, own, `{}`)
	if got := stop(http.StatusForbidden, starter, own, `{"kill": true}`); !strings.Contains(got.body, "starts no more minions") {
		t.Errorf("the refusal of a kill does not say that the batch has stopped: %s", got.body)
	}

	active := f.low(runner, `{client: runner, fun: batch.list_active}`).([]any)
	if len(active) != 1 || active[0].(*value.Map).Text("jid") != others {
		t.Errorf("the active batches are %s", value.Repr(active))
	}
	f.wantLow(runner, `{client: runner, fun: batch.stop, jid: '`+others+`'}`, `true`)
	f.wantLow(runner, `{client: runner, fun: batch.stop, jid: '`+others+`'}`, `false`)
	f.wantLow(runner, `{client: runner, fun: batch.status, jid: '1'}`, `null`)
	status := f.low(runner, `{client: runner, fun: batch.status, jid: '`+others+`'}`).(*value.Map)
	f.wantValue("the status", []any{status.Get("active"), status.Get("pending"), status.Get("halted_reason")}, `[1, 1, stop]`)

	stop(http.StatusNoContent, f.user("admin", `['@admin']`), own, `{"kill": true}`)
	f.wantValue("the jobs that kill", int64(f.jobCount("saltutil.kill_job")), "1")
	f.write("gate")
	f.wantWatched(starter, others, `{db01: returned}`, "stopped by acme/runner")
}
