package master

import (
	"math"
	"testing"
	"time"

	"strait/internal/value"
)

func TestAPingNeedsNoBox(t *testing.T) {
	m := newRig(t, openTenant, nil).minion("web01", 3)
	wantJSON(t, "the answer", must(m.exchange(value.MapOf("enc", "clear", "load", value.MapOf("cmd", "ping", "echo", "me")))), `{"cmd":"ping"}`)
}

func TestScheduledReturnsKeepTheirMetadataOrAreOnlyAnnounced(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	events := r.handle().Events.Listen(t.Context())
	m.ask("_return", "jid", "nocache", "fun", "status.loadavg", "return", 1, "id", "web01")
	for event, err := range events {
		check(t, err)
		if event.Data.Text("fun") == "status.loadavg" {
			wantJSON(t, "the event", []any{event.Tag, event.Data.Get("return")}, `["salt/job/nocache/ret/web01",1]`)
			break
		}
	}
	m.ask("_return", "jid", "req", "fun", "test.ping", "metadata", value.MapOf("team", "db"))
	var stored []any
	for job, err := range r.acme().Rows().Jobs(t.Context(), math.MaxInt64) {
		check(t, err)
		stored = append(stored, job.Load.Get("fun"), job.Load.Get("metadata"))
	}
	wantJSON(t, "the jobs", stored, `["test.ping",{"team":"db"}]`)
}

func TestACompoundJobFailsOnlyIfOneOfItsFunctionsDoes(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	for text, want := range map[string]bool{
		`{"retcode": {"a": 0, "b": 0}, "success": {"a": true, "b": true}}`:  false,
		`{"retcode": [0, 0], "success": [true, true]}`:                      false,
		`{"retcode": 0, "success": true}`:                                   false,
		`{"retcode": {"a": 0, "b": 2}, "success": {"a": true, "b": true}}`:  true,
		`{"retcode": {"a": 0, "b": 0}, "success": {"a": true, "b": false}}`: true,
		`{"retcode": [0, 1]}`: true,
		`{"success": false}`:  true,
	} {
		job, load := r.publish(time.Minute, "web01"), must(value.ParseJSON([]byte(text))).(*value.Map)
		m.ask("_return", "jid", jidOf(job), "retcode", load.Get("retcode"), "success", load.Get("success"))
		for target, err := range r.acme().Rows().Targets(t.Context(), job.Serial) {
			if check(t, err); target.Failed != want {
				t.Errorf("%s is stored with failed = %v", text, target.Failed)
			}
		}
	}
}
