package tree

import (
	"io/fs"
	"syscall"
)

// stampOf includes the change time, which no program can set: rsync and tar
// can replace a file's content and keep its size and modification time.
func stampOf(info fs.FileInfo) stamp {
	s := stamp{size: info.Size(), mode: info.Mode(), modified: info.ModTime().UnixNano()}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		s.changed, s.device, s.inode = sys.Ctim.Nano(), sys.Dev, sys.Ino
	}
	return s
}
