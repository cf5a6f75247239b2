package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"strait/internal/lab"
)

// usage is what a process and its living descendants have used.
type usage struct {
	cpu         time.Duration // user and system, of the threads that are alive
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

// usageOf reads /proc. CPU comes from the scheduler's own count, which is exact
// where the one in stat moves in steps of 10 ms.
func usageOf(t lab.T, pid int) usage {
	dir := fmt.Sprintf("/proc/%d", pid)
	fds, err := os.ReadDir(dir + "/fd")
	must(t, err)
	u := usage{descriptors: len(fds)}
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
		var ran time.Duration
		stat, _ := os.ReadFile(thread + "/schedstat") // it may have just ended
		_, _ = fmt.Sscan(string(stat), &ran)
		u.cpu += ran
		children, _ := os.ReadFile(thread + "/children")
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
