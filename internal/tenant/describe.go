package tenant

import (
	"context"
	"maps"
	"time"

	"strait/internal/store"
)

// Info describes a tenant to the host's operator.
type Info struct {
	Name      string   `json:"name"`
	Names     []string `json:"names"`
	Added     bool     `json:"added"` // by command, and not by the configuration
	Suspended bool     `json:"suspended"`
	Fault     string   `json:"fault,omitempty"` // why this node does not serve it
	Usage     Usage    `json:"usage"`

	// DescribeTenants leaves these out.
	Settings    string              `json:"settings,omitempty"` // of one that was added
	FileRoots   map[string][]string `json:"file_roots,omitempty"`
	PillarRoots map[string][]string `json:"pillar_roots,omitempty"`
	Policy      string              `json:"policy,omitempty"`
}

func (r *Routing) describe(name string, tally store.Tally) Info {
	info := Info{
		Name: name, Names: []string{}, Added: r.added(name), Suspended: r.Suspended(name), Fault: r.faults[name],
		Usage: r.tenants[name].usageWith(tally),
	}
	if c := r.tables[name]; c != nil {
		info.Names = append(info.Names, c.Names...)
	}
	return info
}

// DescribeTenants tells of all tenants, by name, and loads none.
func (reg *Registry) DescribeTenants(ctx context.Context) ([]Info, error) {
	r := reg.Routing()
	tallies, err := reg.Store.Tallies(ctx)
	infos := []Info{}
	for _, name := range r.names() {
		infos = append(infos, r.describe(name, tallies[name]))
	}
	return infos, err
}

// DescribeTenant tells of one tenant, which may be one whose rows have outlived its table in the configuration.
func (reg *Registry) DescribeTenant(ctx context.Context, name string) (Info, error) {
	r := reg.Routing()
	tally, err := reg.Store.Tenant(name).Tally(ctx)
	if err != nil {
		return Info{}, err
	}
	info := r.describe(name, tally)
	if !r.has(name) {
		info.Fault = "the configuration no longer defines it"
		return info, reg.Hosting.CheckRemoval(ctx, name)
	}
	if info.Added {
		info.Settings = r.rows[name].Settings
	}
	if c := r.tables[name]; c != nil {
		info.FileRoots, info.PillarRoots, info.Policy = map[string][]string{}, maps.Clone(c.PillarRoots), c.Policy
		for env, roots := range c.FileRoots {
			for _, root := range roots {
				info.FileRoots[env] = append(info.FileRoots[env], c.Path(root))
			}
		}
		if c.PolicyRemote == nil {
			info.Policy = c.Path(c.Policy)
		}
	}
	return info, nil
}

// Usage is what a tenant takes of the master.
type Usage struct {
	Minions     int64 `json:"minions"` // with accepted keys
	Pending     int64 `json:"pending"`
	Connected   int64 `json:"connected"`
	Jobs        int64 `json:"jobs"` // that are stored
	StoredBytes int64 `json:"stored_bytes"`

	// These are of this node, since it started.
	Requests      int64   `json:"requests"`
	Renders       int64   `json:"renders"` // of files that were not remembered
	RenderSeconds float64 `json:"render_seconds"`
}

// Usage returns the tenant's usage, without loading its minions.
func (t *Tenant) Usage(ctx context.Context) (Usage, error) {
	tally, err := t.rows.Tally(ctx)
	return t.usageWith(tally), err
}

// usageWith adds what this node knows to what the store does. The tenant is nil if this node does not serve it.
func (t *Tenant) usageWith(tally store.Tally) Usage {
	u := Usage{Minions: tally.Accepted, Pending: tally.Pending, Connected: tally.Connected, Jobs: tally.Jobs, StoredBytes: tally.StoredBytes}
	if t == nil {
		return u
	}
	u.Requests, u.Renders = t.Activity.Requests.Load(), t.Activity.Renders.Load()
	u.RenderSeconds = time.Duration(t.Activity.RenderTime.Load()).Seconds()
	if a := t.active.Load(); a != nil {
		u.Connected = max(u.Connected, a.fleet.Sessions.Subscribers()) // the store hears of them later, if at all
	}
	return u
}
