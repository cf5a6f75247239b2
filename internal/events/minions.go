package events

import (
	"context"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/time/rate"

	"strait/internal/attempts"
	"strait/internal/jobs"
	"strait/internal/refusal"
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

// Raise raises a minion's events, each with the id that it has proven, and reports whether it may raise them all. The
// load has that size, and holds no credentials.
func (s *Service) Raise(ctx context.Context, id string, load *value.Map, size int, to attempts.Reporter) (bool, error) {
	if err := s.Pace(ctx, size, max(1, len(load.List("events")))); err != nil {
		return false, err
	}
	events := eventsIn(load)
	allowed := events[:0]
	for _, event := range events {
		if !mayRaise(id, event.Tag) {
			to.Report(refusal.New(refusal.ReservedTag, "a minion may not raise %.200q", event.Tag))
			continue
		}
		event.Data.Set("id", id)
		Stamp(event.Data)
		allowed = append(allowed, event)
	}
	return len(allowed) == len(events), s.Rows.Update(ctx, func(tx *store.Tx) error {
		for _, event := range allowed {
			tx.Announce(id, event.Tag, event.Data)
		}
		if slices.ContainsFunc(allowed, func(e Event) bool { return e.Tag == StartTag(id) }) {
			return s.OnStart(tx, id)
		}
		return nil
	})
}

// RaiseReturn raises the event of a return that is not to be kept.
func (s *Service) RaiseReturn(ctx context.Context, id string, load *value.Map, size int) error {
	if err := s.Pace(ctx, size, 1); err != nil {
		return err
	}
	data := jobs.ResultOf(id, load)
	data.Set("cmd", "_return")
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
		tx.Announce(id, "salt/job/"+jobs.NoCache+"/ret/"+id, data)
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

// Pace makes a tenant's minions wait when together they raise more than max_event_rate.
func (s *Service) Pace(ctx context.Context, size, count int) error {
	c := s.Config
	if int64(size) > int64(c.MaxEventSize) {
		return refusal.New(refusal.OverQuota, "an event takes %d bytes, and max_event_size is %v", size, c.MaxEventSize)
	}
	if limit := rate.Limit(c.MaxEventRate); s.Bus.inflow.Limit() != limit {
		s.Bus.inflow.SetBurst(max(eventBurst*int(c.MaxEventRate), 2*int(c.MaxEventSize)))
		s.Bus.inflow.SetLimit(limit)
	}
	if err := s.Bus.inflow.WaitN(ctx, size+count*eventOverhead); err != nil {
		return refusal.New(refusal.OverQuota, "the tenant's events exceed max_event_rate, %v a second", c.MaxEventRate)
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
