package store

import (
	"context"
	"time"
)

// A TenantRow is what has been set for a tenant by command.
type TenantRow struct {
	Name      string
	Created   time.Time
	Settings  string // its table in TOML, if it was added by command
	Suspended bool
	Own       string // the keys that it has set for itself, in TOML
}

const tenantColumns = `SELECT name, created, settings, suspended,
	(SELECT o.settings FROM own_settings o WHERE o.tenant = tenants.name) FROM tenants `

// A sealedTenantRow is a TenantRow as it is stored.
type sealedTenantRow struct {
	TenantRow
	own []byte
}

func tenantFields(s *sealedTenantRow) []any {
	return []any{&s.Name, timeIn{&s.Created}, &s.Settings, &s.Suspended, &s.own}
}

func (v View) openTenantRow(ctx context.Context, stored sealedTenantRow) (row TenantRow, err error) {
	row = stored.TenantRow
	if row.Settings, err = v.openSettings(ctx, row.Settings); err == nil {
		row.Own, err = v.openOwnSettings(ctx, stored.own)
	}
	return row, err
}

// TenantRows returns the rows of the tenants that were added by command, are suspended or have set keys, oldest first.
func (s *Store) TenantRows(ctx context.Context) ([]TenantRow, error) {
	stored, err := all(ctx, s.pool, tenantFields,
		tenantColumns+`WHERE settings <> '' OR suspended <> 0 OR name IN (SELECT tenant FROM own_settings) ORDER BY created, name`)
	rows := make([]TenantRow, len(stored))
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i], err = s.Tenant(stored[i].Name).openTenantRow(ctx, stored[i])
	}
	return rows, err
}

// TenantRow returns the tenant's row, or ErrNotFound.
func (v View) TenantRow(ctx context.Context) (TenantRow, error) {
	stored, err := one(ctx, v.sql, tenantFields, tenantColumns+`WHERE name = $1`, v.tenant)
	if err != nil {
		return TenantRow{}, err
	}
	return v.openTenantRow(ctx, stored)
}

// PutSettings stores the tenant's table.
func (tx *Tx) PutSettings(settings string) error {
	settings, err := tx.sealSettings(settings)
	if err != nil {
		return err
	}
	tx.note(Change{Kind: TenantChanged})
	return tx.run(`INSERT INTO tenants (name, created, settings) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET settings = excluded.settings`, tx.tenant, micros(time.Now()), settings)
}

// PutSuspended suspends the tenant, or resumes it.
func (tx *Tx) PutSuspended(suspended bool) error {
	tx.note(Change{Kind: TenantChanged})
	return tx.run(`INSERT INTO tenants (name, created, suspended) VALUES ($1, $2, $3)
		ON CONFLICT (name) DO UPDATE SET suspended = excluded.suspended`, tx.tenant, micros(time.Now()), flag(suspended))
}

// A Tally counts a tenant's rows.
type Tally struct {
	Tenant            string
	Accepted, Pending int64
	Connected         int64 // as the nodes of a shared database report it
	Jobs              int64
	StoredBytes       int64
}

const tallyColumns = `SELECT name, stored_bytes,
	(SELECT COUNT(*) FROM minions WHERE tenant = t.name AND state = 'accepted'),
	(SELECT COUNT(*) FROM minions WHERE tenant = t.name AND state = 'pending'),
	(SELECT COUNT(DISTINCT minion) FROM sightings WHERE tenant = t.name AND subscribed <> 0
		AND node IN (SELECT id FROM nodes WHERE seen > $1)),
	(SELECT COUNT(*) FROM jobs WHERE tenant = t.name)
	FROM tenants t `

func aliveSince() int64 { return micros(time.Now().Add(-nodeTimeout)) }

func tallyFields(t *Tally) []any {
	return []any{&t.Tenant, &t.StoredBytes, &t.Accepted, &t.Pending, &t.Connected, &t.Jobs}
}

// Tallies returns the counts of every tenant that has a row, by the tenant's name.
func (s *Store) Tallies(ctx context.Context) (map[string]Tally, error) {
	rows, err := all(ctx, s.pool, tallyFields, tallyColumns, aliveSince())
	tallies := make(map[string]Tally, len(rows))
	for _, row := range rows {
		tallies[row.Tenant] = row
	}
	return tallies, err
}

// Tally returns the tenant's counts, which are zero if it has no row.
func (v View) Tally(ctx context.Context) (Tally, error) {
	return optional(one(ctx, v.sql, tallyFields, tallyColumns+`WHERE name = $2`, aliveSince(), v.tenant))
}

// AuditHost adds a record to the host's audit log, which outlives the tenant.
func (tx *Tx) AuditHost(r Record) error {
	tx.wrote = true
	return tx.session.tx(tx.ctx, Host).Audit(r)
}
