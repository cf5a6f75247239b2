package pillar

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"strait/internal/store"
)

// Serve applies a request once with the grains, and again with the schedule.
func TestRequestAppliedAgainChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var record store.PillarRecord
		now, processes := time.Unix(1e9, 0), rapid.Int64Range(-1, 2)
		for range rapid.IntRange(1, 6).Draw(t, "requests") {
			now = now.Add(rapid.SampledFrom([]time.Duration{time.Second, startWindow}).Draw(t, "pause"))
			asked := minionRequest{
				Environments: store.Environments{PillarEnv: rapid.SampledFrom([]string{"", "dev", "../bad"}).Draw(t, "pillarenv")},
				at:           now, process: processes.Draw(t, "process"), previous: processes.Draw(t, "previous"),
				refresh: rapid.Bool().Draw(t, "refresh"), override: rapid.Bool().Draw(t, "override"),
			}
			record = asked.applyTo(record)
			if again := asked.applyTo(record); !sameRecord(record, again) {
				t.Fatalf("%+v became %+v", record, again)
			}
		}
	})
}
