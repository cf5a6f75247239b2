package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"filippo.io/age"

	"strait/internal/value"
)

// A Summary tells what was backed up, or restored.
type Summary struct {
	Taken   time.Time
	Tenants []string // sorted
	Rows    int64

	Encryption   string              // of a backup, in words
	Plain        bool                // a backup is not encrypted
	KeptOut      []KeptOut           // of a restore, by tenant and kind
	KeptSettings []string            // of a restore: the tenants whose settings stay, and differ from the backup's
	Lost         map[string][]string // of a restore: by tenant, the minions that were accepted before it and are not now
}

// BackupOptions say what to save, and for whom.
type BackupOptions struct {
	Tenant string // only this one, if it is not empty
	// Recipients can open the backup. Without any, the store key can, unless Plain is set or there is no such key.
	Recipients []age.Recipient
	Plain      bool

	Actor, Destination string // for the audit log
}

func tenantsAmong[V any](owners map[string]V) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(owners)), func(name string) bool { return name == "" })
}

// Backup writes one tenant's rows or everybody's, as they were at one moment. It keeps no writer waiting. It writes
// nothing unless the audit log has taken its record.
func (s *Store) Backup(ctx context.Context, w io.Writer, o BackupOptions) (saved Summary, err error) {
	recipients, encryption, err := s.recipientsFor(ctx, o)
	if err != nil {
		return Summary{}, err
	}
	if err := s.auditBackup(ctx, o, encryption); err != nil {
		return Summary{}, err
	}
	if recipients == nil {
		saved, err = s.writeBackup(ctx, w, o.Tenant, nil)
	} else {
		saved, err = s.writeEncryptedBackup(ctx, w, o.Tenant, recipients)
	}
	saved.Encryption, saved.Plain = encryption, recipients == nil
	return saved, err
}

// auditBackup adds a record to the host's log, and to that of each tenant in the backup.
func (s *Store) auditBackup(ctx context.Context, o BackupOptions, encryption string) error {
	tenants, err := s.tenantsToBackUp(ctx, o.Tenant)
	if err != nil {
		return err
	}
	if !slices.Contains(tenants, Host) {
		tenants = append(tenants, Host)
	}
	record := Record{Actor: o.Actor, Action: "backup.create", Subject: cmp.Or(o.Tenant, "*"), Detail: "to " + o.Destination + ", " + encryption}
	if s.original != nil {
		return s.auditOriginal(ctx, tenants, record)
	}
	return s.Tenant(Host).expire(ctx, func(tx *Tx) error { // so that a full disk blocks no backup
		for _, tenant := range tenants {
			if err := tx.session.tx(tx.ctx, tenant).Audit(record); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) tenantsToBackUp(ctx context.Context, only string) ([]string, error) {
	tenants, err := s.TenantNames(ctx)
	switch {
	case err != nil || only == "":
		return tenants, err
	case !slices.Contains(tenants, only):
		return nil, fmt.Errorf("the tenant %q is %w in the database", only, ErrNotFound)
	}
	return []string{only}, nil
}

func (s *Store) writeEncryptedBackup(ctx context.Context, w io.Writer, tenant string, recipients []age.Recipient) (Summary, error) {
	encrypted, err := age.Encrypt(w, recipients...)
	if err != nil {
		return Summary{}, err
	}
	saved, err := s.writeBackup(ctx, encrypted, tenant, nil)
	if err != nil {
		return Summary{}, err
	}
	return saved, encrypted.Close()
}

func (s *Store) writeBackup(ctx context.Context, w io.Writer, tenant string, takeout *Takeout) (Summary, error) {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return Summary{}, err
	}
	defer tx.Rollback() //nolint:errcheck // it only read
	snapshot := s.newStatements(tx)
	if s.Shared() {
		// The lock comes before the snapshot, and keeps partitions from being dropped. It holds up no writer, so this
		// transaction may wait for a slow pipe.
		if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; LOCK returns IN ACCESS SHARE MODE`); err != nil {
			return Summary{}, err
		}
	}
	taken := time.Now()
	schema, err := snapshot.knownSchema(ctx)
	if err != nil {
		return Summary{}, err
	}
	tables, err := snapshot.tables(ctx)
	if err != nil {
		return Summary{}, err
	}
	b := backup{tx: tx, snapshot: snapshot, keys: &keyring{path: s.keys.path}, tenant: tenant, takeout: takeout, owners: map[string]bool{}}
	if err := b.readDataKeys(ctx); err != nil {
		return Summary{}, err
	}
	if b.out, err = newArchiveWriter(w); err == nil {
		err = b.out.write(value.MapOf("schema", schema, "taken", micros(taken), "tenant", tenant))
	}
	for _, t := range tables {
		if err == nil && !t.transient() {
			err = b.copyTable(ctx, t)
		}
	}
	if err != nil {
		return Summary{}, err
	}
	if err := b.out.write(value.MapOf("rows", b.rows)); err != nil {
		return Summary{}, err
	}
	return Summary{Taken: taken, Tenants: tenantsAmong(b.owners), Rows: b.rows}, b.out.zip.Close()
}

type backup struct {
	tx       *sql.Tx
	snapshot *statements // on tx
	keys     *keyring
	tenant   string
	takeout  *Takeout // nil unless the backup is for the tenant itself
	out      archiveWriter
	owners   map[string]bool
	rows     int64
}

func (b *backup) view(tenant string) View { return View{tenant: tenant, sql: b.snapshot, keys: b.keys} }

// readDataKeys fills the cache, since no other query can run while a table is being read.
func (b *backup) readDataKeys(ctx context.Context) error {
	tenants, err := all(ctx, b.snapshot, column[string], `SELECT tenant FROM data_keys WHERE $1 IN ('', tenant)`, b.tenant)
	for i := 0; i < len(tenants) && err == nil; i++ {
		_, err = b.view(tenants[i]).readDataKey(ctx)
	}
	return err
}

func (b *backup) copyTable(ctx context.Context, t table) error {
	if err := b.out.write(value.MapOf("table", t.name, "columns", value.List(t.columns))); err != nil {
		return err
	}
	query, args := fmt.Sprintf(`SELECT %s FROM %q`, quoted(t.columns), t.name), []any(nil)
	if b.tenant != "" {
		query, args = query+fmt.Sprintf(` WHERE %q = $1`, t.owner), []any{text(b.tenant)}
	}
	rows, err := b.tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	r := row{t, make([]any, len(t.columns))}
	fields := pointersTo(r.values)
	for rows.Next() {
		if err := rows.Scan(fields...); err != nil {
			return err
		}
		if err := b.view(r.tenant()).openRow(ctx, r); err != nil {
			return err
		}
		if kept, err := b.takeout.keeps(r); err != nil {
			return err
		} else if !kept {
			continue
		}
		if err := b.out.write(r.values); err != nil {
			return err
		}
		b.owners[r.tenant()] = true
		b.rows++
	}
	return rows.Err()
}
