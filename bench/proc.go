package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"strait/internal/lab"
)

// usage is what a process and its living descendants have used.
type usage struct {
	cpu         time.Duration // user and system
	memory      int64         // resident bytes, with a shared page counted in each process
	share       int64         // the same, with a shared page divided among those that have it
	own         int64         // the part of share that no file backs, so that the kernel cannot drop it
	descriptors int
}

func (u usage) plus(more usage) usage {
	return usage{u.cpu + more.cpu, u.memory + more.memory, u.share + more.share, u.own + more.own, u.descriptors + more.descriptors}
}

func (u usage) minus(before usage) usage {
	return usage{u.cpu - before.cpu, u.memory - before.memory, u.share - before.share, u.own - before.own, u.descriptors - before.descriptors}
}

// cpuOf reads a process's CPU clock. Unlike the counts in /proc, that is exact and includes the threads that have ended.
func cpuOf(t lab.T, pid int) time.Duration {
	var ran unix.Timespec
	must(t, unix.ClockGettime(int32(^pid<<3|2), &ran)) // the id that clock_getcpuclockid(3) gives on Linux
	return time.Duration(ran.Nano())
}

// usageOf reads /proc.
func usageOf(t lab.T, pid int) usage {
	dir := fmt.Sprintf("/proc/%d", pid)
	fds, err := os.ReadDir(dir + "/fd")
	must(t, err)
	u := usage{cpu: cpuOf(t, pid), descriptors: len(fds)}
	sizes := lab.ReadFile(t, dir, "smaps_rollup")
	size := func(name string) (kib int64) {
		_, rest, _ := strings.Cut(sizes, "\n"+name+":")
		_, err := fmt.Sscan(rest, &kib)
		must(t, err)
		return kib << 10
	}
	u.memory, u.share, u.own = size("Rss"), size("Pss"), size("Pss")-size("Pss_File")

	threads, err := filepath.Glob(dir + "/task/*")
	must(t, err)
	for _, thread := range threads {
		children, _ := os.ReadFile(thread + "/children") // it may have just ended
		for field := range strings.FieldsSeq(string(children)) {
			var child int
			_, err := fmt.Sscan(field, &child)
			must(t, err)
			u = u.plus(usageOf(t, child))
		}
	}
	return u
}

// cost is what a process uses while work runs.
func cost(t lab.T, pid int, work func()) usage {
	before := usageOf(t, pid)
	work()
	return usageOf(t, pid).minus(before)
}
