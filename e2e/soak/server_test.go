//go:build e2e

package soak

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"strait/internal/lab"
)

// A program is one of ours, which may be killed and started again.
type program struct {
	*lab.Process
	t            *testing.T
	name, config string
	killed       bool
}

func (p *program) command(args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(os.Getenv(programsVariable), p.name), append(args, "--config", p.config)...)
}

func (p *program) configure(text string) {
	lab.WriteTree(p.t, filepath.Dir(p.config), map[string]string{filepath.Base(p.config): text})
}

func (p *program) kill() {
	p.checkAlive()
	p.Kill()
	p.killed = true
	p.checkLog()
}

// checkAlive notices a crash, and so a race, whose report ends the program.
func (p *program) checkAlive() {
	if !p.killed && p.Exited() {
		p.t.Fatalf("%s has ended by itself:\n%s", p.name, p.Log())
	}
}

// checkLog finds a panic that was recovered from, or a report that a kill cut short.
func (p *program) checkLog() {
	if log := p.Log(); strings.Contains(log, "panic") || strings.Contains(log, "DATA RACE") {
		p.t.Fatalf("%s has met a bug:\n%s", p.name, log)
	}
}

// A server is the edge or a master.
type server struct {
	program
	title, addr, admin string
	databasePort       string
}

func newServer(t *testing.T, dir, name, title string) *server {
	return &server{program{t: t, name: name, config: filepath.Join(dir, title+".toml")}, title, lab.FreeAddr(t), lab.FreeAddr(t), "0"}
}

func (s *server) start() {
	s.Process, s.killed = lab.Start(s.t, s.command("serve")), false
	s.WaitFor("serving")
}

// reload has the server read a configuration, and waits until it logs the given words once more.
func (s *server) reload(config, outcome string) {
	before := strings.Count(s.Log(), outcome)
	s.configure(config)
	s.Signal(syscall.SIGHUP)
	s.WaitForCount(outcome, before+1)
}

var scraper = &http.Client{Transport: &http.Transport{DisableCompression: true}, Timeout: lab.Timeout}

// metrics is a page in Prometheus's format.
type metrics string

func (s *server) scrape() metrics {
	var page []byte
	s.Until("give its metrics", func() bool {
		response, err := scraper.Get("http://" + s.admin + "/metrics")
		if err == nil {
			defer response.Body.Close()
			page, err = io.ReadAll(response.Body)
		}
		return err == nil
	})
	return metrics(page)
}

// get returns the value of a series, which is written with its labels. A counter that is not there yet is zero.
func (m metrics) get(series string) int {
	_, rest, _ := strings.Cut(string(m), "\n"+series+" ")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseFloat(line, 64)
	return int(n)
}

// sum adds up those series of a metric that have a label with the given value.
func (m metrics) sum(metric, label string) (n int) {
	for line := range strings.Lines(string(m)) {
		if series, _, _ := strings.Cut(line, "} "); strings.HasPrefix(series, metric+"{") && strings.Contains(series, strconv.Quote(label)) {
			n += m.get(series + "}")
		}
	}
	return n
}

func (s *server) metric(series string) int { return s.scrape().get(series) }

// A usage is what a server holds.
type usage struct {
	goroutines     int
	descriptors    int // but for the next
	pooled         int // the edge's pipes and the master's ways to its database, which are opened as needed and then kept
	heap, resident int // in KiB
}

// What may stay after work. Caches, pools and the runtime's own records fill up to their limits.
const (
	maxPooled     = 32
	heapSlack     = 1 << 10
	residentSlack = 32 << 10
)

// scrapeSlack is for the goroutines that asking for metrics starts. The least count nearly always includes two of them,
// and one that did not might never be seen again.
const scrapeSlack = 2

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d descriptors and %d pooled, %d KiB of heap, %d KiB resident",
		u.goroutines, u.descriptors, u.pooled, u.heap, u.resident)
}

// attemptsKiB is about what a master's full record of sign-ins and refusals takes for two tenants.
const attemptsKiB = 2 << 10

// within leaves out resident memory under the race detector, whose records only grow.
func (u usage) within(before usage) bool {
	if *length == 0 { // which leaves out fillAttempts, so the record grows for as long as the run takes
		before.heap += attemptsKiB
	}
	return u.goroutines <= before.goroutines+scrapeSlack && u.descriptors <= before.descriptors && u.pooled <= maxPooled &&
		u.heap <= before.heap+heapSlack && (*detect || u.resident <= before.resident+residentSlack)
}

// measure returns the least that the server holds in the course of three garbage collections. The garbage that brings
// those about comes from asking.
func (s *server) measure() usage {
	const collections = "go_gc_duration_seconds_count"
	u := usage{math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt, math.MaxInt}
	for m, last := s.scrape(), s.metric(collections)+3; m.get(collections) <= last; m = s.scrape() {
		descriptors, pooled := s.descriptors()
		u = usage{
			min(u.goroutines, m.get("go_goroutines")), min(u.descriptors, descriptors), min(u.pooled, pooled),
			min(u.heap, m.get("go_memstats_heap_alloc_bytes")>>10), min(u.resident, m.get("process_resident_memory_bytes")>>10),
		}
		time.Sleep(5 * time.Millisecond)
	}
	if min(u.goroutines, u.descriptors, u.heap, u.resident) == 0 {
		s.t.Fatalf("%s cannot be measured: %v", s.name, u)
	}
	return u
}

func (s *server) descriptors() (own, pooled int) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.Pid())) // the pattern is sound
	toDatabase := lab.Output(s.t, exec.Command(lab.Program(s.t, "ss", "iproute2"), "-Hnte", "dport", "=", ":"+s.databasePort))
	for _, link := range links {
		switch target, err := os.Readlink(link); {
		case err != nil: // closed just now
		case strings.HasPrefix(target, "pipe:"), strings.Contains(target, "strait.db"),
			strings.Contains(toDatabase, " ino:"+strings.Trim(target, "socket:[]")+" "):
			pooled++
		default:
			own++
		}
	}
	return own, pooled
}

// checkBackAt waits for the server to hold no more than it did.
func (s *server) checkBackAt(before usage) {
	begun, after := time.Now(), s.measure()
	for ; !after.within(before) && time.Since(begun) < lab.Timeout; after = s.measure() {
		time.Sleep(time.Second)
	}
	s.t.Logf("%s, after %v of rest\nbefore: %v\nafter:  %v", s.title, time.Since(begun).Round(time.Second), before, after)
	s.checkLog()
	if !after.within(before) {
		s.Signal(syscall.SIGQUIT) // which lists its goroutines
		s.Wait()
		s.killed = true
		s.t.Errorf("%s is not back where it began:\n%s", s.name, s.Log())
	}
}
