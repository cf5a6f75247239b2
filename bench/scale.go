package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

const (
	// scaleLimit is "about ten times".
	scaleLimit = 12
	// scaleGoal is the default number of minions, where descriptors allow one master to have them.
	scaleGoal = 100_000
	// maxStorm bounds the storm, which is half the fleet. It is more than a small master signs in before minions give up.
	maxStorm = 5000
	// A connected minion is pinged this often, and this many times before the storm.
	probePause  = 50 * time.Millisecond
	calmSamples = 30
)

func scaleBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 0, "how many minions; by default the most that one master has descriptors for, up to 100000")
	nodes := flags.Int("nodes", 0, "how many nodes, on PostgreSQL if more than one; by default as few as descriptors allow")
	pace := flags.Int("at-once", 500, "how many minions may be connecting at a time, but for the storm")
	budget := flags.Float64("memory", 16, "stop if the processes hold this many `GiB`")
	drive := flags.String("drive", "", "be the minions of the plan in this `file`")
	return func(t lab.T) {
		if *drive != "" {
			driveMinions(t, *drive)
			return
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		large := layOut(t, *minions, *nodes)
		large.pace, large.budget = *pace, int64(*budget*(1<<30))
		small := large
		small.minions /= 10

		var before findings
		scoped(t, func(t lab.T) { before = deploy(ctx, t, small).measure() })
		d := deploy(ctx, t, large)
		missed := printGrowth(small, large, before, d.measure())
		if d.storm(); missed != nil {
			t.Fatalf("missed: %s", strings.Join(missed, "; "))
		}
	}
}

type finding struct {
	what   string
	amount float64
}

type findings []finding

func (f *findings) add(what string, amount float64) {
	log.Printf("  %s: %s", what, figure(amount))
	*f = append(*f, finding{what, amount})
}

func printGrowth(small, large layout, before, after findings) (missed []string) {
	var results table
	results.add(large.String(), fmt.Sprint(small.minions, " minions"), fmt.Sprint(large.minions, " minions"), "Ratio", fmt.Sprint("At most ", scaleLimit))
	for i, f := range after {
		ratio, verdict := f.amount/before[i].amount, "met"
		if ratio > scaleLimit {
			verdict, missed = "missed", append(missed, f.what)
		}
		results.add(f.what, figure(before[i].amount), figure(f.amount), figure(ratio), verdict)
	}
	results.print(os.Stdout)
	return missed
}

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// measure takes the fleet through its first connections, some jobs and a restart.
func (d *deployment) measure() (f findings) {
	// timed adds what work costs, and returns how many keys were tried meanwhile.
	timed := func(what string, work func()) (tries float64) {
		tries = d.metric("key_tries_total", "")
		before, others, start := d.masterCPU(), d.othersCPU(), time.Now()
		work()
		f.add(what+": s", time.Since(start).Seconds())
		log.Printf("  %s: the edges and the minions used %.1f s of CPU", what, (d.othersCPU() - others).Seconds())
		f.add(what+": master's CPU, s", (d.masterCPU() - before).Seconds())
		return d.metric("key_tries_total", "") - tries
	}

	tries := timed("all subscribe to a new process", func() { d.awaitReturn(d.startDrivers, len(d.plans)) })
	f.add("all subscribe to a new process: keys tried for each", tries/float64(d.minions))
	f.add("master's memory, MiB", mebibytes(usageOfAll(d.t, d.nodes).memory))
	f.add("edges' memory, MiB", mebibytes(usageOfAll(d.t, d.edges).memory))

	var command usage
	edges := usageOfAll(d.t, d.edges)
	timed("ping of all", func() { command = d.ping(d.minions, "*") })
	f.add("ping of all: edges' CPU, s", usageOfAll(d.t, d.edges).minus(edges).cpu.Seconds())
	f.add("ping of all: the command's CPU, s", command.cpu.Seconds())
	f.add("ping of all: the command's memory, MiB", mebibytes(command.memory))
	f.add("ping of all: master's memory after, MiB", mebibytes(usageOfAll(d.t, d.nodes).memory))

	timed("ping of 1 in 100, by a grain", func() {
		d.ping(d.count(func(m *scaleMinion) bool { return m.rack == 7 }), "-G", "rack:7")
	})
	for _, group := range []struct{ kind, what string }{{oldKind, "ping of old minions, at their sites"}, {crowdKind, "ping of old minions, at one address"}} {
		n := d.count(func(m *scaleMinion) bool { return strings.HasPrefix(m.ID, group.kind) })
		tries := timed(group.what, func() { d.ping(n, group.kind+"*") })
		f.add(group.what+": keys tried for each", tries/float64(n))
	}
	timed("manage.present", func() {
		if out, _ := d.command("runner", "manage.present"); strings.Count(out, "\n") != d.minions {
			d.t.Fatalf("%d of %d minions are present", strings.Count(out, "\n"), d.minions)
		}
	})
	timed("all back after a restart", func() { d.awaitReturn(d.restartNodes, len(d.plans)) })
	log.Printf("  that took %.0f sign-ins; nodes, edges and minions have held at most %.1f GiB", d.metric("requests_total", "_auth"), mebibytes(d.peak)/1024)
	return f
}

// ping runs the real command, and returns what that used.
func (d *deployment) ping(want int, target ...string) usage {
	// The simulated minions answer only so many at a time, and must not be taken for lost meanwhile.
	out, used := d.command(append(append([]string{"run", "--timeout", "3600"}, target...), "test.ping")...)
	if got := strings.Count(out, " True\n"); got != want {
		d.t.Fatalf("%d of %d minions answered", got, want)
	}
	return used
}

// storm has many minions drop their streams and sign in again all at once, and pings two that stay connected.
func (d *deployment) storm() {
	operator := d.hosts[0].operator(scaleTenant)
	defer operator.Close()
	sample := func(times *[len(probeIDs)][]float64) {
		for i, id := range probeIDs {
			time.Sleep(probePause)
			start, returned := time.Now(), false
			for message, err := range operator.Stream(d.ctx, "POST", "jobs", value.MapOf("tgt", []any{id}, "tgt_type", "list", "fun", "test.ping", "timeout", 600)) {
				must(d.t, err)
				returned = returned || message.Get("return") == true
			}
			if !returned {
				d.t.Fatalf("the connected minion %s did not answer", id)
			}
			times[i] = append(times[i], per(time.Since(start), time.Millisecond, 1))
		}
	}
	var calm, stormy [len(probeIDs)][]float64
	for range calmSamples {
		sample(&calm)
	}

	const signIns, dropped = "_auth", "busy"
	asked, refused, start := d.metric("requests_total", signIns), d.metric("refusals_total", dropped), time.Now()
	d.meanwhile = func() { sample(&stormy) }
	d.awaitReturn(func() {
		for _, driver := range d.drivers[1:] {
			driver.Signal(syscall.SIGUSR1)
		}
	}, len(d.drivers)-1)
	fmt.Printf("A storm of %d minions drained in %s s. The master was asked for %.0f sign-ins, and dropped %.0f of those and of the handshakes undone.\n\n",
		d.stormSize(), figure(time.Since(start).Seconds()), d.metric("requests_total", signIns)-asked, d.metric("refusals_total", dropped)-refused)

	results := table{{"Ping of a connected minion, ms", "calm median", "storm median", "storm worst", "pings in the storm"}}
	for i, what := range [...]string{"its request connection is open", "it opens one for each return"} {
		results.add(what, figure(median(calm[i])), figure(median(stormy[i])), figure(slices.Max(stormy[i])), strconv.Itoa(len(stormy[i])))
	}
	results.print(os.Stdout)
}
