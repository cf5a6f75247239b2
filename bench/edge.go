package main

import (
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"strait/internal/lab"
)

// A comparison is one piece of work, done through each proxy in turn.
type comparison struct {
	name    string
	setup   proxySetup
	turns   int                             // of each proxy in a round
	work    func(t lab.T, r *rig) []float64 // a figure for each of results
	results []result
}

// A result is a row of the table. Its target is the most that ours may be, as a
// multiple of the better peer; 0 sets none.
type result struct {
	title  string
	target float64
}

var comparisons = []comparison{
	{"idle", proxySetup{}, 1, idleCost, []result{{"KiB per idle stream", 0.5}, {"descriptors per idle stream", 1}}},
	{"connect", proxySetup{}, 8, connectCost, []result{{"CPU µs per connection", 0.9}}},
	{"message", proxySetup{}, 2, messageCost, []result{{"CPU µs per small message", 1.15}}},
	{"bulk", proxySetup{}, 2, bulkCost, []result{{"CPU ms per GiB", 0.6}}},
	{"nonroot", proxySetup{nonRoot: true}, 2, bulkCost, []result{{"CPU ms per GiB, not root", 0.6}}},
	{"terminate", proxySetup{terminate: true}, terminateTurns, terminateCost, []result{{"KiB per idle terminated stream", 0.6}, {"CPU µs per TLS handshake", 1}}},
	{"storm", proxySetup{terminate: true}, 8, stormCost, []result{{"CPU µs per TLS handshake, 32 at once", 1}}},
	{"decrypt", proxySetup{terminate: true}, 2, messageCost, []result{{"CPU µs per small message, terminated", 0}}},
}

// solos measure what the peers have nothing like.
var solos = []struct {
	name string
	run  func(t lab.T, rounds int, out *table) (missed []string)
}{
	{"upgrade", upgradePause},
	{"relays", idleRelays},
	{"routes", manyRoutes},
	{"reload", reloadCosts},
}

func edgeBench(flags *flag.FlagSet) func(lab.T) {
	var names []string
	for _, c := range comparisons {
		names = append(names, c.name)
	}
	for _, s := range solos {
		names = append(names, s.name)
	}
	row := flags.String("row", "", "measure only one of: "+strings.Join(names, ", "))
	rounds := flags.Int("rounds", 5, "how many times each proxy is started and measured")
	return func(t lab.T) {
		if *row != "" && !slices.Contains(names, *row) || *rounds < 1 {
			t.Fatalf("-row takes one of %s, and -rounds at least 1", strings.Join(names, ", "))
		}
		beside := table{{"Work", "Strait", "HAProxy", "nginx", "Ratio to the better", "Target"}}
		var missed []string
		for _, c := range comparisons {
			if *row == "" || *row == c.name {
				missed = append(missed, c.report(c.measure(t, *rounds), &beside)...)
			}
		}
		beside.print(os.Stdout)
		alone := table{{"Work", "Strait", "Target"}}
		for _, s := range solos {
			if *row == "" || *row == s.name {
				missed = append(missed, s.run(t, *rounds, &alone)...)
			}
		}
		alone.print(os.Stdout)
		if len(missed) > 0 {
			t.Fatalf("missed the target for: %s", strings.Join(missed, "; "))
		}
	}
}

// measure returns the mean of each round, by proxy and then by result. Each round
// has fresh processes. A shared machine's speed drifts by the second, so the proxies
// take short turns, each time with another first.
func (c comparison) measure(t lab.T, rounds int) [][][]float64 {
	figures := make([][][]float64, len(proxies))
	for i := range figures {
		for range c.results {
			figures[i] = append(figures[i], make([]float64, rounds))
		}
	}
	for round := range rounds {
		fmt.Fprintf(os.Stderr, "%s: round %d of %d\n", c.name, round+1, rounds)
		scoped(t, func(t lab.T) {
			var rigs []*rig
			for _, p := range proxies {
				rigs = append(rigs, newRig(t, p.start, c.setup))
			}
			for turn := range c.turns * len(rigs) {
				i := (round + turn + turn/len(rigs)) % len(rigs)
				scoped(t, func(t lab.T) {
					for j, x := range c.work(t, rigs[i]) {
						figures[i][j][round] += x / float64(c.turns)
					}
				})
			}
		})
	}
	return figures
}

// report adds the rows of c to out, and returns those that miss their target.
func (c comparison) report(figures [][][]float64, out *table) (missed []string) {
	for j, r := range c.results {
		ours, haproxy, nginx := median(figures[0][j]), median(figures[1][j]), median(figures[2][j])
		ratio := math.Round(100*ours/min(haproxy, nginx)) / 100
		verdict := "none"
		if r.target > 0 {
			verdict = fmt.Sprintf("%.2f", r.target)
		}
		if r.target > 0 && ratio > r.target {
			verdict, missed = verdict+", MISSED", append(missed, r.title)
		}
		out.add(r.title, figure(ours), figure(haproxy), figure(nginx), fmt.Sprintf("%.2f", ratio), verdict)
	}
	return missed
}
