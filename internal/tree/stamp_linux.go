package tree

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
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

// onNetwork reports whether dir is on a file system that other machines may write to.
func onNetwork(dir string) bool {
	const lustre, gfs2, vboxsf = 0x0bd00bd0, 0x01161970, 0x786f4256
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return true
	}
	switch uint32(stat.Type) {
	case unix.NFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC,
		unix.FUSE_SUPER_MAGIC, unix.V9FS_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.OCFS2_SUPER_MAGIC, lustre, gfs2, vboxsf:
		return true
	}
	return false
}
