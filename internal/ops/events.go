package ops

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"strait/internal/acl"
	"strait/internal/events"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/value"
)

// eventHeartbeat keeps proxies from closing a quiet stream, and bounds how long one outlives its token.
const eventHeartbeat = 15 * time.Second

// An Event is one that a caller may see. Its ID is empty if it was not stored.
type Event struct {
	ID, Tag string
	Data    *value.Map
}

// FollowEvents delivers the events that the caller may see. An event without data comes first, once it is listening, and
// then as a heartbeat. If lastID is not empty, the events since the one with that id come before the new ones.
func (c *Caller) FollowEvents(ctx context.Context, lastID string, deliver func(Event) error) error {
	op, err := c.begin(ctx, anyCaller)
	if err != nil {
		return err
	}
	after, err := op.resumeAfter(lastID)
	if err != nil {
		return err
	}
	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	heard := op.services.Events.ListenAfter(ctx, after)
	next := make(chan events.Event)
	worker.Go(func() {
		for event, err := range heard {
			if err != nil {
				cancel(err)
				return
			}
			select {
			case next <- event:
			case <-ctx.Done():
			}
		}
	})
	heartbeat := time.NewTicker(eventHeartbeat)
	defer heartbeat.Stop()
	for event := (events.Event{}); ; {
		if op, err = op.who.begin(op.ctx, anyCaller); err != nil {
			return err
		}
		if err := offerEvent(op, event, deliver); err != nil {
			return err
		}
		select {
		case event = <-next:
		case <-heartbeat.C:
			event = events.Event{}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// resumeAfter reads the id of an event. To resume is limited, since it reads the log that all tenants share.
func (op *operation) resumeAfter(lastID string) (int64, error) {
	if lastID == "" {
		return 0, nil
	}
	id, err := strconv.ParseInt(lastID, 10, 64)
	if err != nil || id <= 0 {
		return 0, refusal.Invalidf("%.40q is not the id of an event", lastID)
	}
	return id, op.limiter.Take(ratelimit.Limit{What: "resumed streams of events", Key: "resume " + op.who.about, Burst: 100, Interval: time.Second})
}

func offerEvent(op *operation, event events.Event, deliver func(Event) error) (err error) {
	if event.Data != nil && event.Tag != events.GapTag && !op.who.rights.Holds(acl.Admin).All {
		if event.Data, err = narrowEvent(op, event); event.Data == nil || err != nil {
			return ignoreNotFound(err)
		}
	}
	seen := Event{Tag: event.Tag, Data: op.redactPillar(event.Data)}
	if event.ID != 0 {
		seen.ID = strconv.FormatInt(event.ID, 10)
	}
	return deliver(seen)
}

// narrowEvent returns as much of an event's data as the caller may see, or nil.
func narrowEvent(op *operation, event events.Event) (_ *value.Map, err error) {
	var allowed bool
	rights := op.who.rights
	switch parts := append(strings.Split(event.Tag, "/"), "", ""); parts[0] + "/" + parts[1] {
	case "salt/job":
		return narrowJobEvent(History{op: op}, event, parts[2])
	case "salt/run", "salt/wheel":
		allowed = event.Minion == "" && event.Data.Text("user") == op.who.Actor()
	case "salt/key", "salt/auth":
		allowed = listKeys.allows(op.who.Principal, nil)
	default:
		scope := rights.Unbounded()
		if rights.Holds(acl.Events).All {
			scope = rights.Reach()
		}
		if parts[0] == "strait" { // these tell of trusted grains
			scope = trustScope(op.who.Principal)
		}
		allowed, err = op.covers(scope, event.Minion)
	}
	if !allowed {
		return nil, err
	}
	return event.Data, nil
}

// narrowJobEvent goes by the job as it is stored, never by what a minion's event says of it.
func narrowJobEvent(h History, event events.Event, jid string) (*value.Map, error) {
	row, err := h.row(jid)
	if err != nil {
		return nil, err
	}
	if event.Minion != "" {
		if ids, err := h.visible(row.Load, []string{event.Minion}); len(ids) == 0 {
			return nil, err
		}
		return event.Data, nil
	}
	job, err := h.narrow(row, true)
	if job == nil {
		return nil, err
	}
	data := event.Data.Copy()
	data.Update(value.MapOf("tgt", job.Target, "tgt_type", job.Kind, "minions", job.IDs()))
	return data, nil
}
