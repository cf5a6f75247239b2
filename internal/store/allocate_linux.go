package store

import (
	"os"
	"syscall"
)

// allocate makes a file take size bytes of its disk, without writing them.
func allocate(file *os.File, size int64) error { return syscall.Fallocate(int(file.Fd()), 0, 0, size) }
