package api_test

import (
	"net/http"
	"testing"
	"time"

	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/value"
)

func jidAt(offset time.Duration) string { return jobs.JID(time.Now().Add(offset).UnixMicro()) }

func TestAJobRunsOnceUnderItsCallersJID(t *testing.T) {
	f := newFixture(t, "", `keep_jobs_seconds = "1h"`)
	f.minion("web01")
	admin, other := f.user("admin", `['@admin']`), f.user("other", `[test.ping, '@jobs']`)
	echo := func(client, jid string) string {
		return `{client: ` + client + `, tgt: web01, fun: test.echo, arg: [mine], full_return: true, jid: '` + jid + `'}`
	}
	newest := f.low(admin, echo("local", "")).(*value.Map).Map("web01").Text("jid")

	earlier, ahead, waited, batched := jidAt(-time.Minute), jidAt(300*time.Millisecond), jidAt(-time.Second), jidAt(-2*time.Second)
	for _, jid := range []string{earlier, ahead} {
		f.wantLow(admin, echo("local", jid), `{web01: {ret: mine, retcode: 0, jid: '`+jid+`'}}`)
	}
	f.wantLow(admin, echo("local_async", waited), `{jid: '`+waited+`', minions: [web01]}`)
	f.low(admin, echo("local_batch", batched))
	for _, jid := range []string{newest, earlier, ahead, waited, batched} {
		lookUp := `{client: runner, fun: jobs.lookup_jid, jid: '` + jid + `'}`
		lab.Eventually(t, "the return for "+jid, func() bool { return f.low(admin, lookUp).(*value.Map).Len() > 0 })
		f.want(http.StatusConflict, admin.Token, "POST /", echo("local", jid))
		f.want(http.StatusConflict, other.Token, "POST /", `{client: local, tgt: web01, fun: test.ping, jid: '`+jid+`'}`)
		f.wantLow(other, lookUp, `{}`)
		f.wantLow(admin, lookUp, `{web01: mine}`)
	}
	// The first may be that of a job that has expired.
	for _, jid := range []string{jidAt(-31 * time.Minute), jidAt(time.Minute), "deploy-7", "req", earlier + "_1"} {
		f.want(http.StatusBadRequest, admin.Token, "POST /", echo("local", jid))
	}
	if n := f.jobCount("test.echo"); n != 5 {
		t.Errorf("%d jobs were stored, want 5", n)
	}
}
