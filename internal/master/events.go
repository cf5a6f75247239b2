package master

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/time/rate"

	"strait/internal/store"
	"strait/internal/value"
)

const (
	maxTag = 1024
	// eventOverhead is what an event counts for against max_event_rate, beyond its size.
	eventOverhead = 256
	// eventBurst is how many seconds of max_event_rate may come at once.
	eventBurst = 16
)

// takeEvents raises a minion's events, each with the id that it has proven.
func (t *live) takeEvents(ctx context.Context, r *request) (any, error) {
	if err := t.paceEvents(ctx, r.size, max(1, len(r.load.List("events")))); err != nil {
		return nil, err
	}
	id, events := r.minion.ID, eventsIn(r.load)
	allowed := events[:0]
	for _, event := range events {
		if !mayRaise(id, event.Tag) {
			r.conn.report(refuse(reservedTag, "a minion may not raise %.200q", event.Tag))
			continue
		}
		event.Data.Set("id", id)
		dropCredentials(event.Data)
		stamped(event.Data)
		allowed = append(allowed, event)
	}
	return len(allowed) == len(events), t.rows.Update(ctx, func(tx *store.Tx) error {
		for _, event := range allowed {
			tx.Announce(id, event.Tag, event.Data)
		}
		if slices.ContainsFunc(allowed, func(e Event) bool { return e.Tag == "salt/minion/"+id+"/start" }) {
			return confirmEnvironments(tx, id)
		}
		return nil
	})
}

// eventsIn returns the events in a load: one, whose data is the whole load, or a list, as beacons send.
func eventsIn(load *value.Map) []Event {
	if !load.Has("events") {
		data := load.Copy()
		for _, field := range []string{"nonce", "tok", "ts", "sig"} {
			data.Delete(field)
		}
		return []Event{{Tag: load.Text("tag"), Data: data}}
	}
	var events []Event
	for _, item := range load.List("events") {
		fields, _ := item.(*value.Map)
		data, ok := fields.Get("data").(*value.Map)
		if !ok {
			data = fields
		}
		events = append(events, Event{Tag: fields.Text("tag"), Data: data.Copy()})
	}
	return events
}

// paceEvents makes a tenant's minions wait when together they raise more than max_event_rate.
func (t *live) paceEvents(ctx context.Context, size, count int) error {
	c := t.Config()
	if int64(size) > int64(c.MaxEventSize) {
		return refuse(overQuota, "an event takes %d bytes, and max_event_size is %v", size, c.MaxEventSize)
	}
	if limit := rate.Limit(c.MaxEventRate); t.inflow.Limit() != limit {
		t.inflow.SetBurst(max(eventBurst*int(c.MaxEventRate), 2*int(c.MaxEventSize)))
		t.inflow.SetLimit(limit)
	}
	if err := t.inflow.WaitN(ctx, size+count*eventOverhead); err != nil {
		return refuse(overQuota, "the tenant's events exceed max_event_rate, %v a second", c.MaxEventRate)
	}
	return nil
}

// mayRaise keeps the master's tags from minions, and each minion's from the others.
func mayRaise(id, tag string) bool {
	if tag == "" || len(tag) > maxTag || strings.ContainsFunc(tag, unicode.IsControl) {
		return false
	}
	parts := append(strings.Split(strings.TrimLeft(tag, "/"), "/"), "", "", "", "")
	switch parts[0] {
	case "strait":
		return false
	case "minion":
		return parts[1] != "refresh"
	case "salt":
	default:
		return true
	}
	switch parts[1] {
	case "minion", "beacon":
		return parts[2] == id
	case "job": // the progress of a state run, and what it starts
		return (parts[3] == "prog" || parts[3] == "sub" || parts[3] == "start") && parts[4] == id
	case "auth", "key", "presence", "run", "wheel", "cloud", "cluster", "netapi", "fileserver", "event", "master", "syndic":
		return false
	}
	return true
}
