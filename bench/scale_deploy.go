package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"strait/internal/lab"
	"strait/internal/master"
	"strait/internal/tenant"
)

const (
	scaleTenant = "acme"
	// answeringAtOnce is how many minions may have a connection open for a return.
	answeringAtOnce = 256
	// scaleTimeout bounds each step.
	scaleTimeout = 20 * time.Minute
	// memoryFloor is what the bench leaves of the machine's memory.
	memoryFloor = 1 << 30
)

// A build is a master's program.
type build struct {
	program  string
	profiles string // the folder for its profiles, if it serves them
}

// A deployment is nodes, edges in front of them, and for each edge a driver: a process of simulated minions.
type deployment struct {
	layout
	build
	t   lab.T
	ctx context.Context

	fleet []*scaleMinion
	plans []string // the drivers' files

	hosts                           []*host
	admins, edgeAddrs               []string
	profileAddr                     string // the first node's
	database, nodes, edges, drivers []*lab.Process
	serving                         []*exec.Cmd // the nodes'

	retired   time.Duration // the CPU of nodes that have stopped
	peak      int64         // resident bytes of all processes
	meanwhile func()        // what to do between looks, while waiting
}

// deploy starts everything but the drivers.
func deploy(ctx context.Context, t lab.T, l layout, b build) *deployment {
	log.Printf("%v: %s", l, b.program)
	d := &deployment{layout: l, build: b, t: t, ctx: ctx, profileAddr: lab.FreeAddr(t), meanwhile: func() { time.Sleep(20 * time.Millisecond) }}
	var backends []string
	for range l.nodeCount {
		h := newHost(t)
		d.hosts, d.admins, backends = append(d.hosts, h), append(d.admins, lab.FreeAddr(t)), append(backends, strconv.Quote(h.addr))
	}
	for range l.edgeCount() {
		d.edgeAddrs = append(d.edgeAddrs, lab.FreeAddr(t))
	}

	for _, h := range d.hosts {
		lab.WriteTree(t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
	}
	storeLine, vacuum := "", func() {}
	if l.nodeCount == 1 {
		data := filepath.Join(d.hosts[0].dir, "data")
		must(t, os.Mkdir(data, 0o700))
		d.seed((&master.Config{Host: tenant.Host{DataDir: data}}).DatabasePath())
	} else {
		pg := lab.StartPostgres(t, "max_connections=500", "shared_buffers=512MB", "max_wal_size=4GB")
		url := pg.NewDatabase(t)
		d.seed(url)
		vacuum = func() { pg.Query(t, url, "VACUUM ANALYZE") } // as it would have by itself, long ago
		d.database, storeLine = []*lab.Process{pg.Process}, fmt.Sprintf("store = %q\n", url)
	}
	for i, h := range d.hosts {
		lab.WriteTree(t, h.dir, map[string]string{"master.toml": fmt.Sprintf(`listen = [%q]
admin = %q
data_dir = "data"
store_key = "store.key"
proxy_from = ["127.1.0.0/16"]
%s[tenant.%s]
names = [%q]
publish_session = 0
`, h.addr, d.admins[i], storeLine, scaleTenant, serverName)})
	}
	// The first process migrates the database and seals it, so it is not one that is measured.
	first := lab.Start(t, d.master(0, "serve"))
	d.until("the migration", func() bool { return first.Exited() || strings.Contains(first.Log(), "serving") })
	if status := first.Stop(); status != 0 {
		t.Fatalf("the first node ended with status %d", status)
	}
	vacuum()
	d.startNodes()

	for i, addr := range d.edgeAddrs {
		dir := lab.WriteTree(t, lab.Dir(t), map[string]string{"edge.toml": fmt.Sprintf(`listen = [%q]
[[route]]
names = [%q]
backends = [%s]
proxy_protocol = true
source_addresses = ["127.1.%d.1"]
`, addr, serverName, strings.Join(backends, ", "), i)})
		edge := lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml")))
		edge.WaitListening(addr)
		d.edges = append(d.edges, edge)
	}
	return d
}

func (d *deployment) count(is func(*scaleMinion) bool) (n int) {
	for _, m := range d.fleet {
		if is(m) {
			n++
		}
	}
	return n
}

// master returns a command with a node's configuration.
func (d *deployment) master(node int, args ...string) *exec.Cmd {
	return exec.Command(d.program, append(args, "--config", filepath.Join(d.hosts[node].dir, "master.toml"))...)
}

func (d *deployment) startNodes() {
	d.nodes, d.serving = nil, nil
	for i := range d.hosts {
		cmd := d.master(i, "serve")
		if i == 0 && d.profiles != "" {
			cmd.Env = append(os.Environ(), "STRAIT_PROFILE="+d.profileAddr)
		}
		d.nodes, d.serving = append(d.nodes, lab.Start(d.t, cmd)), append(d.serving, cmd)
	}
	for _, node := range d.nodes {
		node.WaitFor("serving")
	}
}

// restartNodes stops them all, and only then starts any.
func (d *deployment) restartNodes() {
	start := time.Now()
	for _, node := range d.nodes {
		node.Signal(syscall.SIGTERM)
	}
	for i, node := range d.nodes {
		if status := node.Wait(); status != 0 {
			d.t.Fatalf("a node stopped with status %d", status)
		}
		d.retired += d.serving[i].ProcessState.UserTime() + d.serving[i].ProcessState.SystemTime()
	}
	stopped := time.Since(start)
	log.Printf("  the nodes stopped in %.1f s, and started in %.1f s", stopped.Seconds(), timeOf(d.startNodes).Seconds())
}

func (d *deployment) startDrivers() {
	self, err := os.Executable()
	must(d.t, err)
	for _, plan := range d.plans {
		cmd := exec.Command(self, "scale", "-drive", plan)
		// More threads than cores would only spend the master's time on looking for work.
		cmd.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", max(1, runtime.NumCPU()/len(d.edges))))
		d.drivers = append(d.drivers, lab.Start(d.t, cmd))
	}
}

// awaitReturn waits, after an upset, until so many drivers have said that their minions are back, and the nodes have a
// stream for each to send jobs on. It reports false if it has waited for cutOff instead, unless that is zero.
func (d *deployment) awaitReturn(upset func(), drivers int, cutOff time.Duration) (back bool) {
	said := func() (n int) {
		for _, driver := range d.drivers {
			n += strings.Count(driver.Log(), allSubscribed)
		}
		return n
	}
	before, start := said(), time.Now()
	upset()
	d.until("the minions to subscribe", func() bool {
		back = said() >= before+drivers && int(d.metric("streams", "")) == d.minions
		return back || cutOff > 0 && time.Since(start) > cutOff
	})
	return back
}

// command runs master with the first node's configuration, and returns what that printed.
func (d *deployment) command(args ...string) string {
	var out strings.Builder
	cmd := d.master(0, args...)
	cmd.Stdout = &out
	p := lab.Start(d.t, cmd)
	d.until("master "+args[0], p.Exited)
	if status := p.Wait(); status != 0 {
		d.t.Fatalf("%v ended with status %d", p, status)
	}
	return out.String()
}

// until waits for done. It ends the bench if that takes too long, if a process dies, or before memory runs out.
func (d *deployment) until(what string, done func() bool) {
	var checked time.Time
	for start := time.Now(); !done(); d.meanwhile() {
		if time.Since(checked) < time.Second/4 {
			continue
		}
		checked = time.Now()
		var held int64
		for _, p := range slices.Concat(d.nodes, d.edges, d.drivers) {
			if p.Exited() {
				d.t.Fatalf("%v has ended", p)
			}
			held += kibibytesIn(fmt.Sprintf("/proc/%d/status", p.Pid()), "VmRSS") << 10
		}
		d.peak = max(d.peak, held)
		switch available := kibibytesIn("/proc/meminfo", "MemAvailable") << 10; {
		case held > d.budget || available < memoryFloor:
			d.t.Fatalf("stopped for memory: the processes hold %.0f MiB, and the machine has %.0f MiB left", mebibytes(held), mebibytes(available))
		case time.Since(start) > scaleTimeout:
			d.t.Fatalf("gave up after %v of waiting for %s", scaleTimeout, what)
		}
		must(d.t, context.Cause(d.ctx))
	}
}

// kibibytesIn reads a field of a file in /proc. It is 0 for a process that has ended.
func kibibytesIn(path, field string) (n int64) {
	text, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	_, _ = fmt.Sscan(rest, &n)
	return n
}

func usageOfAll(t lab.T, processes []*lab.Process) (sum usage) {
	for _, p := range processes {
		sum = sum.plus(usageOf(t, p.Pid()))
	}
	return sum
}

// masterCPU is that of all nodes so far, and of their database.
func (d *deployment) masterCPU() time.Duration {
	cpu := d.retired + usageOfAll(d.t, slices.Concat(d.nodes, d.database)).cpu
	for _, p := range d.database {
		cpu += endedChildrenCPU(d.t, p.Pid())
	}
	return cpu
}

// endedChildrenCPU reads cutime and cstime, which count hundredths of a second.
func endedChildrenCPU(t lab.T, pid int) time.Duration {
	_, afterName, _ := strings.Cut(lab.ReadFile(t, fmt.Sprintf("/proc/%d/stat", pid)), ") ")
	var user, system int64
	_, err := fmt.Sscan(strings.Join(strings.Fields(afterName)[13:15], " "), &user, &system)
	must(t, err)
	return time.Duration(user+system) * time.Second / 100
}

func (d *deployment) othersCPU() time.Duration {
	return usageOfAll(d.t, slices.Concat(d.edges, d.drivers)).cpu
}

// metric is metricAt for one of the master's own, added up over all nodes.
func (d *deployment) metric(name, label string) (sum float64) {
	for _, admin := range d.admins {
		sum += metricAt(d.t, admin, "strait_master_"+name, label)
	}
	return sum
}

// metricAt adds up a master's series of one name or, if label is not empty, those that have it as a value.
func metricAt(t lab.T, admin, name, label string) (sum float64) {
	reply, err := http.Get("http://" + admin + "/metrics")
	must(t, err)
	text, err := io.ReadAll(reply.Body)
	must(t, errors.Join(err, reply.Body.Close()))
	for line := range strings.Lines(string(text)) {
		series, amount, _ := strings.Cut(strings.TrimSpace(line), " ")
		if bare, _, _ := strings.Cut(series, "{"); bare == name && (label == "" || strings.Contains(series, strconv.Quote(label))) {
			n, err := strconv.ParseFloat(amount, 64)
			must(t, err)
			sum += n
		}
	}
	return sum
}
