package tenant

import (
	"context"

	"strait/internal/refusal"
	"strait/internal/store"
)

// Edit is Update for a change that is made from the present table, and leaves its names and ports alone.
func (h *Hosting) Edit(ctx context.Context, actor, name string, edit func(table string) (string, error)) error {
	defer h.lock(name)()
	before := h.registry.Routing().rows[name].Settings
	after, err := edit(before)
	if err == nil {
		after, err = h.checkPut(ctx, updateTenant, name, after)
	}
	if err != nil {
		return err
	}
	return h.changeTenant(ctx, actor, updateTenant, name, func(tx *store.Tx) error {
		if row, err := tx.TenantRow(tx.Context()); err != nil {
			return err
		} else if row.Settings != before {
			return refusal.New(refusal.Busy, "the tenant's table has just been changed on another node; try again")
		}
		return tx.PutSettings(after)
	})
}

// Named returns a tenant even if it is suspended, or nil if this node has none of that name.
func (r *Routing) Named(name string) *Tenant { return r.tenants[name] }
