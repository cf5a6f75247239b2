package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/value"
)

// The targets.
const (
	acceptLimit, resolveLimit = 10.0, 2.0     // seconds
	pingLimit, refusalLimit   = 250.0, 1000.0 // milliseconds
	absentLimit               = 2.0           // KiB
)

func millionBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 1_000_000, "how many minions; a tenth as many run first")
	alone := flags.Bool("alone", false, "leave out the run of a tenth")
	profiles := flags.String("profile", "", "write each node's CPU and heap profiles of each step to this `folder`")
	node := flags.String("node", "", "be the node of this `plan`")
	return func(t lab.T) {
		if *node != "" {
			serveSimulated(t, *node)
			return
		}
		if *minions%1000 != 0 || *minions < 1000 {
			t.Fatalf("-minions must be a multiple of 1000")
		}
		if *profiles != "" {
			must(t, os.MkdirAll(*profiles, 0o750))
		}
		sizes := []int{*minions / 10, *minions}
		if *alone {
			sizes = sizes[1:]
		}
		runs := make([]readings, len(sizes))
		for i, size := range sizes {
			log.Printf("%d minions", size)
			scoped(t, func(t lab.T) { runs[i] = startLargeCluster(t, size, *profiles).measure() })
		}
		if missed := printReadings(sizes, runs); missed != nil {
			t.Fatalf("missed: %s", strings.Join(missed, "; "))
		}
	}
}

// A reading is one row of a run.
type reading struct {
	finding
	limit  float64 // zero for none
	isTime bool    // so it may grow scaleLimit times at most
}

type readings []reading

func (r *readings) add(next reading) {
	log.Printf("  %s: %s", next.what, figure(next.amount))
	*r = append(*r, next)
}

func (r *readings) addTime(what string, amount, limit float64) {
	r.add(reading{finding{what: what, amount: amount}, limit, true})
}

func (r *readings) addSize(what string, amount, limit float64) {
	r.add(reading{finding{what: what, amount: amount}, limit, false})
}

func (r *readings) addStep(what string, cost stepCost) {
	r.addTime(what+": s", cost.wall.Seconds(), 0)
	r.addTime(what+": nodes' CPU, s", cost.nodes.Seconds(), 0)
	r.addTime(what+": database's CPU, s", cost.database.Seconds(), 0)
}

func printReadings(sizes []int, runs []readings) (missed []string) {
	heading := []string{fmt.Sprint(millionNodes, " nodes on PostgreSQL")}
	for _, size := range sizes {
		heading = append(heading, fmt.Sprint(size, " minions"))
	}
	results := table{append(heading, "Target", fmt.Sprint("Growth, at most ", scaleLimit))}
	for i, last := range runs[len(runs)-1] {
		judge := func(amount, limit float64, kind string) string {
			if amount <= limit {
				return "met"
			}
			missed = append(missed, last.what+kind)
			return "missed"
		}
		row, target, growth := []string{last.what}, "", ""
		for _, run := range runs {
			row = append(row, figure(run[i].amount))
		}
		if last.limit != 0 {
			target = fmt.Sprint(last.limit, ": ", judge(last.amount, last.limit, ""))
		}
		if first := runs[0][i].amount; last.isTime && len(runs) > 1 && first > 0 {
			growth = figure(last.amount/first) + ": " + judge(last.amount/first, scaleLimit, " (growth)")
		}
		results.add(append(row, target, growth)...)
	}
	results.print(os.Stdout)
	return missed
}

// measure takes the fleet through a start, some targets and a job for all.
func (c *largeCluster) measure() (r readings) {
	tables, logged := c.stored()
	r.addSize("a minion's key and grains: database, bytes", tables/float64(c.minions), 0)
	r.addSize("a minion's key and grains: write-ahead log, bytes", logged/float64(c.minions), 0)

	p, first := c.connectProbes(), c.nodes[0]
	forEachMinion := func(bytes int64) float64 { return float64(bytes) / 1024 / float64(c.minions) }
	empty, emptyResident := first.ask("heap"), first.residentAtRest()
	c.load(&r)
	r.addSize("for a minion that is not connected: resident at rest, KiB", forEachMinion(first.residentAtRest()-emptyResident), absentLimit)
	c.resolveTargets(&r)
	loaded := first.ask("heap")
	r.addSize("for a minion that is not connected: live heap, KiB", forEachMinion(loaded-empty), absentLimit)

	r.addStep("all subscribe, and every node knows", c.step("subscribe", c.subscribe))
	streams := first.ask("heap") - loaded
	c.pingAll(&r, p)
	r.addSize("for a minion that is not connected: live heap after the job, KiB", forEachMinion(first.ask("heap")-streams-empty), absentLimit)
	var peak int64
	for _, n := range c.nodes {
		peak = max(peak, n.memory("VmHWM"))
	}
	r.addSize("a node's most memory, with its third of the streams: MiB", mebibytes(peak), 0)
	r.addTime("master key -a of one key: s", c.acceptOne(p).Seconds(), 0)
	return r
}

// load times the first node by itself. Its first target follows at once.
func (c *largeCluster) load(r *readings) {
	firstTarget := func(n *largeNode) error { return n.resolve("G@rack:r07", c.minions/100) }
	r.addStep("a node loads the tenant", c.step("load", func() { c.nodes[0].ask("load") }))
	r.addStep("its first target by a grain", c.step("first-target", func() { must(c.t, firstTarget(c.nodes[0])) }))
	c.together(c.nodes[1:], func(n *largeNode) error {
		if _, err := n.order("load", ""); err != nil {
			return err
		}
		return firstTarget(n)
	})
}

// resolveTargets gives the median of three tries.
func (c *largeCluster) resolveTargets(r *readings) {
	for _, row := range []struct {
		name, target string
		matches      int
	}{
		{"common", "G@rack:r07", c.minions / 100},
		{"unique", "G@fqdn:*07.example.com", c.minions / 100},
		{"pcre", "P@host:db.*49$", c.minions / 100},
		{"subnet", "S@10.0.0.0/26", 64},
		{"compound", "web* and G@cpu_flags:avx2 and not G@rack:r?5", c.minions / 10},
		{"trusted", "G@stage:prod", c.minions / 5},
	} {
		var times []float64
		c.step("target-"+row.name, func() {
			for range 3 {
				start := time.Now()
				must(c.t, c.nodes[0].resolve(row.target, row.matches))
				times = append(times, time.Since(start).Seconds())
			}
		})
		r.addTime("the target `"+row.target+"`: s", median(times), resolveLimit)
	}
}

func (c *largeCluster) subscribe() {
	c.together(c.nodes, func(n *largeNode) error {
		_, err := n.order("subscribe", "")
		return err
	})
	for start := time.Now(); ; {
		asked := time.Now()
		if c.nodes[0].ask("present") == int64(c.minions) {
			return
		}
		if time.Since(start) > scaleTimeout {
			c.t.Fatalf("the minions are not all present after %v", scaleTimeout)
		}
		time.Sleep(max(2*time.Since(asked), 100*time.Millisecond)) // asking is work too
	}
}

// pingAll runs the job for all, while the probes take their samples. Its target leaves out only the probes.
func (c *largeCluster) pingAll(r *readings, p *probes) {
	operator := c.nodes[0].operator(largeTenant)
	defer operator.Close()
	ctx, cancel := context.WithTimeout(context.Background(), scaleTimeout)
	defer cancel()
	job := value.MapOf("tgt", "*.example.com", "fun", "test.ping", "timeout", scaleTimeout.Seconds())
	tables, logged := c.stored()
	var accepted time.Duration
	var cost stepCost
	var jid string
	returned := 0
	p.during(func() {
		cost = c.step("job", func() {
			start := time.Now()
			for message, err := range operator.Stream(ctx, "POST", "jobs", job) {
				if must(c.t, err); message.Has("count") {
					accepted, jid = time.Since(start), message.Text("jid")
				} else if message.Get("return") == true {
					returned++
				}
			}
		})
	})
	var counted int64
	for stored, err := range operator.Stream(ctx, "GET", "jobs?limit=1", nil) {
		if must(c.t, err); stored.Text("jid") == jid {
			counted = stored.Map("states").Int("returned")
		}
	}
	if returned != c.minions || counted != int64(c.minions) {
		c.t.Fatalf("of %d minions, %d answered, and the stored job counts %d", c.minions, returned, counted)
	}
	tablesAfter, loggedAfter := c.stored()

	r.addTime("a job for all is accepted: s", accepted.Seconds(), acceptLimit)
	r.addStep("all have returned", cost)
	r.addSize("a return: nodes' CPU, µs", per(cost.nodes, time.Microsecond, c.minions), 0)
	r.addSize("a return: database's CPU, µs", per(cost.database, time.Microsecond, c.minions), 0)
	r.addSize("a return: database, bytes", (tablesAfter-tables)/float64(c.minions), 0)
	r.addSize("a return: write-ahead log, bytes", (loggedAfter-logged)/float64(c.minions), 0)
	r.addSize("meanwhile, another tenant's pings", float64(len(p.pings)), 0)
	r.addTime("their median, ms", median(p.pings), 0)
	r.addTime("their p99, ms", tail(p.pings), pingLimit)
	r.addTime("their worst, ms", slices.Max(p.pings), 0)
	r.addSize("meanwhile, deleted keys", float64(len(p.refusals)), 0)
	r.addTime("until another node refuses one: worst, ms", slices.Max(p.refusals), refusalLimit)
	r.addTime("until the deletion's call returns: worst, ms", slices.Max(p.deletions), 0)
}

// acceptOne times the real command.
func (c *largeCluster) acceptOne(p *probes) time.Duration {
	const id = "newcomer"
	n := c.nodes[0]
	minion := p.minion(id, n.largeAddr)
	defer minion.Close()
	if _, err := minion.SignIn(context.Background()); !errors.Is(err, auth.Pending) {
		c.t.Fatalf("a new key is not pending: %v", err)
	}
	command := exec.Command(n.program, "key", "-y", "-a", id, "--tenant", largeTenant, "--config", filepath.Join(n.dir, "master.toml"))
	cost := c.step("key-accept", func() { lab.Output(c.t, command) })
	_, err := minion.SignIn(context.Background())
	must(c.t, err)
	return cost.wall
}
