//go:build unix

package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func keepOwner(f *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	return f.Chown(int(owner.Uid), int(owner.Gid))
}

// syncFolder makes a new name outlast a crash. A folder that may not be read, or whose file system has no such call,
// is left to the system.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err == nil {
		err = cmp.Or(folder.Sync(), folder.Close())
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}
