package tenant

import (
	"context"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/tenant/changes"
)

// retryEvery is how soon a change that could not be applied is tried again.
const retryEvery = time.Second

// The feed gives each tenant its changes from the store.
type feed struct {
	*changes.Queues
	registry *Registry
}

func newFeed(reg *Registry) *feed {
	f := &feed{registry: reg}
	f.Queues = changes.New(reg.Context, f.applyEach)
	return f
}

// enqueue is called by the one goroutine that follows the store, so it does nothing else.
func (f *feed) enqueue(_ context.Context, heard []store.Change) error {
	now := time.Now()
	for _, change := range heard {
		if change.Tenant != store.Host {
			f.Of(change.Tenant).Push(change, now)
		} else if change.Kind == store.Everything {
			for _, name := range append(f.registry.Routing().names(), store.Host) {
				f.Of(name).Push(change, now)
			}
		}
	}
	return nil
}

// recheck has a tenant read its row again.
func (f *feed) recheck(name string) {
	f.Of(name).Push(store.Change{Kind: store.TenantChanged}, time.Now())
}

func (f *feed) await(ctx context.Context, name string) error { return f.Of(name).Await(ctx) }

func (f *feed) applyEach(name string, changes store.Change) {
	for change := range changes.Each() {
		f.applyWithRetries(name, change)
	}
}

func (f *feed) applyWithRetries(name string, change store.Change) {
	reg := f.registry
	for err := f.apply(name, change); err != nil; err = f.apply(name, change) {
		select {
		case <-reg.Context.Done():
			return
		case <-time.After(retryEvery):
		}
		if reg.Store.Fresh() == nil { // or the store reports a database that is away
			reg.throttle.Warn("feed", "a tenant cannot follow the database", zap.String("tenant", name), zap.Error(err))
		}
	}
}

func (f *feed) apply(name string, change store.Change) error {
	reg := f.registry
	if name == store.Host { // tenants may have been added unheard
		rows, err := reg.Store.TenantRows(reg.Context)
		for _, row := range rows {
			f.recheck(row.Name)
		}
		return err
	}
	if change.Kind == store.TenantChanged || change.Kind == store.Everything {
		if err := f.followRow(name); err != nil {
			return err
		}
		if err := reg.followPush(name); err != nil {
			return err
		}
	}
	if t := reg.Routing().tenants[name]; t != nil && change.Kind != store.TenantChanged {
		if len(reg.readersOf(change)) > 0 {
			defer reg.Queued(name) // by then the tenant knows of what came before the event, such as a key
		}
		return t.apply(reg.Context, change)
	}
	return nil
}

// followRow catches up with a tenant that any node has added, changed, suspended or removed.
func (f *feed) followRow(name string) error {
	reg, before := f.registry, f.registry.Routing()
	row, err := readRow(reg.Context, reg.Store, name)
	if err != nil {
		return err
	}
	was, failing := before.rows[name], before.faults[name] != ""
	if !failing && row.Settings == was.Settings && row.Own == was.Own && row.Suspended == was.Suspended && row.Created.Equal(was.Created) {
		return nil
	}
	if err := (&draft{registry: reg, only: name}).apply(reg.Context); err != nil || failing {
		return err
	}
	for other := range before.faults { // each may have clashed with this one
		f.recheck(other)
	}
	return nil
}
