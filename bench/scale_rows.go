package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

const (
	restartTime = "all back after a restart: s"
	// afterWork is how long the master's CPU is counted beyond a job's end, for the streams that close and the rows that wait.
	afterWork = 3 * time.Second
)

func mebibytes(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// measure takes the fleet through its first connections and then the rows. It waits at most cutOff for the minions after a
// restart, unless that is zero.
func (d *deployment) measure(rows []string, cutOff time.Duration) (f findings) {
	add := func(what string, amount, target float64, cutOff bool) {
		if !d.relays {
			target = 0
		}
		f.add(finding{what, amount, target, cutOff})
	}
	addMemory := func(name, when string) {
		add("master's memory "+when+", MiB", mebibytes(usageOfAll(d.t, d.nodes).memory), memoryTarget, false)
		d.logMemory()
		d.saveProfile("heap", name)
	}
	// addJob adds what a command costs.
	addJob := func(name, what string, cpuTarget float64, run func()) {
		var took time.Duration
		cpu := d.cpuOf(name, func() {
			took = timeOf(run)
			time.Sleep(afterWork)
		})
		add(what+": s", took.Seconds(), 0, false)
		add(what+": master's CPU, s", cpu.Seconds(), cpuTarget, false)
	}

	var took time.Duration
	cpu := d.cpuOf("subscribe", func() {
		took = timeOf(func() { d.awaitReturn(d.startDrivers, len(d.plans), 0) })
		time.Sleep(afterWork)
	})
	add("all subscribe to a new process: s", took.Seconds(), 0, false)
	add("all subscribe to a new process: master's CPU, s", cpu.Seconds(), 0, false)
	add("edges' memory, MiB", mebibytes(usageOfAll(d.t, d.edges).memory), 0, false)
	addMemory("subscribe", "when all have subscribed")

	if slices.Contains(rows, "ping") {
		addJob("ping", "ping of all", pingTarget, func() { d.ping(d.minions, "*") })
		addMemory("ping", "after that")
	}
	add("master's memory at its peak so far, MiB", mebibytes(d.peakOfNodes()), 0, false)
	if slices.Contains(rows, "grain") {
		addJob("grain", "ping of 1 in 100, by a grain", 0, func() {
			d.ping(d.count(func(m *scaleMinion) bool { return m.rack == 7 }), "-G", "rack:7")
		})
	}
	if slices.Contains(rows, "present") {
		addJob("present", "manage.present", 0, func() {
			if out := d.command("runner", "manage.present"); strings.Count(out, "\n") != d.minions {
				d.t.Fatalf("%d of %d minions are present", strings.Count(out, "\n"), d.minions)
			}
		})
	}
	if slices.Contains(rows, "restart") {
		var back bool
		cpu := d.cpuOf("restart", func() { took = timeOf(func() { back = d.awaitReturn(d.restartNodes, len(d.plans), cutOff) }) })
		add(restartTime, took.Seconds(), restartTarget, !back)
		add("all back after a restart: master's CPU, s", cpu.Seconds(), 0, !back)
		log.Printf("  %.0f are back, after %.0f sign-ins", d.metric("streams", ""), d.metric("requests_total", "_auth"))
	}
	log.Printf("  nodes, edges and minions have held at most %.1f GiB", mebibytes(d.peak)/1024)
	return f
}

// logMemory says what the first node's memory is made of.
func (d *deployment) logMemory() {
	of := func(name string) float64 {
		return metricAt(d.t, d.admins[0], "go_memstats_"+name+"_bytes", "") / (1 << 20)
	}
	used := usageOf(d.t, d.nodes[0].Pid())
	log.Printf("  of the first node's %.0f MiB, files back %.0f; Go has %.0f in objects, %.0f between them, %.0f free, %.0f in stacks and %.0f for itself",
		mebibytes(used.memory), mebibytes(used.memory-used.own), of("heap_alloc"), of("heap_inuse")-of("heap_alloc"), of("heap_idle")-of("heap_released"),
		of("stack_inuse"), of("gc_sys")+of("mspan_sys")+of("other_sys")+of("buck_hash_sys"))
}

func (d *deployment) peakOfNodes() (bytes int64) {
	for _, node := range d.nodes {
		bytes += kibibytesIn(fmt.Sprintf("/proc/%d/status", node.Pid()), "VmHWM") << 10
	}
	return bytes
}

func timeOf(work func()) time.Duration {
	start := time.Now()
	work()
	return time.Since(start)
}

// cpuOf returns what the nodes and their database use while work runs. It saves a profile under the name, if it is to.
func (d *deployment) cpuOf(name string, work func()) time.Duration {
	d.saveProfile("cpu", "")
	before, others := d.masterCPU(), d.othersCPU()
	work()
	used := d.masterCPU() - before
	log.Printf("  %s: the edges and the minions used %.1f s of CPU", name, (d.othersCPU() - others).Seconds())
	d.saveProfile("cpu", name)
	return used
}

// ping runs the real command.
func (d *deployment) ping(want int, target ...string) {
	// The simulated minions answer only so many at a time, and must not be taken for lost meanwhile.
	out := d.command(slices.Concat([]string{"run", "--timeout", "3600"}, target, []string{"test.ping"})...)
	if got := strings.Count(out, " True\n"); got != want {
		d.t.Fatalf("%d of %d minions answered", got, want)
	}
}
