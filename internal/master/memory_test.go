package master

import (
	"fmt"
	"net"
	"sync"
	"testing"
	"time"

	"strait/internal/budget"
	"strait/internal/lab"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// redialled returns the same minion on a connection that has proven nothing.
func (m *minion) redialled() *minion {
	again := *m
	again.conn = m.rig.dial()
	again.frames = wire.NewFrames(again.conn, wire.Limits{})
	return &again
}

// sendStart sends the first kilobyte of a request.
func (m *minion) sendStart(padding int) {
	envelope := m.envelope(value.MapOf("cmd", "_master_tops", "opts", make([]byte, padding)))
	frame := wire.Marshal(value.MapOf("head", value.MapOf("mid", 1), "body", envelope))
	must(m.conn.Write(frame[:1024]))
}

func (r *rig) stallingStranger() net.Conn {
	conn := r.dial()
	must(conn.Write(append([]byte("\x82\xa4head\x80\xa4body\xc6\x00\x08\x00\x00"), make([]byte, 1024)...)))
	return conn
}

func (r *rig) awaitMemoryQueue(n int) {
	r.t.Helper()
	lab.Eventually(r.t, fmt.Sprint(n, " to wait for memory"), func() bool { return r.gateway.Memory.Waiting() == n })
}

const smallBudgets = "max_unverified = \"1MiB\"\nmax_request_memory = \"16MiB\"\n"

func TestSendersBeyondTheBudgetWaitAndLoseNothing(t *testing.T) {
	r := newRig(t, smallBudgets+openTenant, nil)
	var minions []*minion
	for i := range 12 {
		minions = append(minions, r.signedIn(fmt.Sprint("web", i), 2+i%2))
	}
	var crowd sync.WaitGroup
	for _, m := range minions {
		for _, m := range []*minion{m.redialled(), m.redialled()} {
			crowd.Go(func() {
				wantJSON(t, "a return", m.ask("_return", "jid", "req", "return", make([]byte, 900<<10)), "true")
			})
		}
	}
	crowd.Wait()
}

func TestStrangersWhoStallHoldUpNoMinion(t *testing.T) {
	r := newRig(t, smallBudgets+"frame_timeout = \"1h\"\n"+openTenant, nil)
	old, current := r.signedIn("old", 2), r.signedIn("current", 3)
	r.restart() // which forgets where they signed in
	for range 20 {
		r.stallingStranger()
	}
	r.awaitMemoryQueue(19)
	for _, m := range []*minion{old, current} { // at the strangers' address
		wantJSON(t, "a return", m.redialled().ask("_return", "jid", "req", "return", make([]byte, 500<<10)), "true")
	}
	r.awaitMemoryQueue(19) // and Close must end their wait
}

func TestAMinionThatStallsHoldsUpOnlyItself(t *testing.T) {
	r := newRig(t, "max_unverified = \"8MiB\"\nframe_timeout = \"1h\"\n"+openTenant, nil)
	bad, good := r.signedIn("bad", 3), r.signedIn("good", 3)
	for range 20 {
		bad.redialled().sendStart(2 << 20)
	}
	r.awaitMemoryQueue(19)
	wantJSON(t, "another's return", good.ask("_return", "jid", "req", "return", make([]byte, 2<<20)), "true")
}

func TestOnlyTheSenderThatStallsIsHungUpOn(t *testing.T) {
	r := newRig(t, smallBudgets+"frame_timeout = \"6s\"\n"+openTenant, nil)
	stalled, waiter := r.signedIn("stalled", 3), r.signedIn("waiter", 3)
	stalled.sendStart(900 << 10)
	lab.Eventually(t, "the frame to be admitted", func() bool { return running("wire.readOn") })
	wantJSON(t, "the waiter's return", waiter.ask("_return", "jid", "req", "return", make([]byte, 900<<10)), "true")
	wantClosed(t, stalled.conn)
	wantJSON(t, "the cause", r.refused(refusal.TooSlow)["cause"], `"a large frame stalled while others waited for its memory"`)
}

func TestAReaderThatStallsGivesWayToTheNext(t *testing.T) {
	r := newRig(t, "max_request_memory = \"240MiB\"\nframe_timeout = \"6s\"\n"+openTenant, nil)
	stalled, waiter := r.signedIn("stalled", 3), r.signedIn("waiter", 3)
	waiter.ask("_mine", "data", value.MapOf("f", make([]byte, 16<<20))) // more than the kernel takes
	check(t, stalled.send(stalled.envelope(value.MapOf("cmd", "_mine_get", "tgt", "*", "fun", "f"))))
	must(stalled.conn.Read(make([]byte, 1)))
	wantJSON(t, "the waiter's answer", len(waiter.ask("_mine_get", "tgt", "*", "fun", "f").(*value.Map).Bytes("waiter")), fmt.Sprint(16<<20))
	r.refused(refusal.NotReading)
}

func TestWaitingForMemoryDoesNotAgeARequest(t *testing.T) {
	r := newRig(t, openTenant+"request_server_ttl = \"1s\"\n", nil)
	m, sent := r.signedIn("web01", 3), time.Now().Add(2*time.Second)
	other := must(r.gateway.Memory.Frames.Reserve(t.Context(), 1, budget.Limit{Name: "minion acme/web01"}))
	time.AfterFunc(time.Until(sent)+1100*time.Millisecond, other.Release)
	wantJSON(t, "the return", m.ask("_return", "jid", "req", "ts", sent.Unix(), "return", make([]byte, 100<<10)), "true")
}

func TestAConnectionTooManyClosesAnIdleOneAndSparesOneThatWaits(t *testing.T) {
	r := newRig(t, openTenant+"max_streams_per_minion = 3\n", nil)
	first := r.signedIn("web01", 3)
	waiting, idle := first.redialled(), first.redialled()
	for _, m := range []*minion{first, waiting, idle} {
		m.ask("_master_tops")
	}
	lab.Eventually(t, "all three to be idle", func() bool { return !running("gateway.answer") })
	other := must(r.gateway.Memory.Frames.Reserve(t.Context(), 1, budget.Limit{Name: "minion acme/web01"}))
	check(t, waiting.send(waiting.envelope(value.MapOf("cmd", "_return", "jid", "req", "return", make([]byte, 40<<10)))))
	r.awaitMemoryQueue(1)
	first.redialled().ask("_master_tops")
	other.Release()
	_, _, err := waiting.frames.Read()
	check(t, err)
	wantClosed(t, idle.conn)
}

func TestAPublishCannotHideFromItsWeight(t *testing.T) {
	r := newRig(t, openTenant+"peer = { web01 = [\"test.arg\"] }\n", nil)
	m := r.signedIn("web01", 3)
	check(t, m.send(m.envelope(value.MapOf("cmd", []byte("minion_pub"), "tgt", "web01", "fun", "test.arg", "arg", []any{make([]byte, 10_000)}))))
	r.refused(refusal.BadFrame)
}
