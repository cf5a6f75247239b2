package jobs

import (
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/store"
	"strait/internal/value"
)

func TestAJobThatNobodyWaitsForBecomesLost(t *testing.T) { synctest.Test(t, testLost) }

func testLost(t *testing.T) {
	n := newTwoNodes(t)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	answer := func(minion string, serial int64, result any) {
		_, err := n.a.Return(t.Context(), minion, value.MapOf("jid", JID(serial), "return", result), nil)
		check(err)
	}
	streams := map[string]*serials{}
	for _, minion := range []string{"done", "busy", "idle", "dead"} {
		streams[minion] = n.connect(n.a, minion)
	}
	request := Request{Load: value.MapOf("fun", "state.apply"), Minions: []string{"done", "busy", "idle", "dead", "away"}, Timeout: time.Second}
	due, err := n.a.Start(t.Context(), request)
	check(err)
	n.tell(n.a, store.JobAdded, due.Serial)
	time.Sleep(2 * firstCheck)
	young, err := n.a.Start(t.Context(), request)
	check(err)
	n.tell(n.a, store.JobAdded, young.Serial)
	answer("done", due.Serial, true)
	wantStates := func(serial int64, want map[string]store.JobState) {
		t.Helper()
		got := map[string]store.JobState{}
		for target, err := range n.db.Tenant("acme").Targets(t.Context(), serial) {
			check(err)
			got[target.Minion] = target.State
		}
		if !maps.Equal(got, want) {
			t.Errorf("the states are %v, want %v", got, want)
		}
	}

	var finding sync.WaitGroup
	finding.Go(func() { err = n.a.FindLost(t.Context(), time.Minute) })
	synctest.Wait()
	probe, errProbe := n.db.Tenant("acme").LastSerial(t.Context())
	check(errProbe)
	n.tell(n.a, store.JobAdded, probe)
	answer("busy", probe, value.MapOf("jid", JID(due.Serial)))
	answer("idle", probe, &value.Map{})
	finding.Wait()
	check(err)

	n.want("one that had returned", streams["done"], due.Serial, young.Serial)
	n.want("a silent one", streams["dead"], due.Serial, young.Serial, probe)
	states := map[string]store.JobState{"done": store.Returned, "busy": store.Sent, "idle": store.Lost, "dead": store.Lost, "away": store.Offline}
	wantStates(due.Serial, states)
	wantStates(young.Serial, map[string]store.JobState{"done": store.Sent, "busy": store.Sent, "idle": store.Sent, "dead": store.Sent, "away": store.Offline})

	answer("dead", due.Serial, "late")
	states["dead"] = store.Returned
	wantStates(due.Serial, states)
}
