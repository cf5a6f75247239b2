package jobs

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
)

type answering struct {
	*Service
	id string
}

func (m answering) Send(p *Publish) {
	go func() {
		result := value.MapOf("jid", p.load.Text("jid"), "fun", "test.ping", "fun_args", []any{}, "return", true, "retcode", int64(0), "success", true)
		_, _ = m.Return(context.Background(), m.id, result, nil) // the benchmark counts the returns
	}()
}

// BenchmarkPing is the part of jobs and SQLite in a ping of 500 minions.
func BenchmarkPing(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	db, err := store.Open(b.Context(), filepath.Join(b.TempDir(), "strait.db"), zap.NewNop())
	check(err)
	defer db.Close()
	check(db.Tenant("acme").Ensure(b.Context()))
	s := New(b.Context(), db.Tenant("acme"), time.Time{}, zap.NewNop())
	check(db.Follow(b.Context(), func(_ context.Context, changes []store.Change) error {
		for _, change := range changes {
			for one := range change.Each() {
				s.Notice(one)
			}
		}
		return nil
	}))
	ids := make([]string, 500)
	for i := range ids {
		ids[i] = fmt.Sprintf("web%03d.example.com", i)
		s.Subscribe(ids[i], answering{s, ids[i]})
	}
	for b.Loop() {
		job, err := s.Start(b.Context(), Request{Load: value.MapOf("fun", "test.ping"), Minions: ids, Timeout: time.Minute})
		check(err)
		for outcome, err := range s.Collect(b.Context(), job) {
			if check(err); outcome.State != store.Returned {
				b.Fatalf("%s is %s", outcome.Minion, outcome.State)
			}
		}
	}
}
