package store

import (
	"context"
	"time"
)

const (
	// maxLogPages is 16 MiB, four times what SQLite lets its write-ahead log reach when nobody is reading.
	maxLogPages = 4000
	// The log is measured this often, and less often while a long reader such as a backup holds it.
	measureLogEvery = 100 * time.Millisecond
	heldLogEvery    = 5 * time.Second
)

// restartLog keeps SQLite's write-ahead log small. SQLite starts it anew only at a moment when nobody is reading from
// it, and a busy master may have no such moment unless the writer briefly waits for one.
func (s *session) restartLog(ctx context.Context) {
	if s.store.Shared() || s.conn == nil || time.Now().Before(s.measureLogAt) {
		return
	}
	s.measureLogAt = time.Now().Add(measureLogEvery)
	var busy, pages, copied int
	err := s.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(NOOP)`).Scan(&busy, &pages, &copied)
	if err != nil || pages < maxLogPages {
		return
	}
	if _, err = s.conn.ExecContext(ctx, `PRAGMA busy_timeout = 100`); err == nil {
		err = s.conn.QueryRowContext(ctx, `PRAGMA wal_checkpoint(RESTART)`).Scan(&busy, &pages, &copied)
	}
	if err != nil || busy != 0 {
		s.measureLogAt = time.Now().Add(heldLogEvery)
	}
	if _, err := s.conn.ExecContext(ctx, `PRAGMA `+busyTimeout); err != nil {
		s.disconnect()
	}
}
