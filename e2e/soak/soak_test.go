//go:build e2e

// Package soak keeps minions at work through a real edge and real masters, while a seeded schedule of faults breaks
// them, their database, their trees and their links. There are two runs, side by side:
//
//	minions ── front link ── edge ── back link ── master ── SQLite on a small disk
//	minions ── front link ── edge ══ back links ══ two masters ══ PostgreSQL
//
// The seed decides the faults, their order and their lengths. Each fault lasts until it is seen to bite, and the next
// waits until every minion is served again, so a slow machine makes the run longer and does not fail it.
package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"strait/internal/lab"
)

var (
	length = flag.Duration("length", 0, "how long to go on; each fault has its turn in any case")
	seed   = flag.Uint64("seed", 1, "what decides the faults")
	detect = flag.Bool("detect-races", false, "build the programs with the race detector")
)

// programsVariable names the folder of the built programs. It is set inside the namespaces.
const programsVariable = "STRAIT_SOAK_PROGRAMS"

func TestSoak(t *testing.T) {
	apart, programs := os.Getenv(programsVariable) != "", ""
	if !apart {
		programs = buildPrograms(t)
	}
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			if apart {
				soak(begin(t, database == "postgres"))
				return
			}
			t.Parallel()
			runApart(t, programs)
		})
	}
}

func soak(r *run) {
	r.suffer(*length/2, true)

	// A kill would wipe out a leak, so the second half has none, and the same two processes are measured around it.
	if *length > 0 {
		r.fillAttempts()
	}
	r.rest()
	before := map[*server]usage{}
	for _, s := range r.servers() {
		before[s] = s.measure()
	}
	r.resume()
	r.suffer(*length/2, false)
	r.rest()
	for _, s := range r.servers() {
		s.checkBackAt(before[s])
		s.kill()
	}
	r.ledger.checkStore(r.store, filepath.Join(r.dir, "store.key"))
	r.checkClients()
}

func buildPrograms(t *testing.T) string {
	programs, cgo := filepath.Join(lab.Root(t), "bin", "soak"), "CGO_ENABLED=0"
	if *detect {
		programs, cgo = filepath.Join(lab.Root(t), "bin", "race"), "CGO_ENABLED=1"
	}
	build := exec.Command("go", "build", "-buildvcs=false", fmt.Sprint("-race=", *detect), "-o", programs+"/", "./cmd/...")
	build.Dir, build.Env = lab.Root(t), append(os.Environ(), cgo)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return programs
}

// runApart runs the test again in namespaces of its own. There it can mount disks that end with it, and have socket
// buffers so small that a peer which does not read soon blocks the writer.
func runApart(t *testing.T, programs string) {
	scratch := lab.Dir(t)
	if err := os.Chmod(scratch, 0o711); err != nil { // PostgreSQL runs as another user
		t.Fatal(err)
	}
	script := lab.Program(t, "ip", "iproute2") + ` link set lo up mtu 1500 &&
		echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_rmem && echo 4096 65536 65536 >/proc/sys/net/ipv4/tcp_wmem && exec "$@"`
	cmd := exec.Command(lab.Program(t, "unshare", "util-linux"), "--mount", "--net", "sh", "-c", script, "sh", os.Args[0],
		"-test.run=^"+t.Name()+"$", fmt.Sprint("-test.v=", testing.Verbose()),
		fmt.Sprint("-length=", *length), fmt.Sprint("-seed=", *seed), fmt.Sprint("-detect-races=", *detect))
	cmd.Env = append(os.Environ(), programsVariable+"="+programs, "TMPDIR="+scratch, "GORACE=halt_on_error=1")
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	if err := cmd.Run(); err != nil {
		t.Fatalf("seed %d: %v", *seed, err)
	}
}

// A run is one soak.
type run struct {
	*site
	ledger  *ledger
	minions []*minion
	stock   []*stockMinion
	clients map[name]*program // agents and relays

	ctx      context.Context // ends with the test
	workers  sync.WaitGroup
	resting  atomic.Bool               // no new job is started
	sleeping atomic.Bool               // test.sleep does not return, on a simulated minion
	waiting  atomic.Pointer[time.Time] // since when the schedule has stood still

	// These belong to the schedule.
	began time.Time
	dice  *rand.Rand
	amid  bool              // a fault that lasts is in force
	tally map[string]*score // by fault
}

func begin(t *testing.T, postgres bool) *run {
	r := &run{site: newSite(t, postgres), ledger: newLedger(t), ctx: t.Context(), began: time.Now()}
	r.dice, r.tally = rand.New(rand.NewPCG(*seed, 0)), map[string]*score{}
	r.waiting.Store(&r.began)
	t.Cleanup(r.report)
	t.Cleanup(r.workers.Wait)
	r.startMinions()
	for desk := range operators {
		r.workers.Go(func() { r.operate(desk) })
	}
	r.awaitRecovery()
	r.awaitHighstates()
	return r
}

// patience is how long anyone waits for an answer. It is short, so that faults bite soon, and grows while the
// schedule stands still, so that a slow machine gets its work done too.
func (r *run) patience() time.Duration { return time.Second + time.Since(*r.waiting.Load())/2 }

// await ends the run if something does not happen, or if anything else has gone wrong meanwhile.
func (r *run) await(what string, done func() bool) {
	r.t.Helper()
	begun := time.Now()
	lab.Eventually(r.t, what, func() bool {
		for _, s := range r.servers() {
			s.checkAlive()
		}
		for _, p := range r.clients {
			p.checkAlive()
		}
		if r.t.Failed() {
			r.t.FailNow()
		}
		return done()
	})
	if waited := time.Since(begun); waited > 10*time.Second {
		r.t.Logf("waited %v for %s", waited.Round(time.Second), what)
	}
}

// awaitRecovery waits until every minion has had each kind of service anew.
func (r *run) awaitRecovery() {
	now := time.Now()
	r.waiting.Store(&now)
	for _, m := range r.minions {
		r.await(fmt.Sprint(m.name, " to get its pillar and files"), func() bool { return r.ledger.last(served, m.name).After(now) })
	}
	for _, who := range everyone() {
		r.await(fmt.Sprint(who, " to answer a job"), func() bool { return r.ledger.last(answered, who).After(now) })
	}
}

// fillAttempts brings the master's memory of each tenant's sign-ins and refusals to its limit. A long run would do that
// slowly, and the 2 MiB would pass for a leak.
func (r *run) fillAttempts() {
	const remembered = 2048
	var fillers sync.WaitGroup
	for _, m := range r.minions {
		for node := range r.nodes {
			if m.id == ids[1] {
				fillers.Go(func() { m.attempt(node, remembered) })
			}
		}
	}
	fillers.Wait()
}

// rest lets the work end, and cuts every minion off.
func (r *run) rest() {
	r.resting.Store(true)
	r.await("every return to be acknowledged", r.ledger.settled)
	r.front.Stop()
	r.await("the edge to hold no stream", func() bool { return r.edge.metric("strait_edge_streams") == 0 })
	for _, n := range r.nodes {
		r.await(n.title+" to hold no connection", func() bool { return n.metric("strait_master_connections") == 0 })
	}
}

func (r *run) resume() {
	r.check(r.front.Start())
	r.resting.Store(false)
	r.awaitRecovery()
}

// pause reports false if the test has ended.
func (r *run) pause(d time.Duration) bool {
	select {
	case <-r.ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
