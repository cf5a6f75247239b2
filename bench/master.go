package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"strait/internal/lab"
)

// masterTurns is how often each master has its turn at a row. Short turns share out whatever else the machine does.
const masterTurns = 5

// settleTime lets a master finish what it does after it has answered, so that this is counted too.
const settleTime = 200 * time.Millisecond

// againstTarget is every row's target against another build: it may cost about 5% more.
const againstTarget = 0.95

// A masterRow is one kind of work, whose CPU is measured.
type masterRow struct {
	name, work string
	target     float64 // times cheaper
	// turn does a part of the work, and returns how many units that was.
	turn func(f *fleet, turn int) int
}

var masterRows = []masterRow{
	{"pillar", "pillar", 50, (*fleet).fetchPillars},
	{"ping", "`test.ping`, per minion", 50, (*fleet).ping},
	{"hash", "file hash", 30, (*fleet).hashFiles},
	{"file", "large file, per MiB", 4, (*fleet).fetchLargeFile},
	{"signin", "sign-in", 1.5, (*fleet).signInAgain},
}

func masterBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 500, "how many minions connect")
	only := flags.String("row", "", "run only `pillar`, ping, hash, file or signin, beside the memory")
	alone := flags.Bool("alone", false, "leave salt-master out, and so the ratios: for tuning")
	against := flags.String("against", "", "compare with this `program`, another build of the master, in place of salt-master")
	return func(t lab.T) {
		rows := slices.DeleteFunc(slices.Clone(masterRows), func(r masterRow) bool { return *only != "" && r.name != *only })
		if len(rows) == 0 || *minions < masterTurns {
			t.Fatalf("-row must be pillar, ping, hash, file or signin, and -minions at least %d", masterTurns)
		}
		site := newSite(t)
		fleets := []*fleet{{t: t, site: site, master: site.startStrait(t, "Strait", lab.Build(t, "master"))}}
		results := scoreboard{table: table{{"Work", "Strait"}}}
		switch {
		case *against != "":
			fleets = append(fleets, &fleet{t: t, site: site, master: site.startStrait(t, "the other build", *against)})
			results.everyTarget = againstTarget
		case !*alone:
			fleets = append(fleets, &fleet{t: t, site: site, master: site.startSalt(t)})
		}
		if len(fleets) > 1 {
			results.table[0] = append(results.table[0], fleets[1].master.name, "Times cheaper", "Target")
		}

		var idle, own, each []float64
		for _, f := range fleets {
			one, all := f.usageWith(1), f.usageWith(*minions)
			idle, own = append(idle, float64(one.share)/(1<<20)), append(own, float64(one.own)/(1<<20))
			each = append(each, float64(all.minus(one).share)/(1<<10)/float64(*minions-1))
		}
		for _, row := range rows {
			t.Logf("%s", row.work)
			results.add(row.work, "ms", row.measure(fleets), row.target)
		}
		results.add("idle memory", "MiB", idle, 10)
		results.add("the part of that which no file backs", "MiB", own, 0)
		results.add("memory per connected minion", "KiB", each, 4)
		results.print(os.Stdout)
		if results.missed != nil {
			t.Fatalf("missed: %s", strings.Join(results.missed, "; "))
		}
	}
}

// measure returns each master's milliseconds of CPU for a unit of work.
func (r masterRow) measure(fleets []*fleet) (ms []float64) {
	cpu, units := make([]time.Duration, len(fleets)), make([]int, len(fleets))
	for turn := range masterTurns {
		for i, f := range fleets {
			cpu[i] += cost(f.t, f.master.Pid(), func() {
				units[i] += r.turn(f, turn)
				time.Sleep(settleTime)
			}).cpu
		}
	}
	for i := range fleets {
		ms = append(ms, per(cpu[i], time.Millisecond, units[i]))
	}
	return ms
}

// usageWith connects minions until there are n. Each answers a job, so that it holds both of its connections, and the
// master has run all the code that this needs.
func (f *fleet) usageWith(n int) usage {
	f.t.Logf("%s: connecting %d", f.master.name, n)
	f.grow(n)
	f.awaitAll()
	time.Sleep(time.Second)
	return usageOf(f.t, f.master.Pid())
}

// A scoreboard sets another master's figures beside ours.
type scoreboard struct {
	table
	everyTarget float64 // if set, it replaces the rows' own targets
	missed      []string
}

// add takes our cost and, unless we are alone, the other master's.
func (s *scoreboard) add(work, unit string, costs []float64, target float64) {
	target = cmp.Or(s.everyTarget, target)
	cells := []string{work}
	for _, x := range costs {
		if unit == "ms" && x < 1 {
			cells = append(cells, figure(x*1000)+" µs")
		} else {
			cells = append(cells, figure(x)+" "+unit)
		}
	}
	if len(costs) > 1 {
		times, verdict := costs[1]/costs[0], fmt.Sprintf("%g: met", target)
		if times < target {
			verdict, s.missed = fmt.Sprintf("%g: missed", target), append(s.missed, work)
		} else if target == 0 {
			verdict = "none"
		}
		cells = append(cells, figure(times), verdict)
	}
	s.table.add(cells...)
}
