//go:build e2e

package store

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"strait/internal/lab"
)

var server *lab.Postgres

func TestMain(m *testing.M) {
	err := lab.Do(func(t lab.T) {
		server = lab.StartPostgres(t, "synchronous_commit=off", "default_transaction_isolation=serializable")
		databases["postgres"] = func(t *testing.T) string { return server.NewDatabase(t) }
		m.Run()
	})
	if err := errors.Join(err, goleak.Find()); err != nil {
		log.Fatal(err)
	}
}

// A cable carries connections to the server. It can go silent, and counts the round trips.
type cable struct {
	url     string
	silence sync.RWMutex
	trips   atomic.Int64
}

func newCable(t *testing.T) *cable {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	c := &cable{url: strings.Replace(server.NewDatabase(t), server.Addr, l.Addr().String(), 1)}
	var wg sync.WaitGroup
	t.Cleanup(func() { l.Close(); wg.Wait() })
	wg.Go(func() {
		for client, err := l.Accept(); err == nil; client, err = l.Accept() {
			db, answered := must(net.Dial("tcp", server.Addr)), &atomic.Bool{}
			carry := func(to, from net.Conn, note func()) {
				_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
					c.silence.RLock()
					defer c.silence.RUnlock()
					note()
					return to.Write(p)
				}), from)
				c.silence.RLock()
				defer c.silence.RUnlock()
				to.Close()
			}
			wg.Go(func() { carry(db, client, func() { c.trips.Add(int64(flag(answered.Swap(false)))) }) })
			wg.Go(func() { carry(client, db, func() { answered.Store(true) }) })
		}
	})
	return c
}

func TestAGroupOfReturnsTakesFewRoundTrips(t *testing.T) {
	c := newCable(t)
	s := open(t, c.url)
	acme, ids := ensured(t, s, "acme"), numbered(200)
	serial := addJob(t, acme, ids...)
	var steps []func() error
	for _, id := range ids {
		steps = append(steps, func() error { return second(acme.PutResult(t.Context(), serial, id, packed(true), false)) })
	}
	before := c.trips.Load()
	check(t, errors.Join(together(t, s, steps...)...))
	if trips := c.trips.Load() - before; trips > 50 {
		t.Errorf("200 returns took %d round trips", trips)
	} else {
		t.Log(trips, "round trips")
	}
}

func TestANotificationWakesTheFeed(t *testing.T) {
	address := server.NewDatabase(t)
	a, b := open(t, address), open(t, address)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { b.listen(ctx) }) // without the feed, which would poll
	lab.Eventually(t, "a notification", func() bool {
		change(t, a.Tenant("acme"), accept("web"))
		return len(b.feed.wake) > 0
	})
	want(t, "durability", must(one(ctx, a.pool, column[string], `SHOW synchronous_commit`)), "on")
}

func TestASilentDatabaseIsGivenUpAndFoundAgain(t *testing.T) {
	c := newCable(t)
	s := open(t, c.url)
	acme, f := ensured(t, s, "acme"), follow(t, s)
	serial := addJob(t, acme, "web")
	change(t, acme, func(tx *Tx) error { tx.sql.timeout = time.Second; return nil })

	c.silence.Lock()
	stored, err := acme.PutResult(t.Context(), serial, "web", packed(true), false)
	lab.Eventually(t, "the node to know that it is behind", func() bool { return errors.Is(s.Fresh(), ErrBehind) })
	c.silence.Unlock()
	if stored || err == nil {
		t.Errorf("a silent database took a return: %v, %v", stored, err)
	}

	lab.Eventually(t, "the node to recover", func() bool { return s.Fresh() == nil })
	want(t, "the return's being stored", must(acme.PutResult(t.Context(), serial, "web", packed(true), false)), true)
	want(t, "the change", f.await(t, 2)[1].Kind, ReturnAdded)
}

func TestAFrozenNodeDoesNotHoldTheOthers(t *testing.T) {
	address := server.NewDatabase(t)
	frozen, other := open(t, address), open(t, address)
	err := frozen.Tenant("acme").Update(t.Context(), func(tx *Tx) error {
		err := accept("frozen")(tx)
		lab.Eventually(t, "another node to write", func() bool { return other.Tenant("acme").Update(t.Context(), accept("other")) == nil })
		return err
	})
	if err == nil {
		t.Error("the frozen node's update went through")
	}
	change(t, frozen.Tenant("acme"), accept("thawed"))
	want(t, "the minions", idsOf(t, other.Tenant("acme")), []string{"other", "thawed"})
}

func TestWhatWasStoredOutlivesACrash(t *testing.T) {
	s := open(t, server.NewDatabase(t))
	acme := s.Tenant("acme")
	change(t, acme, accept("before"))
	server.Crash()
	if acme.Update(t.Context(), accept("during")) == nil {
		t.Error("a database that is away took an update")
	}
	server.Start()
	change(t, acme, accept("after"))
	lab.Eventually(t, "reads to work", func() bool { return second(acme.LastSerial(t.Context())) == nil })
	want(t, "the minions", idsOf(t, acme), []string{"after", "before"})
}

// A node that read from a standby would take old keys and trust for fresh.
func TestOfSeveralHostsTheOneThatTakesWritesIsUsed(t *testing.T) {
	standby := lab.StartPostgres(t)
	spare, address := must(url.Parse(standby.NewDatabase(t))), must(url.Parse(server.NewDatabase(t)))
	standby.Query(t, spare.String(), "CREATE DATABASE twin")
	standby.Query(t, spare.String(), "ALTER DATABASE twin SET default_transaction_read_only = on")
	server.Query(t, address.String(), "CREATE DATABASE twin")

	address.Host, address.Path = standby.Addr+","+server.Addr, "twin"
	change(t, open(t, address.String()).Tenant("acme"), accept("web"))
	address.Host = standby.Addr
	wantError(t, second(Open(t.Context(), address.String(), zap.NewNop())), "read only")
}

// A switchover may leave the old primary running, and its sessions open.
func TestASwitchoverIsFollowed(t *testing.T) {
	old, next := lab.StartPostgres(t), lab.StartPostgres(t)
	oldURL, nextURL := old.NewDatabase(t), next.NewDatabase(t)
	change(t, open(t, nextURL).Tenant("acme"), accept("replicated"))
	setReadOnly := func(p *lab.Postgres, url, setting string) {
		p.Query(t, url, "ALTER SYSTEM SET default_transaction_read_only = "+setting)
		p.Query(t, url, "SELECT pg_reload_conf()")
		lab.Eventually(t, "the setting", func() bool { return p.Query(t, url, "SHOW transaction_read_only") == setting })
	}
	setReadOnly(next, nextURL, "on")
	s := open(t, strings.Replace(oldURL, old.Addr, old.Addr+","+next.Addr, 1))
	follow(t, s)
	acme := s.Tenant("acme")
	change(t, acme, accept("left behind"))
	check(t, s.Health(t.Context()))

	setReadOnly(old, oldURL, "on")
	if acme.Update(t.Context(), accept("between")) == nil || s.Health(t.Context()) == nil {
		t.Error("a node without a primary took an update, or is healthy")
	}
	setReadOnly(next, nextURL, "off")
	change(t, acme, accept("after"))
	want(t, "the minions", idsOf(t, acme), []string{"after", "replicated"})
	lab.Eventually(t, "the node to be healthy", func() bool { return s.Health(t.Context()) == nil })
}

func TestAClosedConnectionIsFreed(t *testing.T) {
	s := open(t, server.NewDatabase(t))
	db := openPostgres(s.postgres)
	defer db.Close()
	db.SetMaxOpenConns(1)
	queries, conn := s.newStatements(db), must(db.Conn(t.Context()))
	var used weak.Pointer[pgx.Conn]
	check(t, conn.Raw(func(driver any) error { used = weak.Make(driver.(*stdlib.Conn).Conn()); return nil }))
	check(t, conn.Close())
	must(one(t.Context(), queries, column[int64], `SELECT seq FROM clock`))

	db.SetMaxIdleConns(0) // which closes it
	lab.Eventually(t, "the connection to be freed", func() bool { runtime.GC(); return used.Value() == nil })
	runtime.KeepAlive(queries)
}
