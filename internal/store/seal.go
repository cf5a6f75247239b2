package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Sealing names the store key that the database is sealed under.
type Sealing struct {
	KeyID string // empty if it is not
	Since time.Time
	// Finished says that nothing is left from before the database was sealed. See [Store.FinishSealing].
	Finished bool
}

func (v View) sealing(ctx context.Context) (Sealing, error) {
	return one(ctx, v.sql, func(s *Sealing) []any { return []any{&s.KeyID, timeIn{&s.Since}, &s.Finished} },
		`SELECT key_id, since, finished FROM sealing`)
}

// Sealing returns how the database is sealed.
func (s *Store) Sealing(ctx context.Context) (Sealing, error) { return s.Tenant(Host).sealing(ctx) }

// UseKeyFile names the file of keys, or with "" none, and fails if the database needs a key that is not there. A
// database without secrets is sealed from now on; one that has plain secrets stays so until Seal. It must be called
// before the store is shared between goroutines.
func (s *Store) UseKeyFile(ctx context.Context, path string) error {
	s.keys.path = path
	sealing, err := s.Sealing(ctx)
	if err == nil && sealing.KeyID == "" && path != "" {
		err = s.sealIfEmpty(ctx)
	}
	if err == nil {
		sealing, err = s.Sealing(ctx)
	}
	if err == nil && sealing.KeyID != "" {
		_, err = s.keys.storeKey(sealing.KeyID)
	}
	return err
}

func (s *Store) sealIfEmpty(ctx context.Context) error {
	file, err := ReadKeyFile(s.keys.path)
	if err != nil {
		return err
	}
	return s.Tenant(Host).Update(ctx, func(tx *Tx) error {
		neverWritten := tx.session.seq == 1
		rows, err := tx.exec(`UPDATE sealing SET key_id = $1, since = $2, finished = $3 WHERE key_id = '' AND NOT EXISTS (SELECT 1 FROM secrets)`,
			file.Newest().ID(), micros(time.Now()), neverWritten)
		if err != nil || rows == 0 {
			return err
		}
		return tx.newKeyEpoch()
	})
}

// Seal puts the data keys and the secrets under one of the file's keys, and has all that is written from now on sealed.
// It is one transaction, whose size follows only from the number of tenants.
func (s *Store) Seal(ctx context.Context, keyID string) error {
	if _, err := s.keys.storeKey(keyID); err != nil {
		return err
	}
	return s.Tenant(Host).Update(ctx, func(tx *Tx) error {
		err := tx.run(`UPDATE sealing SET key_id = $1, since = $2 WHERE key_id <> $1`, keyID, micros(time.Now()))
		if err := errors.Join(err, tx.newKeyEpoch(), tx.rewrapDataKeys(keyID)); err != nil {
			return err
		}
		return tx.sealOldSecrets()
	})
}

func (tx *Tx) rewrapDataKeys(keyID string) error {
	rows, err := all(tx.ctx, tx.sql, dataKeyFields, dataKeyColumns)
	if err != nil {
		return err
	}
	for i, row := range rows {
		secret, err := tx.keys.unwrap(row)
		if err != nil {
			return err
		}
		if rows[i], err = tx.keys.wrap(keyID, row.tenant, secret); err != nil {
			return err
		}
	}
	return tx.replaceDataKeys(rows)
}

// sealOldSecrets seals the secrets, and the settings, that are not under a data key.
func (tx *Tx) sealOldSecrets() error {
	secrets, errSecrets := all(tx.ctx, tx.sql, secretFields, secretColumns+`WHERE key_id <> $1 ORDER BY tenant`, underDataKey)
	added, errAdded := all(tx.ctx, tx.sql, tenantFields, tenantColumns+`WHERE settings <> '' AND settings NOT LIKE $1`, sealedText+"%")
	if err := errors.Join(errSecrets, errAdded); err != nil {
		return err
	}
	for _, row := range secrets {
		owner := tx.session.tx(tx.ctx, row.tenant)
		secret, err := owner.openSecret(tx.ctx, row)
		if err == nil {
			err = owner.writeSecret(secret)
		}
		if err != nil {
			return err
		}
	}
	for _, row := range added {
		if err := tx.session.tx(tx.ctx, row.Name).PutSettings(row.Settings); err != nil {
			return err
		}
	}
	return nil
}

// FinishSealing seals what was stored before the database had a key, a little in each transaction, and then rewrites the
// database's files so that no plain copy is left in them. After an interruption, the next call does the rest.
func (s *Store) FinishSealing(ctx context.Context) error {
	sealing, err := s.Sealing(ctx)
	if err != nil || sealing.Finished {
		return err
	}
	if _, err := s.pool.knownSchema(ctx); err != nil {
		return err
	}
	if err := s.Seal(ctx, sealing.KeyID); err != nil {
		return err
	}
	for _, c := range sealedColumns {
		if err := s.sealColumn(ctx, c); err != nil {
			return fmt.Errorf("sealing %s: %w", c.table, err)
		}
	}
	host := s.Tenant(Host)
	// Old events are deleted instead of sealed. A node that has not read them all reloads its caches.
	if err := host.Update(ctx, func(tx *Tx) error { return tx.pruneChanges(tx.session.seq - 1) }); err != nil {
		return err
	}
	if err := s.rewriteFiles(ctx); err != nil {
		return fmt.Errorf("every row is sealed, but plain copies may be left in the database's free space: %w", err)
	}
	return host.Update(ctx, func(tx *Tx) error { return tx.run(`UPDATE sealing SET finished = 1`) })
}

func (s *Store) sealColumn(ctx context.Context, c sealedColumn) error {
	for after, more := []any(nil), true; more; {
		var last []any
		err := s.Tenant(Host).Update(ctx, func(tx *Tx) (err error) {
			last, err = tx.sealPage(c, after)
			return err
		})
		if err != nil {
			return err
		}
		after, more = last, last != nil
	}
	return nil
}

// A storedValue is a value of a sealedColumn, with the whole primary key of its row.
type storedValue struct {
	key   []any
	size  int
	value []byte // nil if it is larger than smallBlob
}

// sealPage seals some of the values that follow a primary key, and returns the last one's, or nil if there were none.
func (tx *Tx) sealPage(c sealedColumn, after []any) (last []any, err error) {
	columns := slices.Concat([]string{"tenant"}, c.key)
	key, places := quoted(columns), placeholders(len(columns))
	following, thisRow := "", fmt.Sprintf(`WHERE (%s) = (%s)`, key, places)
	if after != nil {
		following = fmt.Sprintf(`WHERE (%s) > (%s)`, key, places)
	}
	page, err := all(tx.ctx, tx.sql, func(v *storedValue) []any {
		v.key = make([]any, len(columns))
		return append(pointersTo(v.key), &v.size, &v.value)
	}, fmt.Sprintf(`SELECT %s, COALESCE(length(%[2]s), 0), CASE WHEN length(%[2]s) <= %[3]d THEN %[2]s END FROM %[4]s %[5]s ORDER BY %[1]s LIMIT %[6]d`,
		key, c.name, smallBlob, c.table, following, 4*pageSize), after...)
	if err != nil {
		return nil, err
	}
	update := fmt.Sprintf(`UPDATE %s SET %s = $%d %s`, c.table, c.name, len(columns)+1, thisRow)
	var b batch
	grown := map[string]int{}
	for i, bytes := 0, 0; i < len(page) && bytes < maxBatchBytes; i++ {
		v := page[i]
		last, bytes = v.key, bytes+v.size
		if v.size > smallBlob {
			if v.value, err = one(tx.ctx, tx.sql, column[[]byte], fmt.Sprintf(`SELECT %s FROM %s %s`, c.name, c.table, thisRow), v.key...); err != nil {
				return nil, err
			}
		}
		if v.size == 0 || isSealed(v.value) {
			continue
		}
		tenant, _ := v.key[0].(string)
		sealed, err := tx.session.tx(tx.ctx, tenant).seal(purposeOf(c.table), v.value)
		if err != nil {
			return nil, err
		}
		b.add(update, append(slices.Clip(v.key), sealed)...)
		if c.table == inJobs {
			b.nameJob(tenant, v.key[1], v.value)
		}
		if c.counted {
			grown[tenant] += len(sealed) - v.size
		}
	}
	for tenant, bytes := range grown {
		b.add(growTenant, tenant, bytes)
	}
	return last, tx.runAll(b)
}

// rewriteFiles has the database copy its rows to new files, without the deleted and replaced ones. Writers wait meanwhile.
func (s *Store) rewriteFiles(ctx context.Context) error {
	if s.Shared() {
		tables, err := all(ctx, s.pool, column[string], listPartitions)
		if err != nil {
			return err
		}
		tables = append(tables, "changes", "secrets", "tenants")
		for _, c := range sealedColumns {
			tables = append(tables, c.table)
		}
		_, err = s.db.ExecContext(ctx, `VACUUM (FULL, ANALYZE) `+strings.Join(tables, ", ")) // statistics quote values too
		return err
	}
	return s.writer.withSession(ctx, func(w *session) error {
		if err := w.rewriteFile(ctx); err != nil {
			return err
		}
		for start := time.Now(); !w.checkpoint(ctx, "TRUNCATE"); time.Sleep(measureLogEvery) {
			if ctx.Err() != nil || time.Since(start) > busyTimeout {
				return errors.New("another process, such as a backup, is still reading the write-ahead log")
			}
		}
		return nil
	})
}
