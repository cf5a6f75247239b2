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
	{"pillar", "first pillar, of 23 light files", 65, (*fleet).fetchLightPillars},
	{"templates", "pillar of 25 files, with macros and imports", 65, (*fleet).fetchTemplatedPillars},
	{"ping", "`test.ping`, per minion", 70, (*fleet).ping},
	{"hash", "file hash", 35, (*fleet).hashFiles},
	{"file", "large file, per MiB", 4.5, (*fleet).fetchLargeFile},
	{"signin", "sign-in", 1.5, (*fleet).signInAgain},
}

func masterBench(flags *flag.FlagSet) func(lab.T) {
	const names = "pillar, templates, ping, hash, file or signin"
	minions := flags.Int("minions", 500, "how many minions connect")
	only := flags.String("row", "", "run only the rows with these `names`, between commas, beside the memory: "+names)
	peer := peerFlags(flags)
	return func(t lab.T) {
		rows := slices.DeleteFunc(slices.Clone(masterRows), func(r masterRow) bool {
			return *only != "" && !slices.Contains(strings.Split(*only, ","), r.name)
		})
		if len(rows) == 0 || *minions < masterTurns*templatedShare {
			t.Fatalf("-row must be %s, and -minions at least %d", names, masterTurns*templatedShare)
		}
		site := newSite(t)
		masters, results := peer.start(t, site)
		var fleets []*fleet
		var idle, own, each []float64
		for _, master := range masters {
			f := &fleet{t: t, site: site, master: master}
			one, all := f.usageWith(1), f.usageWith(*minions)
			idle, own = append(idle, float64(one.share)/(1<<20)), append(own, float64(one.own)/(1<<20))
			fleets, each = append(fleets, f), append(each, float64(all.minus(one).share)/(1<<10)/float64(*minions-1))
		}
		for _, row := range rows {
			t.Logf("%s", row.work)
			results.add(row.work, "ms", row.measure(fleets), row.target)
		}
		results.add("idle memory", "MiB", idle, 10)
		results.add("the part of that which no file backs", "MiB", own, 0)
		results.add("memory per connected minion", "KiB", each, 12)
		results.finish(t)
	}
}

// A peer holds the flags that choose what Strait is compared with.
type peer struct {
	alone            bool
	against, release string
}

func peerFlags(flags *flag.FlagSet) *peer {
	p := &peer{}
	flags.BoolVar(&p.alone, "alone", false, "leave salt-master out, and so the ratios: for tuning")
	flags.StringVar(&p.against, "against", "", "compare with this `program`, another build of the master, in place of salt-master")
	flags.StringVar(&p.release, "release", lab.Latest, "salt-master's")
	return p
}

// start returns Strait and, unless it is alone, its peer. The scoreboard has a column for each.
func (p *peer) start(t lab.T, s *site) ([]contender, *scoreboard) {
	masters, results := []contender{s.startStrait(t, "Strait", lab.Build(t, "master"))}, &scoreboard{}
	switch {
	case p.against != "":
		masters, results.everyTarget = append(masters, s.startStrait(t, "the other build", p.against)), againstTarget
	case !p.alone:
		masters = append(masters, s.startSalt(t, p.release))
	}
	heading := []string{"Work"}
	for _, master := range masters {
		heading = append(heading, master.name)
	}
	if len(masters) > 1 {
		heading = append(heading, "Times cheaper", "Target")
	}
	results.table.add(heading...)
	return masters, results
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

// finish prints the table, and fails if a target was missed.
func (s *scoreboard) finish(t lab.T) {
	s.print(os.Stdout)
	if s.missed != nil {
		t.Fatalf("missed: %s", strings.Join(s.missed, "; "))
	}
}
