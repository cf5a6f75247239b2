//go:build e2e

package store

import (
	"bytes"
	"errors"
	"sync"
	"testing"
	"time"

	"strait/internal/lab"
)

// holdLock keeps a node in an update, after it has made a change, until release is called.
func holdLock(t *testing.T, tenant *Tenant, do func(*Tx) error) (release func()) {
	entered, leave, left := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		left <- tenant.Update(t.Context(), func(tx *Tx) error {
			_, err := tx.sql.exec(tx.ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`)
			err = errors.Join(err, do(tx))
			close(entered)
			<-leave
			return err
		})
	}()
	<-entered
	release = sync.OnceFunc(func() { close(leave); check(t, <-left) })
	t.Cleanup(release)
	return release
}

func awaitWaitersForLock(t *testing.T, s *Store, n int) {
	lab.Eventually(t, "transactions to wait for the lock", func() bool {
		return must(one(t.Context(), s.pool, column[int], `SELECT COUNT(*) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event_type = 'Lock' AND query LIKE 'UPDATE clock%'`)) == n
	})
}

func partitionsOf(t *testing.T, s *Store) []string {
	return must(all(t.Context(), s.pool, column[string], listPartitions))
}

func TestClaimsAndPresenceDoNotWaitForTheLock(t *testing.T) {
	t.Parallel()
	address, ctx := server.NewDatabase(t), t.Context()
	a, b := open(t, address), open(t, address)
	acme := ensured(t, b, "acme")
	change(t, acme, accept("web"))
	change(t, acme, accept("db"))
	serial, heard, now := addJob(t, acme, "web"), follow(t, a), time.Now()
	release := holdLock(t, a.Tenant("acme"), func(tx *Tx) error { return tx.DeleteMinion("db") })

	want(t, "the claim", must(acme.Move(ctx, serial, []string{"web"}, Offline, Sent)), []Target{{"web", Offline, false}})
	check(t, acme.PutPresence(ctx, []Presence{{"web", "b", true, "192.0.2.1"}}))
	check(t, acme.PutAddresses(ctx, map[string]string{"web": "192.0.2.1", "db": "192.0.2.2"}))
	check(t, acme.PutLastSeen(ctx, map[string]time.Time{"web": now, "db": now}))
	check(t, acme.TellNodes(ctx, MinionWanted, "web"))
	check(t, b.Leave(ctx, "b"))
	heard.await(t, 3)
	release()
	want(t, "the minions that were seen", must(all(ctx, b.pool, column[string], `SELECT minion FROM last_seen`)), []string{"web"})
}

func TestAnUpdateWithNobodyToMoveDoesNotWaitForASender(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, server.NewDatabase(t)), t.Context()
	acme := ensured(t, s, "acme")
	serial := addJob(t, acme, "web", "db")
	must(acme.Move(ctx, serial, []string{"web"}, Offline, Sent))
	lose := func(minion string) (moved []string) {
		change(t, acme, func(tx *Tx) (err error) {
			moved, err = tx.Move(serial, []string{minion}, Offline, Lost)
			return err
		})
		return moved
	}
	sender := must(s.db.BeginTx(ctx, nil))
	must(sender.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; SELECT FROM jobs FOR UPDATE`))
	want(t, "those moved that had been sent the job, or were no target", len(lose("web"))+len(lose("other")), 0)
	check(t, sender.Rollback())
	want(t, "those moved that were offline", lose("db"), []string{"db"})
}

func TestTargetsAndReturnsAreWrittenBeforeTheLockIsTaken(t *testing.T) {
	t.Parallel()
	address, ctx := server.NewDatabase(t), t.Context()
	a, b, c := open(t, address), open(t, address), open(t, address)
	serial := addJob(t, ensured(t, a, "acme"), "web", "db")
	release := holdLock(t, a.Tenant("acme"), accept("web"))
	var wg sync.WaitGroup
	wg.Go(func() { must(b.Tenant("acme").PutResult(ctx, serial, "web", packed(true), false)) })
	wg.Go(func() { must(c.Tenant("acme").PutResult(ctx, serial, "db", packed(true), false)) })
	wg.Go(func() { addLargeJob(t, b.Tenant("acme")) })
	awaitWaitersForLock(t, a, 3)
	writers := func(table string) int {
		return must(one(ctx, a.pool, column[int], `SELECT COUNT(*) FROM pg_locks WHERE relation = $1::text::regclass AND mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, table))
	}
	want(t, "the writers of returns and of targets", []int{writers("returns"), writers("target_pages")}, []int{2, 1})
	release()
	wg.Wait()
	wantCounts(t, a.Tenant("acme"), serial, []Target{{State: Returned}, {State: Returned}})
}

func TestANodeThatDiesBetweenTargetsAndJobLeavesNothing(t *testing.T) {
	t.Parallel()
	address := server.NewDatabase(t)
	a, dying := open(t, address), open(t, address)
	release, failed := holdLock(t, ensured(t, a, "acme"), accept("web")), make(chan error)
	go func() { failed <- second(tryLargeJob(t, dying.Tenant("acme"), numbered(largeJob), accept("db"))) }()
	awaitWaitersForLock(t, a, 1)
	dying.sockets.closeAll()
	wantError(t, <-failed, "database")
	release()
	change(t, a.Tenant("acme"), accept("after"))
	want(t, "pages, jobs and partitions", []int{countRows(t, a, "target_pages"), countRows(t, a, "jobs"), len(partitionsOf(t, a))}, []int{0, 0, 0})
}

func TestAReturnOnItsWayFollowsARemovalOrASealing(t *testing.T) {
	t.Parallel()
	address, ctx := server.NewDatabase(t), t.Context()
	a, b := open(t, address), open(t, address)
	overtake := func(tenant string, do func(*Tx) error) (stored bool) {
		serial := addJob(t, ensured(t, a, tenant), "web")
		release, done := holdLock(t, a.Tenant(tenant), do), make(chan bool)
		go func() { done <- must(b.Tenant(tenant).PutResult(ctx, serial, "web", packed(true), false)) }()
		awaitWaitersForLock(t, a, 1)
		release()
		return <-done
	}
	want(t, "a removed tenant's return being stored", overtake("globex", (*Tx).Erase), false)
	want(t, "returns", countRows(t, a, "returns"), 0)

	b.keys.path = keyFileOf(t, keyA)
	want(t, "the return's being stored", overtake("acme", func(tx *Tx) error {
		return errors.Join(tx.run(`UPDATE sealing SET key_id = $1`, Key(keyA).ID()), tx.newKeyEpoch())
	}), true)
	want(t, "its being sealed", isSealed(must(one(ctx, a.pool, column[[]byte], `SELECT result FROM returns`))), true)
}

func TestAPartitionGoesWithItsJobAlone(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, server.NewDatabase(t)), t.Context()
	acme, globex := ensured(t, s, "acme"), ensured(t, s, "globex")
	change(t, globex, accept("m0001"))
	old, kept := addLargeJob(t, acme), addLargeJob(t, globex)
	must(acme.PutResult(ctx, old, "m0001", packed("old"), false))
	must(globex.PutResult(ctx, kept, "m0001", packed("kept"), false))
	want(t, "partitions, and returns outside them", []int{len(partitionsOf(t, s)), countRows(t, s, "ONLY returns")}, []int{2, 0})
	want(t, "a minion's bytes", must(globex.StoredFor(ctx, "m0001")), int64(len(packed("kept"))))

	reader := must(s.db.BeginTx(ctx, nil)) // as a backup does
	must(reader.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; LOCK returns IN ACCESS SHARE MODE`))
	check(t, errors.Join(acme.PruneJobs(ctx, time.Now()), s.DropPartitions(ctx)))
	want(t, "partitions while they are read", len(partitionsOf(t, s)), 2)
	check(t, errors.Join(reader.Rollback(), s.DropPartitions(ctx)))
	want(t, "partitions and pages", []int{len(partitionsOf(t, s)), countRows(t, s, "target_pages")}, []int{1, largeJob / pageTargets})
	want(t, "stored bytes", must(acme.StoredBytes(ctx)), 0)
	want(t, "a late return's being stored", must(acme.PutResult(ctx, old, "m0002", packed(true), false)), false)
	want(t, "the other tenant's return", must(globex.Result(ctx, kept, "m0001")).Text("return"), "kept")

	change(t, globex, (*Tx).Erase)
	want(t, "returns after a removal", countRows(t, s, "returns"), 0)
	check(t, s.DropPartitions(ctx))
	want(t, "partitions after a removal", len(partitionsOf(t, s)), 0)
}

func TestAJobDoesWithoutAPartitionSoonerThanWait(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, server.NewDatabase(t)), t.Context()
	acme, vacuum := ensured(t, s, "acme"), must(s.db.BeginTx(ctx, nil))
	must(vacuum.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0; LOCK ONLY returns IN SHARE UPDATE EXCLUSIVE MODE`))
	must(acme.PutResult(ctx, addLargeJob(t, acme), "m0001", packed(true), false))
	check(t, vacuum.Rollback())
	want(t, "partitions, and returns outside them", []int{len(partitionsOf(t, s)), countRows(t, s, "ONLY returns")}, []int{0, 1})
}

func TestAPartitionIsSealedBackedUpAndRestored(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, server.NewDatabase(t)), t.Context()
	acme := ensured(t, s, "acme")
	change(t, acme, func(tx *Tx) error { return tx.PutSecret("master.pem", []byte("private")) })
	serial := addLargeJob(t, acme)
	must(acme.PutResult(ctx, serial, "m0001", packed("secret"), false))
	check(t, s.UseKeyFile(ctx, keyFileOf(t, keyA)))
	check(t, s.Seal(ctx, Key(keyA).ID()))
	check(t, s.FinishSealing(ctx))
	want(t, "its being sealed", isSealed(must(one(ctx, s.pool, column[[]byte], `SELECT result FROM `+partitionsOf(t, s)[0]))), true)

	var file bytes.Buffer
	must(s.Backup(ctx, &file, BackupOptions{Plain: true}))
	for _, into := range []*Store{s, open(t, databases["sqlite"](t))} {
		check(t, restoreFrom(t, into, file.Bytes(), RestoreOptions{Replace: true}))
		check(t, into.DropPartitions(ctx))
		want(t, "the restored return", must(into.Tenant("acme").Result(ctx, serial, "m0001")).Text("return"), "secret")
		want(t, "the restored targets", must(into.Tenant("acme").TargetList(ctx, serial)), numbered(largeJob))
	}
	want(t, "partitions", len(partitionsOf(t, s)), 0)
}

func TestAHintThatCommitsLateIsNotSkipped(t *testing.T) {
	t.Parallel()
	s, ctx := open(t, server.NewDatabase(t)), t.Context()
	acme, reader := s.Tenant("acme"), must(newHintReader(ctx, s.pool))
	read := func() (minions []string) {
		for _, c := range must(reader.read(ctx)) {
			minions = append(minions, c.Minion)
		}
		return minions
	}
	release := holdLock(t, acme, func(tx *Tx) error { return tx.hint(MinionHeard, []string{"slow"}, []string{""}) })
	check(t, acme.TellNodes(ctx, MinionHeard, "quick"))
	want(t, "the first hints", read(), []string{"quick"})
	release()
	want(t, "the next", read(), []string{"slow"})
	want(t, "and then", read(), nil)
	check(t, s.PruneChanges(ctx, time.Now().Add(2*keepHints)))
	want(t, "hints once they are old", countRows(t, s, "hints"), 0)
}
