package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"filippo.io/age"

	"strait/internal/value"
)

// ErrOccupied is wrapped by the error of a restore that would overwrite rows, and was not asked to.
var ErrOccupied = errors.New("the database already has data")

// RestoreOptions say what to take from a backup.
type RestoreOptions struct {
	Tenant     string         // only this one, if it is not empty
	Identities []age.Identity // to open the backup with, beside the store key
	Actor      string         // for the audit log

	Replace         bool // what the database has of the backup's tenants may be deleted
	UndoWithdrawals bool // access that was withdrawn after the backup comes back
	ReplaceAudit    bool // audit records that the backup lacks are deleted
	ReplaceSettings bool // an added tenant gets the settings that it has in the backup
}

// Restore puts a backup's tenants in the database, all or none, and leaves other tenants alone. Other writers wait for
// it, and running nodes follow it.
//
// Time does not go back with the rows. Minions get new AES keys, since boxes under the old ones may be on record; serials
// keep rising; no job is still held for a minion, which may have run it since; the audit log keeps its records; and what
// has been withdrawn stays so (see [Access]).
func (s *Store) Restore(ctx context.Context, from io.Reader, o RestoreOptions) (Summary, error) {
	plain, err := s.decrypt(from, o.Identities)
	if err != nil {
		return Summary{}, err
	}
	in, err := newArchiveReader(plain)
	if err != nil {
		return Summary{}, err
	}
	r := &restore{session: session{store: s}, RestoreOptions: o, in: in, tenants: map[string]*replacedTenant{}}
	r.summary.Lost = map[string][]string{}
	defer r.disconnect() // which rolls back
	if err := r.begin(ctx); err != nil {
		return Summary{}, err
	}
	r.sql.timeout = 0 // a large tenant takes long to delete
	for _, step := range []func(context.Context) error{r.readHeader, r.copyRows, r.flush, r.finish, r.commit} {
		if err := step(ctx); err != nil {
			return Summary{}, err
		}
	}
	r.summary.Tenants = tenantsAmong(r.tenants)
	s.feed.await(ctx, r.seq, r.summary.Tenants...)
	return r.summary, nil
}

type restore struct {
	session
	RestoreOptions
	in      archiveReader
	tables  []table
	tenants map[string]*replacedTenant // those that have been emptied
	removed map[string]int64           // tenants that were removed after the backup, and stay so
	summary Summary

	pending      batch
	pendingBytes int
}

// A replacedTenant is what a restore remembers of a tenant's rows from before.
type replacedTenant struct {
	lastSerial int64
	withdrawn  withdrawn
	later      later
	hasAudit   bool
}

// keepLater has, for usage and each table of withdrawals, the clause by which a backup's row is merged with the database's.
var keepLater = map[string]string{
	"usage":       ` ON CONFLICT DO NOTHING`,
	"withdrawals": replaceWithdrawal + ` WHERE withdrawals.at < excluded.at`,
	"revocations": ` ON CONFLICT (tenant, minion) DO UPDATE SET generation = excluded.generation WHERE revocations.generation < excluded.generation`,
}

// merges reports whether the backup's rows join those that a table has, and do not replace them.
func (r *restore) merges(t table) bool {
	return t.name == "usage" || t.name == "audit" && !r.ReplaceAudit || keepLater[t.name] != "" && !r.UndoWithdrawals
}

func (r *restore) table(name string) (t table, found bool) {
	i := slices.IndexFunc(r.tables, func(t table) bool { return t.name == name })
	if i < 0 {
		return t, false
	}
	return r.tables[i], true
}

func (r *restore) readHeader(ctx context.Context) error {
	record, _, err := r.in.read()
	if err != nil {
		return err
	}
	header, _ := record.(*value.Map)
	schema, err := r.sql.knownSchema(ctx)
	if err != nil {
		return err
	}
	if theirs := header.Int("schema"); theirs > schema {
		return fmt.Errorf("the backup has tables of format %d, from a later release; this one knows up to %d", theirs, schema)
	}
	r.summary.Taken = time.UnixMicro(header.Int("taken"))
	if r.tables, err = r.sql.tables(ctx); err != nil {
		return err
	}
	r.tables = slices.DeleteFunc(r.tables, table.transient)
	// A restore of one tenant, or one that replaces nothing, is taken as a request to bring a removed tenant back.
	if r.Replace && !r.UndoWithdrawals && r.Tenant == "" && header.Text("tenant") == "" {
		r.removed, err = r.tx(ctx, Host).withdrawnSince(ctx, TenantAccess, r.summary.Taken)
	}
	return err
}

func (r *restore) copyRows(ctx context.Context) error {
	var t table
	var insert string
	for read := int64(0); ; {
		record, size, err := r.in.read()
		if err != nil {
			return err
		}
		heading, _ := record.(*value.Map)
		switch values, _ := record.([]any); {
		case len(values) > 0 && len(values) == len(t.columns):
			read++
			err = r.add(ctx, insert, row{t, values}, size)
		case heading.Has("table"):
			t, insert, err = r.match(heading)
		case heading.Has("rows") && heading.Int("rows") == read:
			return r.in.end()
		default:
			err = damaged(errors.New("a record is out of place"))
		}
		if err != nil {
			return err
		}
	}
}

// match finds a backup's table in the database, so that only names from the catalogue become SQL. A backup from an
// earlier release may lack columns, which then get their defaults.
func (r *restore) match(heading *value.Map) (t table, insert string, err error) {
	known, found := r.table(heading.Text("table"))
	if heading.Text("table") == oldTargets.name {
		known, found = oldTargets, true
	}
	if !found {
		return t, "", damaged(fmt.Errorf("there is no table %.64q", heading.Text("table")))
	}
	t = table{name: known.name, owner: known.owner}
	for _, item := range heading.List("columns") {
		column := value.Str(item)
		if !slices.Contains(known.columns, column) {
			return t, "", damaged(fmt.Errorf("%s has no column %.64q", t.name, column))
		}
		t.columns = append(t.columns, column)
	}
	return t, t.insert() + keepLater[t.name], nil
}

func (r *restore) add(ctx context.Context, insert string, row row, size int) (err error) {
	tenant := row.tenant()
	if r.Tenant != "" && tenant != r.Tenant {
		return nil
	}
	if _, removed := r.removed[tenant]; removed {
		if what := (KeptOut{tenant, TenantAccess, tenant}); !slices.Contains(r.summary.KeptOut, what) {
			r.summary.KeptOut = append(r.summary.KeptOut, what)
		}
		return nil
	}
	tx := r.tx(ctx, tenant)
	if r.tenants[tenant] == nil {
		if r.tenants[tenant], err = r.empty(tx); err != nil {
			return err
		}
	}
	if row.name == oldTargets.name {
		err = r.pending.addOldTarget(tx, row)
	} else {
		err = r.addRow(tx, insert, row)
	}
	if err != nil {
		return err
	}
	r.summary.Rows++
	if r.pendingBytes += size; len(r.pending) < maxBatch && r.pendingBytes < maxBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *restore) addRow(tx *Tx, insert string, row row) error {
	load, _ := row.get("load").([]byte)
	r.adjust(row, r.tenants[tx.tenant])
	if err := tx.sealRow(row); err != nil {
		return err
	}
	r.pending.add(insert, row.storable()...)
	if fun, _ := row.get("fun").(string); row.name == "jobs" && fun == "" {
		r.pending.nameJob(tx.tenant, row.get("serial"), load)
	}
	return nil
}

// adjust does what a row of some tables needs before it is inserted.
func (r *restore) adjust(row row, before *replacedTenant) {
	switch row.name {
	case "minions":
		row.set("salt", newSalt())
	case "jobs":
		row.set("hold_until", int64(0))
	case "job_index":
		row.set("partitioned", int64(0))
	case "batches", "batch_groups", "target_pages":
		endRestoredBatch(row)
	case "withdrawals":
		before.withdrawn.forget(row)
	case "audit":
		if before.hasAudit { // which may have this very record
			r.pending.add(`DELETE FROM audit WHERE tenant = $1 AND refusal = $2 AND at = $3 AND action = $4 AND subject = $5`,
				row.tenant(), row.get("refusal"), row.get("at"), row.get("action"), row.get("subject"))
		}
	}
}

func (r *restore) flush(ctx context.Context) error {
	err := r.tx(ctx, Host).runAll(r.pending)
	r.pending, r.pendingBytes = nil, 0
	return err
}

// empty deletes the tenant's rows, but for its data key and the tables that are merged.
func (r *restore) empty(tx *Tx) (before *replacedTenant, err error) {
	before = &replacedTenant{}
	if before.lastSerial, err = tx.LastSerial(tx.ctx); err != nil {
		return nil, err
	}
	if before.later, err = tx.readLater(); err != nil {
		return nil, err
	}
	if !r.UndoWithdrawals {
		if before.withdrawn, err = r.readWithdrawn(tx); err != nil {
			return nil, err
		}
	}
	switch found, err := tx.erase(slices.DeleteFunc(slices.Clone(r.tables), r.merges)); {
	case err != nil:
		return nil, err
	case found && !r.Replace && tx.tenant == Host:
		return nil, fmt.Errorf("%w of the host's, such as users", ErrOccupied)
	case found && !r.Replace:
		return nil, fmt.Errorf("%w of the tenant %q", ErrOccupied, tx.tenant)
	}
	before.hasAudit, err = one(tx.ctx, tx.sql, column[bool], `SELECT EXISTS (SELECT 1 FROM audit WHERE tenant = $1)`, tx.tenant)
	return before, err
}

func (r *restore) finish(ctx context.Context) error {
	if r.Tenant != "" && len(r.tenants) == 0 {
		return fmt.Errorf("the tenant %q is %w in the backup", r.Tenant, ErrNotFound)
	}
	for _, tenant := range slices.Sorted(maps.Keys(r.tenants)) {
		if err := r.finishTenant(r.tx(ctx, tenant), r.tenants[tenant]); err != nil {
			return err
		}
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	return r.tx(ctx, Host).newKeyEpoch() // which turns back the returns that are on their way to the jobs from before
}

func (r *restore) finishTenant(tx *Tx, before *replacedTenant) error {
	if tx.tenant != Host {
		r.pending.add(`INSERT INTO tenants (name, created, last_serial) VALUES ($1, $2, $3) ON CONFLICT (name)
			DO UPDATE SET last_serial = excluded.last_serial WHERE tenants.last_serial < excluded.last_serial`,
			tx.tenant, micros(time.Now()), before.lastSerial)
	}
	earlier := len(r.summary.KeptOut)
	if err := r.keepWithdrawn(tx, before.withdrawn); err != nil {
		return err
	}
	if err := r.keepLaterSettings(tx, before.later); err != nil {
		return err
	}
	r.pending.indexOldJobs(tx.tenant)
	r.pending.recountStoredBytes(tx.tenant)
	r.changes = append(r.changes, Change{Tenant: tx.tenant, Kind: Everything})

	detail := "as of " + r.summary.Taken.UTC().Format(time.RFC3339)
	if r.UndoWithdrawals {
		detail += ", undoing later revocations"
	} else if kept := len(r.summary.KeptOut) - earlier; kept > 0 {
		detail += fmt.Sprintf(", keeping %d later revocations", kept)
	}
	if r.ReplaceAudit {
		detail += ", replacing the audit log"
	}
	return tx.Audit(Record{Actor: r.Actor, Action: "backup.restore", Subject: cmp.Or(tx.tenant, "*"), Detail: detail})
}
