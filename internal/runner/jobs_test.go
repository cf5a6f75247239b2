package runner

import (
	"strings"
	"testing"

	"strait/internal/ops"
)

func TestAListOfJobsHasALimit(t *testing.T) {
	job, list := &ops.StoredJob{}, jobList{}
	job.Arg = []any{strings.Repeat("x", 1<<20)}
	for range 200 {
		if list.add(job) != nil {
			break
		}
	}
	if n := len(list.jobs); n != maxListWeight/(6<<20) {
		t.Errorf("it took %d jobs of 1 MiB", n)
	}
}
