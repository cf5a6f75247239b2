// Package events is one tenant's event bus. It raises minions' events and the master's on every node, and passes them,
// with new jobs and returns, to whoever listens on this node.
// The store also queues the events that reactors and returners want, and package reactor reads those.
//
//	stream := service.Listen(ctx)
//	for event, err := range stream { ... }
package events

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"
	"time"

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
	MaxEventQueue   config.Size `toml:"max_event_queue"` // of each reader in the store
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.MaxEventSize = cmp.Or(c.MaxEventSize, 1<<20)
	c.MaxEventRate = cmp.Or(c.MaxEventRate, 4<<20)
	c.MaxEventBacklog = cmp.Or(c.MaxEventBacklog, 64<<20)
	c.MaxEventQueue = cmp.Or(c.MaxEventQueue, 1<<30)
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
	// ID rises with each of the tenant's events, on every node alike. It is 0 for one that was not stored.
	ID   int64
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
func (s *Service) Listen(ctx context.Context) iter.Seq2[Event, error] { return s.ListenAfter(ctx, 0) }

// GapTag is the tag of the event that stands for those that a listener has asked for, and that are no longer stored.
const GapTag = "strait/events/gap"

// ListenAfter is Listen, and first gives the events since the one with an ID, unless that is 0.
func (s *Service) ListenAfter(ctx context.Context, id int64) iter.Seq2[Event, error] {
	l := &listener{ready: make(chan struct{}, 1)}
	s.Bus.join(l)
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { s.Bus.leave(l) })
	return func(yield func(Event, error) bool) {
		defer cancel()
		if err := s.relay(ctx, l, id, yield); err != nil && ctx.Err() == nil {
			yield(Event{}, err)
		}
	}
}

// replay yields the stored events after an ID. It returns the ID up to which the listener then has them all.
func (s *Service) replay(ctx context.Context, id int64, yield func(Event, error) bool) (last int64, more bool, _ error) {
	last = id
	for change, err := range s.Rows.EventsAfter(ctx, id) {
		var event Event
		if errors.Is(err, store.ErrPruned) {
			event, last, err = Event{Tag: GapTag, Data: Stamp(&value.Map{})}, 0, nil
		} else if err == nil && !IsInternal(change.Tag) {
			event, err = s.Open(ctx, change)
			last = change.ID
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return 0, false, err
		}
		if event.Data != nil && !yield(event, nil) {
			return 0, false, nil
		}
	}
	return last, true, nil
}

func (s *Service) relay(ctx context.Context, l *listener, after int64, yield func(Event, error) bool) (err error) {
	if after != 0 {
		var more bool
		if after, more, err = s.replay(ctx, after, yield); !more {
			return err
		}
	}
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
		if change.ID != 0 && change.ID <= after {
			continue
		}
		event, err := s.Open(ctx, change)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if event.Data != nil && !yield(event, nil) {
			return nil
		}
	}
}

// IsInternal reports whether a tag is that of a message between nodes, which is no event for anybody else.
func IsInternal(tag string) bool {
	return strings.HasPrefix(tag, "strait/node/") || strings.HasPrefix(tag, "strait/challenge/")
}

// TagOf returns the tag of the event that a change makes.
func TagOf(change store.Change) string {
	switch change.Kind {
	case store.ReturnAdded:
		return "salt/job/" + jobs.JID(change.Serial) + "/ret/" + change.Minion
	case store.JobAdded:
		return "salt/job/" + jobs.JID(change.Serial) + "/new"
	default:
		return change.Tag
	}
}

// Open reads the rows that a change points to. The event has no Data if the change makes none.
func (s *Service) Open(ctx context.Context, change store.Change) (event Event, err error) {
	event = Event{ID: change.ID, Tag: TagOf(change), Data: change.Data, Minion: change.Minion, Serial: change.Serial}
	switch change.Kind {
	case store.ReturnAdded:
		if event.Data, err = s.Rows.Result(ctx, change.Serial, change.Minion); event.Data != nil {
			event.Data.Set("cmd", "_return")
		}
	case store.JobAdded:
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
