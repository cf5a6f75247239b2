package events

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// depthField is in the data of an event that a reaction has raised on the master. Whoever else sets it can only have
// its own event refused.
const depthField = "_depth"

// WithDepth returns the data of an event that so many reactions have led to.
func WithDepth(data *value.Map, depth int) *value.Map {
	if depth > 0 {
		data = data.Copy()
		data.Set(depthField, int64(depth))
	}
	return data
}

// Depth returns how many reactions have led to an event. A minion's event has the depth of the job that it names: in its
// tag, or in the __pub_jid that event.send adds.
func (s *Service) Depth(ctx context.Context, event Event) (int, error) {
	depth := int(max(event.Data.Int(depthField), 0))
	jid := cmp.Or(event.Data.Map("data").Text("__pub_jid"), event.Data.Text("__pub_jid"))
	if rest, ofJob := strings.CutPrefix(event.Tag, "salt/job/"); ofJob {
		jid, _, _ = strings.Cut(rest, "/")
	}
	if jid == "" {
		return depth, nil
	}
	var job store.Job
	serial, err := jobs.Serial(jid)
	if err == nil {
		job, err = s.Rows.Job(ctx, serial)
	}
	if errors.Is(err, store.ErrNotFound) {
		return depth, nil
	}
	return max(depth, jobs.CauseOf(job.Load).Depth), err
}
