package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"strait/internal/lab"
)

const (
	// The most that one connection may take, as a part of what separate ones do.
	networkTarget, cpuTarget = 1.0 / 3, 1.0 / 2
	// The most memory for a relay: in KiB at the master, and in MiB itself.
	masterMemoryTarget, relayMemoryTarget = 12, 15
)

func connectionBench(flags *flag.FlagSet) func(lab.T) {
	only := flags.String("row", "", "run only `tcp`, zeromq or memory")
	rounds := flags.Int("rounds", 7, "how many highstates to take the median of")
	release := flags.String("release", lab.Latest, "the stock minion's")
	roundTrip := flags.Duration("round-trip", 100*time.Millisecond, "of the link between the relay and the edge")
	relays := flags.Int("relays", 16_000, "how many simulated relays connect, for the master's memory")
	return func(t lab.T) {
		results := verdicts{table: table{{"Work", "One connection", "`multiplex: false`", "Ratio", "At most"}}}
		for _, transport := range []string{"tcp", "zeromq"} {
			if *only == "" || *only == transport {
				scoped(t, func(t lab.T) {
					compareHighstates(t, &results, lab.MinionOptions{Release: *release, Transport: transport}, *roundTrip, *rounds)
				})
			}
		}
		if *only == "" || *only == "memory" {
			measureRelayMemory(t, &results, *relays)
		}
		if len(results.table) == 1 {
			t.Fatalf("-row must be tcp, zeromq or memory")
		}
		results.print(os.Stdout)
		if results.missed != nil {
			t.Fatalf("missed: %s", strings.Join(results.missed, "; "))
		}
	}
}

// verdicts is a table whose rows have an upper limit, or 0 for none.
type verdicts struct {
	table
	missed []string
}

func (v *verdicts) addRatio(work string, shared, separate, limit float64) {
	v.add(work, figure(shared), figure(separate), figure(shared/separate), v.judge(work, shared/separate, limit))
}

func (v *verdicts) addAmount(work string, amount, limit float64) {
	v.add(work, figure(amount), "", "", v.judge(work, amount, limit))
}

func (v *verdicts) judge(work string, got, limit float64) string {
	switch {
	case limit == 0:
		return ""
	case got <= limit:
		return fmt.Sprintf("%.2g: met", limit)
	}
	v.missed = append(v.missed, work)
	return fmt.Sprintf("%.2g: missed", limit)
}

// measureRelayMemory takes the growth of the master's resident set from a tenth of a fleet to all of it.
func measureRelayMemory(t lab.T, results *verdicts, relays int) {
	large := layOut(t, relays, 0)
	large.pace, large.budget, large.relays = 100, 8<<30, true
	small := large
	small.minions /= 10
	var connected, used [2]int64
	for i, l := range []layout{small, large} {
		scoped(t, func(t lab.T) {
			d := deploy(context.Background(), t, l)
			d.awaitReturn(d.startDrivers, len(d.plans))
			connected[i] = usageOfAll(t, d.nodes).memory
			d.ping(d.minions, "*")
			used[i] = usageOfAll(t, d.nodes).memory
		})
	}
	each := func(bytes [2]int64) float64 {
		return float64(bytes[1]-bytes[0]) / 1024 / float64(large.minions-small.minions)
	}
	results.addAmount("a connected relay at the master, KiB", each(connected), masterMemoryTarget)
	results.addAmount("the same, just after a ping of all, KiB", each(used), 0)
}
