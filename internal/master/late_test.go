package master

import (
	"math"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

// relayed sends a load as a relay would that has held it up, and says how it was answered.
func (m *minion) relayed(delay wire.Delay, fields ...any) string {
	m.rig.t.Helper()
	load := value.MapOf(fields...)
	envelope := m.envelope(load)
	wire.RelayNote{Minion: m.ID, Delay: delay}.AddTo(envelope)
	body, err := m.exchange(envelope)
	check(m.rig.t, err)
	box, boxed := body.([]byte)
	if !boxed {
		return value.Str(body)
	}
	if packed, err := m.requestKey().Open(load.Text("nonce"), box); err == nil {
		return string(value.JSON(must(wire.Unmarshal(packed))))
	}
	return "ask anew"
}

func (r *rig) jobCount() (n int) {
	for _, err := range r.acme().Rows().Jobs(r.t.Context(), math.MaxInt64) {
		check(r.t, err)
		n++
	}
	return n
}

func TestOnlyAReturnMayBeLate(t *testing.T) {
	r := newRig(t, openTenant+"request_server_ttl = 60\n", nil)
	m := r.signedIn("web01", 3)
	job, now := r.publish(time.Minute, "web01"), time.Now().Unix()
	const hour = 3600
	for _, c := range []struct {
		delay    wire.Delay
		cmd      string
		age      int64
		want     string
		returned bool
	}{
		{wire.Held, "_mine_flush", 0, "true", false},
		{wire.Held, "_mine_flush", hour, "ask anew", false},
		{wire.Repeated, "_mine_flush", 0, "ask anew", false},
		{wire.Repeated, "_minion_event", 0, "ask anew", false},
		{wire.Repeated, "minion_pub", 0, "ask anew", false},
		{wire.Repeated, "_file_envs", 0, "[]", false},
		{wire.Repeated, "_file_envs", hour, "ask anew", false},
		{wire.Abandoned, "_file_envs", 0, "ask anew", false},
		{wire.Abandoned, "_pillar", 0, signInAgain, false},
		{wire.Prompt, "_return", hour, "false", false},
		{wire.Abandoned, "_return", 2 * hour, "false", false},
		{wire.Abandoned, "_return", hour, "true", true},
	} {
		got := m.relayed(c.delay, "cmd", c.cmd, "ts", now-c.age, "jid", jidOf(job))
		if returned := r.states(job).Get("web01") == "returned"; got != c.want || returned != c.returned {
			t.Errorf("%+v: got %s, and returned is %v", c, got, returned)
		}
	}
}

func TestOnlyARelaysReportsAreMarkedAsSuch(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m := r.signedIn("web01", 3)
	for _, c := range []struct {
		cmd             string
		relayed, marked bool
	}{{"_file_envs", true, false}, {"_minion_event", false, false}, {"_minion_event", true, true}} {
		envelope := m.envelope(value.MapOf("cmd", c.cmd, "tag", "deployed"))
		if c.relayed {
			wire.RelayNote{}.AddTo(envelope)
		}
		check(t, m.send(envelope))
		if head, _, err := m.frames.Read(); err != nil || wire.AnswersReport(head) != c.marked {
			t.Errorf("%+v: the reply has the head %v (%v)", c, head, err)
		}
	}
}

func TestTheTriesOfALateReturnWithNoJobAreStoredOnce(t *testing.T) {
	r := newRig(t, openTenant, nil)
	m, now := r.signedIn("web01", 3), time.Now().Unix()
	for i, c := range []struct {
		delay    wire.Delay
		pid, age int64
		jobs     int
	}{
		{wire.Prompt, 1, 0, 1},
		{wire.Prompt, 1, 0, 2}, // another run
		{wire.Abandoned, 1, 10, 2},
		{wire.Abandoned, 2, 20, 3},
		{wire.Held, 2, 10, 3},
		{wire.Abandoned, 2, 600, 4}, // too far off to be a try of that
	} {
		m.relayed(c.delay, "cmd", "_return", "jid", "req", "fun", "test.ping", "pid", c.pid, "ts", now-c.age)
		if got := r.jobCount(); got != c.jobs {
			t.Fatalf("after return %d there are %d jobs, want %d", i, got, c.jobs)
		}
	}
}

func TestOnlyARelayedReturnMayBeUnderAnExpiredKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, openTenant+"publish_session = '1s'\n", nil)
	minions := []*minion{r.signedIn("old", 2), r.signedIn("new", 3)}
	job := r.publish(time.Minute, "old", "new")
	for _, m := range minions {
		lab.Eventually(t, "the key's end", func() bool { return m.ask("_file_envs") == signInAgain })
		if got := m.relayed(wire.Held, "cmd", "_file_envs"); got != signInAgain {
			t.Errorf("%s asked for files under an expired key, and got %s", m.ID, got)
		}
		if got := m.ask("_return", "jid", jidOf(job)); got != signInAgain {
			t.Errorf("%s returned under an expired key with no relay, and got %v", m.ID, got)
		}
		m.relayed(wire.Prompt, "cmd", "_return", "jid", jidOf(job))
	}
	wantJSON(t, "the job", r.states(job), `{"new":"returned","old":"returned"}`)
}
