package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"strait/internal/lab"
)

const allowPython = "python = \"sandbox\"\negress = [\"vault.salt.test:8200\"]\n"

// unusedPythonMemory leaves room for the difference between two runs of one master.
const unusedPythonMemory = 1.05

// hostUnusedPython compares tenants that may run Python, and whose trees need none, with tenants that may not.
func hostUnusedPython(t lab.T) (missed []string) {
	var off, on hostCost
	scoped(t, func(t lab.T) { off = hostMany(t, "configured") })
	scoped(t, func(t lab.T) { on = hostMany(t, "python") })
	results := table{{"Python allowed and unused", "measured", "target"}}
	for _, row := range []struct {
		what       string
		got, limit float64
	}{
		{"resident, as a share of that with Python off", on.memory / off.memory, unusedPythonMemory},
		{"inotify watches, likewise", on.watches / off.watches, 1},
		{"workers", on.children, 0},
	} {
		results.add(row.what, figure(row.got), fmt.Sprint(row.limit))
		if row.got > row.limit {
			missed = append(missed, "python: "+row.what)
		}
	}
	results.print(os.Stdout)
	return append(missed, on.missed...)
}

func childrenOf(t lab.T, pid int) (children float64) {
	lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	if err != nil || len(lists) == 0 {
		t.Fatalf("cannot list the children of process %d: %v", pid, err)
	}
	for _, list := range lists {
		pids, _ := os.ReadFile(list) // the thread may have ended
		children += float64(len(strings.Fields(string(pids))))
	}
	return children
}
