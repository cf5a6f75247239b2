package tenant

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"

	"go.uber.org/zap"

	"strait/internal/store"
)

// A draft is a routing that is being built, beside the one in force. Building it may wait for a tenant's files, so it
// holds no lock. If another draft is put in force meanwhile, it is filled again, and keeps the setups that still fit.
type draft struct {
	registry *Registry
	reload   *Host  // if set, even tables that have not changed get new setups, which read their files again
	only     string // if set, no other tenant's row counts

	*Routing
	old      *Routing
	prepared map[string]*Setup
}

// apply puts in force the routing that follows from the configuration and from the store.
func (d *draft) apply(ctx context.Context) error {
	d.prepared = map[string]*Setup{}
	defer func() {
		for _, unused := range d.prepared {
			unused.close(unused.previous)
		}
	}()
	for {
		if err := d.fill(ctx); err != nil {
			return err
		}
		if replaced, err := d.swap(); err == nil {
			d.retire(replaced)
			return nil
		} else if !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// fill builds all that the tenants need, and changes nothing. The configuration's come first, so they win a clash.
func (d *draft) fill(ctx context.Context) error {
	if d.registry.Context.Err() != nil {
		return ErrNotServed
	}
	d.old = d.registry.Routing()
	d.Routing = newRouting(cmp.Or(d.reload, d.old.host))
	rows, err := d.readRows(ctx)
	if err == nil && d.reload != nil {
		err = d.reload.checkNames(ctx, d.registry.Store)
	}
	if err != nil {
		return err
	}
	for _, row := range rows {
		d.rows[row.Name] = row
	}
	for _, name := range slices.Sorted(maps.Keys(d.host.Tenants)) {
		if err := d.take(d.host.Tenants[name]); err != nil {
			return err
		}
	}
	for _, row := range rows {
		if row.Settings == "" || d.host.Tenants[row.Name] != nil {
			continue
		}
		if fault := d.old.faults[row.Name]; fault != "" && d.only != "" && d.only != row.Name {
			d.faults[row.Name] = fault
			continue
		}
		// A stored table may name a file that this node lacks. That must not keep the other tenants from starting; but a
		// reload may not take away a tenant that is being served.
		if err := d.takeAdded(row); err != nil && d.reload != nil && d.old.tenants[row.Name] != nil {
			return err
		} else if err != nil {
			d.faults[row.Name] = err.Error()
		}
	}
	return nil
}

// readRows returns the rows oldest first, so that every node settles a clash in the same way.
func (d *draft) readRows(ctx context.Context) ([]store.TenantRow, error) {
	if d.only == "" {
		return d.registry.Store.TenantRows(ctx)
	}
	rows := slices.DeleteFunc(slices.Collect(maps.Values(d.old.rows)), func(row store.TenantRow) bool { return row.Name == d.only })
	row, err := readRow(ctx, d.registry.Store, d.only)
	if row.Name != "" {
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b store.TenantRow) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	return rows, err
}

// readRow returns zero for a tenant that was neither added nor suspended, and has set no key.
func readRow(ctx context.Context, db *store.Store, name string) (store.TenantRow, error) {
	row, err := db.Tenant(name).TenantRow(ctx)
	if errors.Is(err, store.ErrNotFound) || err == nil && row.Settings == "" && row.Own == "" && !row.Suspended {
		return store.TenantRow{}, nil
	}
	return row, err
}

func (d *draft) takeAdded(row store.TenantRow) (err error) {
	c := d.old.tables[row.Name]
	if c == nil || d.reload != nil || c.text != row.Settings || !d.continues(row.Name) {
		if c, err = d.host.parseAdded(row.Name, row.Settings); err != nil {
			return err
		}
	}
	return d.take(c.hostsTable())
}

// continues is false if a tenant was removed, and its name given to another, before this node heard of either.
func (d *draft) continues(name string) bool {
	was, is := d.old.rows[name], d.rows[name]
	return was.Settings == "" || is.Settings == "" || was.Created.Equal(is.Created)
}

func (d *draft) take(c *Config) error {
	if err := d.checkClash(c); err != nil {
		return err
	}
	t, own := d.old.tenants[c.name], d.rows[c.name].Own
	if t == nil || !d.continues(c.name) {
		t = newTenant(d.registry, c.name)
	} else if was := d.old.tables[c.name]; d.reload == nil && was.hostsTable() == c && was.ownText == own {
		d.add(t, was)
		return nil
	}
	s := d.prepared[c.name]
	if s != nil && (s.host != d.host || s.text != c.text || s.ownText != own || s.previous != t.Setup()) {
		s.close(s.previous)
		delete(d.prepared, c.name)
	}
	if d.prepared[c.name] == nil {
		var err error
		if s, err = t.prepareStored(d.host, c, own); err != nil {
			return err
		}
		d.prepared[c.name] = s
	}
	d.add(s.tenant, s.Config)
	return nil
}

var errOvertaken = errors.New("another routing has been put in force")

// swap puts the draft in force. It returns the new setups, each with the one that it replaces, if any.
func (d *draft) swap() (replaced map[*Setup]*Setup, err error) {
	reg := d.registry
	reg.mu.Lock()
	defer reg.mu.Unlock()
	if reg.Context.Err() != nil {
		return nil, ErrNotServed
	}
	if reg.Routing() != d.old {
		return nil, errOvertaken
	}
	for name, s := range d.prepared {
		if d.tables[name] == s.Config && s.previous != s.tenant.Setup() { // a push has come between
			return nil, errOvertaken
		}
	}
	if reg.listening {
		if err := d.openPorts(reg.Ports); err != nil {
			reg.Ports.Serve(d.old.portKeys())
			return nil, err
		}
	}
	replaced = map[*Setup]*Setup{}
	for name, s := range d.prepared {
		if d.tables[name] == s.Config && d.tenants[name] == s.tenant {
			s.previous = nil
			replaced[s] = s.tenant.setup.Swap(s)
			delete(d.prepared, name)
		}
	}
	reg.routing.Store(d.Routing)
	close(d.old.replaced)
	if reg.listening {
		reg.Ports.Serve(d.portKeys())
		if err := reg.manageCertificates(d.Routing); err != nil {
			reg.Log.Error("ACME goes on with the old names", zap.Error(err))
		}
	}
	return replaced, nil
}

// retire ends what the new routing no longer has. It may wait for a tenant's work, so it holds no lock.
func (d *draft) retire(replaced map[*Setup]*Setup) {
	reg := d.registry
	for s, old := range replaced {
		old.close(s)
		if a := s.tenant.active.Load(); a != nil {
			a.followSetup()
		}
	}
	for name, t := range d.old.tenants {
		if d.tenants[name] != t {
			t.close()
			reg.Removed(name)
		} else if d.Suspended(name) && !d.old.Suspended(name) {
			t.suspend()
		}
	}
	for name := range d.old.rows {
		if !d.old.added(name) || d.has(name) {
			continue
		}
		if err := os.RemoveAll(reg.tenantDir(name)); err != nil {
			reg.Log.Error("cannot delete the work files of a tenant that was removed", zap.Error(err))
		}
	}
	for name, fault := range d.faults {
		if fault != d.old.faults[name] {
			reg.Log.Error("an added tenant is not served", zap.String("tenant", name), zap.String("why", fault))
		}
	}
}
