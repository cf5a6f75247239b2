package master

import (
	"errors"
	"strings"
	"testing"
	"time"

	"strait/internal/budget"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

func TestARequestIsWeighedBeforeItIsUnpacked(t *testing.T) {
	r := newRig(t, "max_request_memory = \"16MiB\"\n"+openTenant, nil)
	m := r.signedIn("web01", 3)
	for range 3 { // each gives back what it held
		wantJSON(t, "under it", m.ask("_return", "jid", "req", "return", make([]any, 60_000)), "true")
	}
	check(t, m.send(m.envelope(value.MapOf("cmd", "_return", "return", make([]any, 66_000)))))
	wantClosed(t, m.conn)
	r.refused(refusal.NoMemory)
}

func TestAnAnswerFromTheMineIsWeighedToo(t *testing.T) {
	r := newRig(t, "max_request_memory = \"16MiB\"\n"+openTenant, nil)
	for _, id := range []string{"web01", "web02", "web03"} {
		r.signedIn(id, 3).ask("_mine", "data", value.MapOf("f", make([]byte, 600<<10)))
	}
	m := r.signedIn("db01", 3)
	wantJSON(t, "under it", m.ask("_mine_get", "tgt", "web0[13]", "fun", "f").(*value.Map).Keys(), `["web01","web03"]`)
	m.wantNoAnswer("_mine_get", "tgt", "*", "fun", "f")
}

func TestOneMinionCannotUseUpItsTenantsQuota(t *testing.T) {
	const settings = "max_stored_bytes_per_minion = \"100KiB\"\npeer = { \".*\" = [\"test.*\"] }\n"
	bulk := lab.Noise(30 << 10)
	for name, add := range map[string]func(m *minion, i int) any{
		"returns":   func(m *minion, _ int) any { return m.ask("_return", "jid", "req", "return", bulk) },
		"arguments": func(m *minion, _ int) any { return m.ask("_return", "jid", "req", "fun_args", []any{bulk[:15<<10]}) },
		"the mine":  func(m *minion, i int) any { return m.ask("_mine", "data", value.MapOf(i, bulk)) },
		"jobs": func(m *minion, _ int) any {
			return m.ask("minion_pub", "tgt", "good", "fun", "test.echo", "arg", []any{bulk})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, openTenant+settings, nil)
			bad, good := r.signedIn("bad", 3), r.signedIn("good", 3)
			job, taken := r.publish(time.Minute, "bad"), 0
			for i := range 8 {
				if value.Truth(add(bad, i)) {
					taken++
				}
			}
			wantJSON(t, "requests of 30 KiB taken", taken, "4")
			r.refused(refusal.OverQuota)
			wantJSON(t, "a return that was asked for", bad.ask("_return", "jid", jidOf(job)), "true")
			wantJSON(t, "another minion's", good.ask("_return", "jid", "req", "return", bulk), "true")

			r.restart()
			bad = r.signedIn("bad", 3)
			bad.ask("_return", "jid", "req", "return", bulk[:100])
			wantJSON(t, "after a restart", bad.ask("_return", "jid", "req"), "false")
			r.changeKey(enrol.Delete, "bad", store.Accepted)
			heir := r.signedIn("bad", 3)
			for range 2 {
				wantJSON(t, "the id's next owner", heir.ask("_return", "jid", "req", "return", bulk), "true")
			}
		})
	}
}

func TestAPublishThatWaitsForMemoryHoldsUpNoReturn(t *testing.T) {
	r := newRig(t, openTenant+"peer = { web01 = [\"test.arg\"] }\n", nil)
	publisher, returner := r.signedIn("web01", 3), r.signedIn("web01", 3)
	heavy := must(r.gateway.Memory.Requests.Reserve(t.Context(), 1, budget.Limit{Name: "minion acme/web01"}))
	check(t, publisher.send(publisher.envelope(value.MapOf("cmd", "minion_pub", "tgt", "web01", "fun", "test.arg", "arg", []any{strings.Repeat("x", 10_000)}))))
	lab.Eventually(t, "the publish to wait", func() bool { return r.gateway.Memory.Waiting() == 1 })
	wantJSON(t, "a return meanwhile", returner.ask("_return", "jid", "req"), "true")
	wantJSON(t, "the publish still waits", r.gateway.Memory.Waiting() == 1, "true")
	heavy.Release()
	_, _, err := publisher.frames.Read()
	check(t, err)
}

func TestOneLargeEventDropsNoListenerThatHasKeptUp(t *testing.T) {
	r := newRig(t, openTenant+"max_event_backlog = \"64KiB\"\n", nil)
	m := r.signedIn("web01", 3)
	events := r.handle().Events.Listen(t.Context())
	m.ask("_minion_event", "tag", "app/log", "data", make([]byte, 200<<10))
	m.ask("_minion_event", "tag", "app/done")
	for event, err := range events {
		check(t, err)
		wantJSON(t, "the event", event.Tag, `"app/log"`)
		break
	}
}

func TestAListenerThatStallsIsDroppedByBytes(t *testing.T) {
	r := newRig(t, openTenant+"max_event_backlog = \"1MiB\"\n", nil)
	m := r.signedIn("web01", 3)
	stalled, keeping := r.handle().Events.Listen(t.Context()), r.handle().Events.Listen(t.Context())
	raise := func() { m.ask("_minion_event", "tag", "app/log", "data", make([]byte, 200<<10)) }
	for range 4 { // just under the limit
		raise()
	}
	heard := 0
	for event, err := range keeping {
		check(t, err)
		if heard++; len(event.Data.Bytes("data")) != 200<<10 || heard == 12 {
			break
		}
		raise()
	}
	wantJSON(t, "events heard by one that keeps up", heard, "12")
	r.refused(refusal.NotReading)
	for _, err := range stalled {
		if !errors.Is(err, events.ErrBehind) {
			t.Fatalf("one that stalled gets %v", err)
		}
	}
	lab.Eventually(t, "both to leave", func() bool { return !r.handle().Events.Bus.Listening() })
}

func TestAnIDsNextOwnerInheritsNoJobs(t *testing.T) {
	r := newRig(t, openTenant+"peer = { web01 = [\"test.ping\"] }\n", nil)
	old, db := r.signedIn("web01", 3), r.signedIn("db01", 3)
	held := r.publish(time.Minute, "web01", "db01")
	jid := old.ask("minion_pub", "tgt", "db01", "fun", "test.ping").(*value.Map).Get("jid")
	db.ask("_return", "jid", jid, "return", "secret")
	wantJSON(t, "the publisher's returns", old.ask("pub_ret", "jid", jid), `{"db01":{"ret":"secret"}}`)

	r.changeKey(enrol.Delete, "web01", store.Accepted)
	heir := r.minion("web01", 3)
	heir.Key = rsaKeys()[2]
	check(t, heir.signIn())
	wantJSON(t, "its heir's", heir.ask("pub_ret", "jid", jid), `{}`)
	stream := heir.subscribe()
	own := r.publish(time.Minute, "web01")
	wantJSON(t, "its heir's first job is its own", stream.next().Text("jid") == jidOf(own), "true")
	wantJSON(t, "the held job", r.states(held), `{"db01":"offline","web01":"lost"}`)
}
