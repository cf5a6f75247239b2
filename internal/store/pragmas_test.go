package store

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"strait/internal/lab"
)

func TestEverySQLiteConnectionIsDurable(t *testing.T) {
	s := open(t, databases["sqlite"](t))
	for range maxReaders + 1 {
		conn := must(s.db.Conn(t.Context()))
		defer conn.Close()
		for pragma, value := range map[string]string{"journal_mode": "wal", "synchronous": "2", "busy_timeout": "30000"} {
			want(t, pragma, must(one(t.Context(), s.newStatements(conn), column[string], "PRAGMA "+pragma)), value)
		}
	}
}

// SQLite may answer a full disk by ending the transaction, after which each statement would commit by itself.
func TestAnUpdateThatFillsSQLiteStoresNoneOfItsParts(t *testing.T) {
	acme := ensured(t, open(t, databases["sqlite"](t)), "acme")
	change(t, acme, func(tx *Tx) error { return tx.run(`PRAGMA max_page_count = 100`) })
	err := acme.Update(t.Context(), func(tx *Tx) error {
		return errors.Join(accept("before")(tx), tx.PutMinion("large", Accepted, strings.Repeat("k", 1<<20)), accept("after")(tx))
	})
	wantError(t, err, "full")
	change(t, acme, accept("later"))
	want(t, "the minions", idsOf(t, acme), []string{"later"})
}

// The second store stands for a command, such as restore, beside the server.
func TestSQLiteWaitsForAnotherWriter(t *testing.T) {
	address := databases["sqlite"](t)
	a, b := open(t, address).Tenant("acme"), open(t, address).Tenant("acme")
	waited := make(chan error, 1)
	change(t, a, func(tx *Tx) error {
		go func() { waited <- b.Update(t.Context(), accept("second")) }()
		time.Sleep(200 * time.Millisecond)
		want(t, "what a reader sees meanwhile", len(idsOf(t, b)), 0)
		return accept("first")(tx)
	})
	check(t, <-waited)
	want(t, "the minions", idsOf(t, a), []string{"first", "second"})
}

func TestSQLitesLogRestartsUnderReadersThatNeverPause(t *testing.T) {
	s := open(t, databases["sqlite"](t))
	acme := ensured(t, s, "acme")
	read := func() (end func() error) {
		tx := must(s.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true}))
		must(one(context.Background(), s.newStatements(tx), column[int64], `SELECT seq FROM clock`))
		return tx.Rollback
	}
	logPages := func() (pages int) {
		check(t, s.db.QueryRowContext(t.Context(), `PRAGMA wal_checkpoint(NOOP)`).Scan(new(int), &pages, new(int)))
		return pages
	}
	end := read()
	var reader sync.WaitGroup
	t.Cleanup(reader.Wait)
	reader.Go(func() {
		for t.Context().Err() == nil {
			time.Sleep(20 * time.Millisecond)
			next := read()
			_ = end()
			end = next
		}
		_ = end()
	})

	change(t, acme, func(tx *Tx) error { return tx.PutMinion("large", Accepted, strings.Repeat("k", 20<<20)) })
	lab.Eventually(t, "the log to start anew", func() bool {
		change(t, acme, accept("web"))
		return logPages() < maxLogPages
	})
}

// A command such as pki may make the database just as the server does.
func TestANewSQLiteFileIsWaitedFor(t *testing.T) {
	address := databases["sqlite"](t)
	other := must(sql.Open("sqlite", address+"?_txlock=immediate"))
	defer other.Close()
	making := must(other.BeginTx(t.Context(), nil))
	time.AfterFunc(200*time.Millisecond, func() { _ = making.Rollback() })
	change(t, open(t, address).Tenant("acme"), accept("web"))
}
