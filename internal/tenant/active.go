package tenant

import (
	"context"
	"strings"
	"sync/atomic"

	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/trust"
)

// An Active is a tenant whose minions are loaded: the state that its services share, across changes of its settings.
type Active struct {
	tenant *Tenant
	ctx    context.Context
	stop   context.CancelFunc

	fleet     *fleet.State
	jobs      *jobs.Service
	bus       *events.Bus
	commands  trust.CommandCache
	stored    atomic.Int64
	enrolling enrol.InFlight
	periodic  periodicTasks

	handle, pinned atomic.Pointer[Handle] // the last that were built
}

func newActive(t *Tenant, minions *roster.Roster) *Active {
	reg := t.registry
	a := &Active{tenant: t, fleet: fleet.NewState(minions, t.rows, reg.Tasks)}
	a.ctx, a.stop = context.WithCancel(reg.Context)
	a.jobs, a.bus = jobs.New(a.ctx, t.rows, reg.started, t.log), events.NewBus(a.ctx)
	return a
}

// Context ends when the tenant is unloaded, suspended or closed. A tenant with a connection, a job or a listener to
// events is never unloaded.
func (a *Active) Context() context.Context { return a.ctx }

// Handle returns the services under the settings in force. It never waits, and its policy is not pinned: each use reads
// the one in force then.
func (a *Active) Handle() *Handle {
	s, h := a.tenant.Setup(), a.handle.Load()
	if h == nil || h.Setup != s {
		h = a.newHandle(s, s.PolicySource.Current)
		a.handle.Store(h)
	}
	return h
}

// followSetup lets go of the old setup, and ends the subscriptions that the new one does not allow.
func (a *Active) followSetup() {
	a.handle.Store(nil)
	a.pinned.Store(nil)
	if c := a.tenant.Config(); c.RequireTLS || c.RequireClientCert {
		a.fleet.Sessions.EachStream(fleet.Stream.DropIfLackingTLS)
	}
}

// apply brings the caches up to a change in the store. The caller holds the tenant's lock.
func (a *Active) apply(ctx context.Context, change store.Change) error {
	minions, sessions := a.fleet.Roster, a.fleet.Sessions
	if change.Kind == store.SecretChanged || change.Kind == store.Everything {
		if err := a.tenant.Keyring.Rekey(ctx, minions); err != nil {
			return err
		}
	}
	switch change.Kind {
	case store.Everything:
		if err := minions.RefreshAll(ctx); err != nil {
			return err
		}
		sessions.ReviewAll()
		a.fleet.Claims.Reset()
	case store.MinionChanged:
		if err := minions.Refresh(ctx, change.Minion); err != nil {
			return err
		}
		sessions.Review(change.Minion)
	case store.MinionMoved:
		minions.Moved(change.Minion, change.Tag)
	case store.ClaimsChanged:
		a.fleet.Claims.Forget(change.Minion)
	case store.MinionHeard:
		a.hear(change.Minion)
	case store.MinionWanted:
		sessions.Ping(change.Minion)
	case store.Event:
		a.applyEvent(change)
	default:
		a.Handle().Events.Deliver(change)
	}
	if change.Kind == store.ReturnAdded && a.tenant.registry.Store.Shared() { // another node may have taken it
		a.hear(change.Minion)
	}
	a.jobs.Notice(change)
	return nil
}

func (a *Active) hear(id string) {
	if m := a.fleet.Roster.Lookup(id); m != nil {
		m.Contact.Hear()
	}
}

func (a *Active) applyEvent(event store.Change) {
	if jid, ok := strings.CutPrefix(event.Tag, fleet.ChallengeTag); ok {
		a.fleet.Challenges.Answer(a.fleet.Roster.Lookup(event.Minion), jid)
		return
	}
	a.Handle().Events.Deliver(event)
	if event.Tag == events.StartTag(event.Minion) {
		a.fleet.NoteStart(event.Minion)
	}
}

// end may be called on nil.
func (a *Active) end() {
	if a != nil {
		a.stop()
		a.fleet.Claims.Close()
		a.fleet.Sessions.CloseAll()
		a.jobs.Wait()
	}
}
