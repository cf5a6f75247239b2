package master

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// A stock minion subscribes seconds before it listens, when it starts and when it reconnects, and some releases drop
// what comes in between. It raises its start event once it does listen, so jobs that came earlier are then sent again.
// That is safe on the same stream, and only there: the process at its end ignores a job that it has seen.
const (
	settleTime = 2 * time.Minute
	maxEarly   = 64
)

// oldReleaseGrace is how long the stream of a minion with envelope version 2 stays silent. After a reconnect, such a
// minion runs a job that comes on the heels of its hello, but believes itself disconnected and never sends the return.
const oldReleaseGrace = 500 * time.Millisecond

func (st *stream) spareOldRelease() {
	if wait := oldReleaseGrace - time.Since(st.since); wait > 0 && st.old {
		select {
		case <-time.After(wait):
		case <-st.tenant.ctx.Done():
		}
	}
}

func startTag(id string) string { return "salt/minion/" + id + "/start" }

func (t *live) repeatEarlyJobs(id string) {
	for _, st := range t.seats.streamsOf(id) {
		st.mu.Lock()
		early := st.early
		st.early, st.settled = nil, true
		st.mu.Unlock()
		if len(early) > 0 {
			t.server.tasks.Go(func() { st.repeat(early) })
		}
	}
}

// repeat leaves out the jobs that have returned, and those that whoever asked has been told are lost.
func (st *stream) repeat(early []*jobs.Publish) {
	t, id := st.tenant, st.minion.ID
	if claimed, _ := t.Claimed(t.ctx, id); leavesJobsUnread(claimed) {
		return
	}
	early = slices.DeleteFunc(early, func(job *jobs.Publish) bool {
		state, err := t.rows.JobState(t.ctx, job.Load(id).Int("serial"), id)
		return err != nil || state != store.Sent
	})
	st.mu.Lock()
	defer st.mu.Unlock()
	st.backlog = append(early, st.backlog...)
	st.wake()
}

// leavesJobsUnread reports whether a minion says that it is our agent, or of a release that reads its stream only
// once it listens. It misses nothing, and would log each repeat as an attack.
func leavesJobsUnread(grains *value.Map) bool {
	release, _, _ := strings.Cut(grains.Text("saltversion"), ".")
	major, _ := strconv.Atoi(release)
	return major >= 3007 || strings.HasPrefix(release, "strait-")
}
