package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// pageSize is how many rows are read at once where there may be any number. No connection is held between pages.
const pageSize = 256

// maxQueries is how many reads may have or wait for a connection; the rest wait in order before that. database/sql gives a
// free connection to a waiter at random, so a crowd there could keep the feed from the log until no tenant is served.
const maxQueries = 16

var errSpoilt = errors.New("an earlier statement has failed")

// A querier is a pool, a connection or a transaction.
type querier interface {
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// statements prepares each query once.
type statements struct {
	store    *Store
	on       querier
	postgres bool
	timeout  time.Duration // for each statement; zero is no limit
	prepared sync.Map      // of query to *sql.Stmt
	turns    chan struct{} // of maxQueries; nil where queries need none

	// fault is the first error on a writer's connection. It may have ended the transaction, whatever the caller made
	// of it, and SQLite would then commit each further statement by itself. So none runs until the rollback.
	fault error
}

func (s *Store) newStatements(on querier) *statements {
	if s.Shared() {
		return &statements{store: s, on: on, postgres: true, timeout: statementTimeout}
	}
	return &statements{store: s, on: on}
}

// A runnable is a statement that lacks only its arguments.
type runnable interface {
	ExecContext(ctx context.Context, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, args ...any) (*sql.Rows, error)
}

func (s *statements) get(ctx context.Context, query string) (runnable, error) {
	if s.fault != nil {
		return nil, errSpoilt
	}
	if s.postgres {
		return directQuery{s.on, query}, nil
	}
	if stmt, ok := s.prepared.Load(query); ok {
		return stmt.(*sql.Stmt), nil
	}
	stmt, err := s.on.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	if first, raced := s.prepared.LoadOrStore(query, stmt); raced {
		return first.(*sql.Stmt), stmt.Close()
	}
	return stmt, nil
}

func (s *statements) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, s.timeout)
}

// failed notes an error that comes from the database, and not from what was asked of it.
func (s *statements) failed(err error) error {
	err = s.store.noteFailure(err)
	if _, writing := s.on.(*sql.Conn); writing && s.fault == nil {
		s.fault = err
	}
	return err
}

// portable returns arguments that both databases take, and take alike.
func portable(args []any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			args[i] = text(arg)
		case bool:
			args[i] = flag(arg)
		}
	}
	return args
}

// exec runs a statement and returns how many rows it changed.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	stmt, err := s.get(ctx, query)
	if err != nil {
		return 0, s.failed(err)
	}
	result, err := stmt.ExecContext(ctx, portable(args)...)
	if err != nil {
		return 0, s.failed(err)
	}
	return result.RowsAffected()
}

// A batch is statements that do not need each other's answers.
type batch []statement

type statement struct {
	query string
	args  []any
}

func (b *batch) add(query string, args ...any) { *b = append(*b, statement{query, args}) }

// execAll runs a batch on a writer's connection, in one round trip.
func (s *statements) execAll(ctx context.Context, b batch) (err error) {
	if s.postgres {
		return s.pipeline(ctx, b)
	}
	for i := 0; i < len(b) && err == nil; i++ {
		_, err = s.exec(ctx, b[i].query, b[i].args...)
	}
	return err
}

// all runs a query and returns its rows. The columns go to the pointers that fields returns for each.
func all[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) ([]T, error) {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	if s.turns != nil {
		select {
		case s.turns <- struct{}{}:
			defer func() { <-s.turns }()
		case <-ctx.Done():
			return nil, s.failed(ctx.Err())
		}
	}
	stmt, err := s.get(ctx, query)
	if err != nil {
		return nil, s.failed(err)
	}
	rows, err := stmt.QueryContext(ctx, portable(args)...)
	if err != nil {
		return nil, s.failed(err)
	}
	defer rows.Close()
	var list []T
	for rows.Next() {
		list = append(list, *new(T))
		if err := rows.Scan(fields(&list[len(list)-1])...); err != nil {
			return nil, s.failed(err)
		}
	}
	if err := rows.Err(); err != nil {
		return nil, s.failed(err)
	}
	return list, nil
}

// one is all for a query that has one row, or else ErrNotFound.
func one[T any](ctx context.Context, s *statements, fields func(*T) []any, query string, args ...any) (T, error) {
	list, err := all(ctx, s, fields, query, args...)
	if len(list) == 0 {
		var none T
		if err == nil {
			err = ErrNotFound
		}
		return none, err
	}
	return list[0], nil
}

// column is the fields of a row that has one.
func column[T any](v *T) []any { return []any{v} }

// optional turns ErrNotFound into the zero value.
func optional[T any](v T, err error) (T, error) {
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return v, err
}

// paged yields the rows of page after page, until one is empty. The first is asked for after the zero row.
func paged[T any](page func(after T) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var last T
		for {
			rows, err := page(last)
			if err != nil {
				yield(last, err)
				return
			}
			if len(rows) == 0 {
				return
			}
			for _, last = range rows {
				if !yield(last, nil) {
					return
				}
			}
		}
	}
}

// A statement about many minions takes them in chunks of these sizes, so that few statements need preparing.
var chunkSizes = []int{64, 8, 1}

// chunks cuts ids into chunks, and yields each as arguments that follow fixed, with its placeholders put in format
// and joined by commas.
func chunks(format string, ids []string, fixed ...any) iter.Seq2[string, []any] {
	return func(yield func(string, []any) bool) {
		for _, size := range chunkSizes {
			if len(ids) < size {
				continue
			}
			places := make([]string, size)
			for i := range places {
				places[i] = fmt.Sprintf(format, len(fixed)+i+1)
			}
			for list := strings.Join(places, ", "); len(ids) >= size; ids = ids[size:] {
				if !yield(list, append(slices.Clip(fixed), value.List(ids[:size])...)) {
					return
				}
			}
		}
	}
}

// givenRows returns what follows FROM to read an argument from asJSON. The columns are value ->> 0, value ->> 1 and so on.
func (s *statements) givenRows(placeholder string) string {
	if s.postgres {
		return `jsonb_array_elements(` + placeholder + `::text::jsonb) AS given (value)`
	}
	return `json_each(` + placeholder + `) AS given`
}

// asJSON takes strings and numbers, and lists of them, for which it cannot fail.
func asJSON(v any) string {
	encoded, _ := json.Marshal(v)
	return string(encoded)
}

// micros is how a time is stored. The zero time is 0.
func micros(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMicro()
}

// timeIn scans a column of micros.
type timeIn struct{ to *time.Time }

func (in timeIn) Scan(column any) error {
	if n, _ := column.(int64); n != 0 {
		*in.to = time.UnixMicro(n).UTC()
	}
	return nil
}

// mapIn scans a column of msgpack. NULL leaves the map nil.
type mapIn struct{ to **value.Map }

func (in mapIn) Scan(column any) (err error) {
	if packed, _ := column.([]byte); len(packed) > 0 {
		*in.to, err = wire.UnmarshalMap(packed)
	}
	return err
}

// blob keeps an empty value from being stored as NULL.
func blob(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}

// text makes any string fit to store. PostgreSQL takes neither NUL nor what is not UTF-8.
func text(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\ufffd"), "\x00", "\ufffd")
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
