//go:build unix

package router

import (
	"math"

	"golang.org/x/sys/unix"
)

// reservedFiles covers pipes, health checks, the admin address and log files.
const reservedFiles = 128

// streamCapacity is how many streams the process has descriptors for. Staying
// below it turns running out of them into a refusal with a name.
func streamCapacity(listeners int) int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	files := int(min(limit.Cur, math.MaxInt32))
	return max((files-min(files/4, reservedFiles)-listeners)/2, 1)
}
