package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"
)

const releasedFormat = 4

// released makes a database of an earlier format, with a minion and a secret.
func released(t *testing.T, address string) *Store {
	s := must(connect(t.Context(), address, zap.NewNop()))
	t.Cleanup(func() { check(t, s.db.Close()) })
	check(t, s.migrate(t.Context(), releasedFormat, nil))
	must(s.db.Exec(`INSERT INTO tenants (name, created) VALUES ('acme', 1)`))
	must(s.db.Exec(`INSERT INTO minions VALUES ('acme', 'web', 'accepted', 'key', $1, 0, 0, 1, '')`, newSalt()))
	must(s.db.Exec(`INSERT INTO secrets VALUES ('acme', 'master.pem', $1, '', 1, 0)`, []byte("private")))
	return s
}

// serveFrom leaves the signs of a running master, until stop is called.
func serveFrom(t *testing.T, s *Store) (stop func()) {
	if s.Shared() {
		must(s.db.Exec(`INSERT INTO nodes VALUES ('id', 'old', '', '', 1, $1)`, micros(time.Now().Add(time.Hour))))
		return func() { must(s.db.Exec(`UPDATE nodes SET seen = $1`, micros(time.Now().Add(-2*nodeTimeout)))) }
	}
	lock := flock.New(filepath.Join(filepath.Dir(s.file), LockFile))
	check(t, lock.Lock())
	return func() { check(t, lock.Unlock()) }
}

func formatOf(t *testing.T, s *Store) int {
	return int(must(s.newStatements(s.db).schema(t.Context())))
}

func TestNothingMigratesUnderAnEarlierMaster(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		old := released(t, address)
		stop := serveFrom(t, old)
		_, err := Open(t.Context(), address, zap.NewNop())
		wantError(t, err, "stop it first")
		want(t, "the format after a refusal", formatOf(t, old), releasedFormat)

		stop()
		want(t, "the format once it has stopped", formatOf(t, open(t, address)), len(migrationFiles))
		if !old.Shared() {
			defer serveFrom(t, old)()
		}
		open(t, address) // beside a master of this release
	})
}

func TestInspectLeavesAnEarlierFormatAlone(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		old, ctx := released(t, address), t.Context()
		stop := serveFrom(t, old)
		s := must(Inspect(ctx, address, zap.NewNop()))
		acme := s.Tenant("acme")
		want(t, "the minions", idsOf(t, acme), []string{"web"})
		want(t, "the secret", string(must(acme.Secret(ctx, "master.pem")).Value), "private")
		wantError(t, acme.Update(ctx, func(tx *Tx) error { return tx.Audit(Record{Action: "tree.allow-empty"}) }), "start this one")
		wantError(t, acme.Update(ctx, func(tx *Tx) error { return tx.PutSecret("ca.pem", []byte("new")) }), "start this one")

		var file bytes.Buffer
		must(s.Backup(ctx, &file, BackupOptions{}))
		restored := open(t, filepath.Join(t.TempDir(), "strait.db"))
		must(restored.Restore(ctx, &file, RestoreOptions{}))
		want(t, "the restored minions", idsOf(t, restored.Tenant("acme")), []string{"web"})

		check(t, s.Close())
		if _, err := os.Stat(s.file); err == nil {
			t.Error("the copy is left")
		}
		want(t, "the format", formatOf(t, old), releasedFormat)

		stop()
		want(t, "records of the backup", len(must(open(t, address).Tenant("acme").Audit(ctx, AuditFilter{Action: "backup", Limit: 9}))), 1)
		s = must(Inspect(ctx, address, zap.NewNop()))
		want(t, "a copy of the present format", s.original != nil, false)
		check(t, s.Close())
	})
}
