package roster

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"strait/internal/wire"
)

// BenchmarkSearch tries every key, as a box under none of them makes it do.
func BenchmarkSearch(b *testing.B) {
	for _, size := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			r, box, clock := fleet(b, size), wire.RandomKey().Seal("", 1), daily
			for _, i := range rand.Perm(size) { // as minions come, so that their keys lie scattered in memory
				r.Lookup(fmt.Sprint(i)).Keys(clock)
			}
			r.Identify(&Search{Source: here}, box, clock)
			for b.Loop() {
				clock.Now = clock.Now.Add(100 * time.Millisecond) // which renews the source's allowance
				r.Identify(&Search{Source: here}, box, clock)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*size), "ns/key")
		})
	}
}
