package main

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
)

const (
	manyRouteCount = 10_000
	// mostStreams is what the ports of one loopback address allow.
	mostStreams = 25_000
)

// capacity is how many streams a process has descriptors for here.
func capacity(t lab.T) int {
	limit := regexp.MustCompile(`Max open files\s+(\d+)`).FindStringSubmatch(lab.ReadFile(t, "/proc/self/limits"))
	files, err := strconv.Atoi(limit[1])
	must(t, err)
	return min((files-200)/2, mostStreams)
}

// upgradePause times the longest wait of a stream that is asking all the while.
func upgradePause(t lab.T, rounds int, out *table) {
	scoped(t, func(t lab.T) {
		r := newRig(t, straitCommand, proxySetup{})
		links := r.hold(t, capacity(t))
		message := r.scratch[:messageSize]
		var pauses []float64
		for round := range rounds {
			pid := strings.TrimSpace(lab.ReadFile(t, r.dir, "edge.pid"))
			lab.Output(t, exec.Command("sh", "-c", "kill -USR2 "+pid)) // Go has no name for it on every system
			var longest time.Duration
			// The log is read only now and then, so as not to be what is timed.
			for giveUp := time.Now().Add(lab.Timeout); strings.Count(r.Log(), "handed over") <= round; {
				for range 500 {
					start := time.Now()
					send(t, links[0].client, message)
					receive(t, links[0].backend, message)
					longest = max(longest, time.Since(start))
				}
				if time.Now().After(giveUp) {
					t.Fatalf("the upgrade did not happen")
				}
			}
			pauses = append(pauses, per(longest, time.Millisecond, 1))
		}
		for _, l := range links {
			send(t, l.backend, message)
			receive(t, l.client, message)
		}
		out.add(fmt.Sprintf("ms of pause in an upgrade, %d streams", len(links)), figure(median(pauses)))
	})
}

// manyRoutes shows that neither a lookup nor a reload costs more with streams.
func manyRoutes(t lab.T, rounds int, out *table) {
	for _, c := range []struct{ routes, streams int }{{1, 0}, {manyRouteCount, 0}, {manyRouteCount, capacity(t) - 2*together}} {
		scoped(t, func(t lab.T) {
			r := newRig(t, straitCommand, proxySetup{routes: c.routes - 1})
			r.hold(t, c.streams)
			var connects, reloads []float64
			for round := range rounds {
				for range 4 {
					connects = append(connects, connectCost(t, r)...)
				}
				used := cost(t, r.Pid(), func() {
					r.Signal(syscall.SIGHUP)
					r.WaitForCount("reloaded", round+1)
				})
				reloads = append(reloads, per(used.cpu, time.Millisecond, 1))
			}
			with := fmt.Sprintf("routes: %d, streams: %d", c.routes, c.streams)
			out.add("CPU µs per connection; "+with, figure(median(connects)))
			out.add("CPU ms per reload; "+with, figure(median(reloads)))
		})
	}
}
