package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/store"
	"strait/internal/value"
)

func TestNobodyIsAskedAfterWhileReturnsPourIn(t *testing.T) { synctest.Test(t, testPouring) }

func testPouring(t *testing.T) {
	n := newTwoNodes(t)
	var minions []string
	for i := range 20 {
		minions = append(minions, fmt.Sprint("web", i))
		n.connect(n.a, minions[i])
	}
	job, err := n.a.Start(t.Context(), Request{Load: value.MapOf("fun", "test.ping"), Minions: minions, Timeout: time.Second, Gather: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	n.tell(n.a, store.JobAdded, job.Serial)
	returned := 0
	var collecting sync.WaitGroup
	collecting.Go(func() {
		for outcome, err := range n.a.Collect(t.Context(), job) {
			if err == nil && outcome.State == store.Returned {
				returned++
			}
		}
	})
	probed := func() bool {
		synctest.Wait()
		last, err := n.db.Tenant("acme").LastSerial(t.Context())
		return err != nil || last != job.Serial
	}

	for _, minion := range minions[1:] {
		time.Sleep(lull / 2)
		if _, err := n.a.Return(t.Context(), minion, value.MapOf("jid", JID(job.Serial)), nil); err != nil {
			t.Fatal(err)
		}
		n.a.Notice(store.Change{Kind: store.ReturnAdded, Serial: job.Serial, Minion: minion})
	}
	if probed() {
		t.Error("minions were asked after while others were still returning")
	}
	if time.Sleep(lull); !probed() {
		t.Error("the silent minion was not asked after")
	}
	if collecting.Wait(); returned != len(minions)-1 {
		t.Errorf("%d returns were collected", returned)
	}
}

func TestCollectingEndsWhenTheJobExpires(t *testing.T) { synctest.Test(t, testExpiry) }

func testExpiry(t *testing.T) {
	n := newTwoNodes(t)
	n.connect(n.a, "web")
	job, err := n.a.Start(t.Context(), Request{Load: value.MapOf("fun", "test.sleep"), Minions: []string{"web"}, Timeout: time.Minute, Gather: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	n.tell(n.a, store.JobAdded, job.Serial)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var collecting sync.WaitGroup
	collecting.Go(func() {
		for _, failed := range n.a.Collect(ctx, job) {
			err = failed
		}
	})
	time.Sleep(time.Second)
	if err := n.db.Tenant("acme").PruneJobs(ctx, time.Now()); err != nil {
		t.Error(err)
	}
	if collecting.Wait(); !errors.Is(err, store.ErrNotFound) {
		t.Errorf("collecting ends with %v", err)
	}
}
