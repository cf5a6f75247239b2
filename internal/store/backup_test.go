package store

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"strait/internal/value"
)

func backUp(t testing.TB, s *Store, tenant string) []byte {
	t.Helper()
	var file bytes.Buffer
	check(t, second(s.Backup(t.Context(), &file, BackupOptions{Tenant: tenant, Plain: true})))
	return file.Bytes()
}

func restoreFrom(t *testing.T, s *Store, file []byte, o RestoreOptions) error {
	return second(s.Restore(t.Context(), bytes.NewReader(file), o))
}

// lasting is a tenant's rows, without what a restore changes or leaves out on purpose.
func lasting(t *testing.T, s *Store, tenant string) map[string][]string {
	changing := []string{"salt", "hold_until", "secret", "key_id"}
	for _, c := range sealedColumns {
		changing = append(changing, c.name)
	}
	rows := dump(t, s, tenant, changing...)
	for _, c := range sealedColumns {
		for _, stored := range must(all(t.Context(), s.pool, column[[]byte], `SELECT `+c.name+` FROM `+c.table+` WHERE tenant = $1 ORDER BY `+quoted(append([]string{"tenant"}, c.key...)), tenant)) {
			rows[c.table] = append(rows[c.table], string(must(s.Tenant(tenant).open(t.Context(), purposeOf(c.table), stored))))
		}
	}
	for _, table := range transientTables {
		delete(rows, table)
	}
	rows["audit"] = slices.DeleteFunc(rows["audit"], func(row string) bool { return strings.Contains(row, "backup.") })
	return rows
}

func TestOnlyTheDatabasesOwnTablesAreLeftOut(t *testing.T) {
	s := open(t, databases["sqlite"](t))
	fill(t, s, "acme")
	change(t, s.Tenant(Host), func(tx *Tx) error {
		return tx.AddUsage(time.Hour, []UsageRow{{Tenant: "acme", Start: time.Now()}}, time.Time{})
	})
	left := must(all(t.Context(), s.pool, column[string], `SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name`))
	restored := open(t, databases["sqlite"](t))
	check(t, restoreFrom(t, restored, backUp(t, s, ""), RestoreOptions{}))
	rows := dump(t, restored, "acme")
	rows["usage"] = dump(t, restored, Host)["usage"]
	left = slices.DeleteFunc(left, func(table string) bool { return rows[table] != nil })
	want(t, "tables that a backup leaves out", left, []string{"changes", "clock", "data_keys", "events", "hints", "leases", "login_codes", "migrations", "nodes", "sealing", "served", "sightings"})

	change(t, s.Tenant(""), func(tx *Tx) error { return tx.run(`CREATE TABLE strays (id TEXT)`) })
	wantError(t, second(s.Backup(t.Context(), io.Discard, BackupOptions{})), "strays names no tenant")
}

func TestABackupMovesBetweenDatabasesAndKeys(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		from, ctx := open(t, address), t.Context()
		check(t, from.UseKeyFile(ctx, keyFileOf(t, keyA)))
		fill(t, from, "acme")
		fill(t, from, "globex")
		change(t, from.Tenant(""), func(tx *Tx) error { return tx.Audit(Record{Action: "the host's"}) })
		whole, single := backUp(t, from, ""), backUp(t, from, "globex")
		onEach(t, func(t *testing.T, address string) {
			to := open(t, address)
			check(t, to.UseKeyFile(ctx, keyFileOf(t, keyB)))
			check(t, restoreFrom(t, to, single, RestoreOptions{}))
			want(t, "another tenant's rows in one's backup", len(dump(t, to, "acme"))+len(dump(t, to, "")), 0)
			check(t, restoreFrom(t, to, whole, RestoreOptions{Tenant: "acme"}))
			want(t, "the host's rows with one tenant", len(dump(t, to, "")), 0)
			check(t, restoreFrom(t, to, whole, RestoreOptions{Replace: true}))
			for _, tenant := range []string{"acme", "globex", ""} {
				want(t, "the rows of "+tenant, lasting(t, to, tenant), lasting(t, from, tenant))
			}
			want(t, "the secret", string(must(to.Tenant("acme").Secret(ctx, "master.pem")).Value), "private to acme")
			want(t, "its key", must(all(ctx, to.pool, column[string], `SELECT DISTINCT key_id FROM data_keys`)), []string{Key(keyB).ID()})
		})
		wantError(t, second(from.Backup(ctx, io.Discard, BackupOptions{Tenant: "initech"})), "not found in the database")
		wantError(t, restoreFrom(t, from, single, RestoreOptions{Tenant: "acme"}), "not found in the backup")
	})
}

func TestARestoreDoesNotTurnTimeBack(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, ctx := open(t, address), t.Context()
		fill(t, s, "acme")
		acme, file := s.Tenant("acme"), backUp(t, s, "acme")
		fill(t, s, "globex")
		salt, ahead := must(acme.Minion(ctx, "web")).Salt, micros(time.Now().Add(time.Hour))
		change(t, acme, func(tx *Tx) error {
			return errors.Join(accept("since")(tx), tx.run(`UPDATE tenants SET last_serial = $1 WHERE name = 'acme'`, ahead))
		})
		before, globex, f := dump(t, s, "acme"), dump(t, s, "globex"), follow(t, open(t, address))

		if err := restoreFrom(t, s, file, RestoreOptions{}); !errors.Is(err, ErrOccupied) {
			t.Errorf("restoring over a tenant unasked: %v", err)
		}
		want(t, "the rows after a refusal", dump(t, s, "acme"), before)

		check(t, restoreFrom(t, s, file, RestoreOptions{Replace: true}))
		heard := f.await(t, 1)[0]
		want(t, "what another node hears", []any{heard.Tenant, heard.Kind}, []any{"acme", Everything})
		want(t, "the minions", idsOf(t, acme), []string{"web"})
		want(t, "the salt's staying", bytes.Equal(must(acme.Minion(ctx, "web")).Salt, salt), false)
		want(t, "held jobs", len(must(acme.HeldJobs(ctx, time.Time{}, time.Now()))), 0)
		want(t, "the next serial", addJob(t, acme, "web"), ahead+1)
		want(t, "another tenant", dump(t, s, "globex"), globex)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestABackupIsOfOneMoment(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		fill(t, s, "acme")
		before := lasting(t, s, "acme")
		var file bytes.Buffer
		erase := sync.OnceFunc(func() { change(t, s.Tenant("acme"), (*Tx).Erase) })
		must(s.Backup(t.Context(), writerFunc(func(p []byte) (int, error) { erase(); return file.Write(p) }), BackupOptions{}))
		check(t, restoreFrom(t, s, file.Bytes(), RestoreOptions{}))
		want(t, "the rows", lasting(t, s, "acme"), before)
	})
}

func TestADamagedBackupChangesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		fill(t, s, "acme")
		file, before, force := backUp(t, s, ""), dump(t, s, "acme"), RestoreOptions{Replace: true}
		for _, at := range []int{17, 30, len(file) / 2, len(file) - 9, len(file) - 5, len(file) - 1} {
			wantError(t, restoreFrom(t, s, file[:at], force), "cut short")
			if flipped := slices.Clone(file); at > 17 {
				flipped[at] ^= 0x10
				if restoreFrom(t, s, flipped, force) == nil {
					t.Errorf("a flipped bit at %d of %d went unnoticed", at, len(file))
				}
			}
		}
		made := func(records ...any) []byte {
			var file bytes.Buffer
			out := must(newArchiveWriter(&file))
			for _, record := range records {
				check(t, out.write(record))
			}
			check(t, out.zip.Close())
			return file.Bytes()
		}
		header := value.MapOf("schema", 1)
		for text, file := range map[string][]byte{
			"not a file from":      nil,
			"has format 2":         []byte("strait backup 2\n"),
			"tables of format 999": made(value.MapOf("schema", 999)),
			"no table":             made(header, value.MapOf("table", "clock", "columns", []any{"seq"})),
			"no column":            made(header, value.MapOf("table", "mine", "columns", []any{`x") --`})),
			"out of place":         made(header, value.MapOf("rows", 1)),
			"more after its end":   made(header, value.MapOf("rows", 0), header),
		} {
			wantError(t, restoreFrom(t, s, file, force), text)
		}
		want(t, "the rows", dump(t, s, "acme"), before)
	})
}
