package master

import (
	"context"
	"maps"
	"os"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/store"
)

// Reload puts cfg in force. Connections stay open, unless their tenant is gone. After an error, the old configuration
// is still serving.
func (s *Server) Reload(cfg *Config) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := cfg.checkChange(s.Config()); err != nil {
		return err
	}
	return s.rebuild(s.ctx, cfg, true)
}

// followTenants catches up with the tenants that any node has added, changed, suspended or removed, and leaves the
// others as they are.
func (s *Server) followTenants(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rebuild(ctx, s.Config(), false)
}

// A draft is a routing that is being built, beside the one in force.
type draft struct {
	*routing
	server *Server
	old    *routing
	anew   bool               // even tables that have not changed get new setups, which read their files again
	setups map[*Tenant]*setup // those that are new
}

// rebuild swaps in the routing that follows from cfg and from the store. The caller holds the lock.
func (s *Server) rebuild(ctx context.Context, cfg *Config, anew bool) error {
	if s.ctx.Err() != nil {
		return errTenantClosed
	}
	d := &draft{routing: newRouting(cfg), server: s, old: s.routing.Load(), anew: anew, setups: map[*Tenant]*setup{}}
	ports, err := &binding{}, d.fill(ctx)
	if err == nil && s.listeners != nil {
		ports, err = s.bind(d.routing)
	}
	if err != nil {
		for t, setup := range d.setups {
			setup.close(t.setup.Load())
		}
		return err
	}
	d.commit()
	if s.listeners == nil {
		return nil
	}
	ports.commit()
	if err := s.manageCertificates(d.routing); err != nil {
		s.log.Error("ACME goes on with the old names", zap.Error(err))
	}
	return nil
}

// fill builds all that the tenants need, and changes nothing. The configuration's come first, so they win a clash.
func (d *draft) fill(ctx context.Context) error {
	standings, err := d.server.store.TenantRows(ctx)
	if err != nil {
		return err
	}
	if d.anew {
		if err := d.server.checkConfiguredNames(ctx, d.config); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.config.Tenants)) {
		if err := d.take(d.config.Tenants[name]); err != nil {
			return err
		}
	}
	for _, row := range standings {
		d.standings[row.Name] = row
		if row.Settings == "" || d.config.Tenants[row.Name] != nil {
			continue
		}
		// A stored table may name a file that this node lacks. That must not keep the other tenants from starting; but a
		// reload may not take away a tenant that is being served.
		if err := d.takeAdded(row); err != nil && d.anew && d.old.tenants[row.Name] != nil {
			return err
		} else if err != nil {
			d.faults[row.Name] = err.Error()
		}
	}
	if !d.anew {
		d.apiCertificate = d.old.apiCertificate
		return nil
	}
	return d.openAPICertificate(d.server)
}

func (d *draft) takeAdded(row store.TenantRow) (err error) {
	c := d.old.tables[row.Name]
	if c == nil || d.anew || c.settings != row.Settings || !d.continues(row.Name) {
		if c, err = d.config.parseAdded(row.Name, row.Settings); err != nil {
			return err
		}
	}
	return d.take(c)
}

// continues is false if a tenant was removed, and its name given to another, before this node heard of either.
func (d *draft) continues(name string) bool {
	was, is := d.old.standings[name], d.standings[name]
	return was.Settings == "" || is.Settings == "" || was.Created.Equal(is.Created)
}

func (d *draft) take(c *TenantConfig) error {
	if err := d.checkRoom(c); err != nil {
		return err
	}
	t := d.old.tenants[c.name]
	if t == nil || !d.continues(c.name) {
		t = newTenant(d.server, c.name)
	}
	if d.anew || d.old.tables[c.name] != c {
		setup, err := t.prepare(d.config, c)
		if err != nil {
			return err
		}
		d.setups[t] = setup
	}
	d.add(t, c)
	return nil
}

func (d *draft) commit() {
	s := d.server
	for t, setup := range d.setups {
		t.setup.Swap(setup).close(setup)
		t.dropStreamsLackingTLS()
	}
	s.routing.Store(d.routing)
	for name, t := range d.old.tenants {
		if d.tenants[name] != t {
			t.close()
			s.metrics.requests.DeletePartialMatch(prometheus.Labels{"tenant": name})
			s.metrics.keyTries.DeleteLabelValues(name)
			s.metrics.refusals.DeletePartialMatch(prometheus.Labels{"tenant": name})
		} else if d.suspended(name) && !d.old.suspended(name) {
			t.suspend()
		}
	}
	for name, fault := range d.faults {
		if fault != d.old.faults[name] {
			s.log.Error("an added tenant is not served", zap.String("tenant", name), zap.String("why", fault))
		}
	}
}

// apply passes the store's changes to the tenants that they are about.
func (s *Server) apply(ctx context.Context, changes []store.Change) error {
	before := s.routing.Load()
	if slices.ContainsFunc(changes, func(c store.Change) bool { return c.Kind == store.TenantChanged || c.Kind == store.Everything }) {
		if err := s.followTenants(ctx); err != nil {
			return err
		}
	}
	now := s.routing.Load()
	for _, change := range changes {
		var err error
		switch t := now.tenants[change.Tenant]; {
		case change.Kind == store.TenantChanged:
		case t != nil:
			err = t.apply(ctx, change)
		case change.Kind != store.Everything:
		case change.Tenant == "":
			for _, t := range now.tenants {
				if err := t.apply(ctx, change); err != nil {
					return err
				}
			}
		case before.added(change.Tenant) && !now.added(change.Tenant):
			if err := os.RemoveAll(s.tenantDir(change.Tenant)); err != nil {
				s.log.Error("cannot delete the work files of a tenant that was removed", zap.Error(err))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
