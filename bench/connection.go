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
	rest := flags.Duration("rest", 5*time.Minute, "how long they then stay idle; Go gives memory back after two collections, 2m apart")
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
			measureRelayMemory(t, &results, *relays, *rest)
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

// measureRelayMemory compares two masters with the same accepted keys. All relays connect to one, and only the probes to
// the other.
func measureRelayMemory(t lab.T, results *verdicts, relays int, rest time.Duration) {
	l := layOut(t, relays, 0)
	if l.nodeCount > 1 {
		t.Fatalf("one master has too few descriptors for %d relays", relays)
	}
	l.pace, l.budget, l.relays = 100, 8<<30, true
	ours := build{program: lab.Build(t, "master")}
	full, empty := deploy(context.Background(), t, l, ours), deploy(context.Background(), t, l, ours)
	empty.plans, empty.minions = empty.plans[:1], len(probeIDs)
	add := func(when string, limit float64) {
		more := usageOfAll(t, full.nodes).minus(usageOfAll(t, empty.nodes))
		each := float64(more.memory) / 1024 / float64(full.minions-empty.minions)
		t.Logf("%s: %s KiB", when, figure(each))
		results.addAmount("a relay at the master, KiB: "+when, each, limit)
	}
	for _, d := range []*deployment{empty, full} {
		d.awaitReturn(d.startDrivers, len(d.plans), 0)
	}
	add("when all have just connected", 0)
	empty.ping(empty.minions, "probe*")
	full.ping(full.minions, "*")
	add("just after a ping of all", 0)
	start := time.Now()
	full.until("the masters to rest", func() bool { return time.Since(start) > rest })
	if connected := int(full.metric("streams", "")); connected != full.minions {
		t.Fatalf("only %d of %d relays are still connected", connected, full.minions)
	}
	add(fmt.Sprint(rest, " later"), masterMemoryTarget)
	// Go's next collection is due at twice what the last one left.
	inUse := func(d *deployment) float64 { return metricAt(t, d.admins[0], "go_memstats_next_gc_bytes", "") / 2 }
	results.addAmount("the part of that which is live heap", (inUse(full)-inUse(empty))/1024/float64(full.minions-empty.minions), 0)
}
