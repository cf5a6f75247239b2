// Package events is one tenant's event bus. It raises minions' events and the master's on every node, and passes them,
// with new jobs and returns, to whoever listens on this node. No event ever starts a job.
//
//	stream := service.Listen(ctx)
//	for event, err := range stream { ... }
package events

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"strait/auth"
	"strait/internal/attempts"
	"strait/internal/config"
	"strait/internal/jobs"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// Config is a tenant's limits on events.
type Config struct {
	MaxEventSize    config.Size `toml:"max_event_size"`
	MaxEventRate    config.Size `toml:"max_event_rate"` // a second
	MaxEventBacklog config.Size `toml:"max_event_backlog"`
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.MaxEventSize = cmp.Or(c.MaxEventSize, 1<<20)
	c.MaxEventRate = cmp.Or(c.MaxEventRate, 4<<20)
	c.MaxEventBacklog = cmp.Or(c.MaxEventBacklog, 64<<20)
}

// A Service raises and delivers one tenant's events.
type Service struct {
	Config *Config
	Rows   *store.Tenant
	Bus    *Bus
	Log    *attempts.Log
	// OnStart runs in the transaction that stores a minion's start event.
	OnStart func(tx *store.Tx, id string) error
}

var errClosed = errors.New("the tenant is no longer served")

// An Event has a tag and fields as Salt gives them.
type Event struct {
	Tag  string
	Data *value.Map
	// Minion is the one that the event is from or about, if it is one. Serial is its job, if it has one.
	Minion string
	Serial int64
}

// Stamp gives an event's data the time, and returns it.
func Stamp(data *value.Map) *value.Map {
	data.Set("_stamp", jobs.Stamp(time.Now()))
	return data
}

// StartTag returns the tag of the event that a minion's daemon raises once it listens for jobs.
func StartTag(id string) string { return "salt/minion/" + id + "/start" }

// Listen returns the events from this moment until ctx ends. The caller must range over them, or end ctx.
func (s *Service) Listen(ctx context.Context) iter.Seq2[Event, error] {
	l := &listener{ready: make(chan struct{}, 1)}
	s.Bus.join(l)
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { s.Bus.leave(l) })
	return func(yield func(Event, error) bool) {
		defer cancel()
		if err := s.relay(ctx, l, yield); err != nil && ctx.Err() == nil {
			yield(Event{}, err)
		}
	}
}

func (s *Service) relay(ctx context.Context, l *listener, yield func(Event, error) bool) error {
	for {
		change, ok, err := s.Bus.next(l)
		if err != nil {
			return err
		}
		if !ok {
			select {
			case <-ctx.Done():
				return nil
			case <-s.Bus.closed:
				return errClosed
			case <-l.ready:
				continue
			}
		}
		event, err := s.eventFor(ctx, change)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if event.Data != nil && !yield(event, nil) {
			return nil
		}
	}
}

// eventFor reads the rows that a change points to. The event has no Data if the change makes none.
func (s *Service) eventFor(ctx context.Context, change store.Change) (event Event, err error) {
	event = Event{Tag: change.Tag, Data: change.Data, Minion: change.Minion, Serial: change.Serial}
	jid := jobs.JID(change.Serial)
	switch change.Kind {
	case store.ReturnAdded:
		event.Tag = "salt/job/" + jid + "/ret/" + change.Minion
		if event.Data, err = s.Rows.Result(ctx, change.Serial, change.Minion); event.Data != nil {
			event.Data.Set("cmd", "_return")
		}
	case store.JobAdded:
		event.Tag = "salt/job/" + jid + "/new"
		event.Data, err = s.describeJob(ctx, change.Serial)
	default:
	}
	return event, err
}

func (s *Service) describeJob(ctx context.Context, serial int64) (*value.Map, error) {
	job, err := s.Rows.Job(ctx, serial)
	if err != nil || job.HoldUntil.IsZero() { // a minion's own was never published
		return nil, err
	}
	var minions []string
	for target, err := range s.Rows.Targets(ctx, serial) {
		if err != nil {
			return nil, err
		}
		minions = append(minions, target.Minion)
	}
	data := value.MapOf("jid", jobs.JID(serial))
	for _, field := range []string{"tgt_type", "tgt", "user", "fun", "arg"} {
		data.Set(field, job.Load.Get(field))
	}
	data.Set("minions", minions)
	data.Set("missing", []any{})
	data.Set("_stamp", jobs.Stamp(time.UnixMicro(serial)))
	return data, nil
}

// Announce raises an event of the master's own, on every node.
func (s *Service) Announce(ctx context.Context, tag string, data *value.Map) error {
	data = Stamp(data.Copy())
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
		tx.Announce("", tag, data)
		return nil
	})
}

// Deliver passes a change from the store's feed to the listeners on this node.
func (s *Service) Deliver(change store.Change) {
	limit := s.Config.MaxEventBacklog
	for range s.Bus.add(change, int64(limit)) {
		s.Log.Refused(attempts.Attempt{}, refusal.New(refusal.NotReading, "a listener to events is max_event_backlog behind, %v", limit))
	}
}

var signInActs = map[refusal.Reason]string{
	refusal.KeyPending: "pend", refusal.KeyRejected: "reject", refusal.KeyDenied: "denied", refusal.TenantFull: "full",
}

// AnnounceSignIn raises salt/auth. Only this node hears it: storing it would let any stranger write to the database.
func (s *Service) AnnounceSignIn(request *auth.SignIn, refused error) {
	if !s.Bus.Listening() {
		return
	}
	act := "accept"
	if r := refusal.Of(refused); r != nil {
		act = signInActs[r.Reason]
	}
	if act != "" {
		s.Deliver(store.Change{Kind: store.Event, Minion: request.ID, Tag: "salt/auth", Data: Stamp(value.MapOf(
			"result", act == "accept" || act == "pend", "act", act, "id", request.ID, "pub", auth.PublicText(request.PublicKey),
		))})
	}
}
