package relay

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitersShareOnePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const outage = 10 * time.Minute
		ctx, cancel := context.WithTimeout(t.Context(), outage)
		defer cancel()
		var pause sharedPause
		var mu sync.Mutex
		dials := map[time.Time]bool{}
		var waiters sync.WaitGroup
		for i := range 10 {
			waiters.Go(func() {
				time.Sleep(time.Duration(i) * time.Second)
				for pause.wait(ctx) {
					mu.Lock()
					dials[time.Now()] = true
					mu.Unlock()
					pause.failed()
				}
			})
		}
		waiters.Wait()
		if least := int(outage / maxRetryPause); len(dials) < least || len(dials) > 2*least {
			t.Errorf("%d dials in %v", len(dials), outage)
		}

		pause.reset()
		if began := time.Now(); !pause.wait(t.Context()) || time.Since(began) != 0 {
			t.Error("the pause goes on after a dial has worked")
		}
	})
}
