package tree

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// A folder is a root on disk, and the contentStore of the files beneath it.
type folder struct {
	dir   string // absolute, with no links in it
	stale func() // tells the source that its snapshot is out of date
}

func (d *folder) origin(f *File) string { return filepath.Join(d.dir, f.path) }

// open goes through the folder to reach it, which fails at once if it is a FIFO.
// To open that would hang.
func (d *folder) open() (*os.Root, error) { return os.OpenRoot(d.dir + "/.") }

func (d *folder) read(f *File, use func(io.ReaderAt) error) error {
	err := d.readUnchanged(f, use)
	if err == nil {
		return nil
	}
	// However a file that was replaced has failed, the cure is a new snapshot.
	if info, statErr := os.Lstat(d.origin(f)); statErr != nil || stampOf(info) != f.stamp {
		err = ErrChanged
	}
	if errors.Is(err, ErrChanged) {
		d.stale()
	}
	return err
}

func (d *folder) readUnchanged(f *File, use func(io.ReaderAt) error) error {
	root, err := d.open()
	if err != nil {
		return err
	}
	defer root.Close()
	// Without O_NONBLOCK, a FIFO put in the file's place would hang the open.
	file, err := root.OpenFile(f.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	unchanged := func() error {
		info, err := file.Stat()
		if err == nil && stampOf(info) != f.stamp {
			return ErrChanged
		}
		return err
	}
	if err := unchanged(); err != nil {
		return err
	}
	if err := use(file); err != nil {
		return err
	}
	return unchanged()
}
