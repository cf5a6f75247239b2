package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// A folder is a root on disk, and the keeper of the files beneath it.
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

// A scan reads folders into nodes.
type scan struct {
	quiet func(dir string, id folderID) bool // whether a folder need not be read again

	dirs   map[string]folderID // each folder read
	newest int64               // the latest change to any file
}

// root reads everything beneath d. It keeps the nodes of old that are still
// true, and so returns old itself if nothing has changed.
func (s *scan) root(d *folder, old *node) (*node, error) {
	root, err := d.open()
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return s.dir(d, root, "", "", old)
}

func (s *scan) dir(d *folder, root *os.Root, path, name string, old *node) (*node, error) {
	dir, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	self, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	where := filepath.Join(d.dir, path)
	id := identify(where, self)
	s.dirs[where] = id

	var kids []*node
	keep := func(kid *node, err error) error {
		if kid != nil {
			kids = append(kids, kid)
		}
		if errors.Is(err, fs.ErrNotExist) { // removed just now
			return nil
		}
		return err
	}
	if old != nil && old.isDir() && s.quiet(where, id) {
		for _, kid := range old.kids {
			if !kid.isDir() {
				kids = append(kids, kid)
			} else if err := keep(s.subdir(d, root, path, kid.name, kid)); err != nil {
				return nil, err
			}
		}
	} else {
		infos, err := dir.Readdir(0)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(infos, func(a, b fs.FileInfo) int { return cmp.Compare(a.Name(), b.Name()) })
		for _, info := range infos {
			if err := keep(s.entry(d, root, path, info, old.kid(info.Name()))); err != nil {
				return nil, err
			}
		}
	}
	if old != nil && old.isDir() && slices.Equal(kids, old.kids) {
		return old, nil
	}
	return &node{name: name, kids: kids}, nil
}

// entry returns the node for one name in dir, or nil for what is never served.
func (s *scan) entry(d *folder, root *os.Root, dir string, info fs.FileInfo, old *node) (*node, error) {
	name := info.Name()
	switch {
	case name == ".git", name == "lost+found" && dir == "":
		// A checkout's objects hold a copy of every file, whatever rule hides
		// it, and a volume's lost+found is for root alone.
		return nil, nil
	case info.Mode().IsRegular():
		stamp := stampOf(info)
		s.newest = max(s.newest, stamp.changed)
		if old != nil && old.file != nil && old.file.stamp == stamp {
			return old, nil
		}
		return &node{name: name, file: &File{from: d, path: join(dir, name), stamp: stamp}}, nil
	case info.Mode()&fs.ModeSymlink != 0:
		link, err := root.Readlink(name)
		if err != nil {
			return nil, err
		}
		if old != nil && old.link == link {
			return old, nil
		}
		return &node{name: name, link: link}, nil
	case info.IsDir():
		return s.subdir(d, root, dir, name, old)
	}
	return nil, nil
}

func (s *scan) subdir(d *folder, root *os.Root, dir, name string, old *node) (*node, error) {
	sub, err := root.OpenRoot(name + "/.") // as in open
	if errors.Is(err, syscall.ENOTDIR) {
		d.stale() // replaced just now
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("folder %s: %w", join(dir, name), err)
	}
	defer sub.Close()
	return s.dir(d, sub, join(dir, name), name, old)
}
