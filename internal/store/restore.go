package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/value"
)

// ErrOccupied is wrapped by the error of a restore that would overwrite rows, and was not asked to.
var ErrOccupied = errors.New("the database already has data")

// RestoreOptions say what to take from a backup.
type RestoreOptions struct {
	Tenant  string // only this one, if it is not empty
	Replace bool   // what the database has of the backup's tenants may be deleted
	Actor   string // for the audit log
}

// Restore puts a backup's tenants in the database, all or none, and leaves other tenants alone. Other writers wait for
// it, and running nodes follow it.
//
// Time does not go back with the rows. Minions get new AES keys, since boxes under the old ones may be on record; serials
// keep rising; and no job is still held for a minion, which may have run it since.
func (s *Store) Restore(ctx context.Context, from io.Reader, o RestoreOptions) (Summary, error) {
	in, err := newArchiveReader(from)
	if err != nil {
		return Summary{}, err
	}
	r := &restore{session: session{store: s}, RestoreOptions: o, in: in, serials: map[string]int64{}}
	defer r.disconnect() // which rolls back
	if err := r.begin(ctx); err != nil {
		return Summary{}, err
	}
	r.sql.patience = 0 // a large tenant takes long to delete
	for _, step := range []func(context.Context) error{r.readHeader, r.copyRows, r.finish, r.commit} {
		if err := step(ctx); err != nil {
			return Summary{}, err
		}
	}
	s.feed.await(ctx, r.seq)
	r.summary.Tenants = tenantsAmong(r.serials)
	return r.summary, nil
}

type restore struct {
	session
	RestoreOptions
	in      archiveReader
	tables  []table
	sealing Sealing
	serials map[string]int64 // the last from before the restore, for each tenant that has been emptied
	summary Summary

	pending      batch
	pendingBytes int
}

func (r *restore) readHeader(ctx context.Context) error {
	record, _, err := r.in.read()
	if err != nil {
		return err
	}
	header, _ := record.(*value.Map)
	schema, err := r.sql.schema(ctx)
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
	r.tables = slices.DeleteFunc(r.tables, table.fleeting)
	r.sealing, err = r.tx(ctx, "").sealing(ctx)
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
	i := slices.IndexFunc(r.tables, func(t table) bool { return t.name == heading.Text("table") })
	if i < 0 {
		return t, "", damaged(fmt.Errorf("there is no table %.64q", heading.Text("table")))
	}
	t = table{name: r.tables[i].name, owner: r.tables[i].owner}
	var places []string
	for _, item := range heading.List("columns") {
		column := value.Str(item)
		if !slices.Contains(r.tables[i].columns, column) {
			return t, "", damaged(fmt.Errorf("%s has no column %.64q", t.name, column))
		}
		t.columns, places = append(t.columns, column), append(places, "$"+strconv.Itoa(len(places)+1))
	}
	return t, fmt.Sprintf(`INSERT INTO %q (%s) VALUES (%s)`, t.name, quoted(t.columns), strings.Join(places, ", ")), nil
}

func (r *restore) add(ctx context.Context, insert string, row row, size int) error {
	tenant := row.tenant()
	if r.Tenant != "" && tenant != r.Tenant {
		return nil
	}
	if _, emptied := r.serials[tenant]; !emptied {
		if err := r.empty(r.tx(ctx, tenant)); err != nil {
			return err
		}
	}
	for i, v := range row.values {
		if b, ok := v.([]byte); ok {
			row.values[i] = blob(b)
		}
	}
	switch row.name {
	case "minions":
		row.set("salt", newSalt())
	case "jobs":
		row.set("hold_until", int64(0))
	case "secrets":
		sealed, err := r.store.keys.seal(r.sealing.KeyID, tenant, row.secret().Secret)
		if err != nil {
			return err
		}
		row.set("secret", sealed)
		row.set("key_id", r.sealing.KeyID)
	}
	r.pending.add(insert, row.values...)
	r.summary.Rows++
	if r.pendingBytes += size; len(r.pending) < maxBatch && r.pendingBytes < maxBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *restore) flush(ctx context.Context) error {
	err := r.tx(ctx, "").runAll(r.pending)
	r.pending, r.pendingBytes = nil, 0
	return err
}

func (r *restore) empty(tx *Tx) (err error) {
	if r.serials[tx.tenant], err = tx.LastSerial(tx.ctx); err != nil {
		return err
	}
	found, err := tx.erase(r.tables)
	switch {
	case !found || r.Replace:
		return err
	case tx.tenant == "":
		return fmt.Errorf("%w of the host's, such as users", ErrOccupied)
	}
	return fmt.Errorf("%w of the tenant %q", ErrOccupied, tx.tenant)
}

func (r *restore) finish(ctx context.Context) error {
	if r.Tenant != "" && len(r.serials) == 0 {
		return fmt.Errorf("the tenant %q is %w in the backup", r.Tenant, ErrNotFound)
	}
	for tenant, serial := range r.serials {
		r.pending.add(`UPDATE tenants SET last_serial = $2 WHERE name = $1 AND last_serial < $2`, tenant, serial)
		r.changes = append(r.changes, Change{Tenant: tenant, Kind: Everything})
		if tenant == "" {
			continue
		}
		r.pending.add(`INSERT INTO tenants (name, created, last_serial) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			tenant, micros(time.Now()), serial)
		record := Record{Actor: r.Actor, Action: "backup.restore", Subject: tenant, Detail: "as of " + r.summary.Taken.UTC().Format(time.RFC3339)}
		if err := r.tx(ctx, tenant).Audit(record); err != nil {
			return err
		}
	}
	return r.flush(ctx)
}
