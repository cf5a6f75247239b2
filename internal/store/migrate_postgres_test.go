//go:build e2e

package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
)

// upgrade does what the first node of a release with one more migration does as it starts.
func upgrade(t *testing.T, address, script string) error {
	next := must(connect(t.Context(), address, zap.NewNop()))
	defer next.db.Close()
	return next.migrateTo(t.Context(), append(make([]string, len(migrationFiles)), script), next.permitBesideNodes)
}

func TestAMigrationThatOnlyAddsRunsBesideEarlierNodes(t *testing.T) {
	t.Parallel()
	address := server.NewDatabase(t)
	s := open(t, address)
	fill(t, s, "acme")
	must(s.Heartbeat(t.Context(), Node{ID: "a", Name: "a", Seen: time.Now().Add(time.Hour)}))
	var backup bytes.Buffer
	must(s.Backup(t.Context(), &backup, BackupOptions{}))

	script := `CREATE TABLE later (tenant TEXT NOT NULL);`
	for _, name := range must(all(t.Context(), s.pool, column[string], `SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()`)) {
		script += fmt.Sprintf(`ALTER TABLE %s ADD COLUMN later TEXT NOT NULL DEFAULT '';`, name)
	}
	reader := must(s.db.BeginTx(t.Context(), nil))
	must(reader.ExecContext(t.Context(), `LOCK TABLE minions IN ACCESS SHARE MODE`))
	upgraded := make(chan error, 1)
	go func() { upgraded <- upgrade(t, address, script) }()
	lab.Eventually(t, "the migration to wait for the reader", func() bool {
		return must(one(t.Context(), s.pool, column[bool], `SELECT EXISTS (SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'minions'::regclass)`))
	})
	change(t, s.Tenant("acme"), accept("meanwhile"))
	check(t, errors.Join(reader.Rollback(), <-upgraded))

	fill(t, s, "globex")
	restarted := open(t, address)
	fill(t, restarted, "initech")
	want(t, "the keys", idsOf(t, restarted.Tenant("acme")), []string{"meanwhile", "web"})
	change(t, s.Tenant("globex"), (*Tx).Erase)

	wantError(t, second(s.Backup(t.Context(), io.Discard, BackupOptions{})), "only a node of that release")
	wantError(t, second(s.Restore(t.Context(), &backup, RestoreOptions{Replace: true})), "only a node of that release")
}

func TestAnyOtherMigrationWaitsForEarlierNodesAndKeepsThemOut(t *testing.T) {
	t.Parallel()
	address := server.NewDatabase(t)
	s := open(t, address)
	script := fmt.Sprintf(`DROP TABLE mine; %s = %d;`, stopsEarlierNodes, len(migrationFiles)+1)
	must(s.Heartbeat(t.Context(), Node{ID: "a", Name: "a", Seen: time.Now().Add(time.Hour)}))
	wantError(t, upgrade(t, address, script), "stop it first")
	check(t, s.feed.catchUp(t.Context(), (&follower{}).apply))

	must(s.Heartbeat(t.Context(), Node{ID: "a", Name: "a", Seen: time.Now().Add(-2 * nodeTimeout)}))
	check(t, upgrade(t, address, script))
	wantError(t, second(Open(t.Context(), address, zap.NewNop())), "from a later release")
	s.feed.advance(0, time.Now().Add(-2*nodeTimeout)) // it was only frozen
	wantError(t, s.feed.catchUp(t.Context(), (&follower{}).apply), "from a later release")
}
