package master

import (
	"database/sql"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/lab"
	"strait/internal/mine"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// credentials has a real join token and signed grain, in each shape that a value can give them.
type credentials struct {
	token, signed string
	data          *value.Map
}

const nearMiss = "strait1_production_database_server_0001"

func (r *rig) credentials() credentials {
	token := r.token(enrol.Token{Uses: 1}).Text(auth.JoinGrain)
	signed := must(r.handle().Trust.Sign(r.t.Context(), "test", "db01", dbRole, time.Hour))
	return credentials{token, signed, value.MapOf(
		"bare", token, "text", "strait_signed: "+signed+"\n", "bytes", []byte("\xff"+token), token, []any{signed, 65}, "host", nearMiss,
	)}
}

func (c credentials) in(text string) bool {
	return strings.Contains(text, c.token[:50]) || strings.Contains(text, c.signed)
}

func (c credentials) wantRedacted(t *testing.T, what string, v any) {
	t.Helper()
	if text := fmt.Sprint(v); c.in(text) || !strings.Contains(text, "REDACTED-") {
		t.Errorf("%s: %s", what, text)
	}
}

// wantRowsRedacted reads back what was stored of c.data for db01.
func (c credentials) wantRowsRedacted(r *rig, serial int64) {
	t, ctx, rows := r.t, r.t.Context(), r.acme().Rows()
	for job, err := range rows.Jobs(ctx, math.MaxInt64) {
		check(t, err)
		c.wantRedacted(t, "a listed job", job.Load)
	}
	for what, v := range map[string]any{
		"the job": must(rows.Job(ctx, serial)).Load, "the return": must(rows.Result(ctx, serial, "db01")),
		"the grains": must(r.handle().Trust.Claimed(ctx, "db01")), "the mine": must(r.handle().Mine.Get(ctx, mine.Query{Selector: fleet.Selector{Target: "*"}, Fun: "f"})),
	} {
		c.wantRedacted(t, what, v)
		if text := fmt.Sprint(v); !strings.Contains(text, nearMiss) || !strings.Contains(text, "65]") {
			t.Errorf("%s has lost what is no secret: %s", what, text)
		}
	}
	c.wantRedacted(t, "the audit log", must(rows.Audit(ctx, store.AuditFilter{Limit: 99})))
}

func TestTokensAndSignedGrainsReachOnlyTheirMinion(t *testing.T) {
	r := newRig(t, tokenTenant+"auto_accept = true\n", nil)
	c, ctx, m := r.credentials(), t.Context(), r.signedIn("db01", 3)
	events := r.handle().Events.Listen(ctx)
	call := publish.Call{Selector: fleet.Selector{Target: "db01 or " + c.token}, Fun: "file.write", Arg: []any{c.data}, User: "test", Timeout: time.Minute}
	job := must(r.handle().Publisher.Start(ctx, call, []string{"db01"}))
	wantJSON(t, "the arguments that the minion gets", m.subscribe().next().Get("arg"), string(value.JSON(call.Arg)))

	m.ask("_return", "jid", jobs.JID(job.Serial), "return", c.data, "fun_args", call.Arg)
	m.ask("_return", "jid", "req", "fun", c.token, "fun_args", call.Arg)
	m.ask("_mine", "data", value.MapOf("f", c.data, c.token, 1))
	m.pillar("copy", c.data, "roles", c.token)
	m.ask("_minion_event", "tag", "end/"+c.token, "data", c.data)
	for event, err := range events {
		check(t, err)
		if event.Tag != "salt/auth" {
			c.wantRedacted(t, "an event", event)
		}
		if strings.HasPrefix(event.Tag, "end/") {
			break
		}
	}
	c.wantRowsRedacted(r, job.Serial)
	wantRefusal(t, r.minion(c.token, 3), auth.Rejected)
	c.wantRedacted(t, "diagnose", must(r.acme().Diagnose(ctx, "127.0.0.1")))
	c.wantRedacted(t, "the log", r.refused(refusal.FalseClaim))

	// Once the job can no longer be sent, its whole load is gone.
	whole := func() string {
		return must(r.acme().Rows().WholeLoad(ctx, must(r.acme().Rows().Job(ctx, job.Serial)))).String()
	}
	if !c.in(whole()) {
		t.Errorf("the whole load is %s", whole())
	}
	r.execute(`UPDATE jobs SET check_at = 1, hold_until = 1 WHERE serial = $1`, job.Serial)
	check(t, r.handle().Jobs.FindLost(ctx, time.Second))
	lab.Eventually(t, "the whole load to go", func() bool { return !c.in(whole()) })

	check(t, r.Close())
	if c.in(lab.ReadFile(t, r.Config().DatabasePath())) {
		t.Error("the database holds a token or a signed grain")
	}
}

func (r *rig) execute(statement string, args ...any) {
	db := must(sql.Open("sqlite", "file:"+r.Config().DatabasePath()+"?_pragma=busy_timeout(60000)"))
	defer db.Close()
	must(db.ExecContext(r.t.Context(), statement, args...))
}

func TestRowsOfAnEarlierReleaseAreRedactedWhenRead(t *testing.T) {
	r := newRig(t, tokenTenant+"auto_accept = true\n", nil)
	c, m := r.credentials(), r.signedIn("db01", 3)
	job := r.publish(time.Hour, "db01", "db02")
	m.ask("_return", "jid", jobs.JID(job.Serial), "return", true)
	m.ask("_mine", "data", value.MapOf("f", 1))
	m.pillar("os", "Debian")
	check(t, r.Close())
	r.execute(`UPDATE jobs SET load = $1`, wire.Marshal(value.MapOf("fun", "file.write", "arg", []any{c.data})))
	r.execute(`UPDATE returns SET result = $1 WHERE minion = 'db01'`, wire.Marshal(value.MapOf("return", c.data)))
	r.execute(`UPDATE mine SET entry = $1`, wire.Marshal(c.data))
	r.execute(`UPDATE grains SET claimed = $1`, wire.Marshal(c.data))
	r.execute(`UPDATE audit SET detail = $1`, c.token)
	r.restart()

	c.wantRowsRedacted(r, job.Serial)
	wantJSON(t, "a job that was still held", r.signedIn("db02", 3).subscribe().next().Get("arg"), string(value.JSON([]any{c.data})))
}
