package lab

import (
	"sync"
	"testing"
)

// Together runs a subtest for each case, all at once. It is for cases that mostly wait, which t.Parallel would run only as
// many of as there are cores.
func Together[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}
