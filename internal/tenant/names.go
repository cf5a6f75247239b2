package tenant

import (
	"context"
	"maps"
	"slices"
	"strings"

	"strait/internal/refusal"
	"strait/internal/store"
)

// checkCase refuses a new tenant whose name differs from another's only by letter case. People would take one for the
// other, and on some file systems they would share folders. Stored names are those that have rows, and are not new.
func checkCase(name string, stored, others []string) error {
	if slices.Contains(stored, name) {
		return nil
	}
	for _, other := range slices.Concat(stored, others) {
		if other != name && strings.EqualFold(other, name) {
			return refusal.Invalidf("the name %q differs only by letter case from that of the tenant %q; choose another", name, other)
		}
	}
	return nil
}

// checkNames is checkCase for the tenants of a configuration.
func (h *Host) checkNames(ctx context.Context, db *store.Store) error {
	stored, err := db.TenantNames(ctx)
	if err != nil {
		return err
	}
	configured := slices.Sorted(maps.Keys(h.Tenants))
	spellings := map[string][]string{} // so that thousands of tenants take no more than linear time
	for _, name := range stored {
		spellings[strings.ToLower(name)] = append(spellings[strings.ToLower(name)], name)
	}
	earlier := map[string][]string{}
	for _, name := range configured {
		lower := strings.ToLower(name)
		if err := checkCase(name, spellings[lower], earlier[lower]); err != nil {
			return h.Tenants[name].errorf("", "%w", err)
		}
		earlier[lower] = append(earlier[lower], name)
	}
	return nil
}

// checkNewName refuses a name for a tenant that is being added. Rows that remain under the name hold another
// organisation's users, keys and secrets, unless the operator says that they are to be adopted.
func (reg *Registry) checkNewName(ctx context.Context, name string, adopt bool) error {
	stored, err := reg.Store.TenantNames(ctx)
	if err != nil {
		return err
	}
	if !slices.Contains(stored, name) {
		return checkCase(name, stored, reg.Routing().names())
	}
	if adopt {
		return nil
	}
	rows := reg.Store.Tenant(name)
	tally, err := rows.Tally(ctx)
	if err != nil {
		return err
	}
	users, err := rows.CountUsers(ctx)
	if err != nil {
		return err
	}
	return refusal.Invalidf("the store still has the keys and data of an earlier tenant %q (users: %d, accepted minions: %d); "+
		"delete them with \"tenant remove %[1]s\", or give --adopt for the new tenant to keep them all", name, users, tally.Accepted)
}
