// Bench measures Strait beside the programs that it would replace, on loopback.
//
//	go run ./bench edge
//	go run ./bench edge -row bulk -rounds 3
//
// Tables go to stdout as Markdown, and progress to stderr. It exits 1 if a
// target is missed. It needs Linux, for /proc.
package main

import (
	"flag"
	"fmt"
	"os"

	"strait/internal/lab"
)

// A bench declares its flags, and returns what to run once they are parsed.
type bench func(flags *flag.FlagSet) func(t lab.T)

var benches = []struct {
	name, about string
	bench       bench
}{
	{"edge", "the edge beside HAProxy and nginx", edgeBench},
	{"master", "the master beside salt-master", masterBench},
	{"highstate", "a stock minion's highstate through relay and edge, beside salt-master", highstateBench},
	{"reactor", "a reaction beside salt-master's", reactorBench},
	{"pillar", "compiling pillar beside Salt", pillarBench},
	{"python", "a pillar that needs Python, beside Salt", pythonPillarBench},
	{"orchestration", "an orchestration of ten steps beside salt-run's", orchestrationBench},
	{"tenants", "a thousand tenants, and a quiet one beside a noisy one", tenantsBench},
	{"trees", "a push of one changed file, and a preview over a large fleet", treesBench},
	{"cluster", "two nodes beside one, and the work of their database", clusterBench},
	{"sealing", "a ping with a store key, beside one without", sealingBench},
	{"scale", "a large fleet through the edge, beside an older build or a tenth of it", scaleBench},
	{"million", "a million minions in one tenant, on three nodes, beside a tenth of them", millionBench},
	{"connection", "a relay with one connection, beside multiplex: false", connectionBench},
	{"load", "peak memory under a flood of returns, and while reading them back", loadBench},
	{"console", "the first page of each view of the console, over a large store", consoleBench},
}

func main() {
	for _, b := range benches {
		if len(os.Args) < 2 || os.Args[1] != b.name {
			continue
		}
		flags := flag.NewFlagSet("bench "+b.name, flag.ExitOnError)
		run := b.bench(flags)
		_ = flags.Parse(os.Args[2:]) // exits on an error
		if err := lab.Do(run); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
		return
	}
	fmt.Fprintln(os.Stderr, "usage: go run ./bench NAME [-help]")
	for _, b := range benches {
		fmt.Fprintf(os.Stderr, "  %-14s %s\n", b.name, b.about)
	}
	os.Exit(2)
}

// must ends the bench if err is not nil.
func must(t lab.T, err error) {
	if err != nil {
		t.Helper()
		t.Fatalf("%v", err)
	}
}

// scoped runs f, and then at once stops whatever it started.
func scoped(t lab.T, f func(lab.T)) { must(t, lab.Do(f)) }
