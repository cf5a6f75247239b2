package roster

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/wire"
)

func TestABusyCrowdSharesPasses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c crowd
		var passes []int
		searchTogether := func(n int) {
			var all sync.WaitGroup
			for range n {
				all.Go(func() {
					c.search(&seeker{Search: &Search{Tries: leastCrowd}}, func(group ...*seeker) { passes = append(passes, len(group)) })
				})
			}
			all.Wait()
		}
		start := time.Now()
		for _, n := range []int{1, 20, 30, 1, 1, 1} {
			searchTogether(n)
		}
		// The first has no reason to wait, and the last two know that nobody comes.
		if !slices.Equal(passes, []int{1, 20, 30, 1, 1, 1}) || time.Since(start) != 3*gatherTime {
			t.Errorf("the passes had %v searches, and took %v", passes, time.Since(start))
		}
	})
}

func TestSearchesInOnePassFindTheirOwn(t *testing.T) {
	const size = 2 * leastCrowd
	r := fleet(t, size)
	for i := range size {
		r.Moved(fmt.Sprint(i), here.String())
	}
	for range 2 { // the second time, their keys are among those that were found before
		r.origins.crowdAt(origin{here, true}).lastLong = time.Now().Add(time.Hour)
		searchAtOnce(t, r, size)
	}
}

func searchAtOnce(t *testing.T, r *Roster, size int) {
	var all sync.WaitGroup
	for i := 0; i < size; i += 31 {
		all.Go(func() {
			want := r.Lookup(fmt.Sprint(i))
			if found, _ := identify(r, want, Search{Source: here, Old: true}); found != want {
				t.Errorf("%d was not found", i)
			}
		})
		all.Go(func() {
			if found, _, _ := r.Identify(&Search{Source: here, Old: true}, wire.RandomKey().Seal("", 1), daily); found != nil {
				t.Errorf("a stranger was taken for %s", found.ID)
			}
		})
	}
	all.Wait()
}
