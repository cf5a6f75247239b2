package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
	"strait/internal/value"
)

func clockOf(t *testing.T, s *Store) int64 {
	return must(one(t.Context(), s.pool, column[int64], `SELECT seq FROM clock`))
}

func TestReturnsCommitInGroups(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		acme, ids := ensured(t, s, "acme"), numbered(300)
		serial := addJob(t, acme, ids...)
		var stored atomic.Int64
		var steps []func() error
		for _, id := range append(ids, ids[0], "stranger") {
			steps = append(steps, func() error {
				ok, err := acme.PutResult(t.Context(), serial, id, packed(id), false)
				stored.Add(int64(flag(ok)))
				return err
			})
		}
		before := clockOf(t, s)
		check(t, errors.Join(together(t, s, steps...)...))
		want(t, "returns stored", stored.Load(), 300)
		if commits := clockOf(t, s) - before; commits > 150 {
			t.Errorf("300 returns took %d commits", commits)
		}
		for _, row := range must(readChanges(t.Context(), s.pool, before, pageSize)) {
			want(t, "the changes that a revocation would wait behind", len(row.changes()), 1)
		}
		for _, id := range ids {
			want(t, "the return", must(acme.Result(t.Context(), serial, id)).Text("return"), id)
		}
	})
}

func TestAnUpdateFailsAlone(t *testing.T) {
	refusal := errors.New("refused")
	broken := func(tx *Tx) error { return tx.run(`INSERT INTO minions (tenant) VALUES ($1)`, tx.tenant) }
	for name, fail := range map[string]func(*Tx) error{
		"before it writes":       func(*Tx) error { return refusal },
		"after it has written":   func(tx *Tx) error { return errors.Join(accept("bad")(tx), refusal) },
		"in the database":        func(tx *Tx) error { return errors.Join(accept("bad")(tx), broken(tx)) },
		"and swallows its error": func(tx *Tx) error { _, _ = accept("bad")(tx), broken(tx); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, func(t *testing.T, address string) {
				s := open(t, address)
				acme := ensured(t, s, "acme")
				serial, f := addJob(t, acme, "a"), follow(t, s)
				var stored bool
				errs := together(t, s,
					func() (err error) {
						stored, err = acme.PutResult(t.Context(), serial, "a", packed(1), false)
						return err
					},
					func() error { return acme.Update(t.Context(), accept("a")) },
					func() error { return acme.Update(t.Context(), fail) },
					func() error { return acme.Update(t.Context(), accept("b")) })
				if errs[0] != nil || errs[1] != nil || errs[2] == nil || errs[3] != nil || !stored {
					t.Errorf("the errors are %v, and the return's being stored is %v", errs, stored)
				}
				want(t, "the minions", idsOf(t, acme), []string{"a", "b"})
				want(t, "changes heard", len(f.await(t, 3)), 3)
			})
		})
	}
}

func TestAnUpdateThatIsGivenUpNeverRuns(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s := open(t, address)
		acme := s.Tenant("acme")
		ctx, cancel := context.WithCancel(t.Context())
		change(t, acme, func(*Tx) error { // the writer is busy for as long as the other waits
			time.AfterFunc(time.Millisecond, cancel)
			if err := acme.Update(ctx, accept("late")); !errors.Is(err, context.Canceled) {
				t.Errorf("the error is %v", err)
			}
			return nil
		})
		change(t, acme, accept("next"))
		want(t, "the minions", idsOf(t, acme), []string{"next"})
		check(t, s.Close())
		wantError(t, acme.Update(t.Context(), accept("closed")), "closed")
	})
}

func TestEveryNodeHearsChangesInOneOrder(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		a, b := open(t, address), open(t, address)
		heardA, heardB := follow(t, a), follow(t, b)
		var wg sync.WaitGroup
		for i, id := range numbered(60) {
			wg.Go(func() {
				if err := []*Store{a, b}[i%2].Tenant("acme").Update(t.Context(), accept(id)); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		change(t, a.Tenant("globex"), func(tx *Tx) error { tx.Announce("web", "a/tag", value.MapOf("n", int64(1))); return nil })
		changes := heardA.await(t, 61)
		want(t, "the other node's changes", fmt.Sprint(heardB.await(t, 61)), fmt.Sprint(changes))
		last := changes[60]
		want(t, "the event", fmt.Sprintln(last.Tenant, last.Kind == Event, last.Minion, last.Tag, last.Data.Int("n")), "globex true web a/tag 1\n")
	})
}

func TestAChangeIsOfferedAgainAfterAFailure(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, f, failed := open(t, address), &follower{}, false
		check(t, s.Follow(t.Context(), func(ctx context.Context, changes []Change) error {
			if !failed {
				failed = true
				wakeUp(s.feed.wake)
				return errors.New("not now")
			}
			return f.apply(ctx, changes)
		}))
		change(t, s.Tenant("acme"), accept("web"))
		want(t, "the change", f.await(t, 1)[0].Minion, "web")
	})
}

func TestMissedChangesStandForEverything(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, f := open(t, address), &follower{}
		acme, kinds := s.Tenant("acme"), func() (kinds []Kind) {
			f.heard = nil
			check(t, s.feed.catchUp(t.Context(), f.apply))
			for _, c := range f.heard {
				kinds = append(kinds, c.Kind)
			}
			return kinds
		}
		change(t, acme, accept("a"))
		check(t, s.PruneChanges(t.Context(), time.Now()))
		want(t, "while the change is young", kinds(), []Kind{MinionChanged})

		change(t, acme, accept("b"))
		check(t, s.PruneChanges(t.Context(), time.Now().Add(keepChanges+time.Minute)))
		change(t, acme, accept("c"))
		want(t, "after pruning", kinds(), []Kind{Everything, MinionChanged})

		s.feed.seq += 100 // as if the database had gone back
		want(t, "after going back", kinds(), []Kind{Everything})
		change(t, acme, accept("d"))
		want(t, "and then", kinds(), []Kind{MinionChanged})
	})
}

func TestANodeThatIsBehindSaysSo(t *testing.T) {
	s := open(t, databases["sqlite"](t))
	s.feed.followed = true
	s.feed.advance(0, time.Now().Add(-MaxLag-time.Second))
	if err := s.Fresh(); !errors.Is(err, ErrBehind) {
		t.Errorf("Fresh = %v", err)
	}
	s.feed.advance(0, time.Now().Add(time.Hour))
	check(t, s.Fresh())
}

func TestNodesMigrateOnce(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				s, err := Open(t.Context(), address, zap.NewNop())
				if err != nil || s.Close() != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		s, files := open(t, address), must(migrations.ReadDir("migrations"))
		want(t, "the format", must(s.pool.schema(t.Context())), int64(len(files)))
		for i, file := range files {
			if !strings.HasPrefix(file.Name(), fmt.Sprintf("%04d_", i+1)) {
				t.Errorf("migration %d is named %s", i+1, file.Name())
			}
		}

		must(s.db.ExecContext(t.Context(), `INSERT INTO migrations VALUES (999); UPDATE clock SET oldest_format = 999`))
		_, err := Open(t.Context(), address, zap.NewNop())
		wantError(t, err, "from a later release")
	})
}

func TestThePasswordIsInNoError(t *testing.T) {
	at := lab.FreeAddr(t)
	for _, url := range []string{
		"postgres://u:hunter2@" + at + "/db",
		"postgres://" + at + "/db?password=hunter2",
		"postgres://u:hunter2@" + at + "/db?sslmode=maybe",
		"postgres://u:hunter2%zz@" + at + "/db",
		"postgres://u:hunter2@" + at + "x/db",
	} {
		if _, err := Open(t.Context(), url, zap.NewNop()); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: the error is %v", url, err)
		}
	}
	// These could be read as naming another host, so they are only parsed.
	for _, password := range []string{"a@hunter2", "1/hunter2", "a#hunter2", "a?hunter2", "a@hunter2/b", "a@hunter2?b"} {
		cfg, err := parsePostgres("postgres://u:" + password + "@" + at + "/db")
		shown := fmt.Sprint(err)
		if err == nil {
			shown = postgresName(cfg) + cfg.User
		}
		if strings.Contains(shown, "hunter2") {
			t.Errorf("%s shows as %s", password, shown)
		}
	}
}
