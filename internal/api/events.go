package api

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"strait/internal/acl"
	"strait/internal/jobs"
	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
)

// eventHeartbeat keeps proxies from closing a quiet stream, and bounds how long one outlives its token.
const eventHeartbeat = 15 * time.Second

func eventRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/events", anyUser, streamEvents},
		{"GET /events", anyUser, sendEvents},
	}
}

// streamEvents sends {tag, data} for each event, and an empty message at the start and as a heartbeat.
func streamEvents(r *request) (any, error) {
	return stream(func(send func(*value.Map) error) error {
		return r.followEvents(func(event master.Event) error {
			if event.Data == nil {
				return send(&value.Map{})
			}
			return send(value.MapOf("tag", event.Tag, "data", event.Data))
		})
	}), nil
}

// sendEvents is streamEvents as Salt's server-sent events.
func sendEvents(r *request) (any, error) {
	query := r.http.URL.Query()
	if query.Del("tenant"); len(query) > 0 {
		return nil, invalid("/events takes no query; send the token in %s or in the cookie", tokenHeader)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		started := false
		err := r.followEvents(func(event master.Event) error {
			if !started {
				started = true
				w.Header().Set("Content-Type", "text/event-stream;charset=utf-8")
				return r.write([]byte("retry: 400\n"))
			} else if event.Data == nil {
				return r.write([]byte(":\n"))
			}
			tag := strings.NewReplacer("\n", " ", "\r", " ").Replace(event.Tag)
			return r.write([]byte("tag: " + tag + "\ndata: " + string(value.JSON(value.MapOf("tag", event.Tag, "data", event.Data))) + "\n\n"))
		})
		if err != nil && !started {
			r.fail(err)
		}
	}), nil
}

// followEvents delivers the events that the caller may see. An event without Data comes first, once it is listening, and
// then as a heartbeat.
func (r *request) followEvents(deliver func(master.Event) error) error {
	var worker sync.WaitGroup
	defer worker.Wait()
	ctx, cancel := context.WithCancelCause(r.ctx)
	defer cancel(nil)
	events, err := r.tenant.Events(ctx)
	if err != nil {
		return err
	}
	next := make(chan master.Event)
	worker.Go(func() {
		for event, err := range events {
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
	for event := (master.Event{}); ; {
		if err := r.offer(event, deliver); err != nil {
			return err
		}
		select {
		case event = <-next:
		case <-heartbeat.C:
			event = master.Event{}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (r *request) offer(event master.Event, deliver func(master.Event) error) (err error) {
	if err := r.recheck(); err != nil {
		return err
	}
	if event.Data != nil && !r.who.rights.Holds(acl.Admin).All {
		if event.Data, err = r.narrow(event); event.Data == nil || err != nil {
			return ignoreNotFound(err)
		}
	}
	return deliver(event)
}

// narrow returns as much of an event's data as the caller may see, or nil.
func (r *request) narrow(event master.Event) (_ *value.Map, err error) {
	var allowed bool
	rights := r.who.rights
	switch parts := append(strings.Split(event.Tag, "/"), "", ""); parts[0] + "/" + parts[1] {
	case "salt/job":
		return r.narrowJob(event, parts[2])
	case "salt/run", "salt/wheel":
		allowed = event.Minion == "" && event.Data.Text("user") == r.who.name && event.Data.Get("operator") == nil
	case "salt/key", "salt/auth":
		allowed = r.mayCall(wheel(), "key.list_all", nil)
	default:
		scope := rights.Unbounded()
		if rights.Holds(acl.Events).All {
			scope = rights.Reach()
		}
		if parts[0] == "strait" { // these tell of trusted grains
			scope = rights.Holds(acl.Trust)
		}
		allowed, err = r.covers(scope, event.Minion)
	}
	if !allowed {
		return nil, err
	}
	return event.Data, nil
}

// narrowJob goes by the job as it is stored, never by what a minion's event says of it.
func (r *request) narrowJob(event master.Event, jid string) (*value.Map, error) {
	var job store.Job
	serial, err := jobs.Serial(jid)
	if err == nil {
		job, err = r.tenant.Rows().Job(r.ctx, serial)
	}
	if err != nil {
		return nil, err
	}
	if event.Minion != "" {
		if ids, err := r.visible(job.Load, []string{event.Minion}); len(ids) == 0 {
			return nil, err
		}
		return event.Data, nil
	}
	seen, err := r.see(job, true)
	if seen == nil {
		return nil, err
	}
	data := copyFields(event.Data.Copy(), seen.load, "tgt", "tgt_type")
	data.Set("minions", seen.minions())
	return data, nil
}
