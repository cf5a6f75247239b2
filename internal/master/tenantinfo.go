package master

import (
	"context"
	"maps"

	"strait/internal/store"
)

// TenantInfo describes a tenant to the host's operator.
type TenantInfo struct {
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

func (r *routing) describe(name string, tally store.Tally) TenantInfo {
	info := TenantInfo{
		Name: name, Names: []string{}, Added: r.added(name), Suspended: r.suspended(name), Fault: r.faults[name],
		Usage: r.tenants[name].usageWith(tally),
	}
	if c := r.tables[name]; c != nil {
		info.Names = append(info.Names, c.Names...)
	}
	return info
}

// DescribeTenants tells of all tenants, by name, and wakes none.
func (s *Server) DescribeTenants(ctx context.Context) ([]TenantInfo, error) {
	r := s.routing.Load()
	tallies, err := s.store.Tallies(ctx)
	infos := []TenantInfo{}
	for _, name := range r.names() {
		infos = append(infos, r.describe(name, tallies[name]))
	}
	return infos, err
}

// DescribeTenant tells of one tenant, which may be one whose rows have outlived its table in the configuration.
func (s *Server) DescribeTenant(ctx context.Context, name string) (TenantInfo, error) {
	r := s.routing.Load()
	tally, err := s.store.Tenant(name).Tally(ctx)
	if err != nil {
		return TenantInfo{}, err
	}
	info := r.describe(name, tally)
	if !r.has(name) {
		info.Fault = "the configuration no longer defines it"
		return info, s.CheckRemoval(ctx, name)
	}
	if info.Added {
		info.Settings = r.standings[name].Settings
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
