// Package store keeps what a master must not lose: keys, minions, trust, jobs and their returns.
//
//	s, err := store.Open(ctx, filepath.Join(dataDir, "strait.db"), log)
//	acme := s.Tenant("acme")
//	err = acme.Update(ctx, func(tx *store.Tx) error { return tx.DeleteMinion("web01") })
//
// The database is SQLite for one node, or PostgreSQL for several, behind the same queries and migrations.
// Everything is reached through a [Tenant], which puts its name in every query. Writes commit in groups, and each
// leaves a [Change] in a log that every node follows, so that a node needs to keep nothing but caches.
// With a store key, whatever may be secret is sealed: datakey.go says how, and sealed.go what.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"go.uber.org/zap"
)

// ErrNotFound means that there is no such row.
var ErrNotFound = errors.New("not found")

// A Store is one database. It is safe for concurrent use.
type Store struct {
	db       *sql.DB
	postgres *pgx.ConnConfig // nil on SQLite
	sockets  sockets         // to PostgreSQL
	file     string          // SQLite's
	original *Store          // if this is a copy from Inspect; it is only connected
	log      *zap.Logger
	pool     *statements
	keys     keyring
	writer   *writer
	returns  *returnWriter
	asides   chan struct{} // of maxAside
	feed     *feed
	lists    targetLists

	writeFailure atomic.Pointer[writeFailure]
	readers      atomic.Pointer[func(Change) []string] // see QueueEvents

	ctx     context.Context // ends with Close
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open opens the PostgreSQL database at a URL, or opens or creates the SQLite database at a path, and brings its
// tables up to date. It refuses a change of format that a master of an earlier release, which serves from them, could
// not work with.
func Open(ctx context.Context, address string, log *zap.Logger) (*Store, error) {
	s, err := connect(ctx, address, log)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, s.migrate(ctx, len(migrationFiles), s.permitBesideNodes))
}

func connect(ctx context.Context, address string, log *zap.Logger) (s *Store, err error) {
	s = &Store{log: log}
	if !IsPostgres(address) {
		s.file = address
		s.freeSpaceToOpen()
		s.db, err = openSQLite(ctx, address)
		return s, err
	}
	if s.postgres, err = parsePostgres(address); err != nil {
		return nil, err
	}
	s.postgres.DialFunc = s.sockets.track(s.postgres.DialFunc)
	s.db = openPostgres(s.postgres)
	return s, nil
}

// start makes a connected store ready for use, or closes it if preparing its tables has failed.
func (s *Store) start(ctx context.Context, failure error) (*Store, error) {
	if failure != nil {
		name := s.file
		if s.Shared() {
			name = postgresName(s.postgres)
		}
		return nil, errors.Join(fmt.Errorf("%s: %w", name, failure), s.db.Close())
	}
	s.pool, s.feed, s.writer = s.newStatements(s.db), newFeed(s), newWriter(s)
	s.returns, s.asides = newReturnWriter(s), make(chan struct{}, maxAside)
	s.pool.turns = make(chan struct{}, maxQueries)
	s.ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(func() { s.writer.run(s.ctx) })
	s.workers.Go(func() { s.returns.run(s.ctx) })
	return s, nil
}

// Shared reports whether other nodes may be serving from the same database.
func (s *Store) Shared() bool { return s.postgres != nil }

// Close finishes the commit under way, fails the writes that wait, and closes the database.
func (s *Store) Close() error {
	s.stop()
	s.workers.Wait()
	return errors.Join(s.db.Close(), s.removeCopy())
}

// A Tenant is one tenant's part of the store.
type Tenant struct {
	View
	store *Store
}

// Tenant returns a handle on one tenant's rows. It does no I/O, and the tenant need not exist yet.
func (s *Store) Tenant(name string) *Tenant {
	return &Tenant{View: View{tenant: name, sql: s.pool, keys: &s.keys}, store: s}
}

// A View reads one tenant's rows, in a transaction or outside one.
type View struct {
	tenant string
	sql    *statements
	keys   *keyring
}

// Name returns the tenant's name.
func (v View) Name() string { return v.tenant }
