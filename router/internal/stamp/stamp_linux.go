package stamp

import (
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Of returns the stamp of a file, following symbolic links. On a network file
// system it asks the server.
func Of(path string) Stamp { return at(unix.AT_FDCWD, path) }

// A Batch stamps many files, and looks a folder up once for a run of files that
// are in it. The zero value is ready, and must be closed.
type Batch struct {
	dir string // empty if fd is not open
	fd  int
}

// Of is like the function [Of].
func (b *Batch) Of(path string) Stamp {
	dir, name := filepath.Split(path)
	if dir != b.dir || dir == "" {
		b.Close()
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return Of(path)
		}
		b.dir, b.fd = dir, fd
	}
	return at(b.fd, name)
}

// Close lets go of the last folder.
func (b *Batch) Close() {
	if b.dir != "" {
		_ = unix.Close(b.fd)
		b.dir = ""
	}
}

func at(dir int, path string) Stamp {
	const needed = unix.STATX_INO | unix.STATX_SIZE | unix.STATX_CTIME
	var info unix.Statx_t
	now := time.Now()
	err := unix.Statx(dir, path, unix.AT_STATX_FORCE_SYNC, needed, &info)
	changed := time.Unix(info.Ctime.Sec, int64(info.Ctime.Nsec))
	if err != nil || info.Mask&needed != needed || info.Ctime.Sec == 0 || !settled(changed, now) {
		return Stamp{}
	}
	return Stamp{unix.Mkdev(info.Dev_major, info.Dev_minor), info.Ino, info.Size, changed.UnixNano()}
}
