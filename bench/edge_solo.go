package main

import (
	"crypto/tls"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"strait/internal/alpn"
	"strait/internal/lab"
	"strait/internal/mux"
)

// mostStreams is what the ports of one loopback address allow.
const mostStreams = 25_000

// capacity is how many streams a process has descriptors for here.
func capacity(t lab.T) int {
	limit := regexp.MustCompile(`Max open files\s+(\d+)`).FindStringSubmatch(lab.ReadFile(t, "/proc/self/limits"))
	files, err := strconv.Atoi(limit[1])
	must(t, err)
	return min((files-200)/2, mostStreams)
}

// upgradePause times the longest wait of a stream that is asking all the while.
func upgradePause(t lab.T, rounds int, out *table) (missed []string) {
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
		out.add(fmt.Sprintf("ms of pause in an upgrade, %d streams", len(links)), figure(median(pauses)), "none")
	})
	return nil
}

// idleRelays holds what a relay holds in front of a stock master: one TLS
// connection, with a stream to each of the master's ports.
func idleRelays(t lab.T, _ int, out *table) (missed []string) {
	config := clientConfig.Clone()
	config.NextProtos = []string{alpn.Mux}
	scoped(t, func(t lab.T) {
		r := newRig(t, straitCommand, proxySetup{terminate: true, multiplex: true})
		message := r.scratch[:messageSize]
		used := cost(t, r.Pid(), func() {
			for range idleStreams {
				conn, err := tls.Dial("tcp", r.addr, config)
				must(t, err)
				session := mux.Client(conn, time.Hour)
				t.Cleanup(func() { _ = session.Close() })
				for _, kind := range []mux.Kind{mux.Request, mux.Publish} {
					stream, err := session.Open(kind, nil)
					must(t, err)
					backend, err := r.backend.Accept()
					must(t, err)
					t.Cleanup(func() { _ = backend.Close() })
					send(t, stream, message)
					receive(t, backend, message)
					send(t, backend, message)
					receive(t, stream, message)
				}
			}
		})
		out.add("KiB per idle relay with two terminated streams", figure(float64(used.memory)/1024/idleStreams), "none")
	})
	return nil
}
