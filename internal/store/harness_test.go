package store

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/value"
	"strait/internal/wire"
)

// databases make an empty database and return its address. The tag e2e adds PostgreSQL.
var databases = map[string]func(*testing.T) string{
	"sqlite": func(t *testing.T) string { return filepath.Join(t.TempDir(), "strait.db") },
}

func onEach(t *testing.T, test func(t *testing.T, address string)) {
	for name, create := range databases {
		t.Run(name, func(t *testing.T) { test(t, create(t)) })
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want one with %q", err, text)
	}
}

func open(t testing.TB, address string) *Store {
	t.Helper()
	s, err := Open(t.Context(), address, zap.NewNop())
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func ensured(t testing.TB, s *Store, name string) *Tenant {
	t.Helper()
	check(t, s.Tenant(name).Ensure(t.Context()))
	return s.Tenant(name)
}

func change(t testing.TB, tenant *Tenant, do func(*Tx) error) {
	t.Helper()
	check(t, tenant.Update(t.Context(), do))
}

func accept(id string) func(*Tx) error {
	return func(tx *Tx) error { return tx.PutMinion(id, Accepted, "key of "+id) }
}

func collect[T any](rows iter.Seq2[T, error]) (list []T) {
	for row, err := range rows {
		list = append(list, must(row, err))
	}
	return list
}

func idsOf(t *testing.T, tenant *Tenant) (ids []string) {
	for _, m := range collect(tenant.Minions(t.Context())) {
		ids = append(ids, m.ID)
	}
	return ids
}

func numbered(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("m%04d", i))
	}
	return ids
}

func addJob(t testing.TB, tenant *Tenant, minions ...string) (serial int64) {
	t.Helper()
	job := Job{Load: value.MapOf("fun", "test.ping"), HoldUntil: time.Now().Add(time.Hour)}
	change(t, tenant, func(tx *Tx) (err error) {
		serial, err = tx.AddJob(job, minions, time.Now())
		return err
	})
	return serial
}

func packed(v any) wire.Packed { return wire.Marshal(value.MapOf("return", v)) }

// together runs steps so that their updates and returns of acme all wait for the writers at once, in order, and returns their errors.
func together(t *testing.T, s *Store, steps ...func() error) []error {
	entered, release := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	hold := sync.OnceFunc(func() { close(entered); <-release })
	wg.Go(func() { _ = s.Tenant("gate").Update(t.Context(), func(*Tx) error { hold(); return nil }) })
	<-entered
	// This return fills a group, which then waits for the lock.
	wg.Go(func() { _, _ = s.Tenant("gate").PutResult(t.Context(), 1, "gate", make([]byte, maxBatchBytes), false) })
	lab.Eventually(t, "the writer of returns to wait", func() bool {
		s.returns.mu.Lock()
		defer s.returns.mu.Unlock()
		return s.returns.lastTenant == "gate" && s.returns.waiting.Len("gate") == 0
	})
	errs := make([]error, len(steps))
	for i, step := range steps {
		wg.Go(func() { errs[i] = step() })
		lab.Eventually(t, "an update to wait", func() bool {
			s.writer.mu.Lock()
			defer s.writer.mu.Unlock()
			s.returns.mu.Lock()
			defer s.returns.mu.Unlock()
			return s.writer.waiting.Len("acme")+s.returns.waiting.Len("acme") == i+1
		})
	}
	close(release)
	wg.Wait()
	return errs
}

// A follower keeps what the feed tells it.
type follower struct {
	mu    sync.Mutex
	heard []Change
}

func (f *follower) apply(_ context.Context, changes []Change) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range changes {
		f.heard = slices.AppendSeq(f.heard, c.Each())
	}
	return nil
}

func (f *follower) changes() []Change {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.heard)
}

func (f *follower) await(t *testing.T, n int) []Change {
	t.Helper()
	lab.Eventually(t, fmt.Sprint(n, " changes"), func() bool { return len(f.changes()) >= n })
	return f.changes()
}

func follow(t *testing.T, s *Store) *follower {
	f := &follower{}
	check(t, s.Follow(t.Context(), f.apply))
	return f
}

func keyFileOf(t *testing.T, keys ...string) string {
	return filepath.Join(lab.WriteTree(t, t.TempDir(), map[string]string{"key": strings.Join(keys, "\n")}), "key")
}

var keyA, keyB = strings.Repeat("a", 64), strings.Repeat("b", 64)

// fill gives a tenant rows in every table, the same ids whichever tenant it is.
func fill(t testing.TB, s *Store, name string) (serial int64) {
	t.Helper()
	tenant, grains := ensured(t, s, name), value.MapOf("of", name)
	serial = addJob(t, tenant, "web", "db")
	must(tenant.EnsureTrees(t.Context()))
	for _, step := range []func(*Tx) error{
		accept("web"),
		func(tx *Tx) error { return tx.PutSecret("master.pem", []byte("private to "+name)) },
		func(tx *Tx) error { return tx.PutDeniedKey("web", "denied by "+name) },
		func(tx *Tx) error { return tx.PutGrains(Grains{Minion: "web", Claimed: wire.Marshal(grains)}) },
		func(tx *Tx) error { return tx.PutGrants("web", "operator", GrantRow{Grains: grains}) },
		func(tx *Tx) error { return tx.VoidSignedGrains("web") },
		func(tx *Tx) error { return tx.PutOwnSettings("of = '" + name + "'") },
		func(tx *Tx) error { return tx.PutMine("web", "ips", wire.Marshal(name)) },
		func(tx *Tx) error { return tx.PutHighstate(Highstate{Minion: "web", Failures: wire.Marshal(name)}) },
		func(tx *Tx) error {
			return tx.run(`INSERT INTO batches VALUES ($1, $2, $3, '', '', 1, '', NULL)`, name, serial, wire.Marshal(grains))
		},
		func(tx *Tx) error { return tx.PutBlob("motd", []byte(name), time.Now()) },
		func(tx *Tx) error { return second(tx.AddPush([]byte(name))) },
		func(tx *Tx) error { return tx.PutStep(serial, 1, grains) },
		func(tx *Tx) error { return tx.Audit(Record{Actor: name, Action: "key.accept"}) },
		func(tx *Tx) error {
			return tx.AddToken(Token{Hash: "h", Grains: grains, UsesLeft: 1, Expires: time.Now().Add(time.Hour)})
		},
	} {
		change(t, tenant, step)
	}
	must(tenant.PutResult(t.Context(), serial, "web", packed(name), false))

	// Any other table gets a row that is made up from its columns, so that one added later is covered too.
	for _, table := range must(s.pool.tables(t.Context())) {
		if len(rowsOf(t, s, table, name)) > 0 {
			continue
		}
		var args []any
		var places []string
		for i, kind := range columnTypes(t, s, table) {
			arg := map[string]any{"TEXT": name, "BYTEA": []byte(name)}[kind]
			if arg == nil {
				arg = 1
			}
			args, places = append(args, arg), append(places, fmt.Sprint("$", i+1))
		}
		change(t, tenant, func(tx *Tx) error {
			return tx.run(fmt.Sprintf("INSERT INTO %s VALUES (%s)", table.name, strings.Join(places, ", ")), args...)
		})
	}
	return serial
}

func columnTypes(t testing.TB, s *Store, table table) (kinds []string) {
	rows := must(s.db.QueryContext(t.Context(), "SELECT "+quoted(table.columns)+" FROM "+table.name))
	defer rows.Close()
	for _, column := range must(rows.ColumnTypes()) {
		kinds = append(kinds, column.DatabaseTypeName())
	}
	check(t, rows.Err())
	return kinds
}

// rowsOf returns a tenant's rows in a table as text, sorted, without the given columns.
func rowsOf(t testing.TB, s *Store, table table, tenant string, but ...string) (texts []string) {
	columns := slices.DeleteFunc(slices.Clone(table.columns), func(c string) bool { return slices.Contains(but, c) })
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s = $1", quoted(columns), table.name, table.owner)
	for _, values := range must(all(t.Context(), s.pool, func(values *[]any) (fields []any) {
		*values = make([]any, len(columns))
		for i := range *values {
			fields = append(fields, &(*values)[i])
		}
		return fields
	}, query, tenant)) {
		texts = append(texts, fmt.Sprintf("%v", values))
	}
	slices.Sort(texts)
	return texts
}

func dump(t testing.TB, s *Store, tenant string, but ...string) map[string][]string {
	rows := map[string][]string{}
	for _, table := range must(s.pool.tables(t.Context())) {
		if texts := rowsOf(t, s, table, tenant, but...); len(texts) > 0 {
			rows[table.name] = texts
		}
	}
	return rows
}
