package master

import (
	"strings"
	"testing"
	"time"

	"strait/internal/enrol"
	"strait/internal/fleet/challenge"
	"strait/internal/lab"
	"strait/internal/store"
	"strait/internal/tenant"
)

func (r *rig) awaitPresence(id string, wanted bool) {
	r.t.Helper()
	lab.Eventually(r.t, "the presence of "+id+" to change", func() bool {
		_, present := must(r.handle().Fleet.Present(r.t.Context()))[id]
		return present == wanted
	})
}

// answerPing returns the next job, which must be a ping.
func (s *subscription) answerPing() {
	s.minion.rig.t.Helper()
	job := s.next()
	if !challenge.IsPing(job.Text("jid")) {
		s.minion.rig.t.Errorf("the job %v is no ping", job)
	}
	s.minion.ask("_return", "jid", job.Get("jid"), "fun", job.Get("fun"), "return", true)
}

func (r *rig) wantVerdict(id, code string) tenant.Diagnosis {
	r.t.Helper()
	d := must(r.acme().Verdict(r.t.Context(), id))
	if d.Verdict.Code != code {
		r.t.Errorf("the verdict on %s is %+v, want %s", id, d.Verdict, code)
	}
	return d
}

func TestAMinionThatIgnoresPingsIsNotPresent(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"presence_interval = '1s'\npresence_timeout = '2s'\n", nil)
	stream := r.signedIn("web01", 3).subscribe()
	stream.answerPing()
	r.awaitPresence("web01", false)
	silent := r.wantVerdict("web01", "not_responding")
	if n := r.handle().Fleet.Sessions.Subscribers(); n != 0 || len(silent.Streams) != 1 {
		t.Errorf("%d minions count as connected, with the streams %v", n, silent.Streams)
	}
	if first, second := stream.next().Text("fun"), stream.next().Text("fun"); first != "test.ping" || second != "event.send" {
		t.Errorf("it was sent %s and %s; a minion that sends no returns needs the second to be an event", first, second)
	}
	stream.minion.ask("_file_envs")
	r.awaitPresence("web01", true)
	if jobs := must(r.acme().Usage(t.Context())).Jobs; jobs != 0 {
		t.Errorf("%d pings were stored", jobs)
	}
}

func TestAnUnansweredJobEndsPresenceWithoutPeriodicPings(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"presence_interval = 0\npresence_timeout = '1s'\n", nil)
	r.signedIn("frozen", 3).subscribe()
	r.signedIn("idle", 3).subscribe()
	r.publish(time.Second, "frozen")
	r.awaitPresence("frozen", false)
	r.awaitPresence("idle", true)
}

func TestDiagnosePingsAndLastSeenOutlivesARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant, nil)
	stream, diagnosed := r.signedIn("web01", 3).subscribe(), make(chan tenant.Diagnosis)
	before := time.Now().Truncate(time.Microsecond)
	go func() { diagnosed <- must(r.acme().Diagnose(t.Context(), "web01")) }()
	stream.answerPing()
	seen := (<-diagnosed).LastSeen
	if seen.Before(before) {
		t.Errorf("it was last seen at %v, before it answered at %v", seen, before)
	}
	stream.Close()
	lab.Eventually(t, "the time to be stored", func() bool { return must(r.acme().Rows().LastSeen(t.Context(), "web01")).Equal(seen) })
	r.wantVerdict("web01", "disconnected")
	r.restart()
	if got := r.wantVerdict("web01", "disconnected").LastSeen; !got.Equal(seen) {
		t.Errorf("after a restart it was last seen at %v, want %v", got, seen)
	}

	reinstalled := r.minion("web01", 3)
	reinstalled.Key = rsaKeys()[2]
	if reinstalled.signIn() == nil {
		t.Fatal("another key has signed in")
	}
	d := r.wantVerdict("web01", "key_changed")
	if cause := d.Attempts[0].Cause; d.DeniedFingerprint == "" || d.DeniedFingerprint == d.Fingerprint || strings.Contains(cause, "rejected") {
		t.Errorf("the diagnosis of a changed key is %+v", d)
	}
	r.changeKey(enrol.Accept, "web01", store.Denied)
	if got := r.wantVerdict("web01", "never_seen").LastSeen; !got.IsZero() {
		t.Errorf("the new key was last seen at %v", got)
	}
	check(t, reinstalled.signIn())
	r.wantVerdict("web01", "not_subscribed")
	r.wantVerdict("web02", "unknown")
}
