package store

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/value"
	"strait/internal/wire"
)

// oldJobs are two jobs as an earlier format has them: one of several pages, and a small one.
func oldJobs() map[int64][]Target {
	states := []JobState{Returned, Sent, Offline, Lost, Cancelled, Skipped, Returned}
	var large []Target
	for i, id := range append(numbered(2*pageTargets), "Ünï", "a b", "m") {
		large = append(large, Target{id, states[i%len(states)], i%len(states) == 0})
	}
	slices.SortFunc(large, func(a, b Target) int { return strings.Compare(a.Minion, b.Minion) })
	return map[int64][]Target{100: large, 200: {{"m0000", Returned, false}, {"web", Sent, false}}}
}

// storeOldJobs leaves a database of an earlier format, which has oldJobs.
func storeOldJobs(t *testing.T, address string, format int) *Store {
	s, ctx := must(connect(t.Context(), address, zap.NewNop())), t.Context()
	t.Cleanup(func() { check(t, s.db.Close()) })
	check(t, s.migrate(ctx, 4, nil))
	tx := must(s.db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, `INSERT INTO tenants (name, created) VALUES ('acme', 1)`))
	for serial, targets := range oldJobs() {
		must(tx.ExecContext(ctx, `INSERT INTO jobs VALUES ('acme', $1, $2, '', 1, NULL)`, serial, wire.Marshal(value.MapOf("fun", "test.ping"))))
		for _, target := range slices.Backward(targets) {
			var result any
			if target.State == Returned {
				result = []byte(packed(target.Minion))
			}
			must(tx.ExecContext(ctx, `INSERT INTO targets VALUES ('acme', $1, $2, $3, $4, $5)`, serial, target.Minion, string(target.State), flag(target.Failed), result))
		}
	}
	check(t, tx.Commit())
	check(t, s.migrate(ctx, format, s.checkUnserved))
	if format == 16 {
		must(s.db.ExecContext(ctx, `UPDATE targets SET listed = 1 WHERE serial = 200; UPDATE job_index SET listed = 1 WHERE serial = 200`))
	}
	return s
}

// oldBackup writes what a release of the database's format would.
func oldBackup(t *testing.T, s *Store, format int) []byte {
	var file bytes.Buffer
	ctx := t.Context()
	tx := must(s.db.BeginTx(ctx, nil))
	b := backup{tx: tx, snapshot: s.newStatements(tx), keys: &keyring{}, out: must(newArchiveWriter(&file)), owners: map[string]bool{}}
	check(t, b.out.write(value.MapOf("schema", format, "taken", 1, "tenant", "")))
	for _, table := range slices.DeleteFunc(must(b.snapshot.tables(ctx)), table.transient) {
		check(t, b.copyTable(ctx, table))
	}
	check(t, b.out.write(value.MapOf("rows", b.rows)))
	check(t, b.out.zip.Close())
	check(t, tx.Rollback())
	return file.Bytes()
}

func TestTargetsOfEarlierFormatsOpenWhole(t *testing.T) {
	for name, create := range databases {
		for _, format := range []int{4, 16} {
			t.Run(fmt.Sprint(name, "/", format), func(t *testing.T) {
				t.Parallel()
				address := create(t)
				file := oldBackup(t, storeOldJobs(t, address, format), format)
				wantOldJobs(t, open(t, address).Tenant("acme"))

				restored := open(t, create(t))
				must(restored.Restore(t.Context(), bytes.NewReader(file), RestoreOptions{}))
				wantOldJobs(t, restored.Tenant("acme"))
			})
		}
	}
}

func wantOldJobs(t *testing.T, acme *Tenant) {
	t.Helper()
	ctx := t.Context()
	for serial, targets := range oldJobs() {
		want(t, "the targets", collect(acme.Targets(ctx, serial)), targets)
		wantCounts(t, acme, serial, targets)
		want(t, "a return", must(acme.Result(ctx, serial, "m0000")).Text("return"), "m0000")
	}
	for minion, jobs := range map[string]int{"m0000": 2, "m0300": 1, "Ünï": 1, "web": 1, "m030": 0, "m0001/m0002": 0} {
		want(t, "the jobs of "+minion, len(collect(acme.FindJobs(ctx, JobFilter{Minion: minion}))), jobs)
	}
	want(t, "a late return", must(acme.PutResult(ctx, 100, "m0001", packed(true), false)), true)
	want(t, "a repeat", must(acme.PutResult(ctx, 100, "m0000", packed(true), false)), false)

	check(t, acme.PruneJobs(ctx, time.Now()))
	for _, table := range []string{"jobs", "job_index", "target_pages", "listed_targets", "returns"} {
		want(t, "what is left in "+table, countRows(t, acme.store, table), 0)
	}
}
