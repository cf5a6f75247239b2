//go:build e2e

package soak

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// A fault is one kind of trouble.
type fault struct {
	name string
	// strike returns once the fault has bitten, with the number of bites.
	strike func() int
	// heal is nil for a fault that is over by then.
	heal  func()
	sign  string // what a bite is
	kills bool
	alone bool // it needs a working site to begin with, and so joins no other
}

type score struct {
	times, amid, bites int
	slowest            time.Duration // of the recoveries
}

// suffer goes through all the faults in a random order, and again until the time is up. One that lasts is joined, every
// other time, by one that does not.
func (r *run) suffer(length time.Duration, kills bool) {
	all := slices.DeleteFunc(r.faults(), func(f fault) bool { return f.kills && !kills })
	brief := slices.DeleteFunc(slices.Clone(all), func(f fault) bool { return f.heal != nil || f.alone })
	for turn, end := 0, time.Now().Add(length); turn < len(all) || time.Now().Before(end); turn++ {
		if turn%len(all) == 0 {
			r.dice.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
		}
		f := all[turn%len(all)]
		s := r.inflict(f, "")
		if f.heal != nil {
			if r.amid = true; r.dice.IntN(2) == 0 {
				r.inflict(brief[r.dice.IntN(len(brief))], "  and ").amid++
			}
			r.linger()
			f.heal()
			r.amid = false
		}
		healed := time.Now()
		r.awaitRecovery()
		s.slowest = max(s.slowest, time.Since(healed))
		if (turn+1)%len(all) == 0 {
			r.awaitHighstates()
		}
	}
}

func (r *run) inflict(f fault, prefix string) *score {
	r.t.Logf("%6.1f s  %s%s", time.Since(r.began).Seconds(), prefix, f.name)
	if r.tally[f.name] == nil {
		r.tally[f.name] = &score{}
	}
	s := r.tally[f.name]
	r.waiting.Store(new(time.Now()))
	s.bites += f.strike()
	s.times++
	return s
}

// linger lets things stay as they are for a moment or, now and then in a long run, for longer than any timeout here.
func (r *run) linger() {
	d := time.Duration(r.dice.Int64N(int64(500 * time.Millisecond)))
	if r.dice.IntN(20) == 0 && *length > 0 {
		d *= 40
	}
	time.Sleep(d)
}

// bite does some harm, waits for a count to rise, and returns by how much.
func (r *run) bite(count func() int, harm func()) int {
	r.t.Helper()
	before := count()
	harm()
	r.await("the fault to bite", func() bool { return count() > before })
	return count() - before
}

func (r *run) report() {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\ttimes\tamid another\tslowest recovery\tbites")
	for _, f := range r.faults() {
		if s := r.tally[f.name]; s != nil {
			fmt.Fprintf(table, "%s\t%d\t%d\t%.1f s\t%d %s\n", f.name, s.times, s.amid, s.slowest.Seconds(), s.bites, f.sign)
		}
	}
	fmt.Fprintln(table)
	for _, e := range []event{published, ran, acknowledged, repeated, answered, large, verified, served, applied, failedHighstate, restarted} {
		fmt.Fprintf(table, "%s\t%d\n", e, r.ledger.count(e))
	}
	r.check(table.Flush())
	r.t.Logf("seed %d, %v:\n%s", *seed, time.Since(r.began).Round(time.Second), &text)
}
