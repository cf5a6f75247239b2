package stamp

import (
	"time"

	"golang.org/x/sys/unix"
)

// Of returns the stamp of a file, following symbolic links. On a network file
// system it asks the server.
func Of(path string) Stamp {
	const needed = unix.STATX_INO | unix.STATX_SIZE | unix.STATX_CTIME
	var info unix.Statx_t
	now := time.Now()
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, needed, &info)
	changed := time.Unix(info.Ctime.Sec, int64(info.Ctime.Nsec))
	if err != nil || info.Mask&needed != needed || info.Ctime.Sec == 0 || !settled(changed, now) {
		return Stamp{}
	}
	return Stamp{unix.Mkdev(info.Dev_major, info.Dev_minor), info.Ino, info.Size, changed.UnixNano()}
}
