//go:build unix

package master

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

func ownLike(file *os.File, other fs.FileInfo) error {
	owner := other.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
