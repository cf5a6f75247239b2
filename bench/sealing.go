package main

import (
	"crypto/rsa"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
)

// maxSealingCost is how many times the CPU of a ping without a store key a ping with one may take.
const maxSealingCost = 1.05

// sealingBench has two masters take turns, so that whatever else the machine does falls on both alike.
func sealingBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 200, "how many minions connect to each master")
	turns := flags.Int("turns", 60, "how many turns each master takes at each row")
	return func(t lab.T) {
		key := tenantKey(t)
		masters := []*host{startPinged(t, "", key, *minions), startPinged(t, "store_key = \"store.key\"\n", key, *minions)}
		results, missed := table{{"a ping", "without a key, µs", "with one, µs", "ratio", "target"}}, false
		for _, row := range []struct {
			name, target  string
			jobs, answers int // in a turn, and to each job
		}{{"of all minions, for each", "*", 4, *minions}, {"of one minion", "m0", 25, 1}} {
			var cpu [2]time.Duration
			for turn := range 2 * *turns {
				i := (turn + turn/2) % 2 // 0 1 1 0, so that neither always comes first
				cpu[i] += masters[i].pingCost(row.target, row.jobs, row.answers)
			}
			pings, ratio := *turns*row.jobs*row.answers, float64(cpu[1])/float64(cpu[0])
			verdict := "met"
			if ratio > maxSealingCost {
				verdict, missed = "missed", true
			}
			results.add(row.name, figure(per(cpu[0], time.Microsecond, pings)), figure(per(cpu[1], time.Microsecond, pings)),
				fmt.Sprintf("%.3f", ratio), fmt.Sprintf("%v: %s", maxSealingCost, verdict))
		}
		results.print(os.Stdout)
		if missed {
			t.Fatalf("sealing costs too much")
		}
	}
}

func startPinged(t lab.T, settings string, key *rsa.PrivateKey, minions int) *host {
	h := newHost(t)
	lab.WriteTree(t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
	h.start(settings + "[tenant.acme]\ndefault = true\nauto_accept = true\n")
	for i := range minions {
		to := channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: h.addr})
		minion := channel.New(channel.Config{Minion: auth.Minion{ID: fmt.Sprint("m", i), Key: key}, Dial: to})
		t.Cleanup(minion.Close)
		answerPings(t, minion)
	}
	h.pingCost("*", 10, minions) // which opens the request connections, and grows the heap
	return h
}

// pingCost returns the master's CPU for some jobs.
func (h *host) pingCost(target string, jobs, answers int) time.Duration {
	operator := h.operator("acme")
	defer operator.Close()
	return cost(h.t, h.Pid(), func() {
		for range jobs {
			ping(h.t, operator, target, answers)
		}
	}).cpu
}
