package fair

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestQueueTakesTurns(t *testing.T) {
	var q Queue[string]
	for item := range strings.FieldsSeq("a1 a2 a3 b1 c1 c2") {
		q.Push(item[:1], item)
	}
	var order []string
	for item, ok := q.Pop(nil); ok; item, ok = q.Pop(nil) {
		order = append(order, item)
	}
	if got := strings.Join(order, " "); got != "a1 b1 c1 a2 c2 a3" {
		t.Errorf("got %s", got)
	}
}

func TestAQuietTenantPassesABusyOnesBacklog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(1)
		work := func(tenant string) {
			leave, err := g.Enter(t.Context(), Share{Tenant: tenant, Running: 1, Waiting: 100})
			if err == nil {
				time.Sleep(time.Second)
				leave()
			}
		}
		for range 50 {
			go work("busy")
		}
		synctest.Wait()
		start := time.Now()
		if work("quiet"); time.Since(start) > 3*time.Second {
			t.Errorf("the quiet tenant took %v", time.Since(start))
		}
		time.Sleep(time.Minute)
	})
}

func TestGateKeepsATenantToItsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, share := NewGate(2), Share{Tenant: "a", Running: 1, Waiting: 1}
		leave, err := g.Enter(t.Context(), share)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		waited := make(chan error)
		go func() {
			_, err := g.Enter(ctx, share)
			waited <- err
		}()
		synctest.Wait()
		if _, err := g.Enter(t.Context(), share); !errors.Is(err, ErrBusy) {
			t.Errorf("beyond the waiting room: %v", err)
		}
		before := g.Waiting()
		if err := <-waited; !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("beyond the running share: %v", err)
		}
		if before != 1 || g.Waiting() != 0 {
			t.Errorf("%d waited, and %d after giving up", before, g.Waiting())
		}
		leave()
		if _, err := g.Enter(t.Context(), share); err != nil {
			t.Errorf("work that gave up has kept a place: %v", err)
		}
	})
}

func TestACrowdStopsASecondPlaceButNeverAFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := NewGate(10)
		for _, step := range []struct {
			tenant   string
			admitted bool
		}{{"a", true}, {"a", true}, {"a", false}, {"b", true}, {"b", false}, {"c", true}} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err := g.Enter(ctx, Share{Tenant: step.tenant, Running: 5, Waiting: 5, Crowd: 2})
			if cancel(); (err == nil) != step.admitted {
				t.Errorf("%+v: %v", step, err)
			}
		}
	})
}
