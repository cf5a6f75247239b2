package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/shirou/gopsutil/v4/disk"
)

// SQLite needs free space even to delete rows, since every change goes through its log. So a server stops taking jobs
// while there is still room for their returns, and keeps a reserve file that it gives up only to delete old rows.
// PostgreSQL's disk is out of a node's sight, and none of this applies to it.
const (
	// Each of these two is at most a smallDiskPart of the disk.
	minFreeBytes  = 512 << 20
	reserveBytes  = 64 << 20
	smallDiskPart = 8
	// openBytes is enough for the side files that SQLite makes when it opens a database.
	openBytes = 1 << 20

	// Unused pages go back to the disk once they are more than this, and half of the file. Until then new rows take them.
	minUnusedBytes = 16 << 20
	// shrinkPages is how many pages go back in one transaction.
	shrinkPages = 256
	// maxRewriteBytes bounds the content of a file that is rewritten, since writers wait meanwhile.
	maxRewriteBytes = 256 << 20
)

// ErrFull is wrapped by errors that are due to the database's disk.
var ErrFull = errors.New("the database's disk is full")

// space describes SQLite's file and its disk, in bytes.
type space struct {
	disk, free   int64
	file, unused int64
	shrinks      bool // the file was made with auto_vacuum
}

func (s space) minFree() int64 { return min(minFreeBytes, s.disk/smallDiskPart) }

func (s *Store) measureSpace(ctx context.Context) (space, error) {
	usage, err := disk.UsageWithContext(ctx, filepath.Dir(s.file))
	if err != nil {
		return space{}, err
	}
	measured, err := one(ctx, s.pool, func(s *space) []any { return []any{&s.file, &s.unused, &s.shrinks} }, `
		SELECT page_count * page_size, freelist_count * page_size, auto_vacuum > 0
		FROM pragma_page_count, pragma_freelist_count, pragma_page_size, pragma_auto_vacuum`)
	measured.disk, measured.free = int64(usage.Total), int64(usage.Free)
	return measured, err
}

// CheckSpace returns ErrFull if the disk is too full to start new work.
func (s *Store) CheckSpace(ctx context.Context) error {
	if s.Shared() {
		return nil
	}
	space, err := s.measureSpace(ctx)
	if left := space.free + space.unused; err == nil && left < space.minFree() {
		return fmt.Errorf("%w: %s are left, and jobs need %s; they start again when old ones expire, or space is freed",
			ErrFull, humanize.IBytes(uint64(left)), humanize.IBytes(uint64(space.minFree())))
	}
	return err
}

// keepSpace fills the reserve, and gives unused pages back to the disk.
func (s *Store) keepSpace(ctx context.Context) error {
	space, err := s.measureSpace(ctx)
	if err != nil {
		return err
	}
	if err := s.writer.withSession(ctx, func(*session) error { s.fillReserve(); return nil }); err != nil {
		return err
	}
	used := space.file - space.unused
	switch {
	case space.unused == 0, space.free >= space.minFree() && space.unused < max(used, min(minUnusedBytes, space.minFree())):
		return nil
	case space.shrinks:
		return s.shrinkFile(ctx)
	case used <= maxRewriteBytes && space.unused > used && space.free > 3*used:
		return s.writer.withSession(ctx, func(w *session) error { return w.rewriteFile(ctx) })
	}
	return nil
}

func (s *Store) shrinkFile(ctx context.Context) error {
	for unused := 1; unused > 0; {
		err := s.Tenant(Host).expire(ctx, func(tx *Tx) (err error) {
			// The pragma frees one page for each row that is read from it.
			if _, err = all(tx.ctx, tx.sql, func(*struct{}) []any { return nil }, fmt.Sprintf(`PRAGMA incremental_vacuum(%d)`, shrinkPages)); err == nil {
				unused, err = one(tx.ctx, tx.sql, column[int], `PRAGMA freelist_count`)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.writer.withSession(ctx, func(w *session) error { w.checkpoint(ctx, "TRUNCATE"); return nil })
}

// rewriteFile shrinks a file that was made without auto_vacuum, and turns that on.
func (s *session) rewriteFile(ctx context.Context) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	defer s.checkpoint(ctx, "TRUNCATE")
	_, err := s.conn.ExecContext(ctx, rewriteSQLite)
	return err
}

// expire is Update for a change that deletes old rows. It works on a full disk too.
func (t *Tenant) expire(ctx context.Context, change func(*Tx) error) error {
	s := t.store
	if err := t.Update(ctx, change); s.Shared() || !errors.Is(err, ErrFull) {
		return err
	}
	return s.writer.withSession(ctx, func(w *session) error {
		if err := os.Truncate(s.reservePath(), 0); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		defer s.fillReserve()
		w.checkpoint(ctx, "TRUNCATE")
		defer w.checkpoint(ctx, "TRUNCATE")
		return w.commitOne(context.WithoutCancel(ctx), &update{view: t.View, change: change})
	})
}

func (s *Store) reservePath() string { return s.file + "-reserve" }

// fillReserve takes as much of the reserve as the disk has room for. A failure leaves it smaller until the next call.
func (s *Store) fillReserve() {
	usage, err := disk.Usage(filepath.Dir(s.file))
	if err != nil {
		return
	}
	var held int64
	if info, err := os.Stat(s.reservePath()); err == nil {
		held = info.Size()
	}
	size := min(reserveBytes, int64(usage.Total)/smallDiskPart, held+int64(usage.Free)-openBytes)
	if size <= held {
		return
	}
	if file, err := os.OpenFile(s.reservePath(), os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_ = allocate(file, size)
		_ = file.Close()
	}
}

// freeSpaceToOpen lets a master start on a full disk, by giving up a little of the reserve.
func (s *Store) freeSpaceToOpen() {
	usage, errUsage := disk.Usage(filepath.Dir(s.file))
	info, errReserve := os.Stat(s.reservePath())
	if errUsage == nil && errReserve == nil && usage.Free < openBytes {
		_ = os.Truncate(s.reservePath(), max(0, info.Size()-openBytes)) // if that fails, SQLite reports the full disk
	}
}
