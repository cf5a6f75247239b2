package master

import (
	"testing"
	"time"

	"strait/internal/value"
)

func TestAMinionCanHaveOnlyItselfPinged(t *testing.T) {
	r := newRig(t, openTenant, nil)
	web, db := r.signedIn("web01", 3), r.signedIn("db01", 3)
	wantJSON(t, "a ping before it subscribes", web.ask("strait_ping"), `""`)

	stream := web.subscribe()
	jid := web.ask("strait_ping", "tgt", "db01", "fun", "cmd.run")
	job := stream.next()
	wantJSON(t, "the job", []any{job.Get("fun"), job.Get("jid")}, string(value.JSON([]any{"test.ping", jid})))
	wantJSON(t, "before the answer", web.ask("strait_ping", "jid", jid), "false")
	web.ask("_return", "jid", jid, "return", true)
	wantJSON(t, "after the answer", web.ask("strait_ping", "jid", jid), "true")

	wantJSON(t, "another minion's question", db.ask("strait_ping", "jid", jid), "false")
	other := jidOf(r.publish(time.Minute, "web01"))
	web.ask("_return", "jid", other, "return", true)
	wantJSON(t, "a question about another job", web.ask("strait_ping", "jid", other), "false")
}
