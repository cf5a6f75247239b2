package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	// maxConnections is how many a node keeps, beside the one that listens.
	maxConnections = 12
	// statementTimeout is how long the database may be silent before the connection is given up.
	statementTimeout = 15 * time.Second
	connectTimeout   = 5 * time.Second

	lockMigrations = `SELECT pg_advisory_xact_lock(x'737472616974'::bigint)` // "strait"
	notifyNodes    = `NOTIFY strait`
	listenToNodes  = `LISTEN strait`

	// prepareSession holds whatever the server's defaults are. A node that freezes inside a transaction has the clock
	// locked, so the server must end it, and sooner than the other nodes time out.
	//
	// Every query is written for an index. A table may grow by a million rows before its statistics do, and the planner
	// would scan all of it for each row that is looked up. A scan that cannot be avoided, as of the clock's one row, then
	// looks costly enough to compile, or to start workers for.
	prepareSession = `
		SET idle_in_transaction_session_timeout = '10s';
		SET enable_seqscan = off;
		SET jit = off;
		SET max_parallel_workers_per_gather = 0;
		SET default_transaction_isolation = 'read committed';
		SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`
)

// IsPostgres reports whether Open takes an address for the URL of a PostgreSQL database.
func IsPostgres(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

func parsePostgres(address string) (*pgx.ConnConfig, error) {
	cfg, err := pgx.ParseConfig(address)
	// The error is withheld, since it quotes the URL, and in one that is malformed nobody can tell which part is the
	// password. With a stray / or @ it may even parse, as a host or database whose name holds a piece of it.
	if err != nil || strings.Contains(cfg.Host+cfg.Database, "@") {
		return nil, errors.New("cannot read the URL, or a file that it names; its form is " +
			"postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with any of @ : / ? # % in the password percent-encoded")
	}
	cfg.ConnectTimeout = cmp.Or(cfg.ConnectTimeout, connectTimeout)
	if cfg.ValidateConnect == nil { // or pgx takes the first host that answers, though it be a standby with old rows
		cfg.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	cfg.RuntimeParams["application_name"] = cmp.Or(cfg.RuntimeParams["application_name"], "strait")
	// Unlike stdlib's hook of the same name, this one closes the connection if it fails.
	cfg.AfterConnect = func(ctx context.Context, conn *pgconn.PgConn) error { return conn.Exec(ctx, prepareSession).Close() }
	return cfg, nil
}

func postgresName(cfg *pgx.ConnConfig) string {
	return fmt.Sprintf("postgres://%s/%s", net.JoinHostPort(cfg.Host, strconv.Itoa(int(cfg.Port))), cfg.Database)
}

func openPostgres(cfg *pgx.ConnConfig) *sql.DB {
	db := stdlib.OpenDB(*cfg)
	db.SetMaxOpenConns(maxConnections)
	db.SetMaxIdleConns(maxConnections)
	return db
}

// A directQuery leaves preparing to pgx, which does it once on each connection. A sql.Stmt would keep the closed connections
// that it has run on in memory until it next runs, so that every restart of the database left some behind.
type directQuery struct {
	on   querier
	text string
}

func (q directQuery) ExecContext(ctx context.Context, args ...any) (sql.Result, error) {
	return q.on.ExecContext(ctx, q.text, args...)
}

func (q directQuery) QueryContext(ctx context.Context, args ...any) (*sql.Rows, error) {
	return q.on.QueryContext(ctx, q.text, args...)
}

var textType = regexp.MustCompile(`\bTEXT\b`)

// collateBytewise makes a migration's text sort as it does in SQLite and in Go, whatever the database's locale.
func collateBytewise(script string) string {
	return textType.ReplaceAllString(script, `TEXT COLLATE "C"`)
}

// pipeline sends a whole batch before it reads the first answer.
func (s *statements) pipeline(ctx context.Context, b batch) error {
	ctx, cancel := s.limit(ctx)
	defer cancel()
	var queued pgx.Batch
	for _, statement := range b {
		queued.Queue(statement.query, portable(statement.args)...)
	}
	err := s.on.(*sql.Conn).Raw(func(conn any) error {
		return conn.(*stdlib.Conn).Conn().SendBatch(ctx, &queued).Close() // which reads every answer, and returns the first error
	})
	if err != nil {
		return s.failed(err)
	}
	return nil
}

// listen wakes the feed whenever any node commits a change. It reports no failure, since the feed polls too.
func (s *Store) listen(ctx context.Context) {
	for ctx.Err() == nil {
		if conn, err := pgx.ConnectConfig(ctx, s.postgres); err == nil {
			for s.receiveNotifications(ctx, conn) == nil {
				wakeUp(s.feed.wake)
			}
			_ = conn.Close(ctx)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pollEvery):
		}
	}
}

// receiveNotifications passes on notifications for a while. Each call sends a query, which detects a dead connection.
func (s *Store) receiveNotifications(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, statementTimeout)
	defer cancel()
	if _, err := conn.Exec(ctx, listenToNodes); err != nil {
		return err
	}
	for {
		switch notification, err := conn.WaitForNotification(ctx); {
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return nil
		case err != nil:
			return err
		case notification.Payload == aboutHints:
			wakeUp(s.feed.hinted)
		default:
			wakeUp(s.feed.wake)
		}
	}
}
