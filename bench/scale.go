package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
)

const (
	// These are the most that a fleet behind relays may take, as a part of what it takes on the older build.
	pingTarget, restartTarget, memoryTarget = 0.25, 0.2, 0.4
	// clearlyMet is how far beyond its target the older build's restart is followed.
	clearlyMet = 1.1
	// scaleLimit is "about ten times".
	scaleLimit = 12
	// scaleGoal is the default number of minions, where descriptors allow one master to have them.
	scaleGoal = 100_000
)

var (
	scaleRows   = []string{"ping", "grain", "present", "restart", "search"}
	scaleFleets = []string{"relay", "stock"}
)

// A scaleRun is what the flags ask for.
type scaleRun struct {
	ctx          context.Context
	rows         []string
	ours, older  string // programs
	profiles     string // a folder, or empty
	tenth, storm bool

	missed []string
}

func scaleBench(flags *flag.FlagSet) func(lab.T) {
	var r scaleRun
	minions := flags.Int("minions", 0, "how many minions; by default the most that one master has descriptors for, up to 100000")
	nodes := flags.Int("nodes", 0, "how many nodes, on PostgreSQL if more than one; by default as few as descriptors allow")
	rows := flags.String("row", "ping,restart,search", "measure these `rows` beside the memory, out of "+strings.Join(scaleRows, ","))
	fleets := flags.String("fleet", "relay,stock", "run these `fleets`: minions behind relays, and stock ones without")
	flags.StringVar(&r.older, "against", "", "run the same fleets on this `program`, an older build of the master")
	flags.BoolVar(&r.tenth, "tenth", false, "run a tenth of each fleet too, to see how the costs grow")
	flags.BoolVar(&r.storm, "storm", false, "have half of the stock minions sign in at once, and ping others meanwhile")
	flags.StringVar(&r.profiles, "profile", "", "save the first node's CPU and heap profiles in this `folder`; the figures then run high")
	pace := flags.Int("at-once", 500, "how many minions may be connecting at a time, but for the storm")
	budget := flags.Float64("memory", 16, "stop if the processes hold this many `GiB`")
	drive := flags.String("drive", "", "be the minions of the plan in this `file`")
	return func(t lab.T) {
		if *drive != "" {
			driveMinions(t, *drive)
			return
		}
		var stop func()
		r.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		r.rows, r.ours = chosen(t, "-row", *rows, scaleRows), lab.Build(t, "master")
		if r.profiles != "" {
			must(t, os.MkdirAll(r.profiles, 0o755))
			r.ours = buildProfiling(t)
		}
		l := layOut(t, *minions, *nodes)
		l.pace, l.budget = *pace, int64(*budget*(1<<30))
		for _, fleet := range chosen(t, "-fleet", *fleets, scaleFleets) {
			if fleet == "relay" {
				r.compare(t, l.behindRelays())
			} else {
				r.compare(t, l.withoutRelays())
			}
		}
		if slices.Contains(r.rows, "search") {
			scoped(t, func(t lab.T) { r.search(t, l) })
		}
		if r.missed != nil {
			t.Fatalf("missed: %s", strings.Join(r.missed, "; "))
		}
	}
}

// chosen splits a flag's list, which may be empty.
func chosen(t lab.T, flag, list string, known []string) []string {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, name := range names {
		if !slices.Contains(known, name) {
			t.Fatalf("%s takes %s, and not %q", flag, strings.Join(known, ","), name)
		}
	}
	return names
}

// compare measures a fleet on our build, and then as the flags say on the older one, and at a tenth of its size.
func (r *scaleRun) compare(t lab.T, l layout) {
	var ours, other findings
	scoped(t, func(t lab.T) {
		d := deploy(r.ctx, t, l, build{program: r.ours, profiles: r.profiles})
		ours = d.measure(r.rows, 0)
		if r.storm && !l.relays {
			d.storm()
		}
	})
	if r.older == "" && !r.tenth {
		ours.print(l)
	}
	if r.older != "" {
		var cutOff time.Duration
		if restart := ours.named(restartTime); restart.target > 0 {
			cutOff = time.Duration(restart.amount / restart.target * clearlyMet * float64(time.Second))
		}
		scoped(t, func(t lab.T) { other = deploy(r.ctx, t, l, build{program: r.older}).measure(r.rows, cutOff) })
		r.printRatios([]string{l.String(), "Strait", "the older build"}, ours, other, func(f finding) float64 { return f.target })
	}
	if r.tenth {
		small := l
		small.minions /= 10
		scoped(t, func(t lab.T) { other = deploy(r.ctx, t, small, build{program: r.ours}).measure(r.rows, 0) })
		r.printRatios([]string{l.String(), "all", "a tenth"}, ours, other, func(finding) float64 { return scaleLimit })
	}
}

type finding struct {
	what   string
	amount float64
	target float64 // against the older build; 0 for none
	cutOff bool    // the work had not ended, so the amount is too low
}

type findings []finding

func (f *findings) add(found finding) {
	log.Printf("  %s: %s", found.what, found)
	*f = append(*f, found)
}

func (f finding) String() string {
	if f.cutOff {
		return "more than " + figure(f.amount)
	}
	return figure(f.amount)
}

func (f findings) named(what string) finding {
	if i := slices.IndexFunc(f, func(found finding) bool { return found.what == what }); i >= 0 {
		return f[i]
	}
	return finding{}
}

func (f findings) print(l layout) {
	results := table{{l.String(), "Strait"}}
	for _, found := range f {
		results.add(found.what, found.String())
	}
	results.print(os.Stdout)
}

// printRatios sets two runs of the same rows side by side.
func (r *scaleRun) printRatios(heading []string, ours, other findings, limit func(finding) float64) {
	results := verdicts{table: table{append(heading, "Ratio", "At most")}}
	for i, found := range ours {
		ratio, less := found.amount/other[i].amount, ""
		if other[i].cutOff {
			less = "less than "
		}
		results.add(found.what, found.String(), other[i].String(), fmt.Sprintf("%s%.3g", less, ratio), results.judge(found.what, ratio, limit(found)))
	}
	results.print(os.Stdout)
	r.missed = append(r.missed, results.missed...)
}
