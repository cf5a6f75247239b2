package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

var errRestless = errors.New("it is always being written; move it out of the root")

// A scanResult is what one scan found. It is the tree at one moment only if nothing changed during the scan, which its
// times tell: each is taken after what it covers was read.
type scanResult struct {
	layout layout
	nodes  map[string]*node   // by the path of a root, or of what a link leads to in the link roots
	links  map[string]linkEnd // by the path of each symlink
	err    error

	start      time.Time
	cost       time.Duration
	newest     int64 // the latest change to any file or folder
	newestRoot string
	lock       string // that git holds, having changed the tree
	network    bool   // some of it sends no events, and has times by another machine's clock
}

func (r *scanResult) end() time.Time { return r.start.Add(r.cost) }

func (r *scanResult) same(other *scanResult) bool {
	if r.err != nil || other.err != nil {
		return fmt.Sprint(r.err) == fmt.Sprint(other.err)
	}
	return r.layout.equal(other.layout) && maps.Equal(r.nodes, other.nodes) && maps.Equal(r.links, other.links)
}

func (r *scanResult) count() (count int) {
	for _, n := range r.nodes {
		count += n.count()
	}
	return count
}

// A scan reads folders into a reading. It keeps the nodes of the last one that are still true.
type scan struct {
	*scanResult
	source    *Source
	dirs      map[string]folderID // each folder to watch
	devices   map[uint64]bool
	busyFiles map[string]*node

	// These fields describe the root that is being scanned.
	changed   int64
	checkouts []string // folders that hold a .git
}

// read scans the whole tree, and has it watched.
func (s *Source) read() *scanResult {
	s.watches.event.Store(false)
	r := &scanResult{nodes: map[string]*node{}, links: map[string]linkEnd{}, start: time.Now()}
	pass := &scan{scanResult: r, source: s, dirs: map[string]folderID{}, devices: map[uint64]bool{}, busyFiles: map[string]*node{}}
	r.err = pass.run()
	r.cost = time.Since(r.start)
	if r.err != nil {
		return r
	}
	s.latest, s.busyFiles = r, pass.busyFiles
	if !s.closed.Load() {
		s.watches.cover(pass.dirs, s.log)
	}
	pause := watchedFactor * r.cost
	if !s.watches.covered || r.network {
		pause = unwatchedFactor * r.cost
	}
	s.nextScan = r.start.Add(max(pause, minPoll))
	return r
}

func (s *scan) run() (err error) {
	if s.layout, err = locate(s.source.roots, s.source.options.MayBeMissing); err != nil {
		return err
	}
	dirs := slices.Concat(slices.Collect(maps.Values(s.layout.dirs))...)
	slices.Sort(dirs)
	dirs = slices.Compact(dirs)
	for _, dir := range dirs {
		if err := s.root(dir); err != nil {
			return fmt.Errorf("root %s: %w", dir, err)
		}
	}
	if err := s.followLinks(dirs); err != nil {
		return err
	}
	// A link above the roots may have been swapped after some of them were found, and before the rest.
	again, err := locate(s.source.roots, s.source.options.MayBeMissing)
	if err == nil && !again.equal(s.layout) {
		s.newest = time.Now().UnixNano()
	}
	return err
}

func (s *scan) old(path string) *node {
	if s.source.latest == nil {
		return nil
	}
	return s.source.latest.nodes[path]
}

func (s *scan) folderAt(dir string) *folder {
	source := s.source
	return &folder{dir: dir, stale: func() { source.wrong.Store(true) }}
}

// root reads everything beneath dir.
func (s *scan) root(dir string) error {
	d := s.folderAt(dir)
	root, err := d.open()
	if err != nil {
		return err
	}
	defer root.Close()
	s.changed, s.checkouts = 0, nil
	n, err := s.dir(d, root, "", "", s.old(dir))
	if err == nil {
		s.finish(dir, n)
	}
	return err
}

// file reads one file that a link leads to, and nothing else of its folder.
func (s *scan) file(path string) error {
	dir := filepath.Dir(path)
	parent, errParent := os.Stat(dir)
	info, err := os.Lstat(path)
	if err = cmp.Or(errParent, err); err != nil || !info.Mode().IsRegular() {
		return err
	}
	s.watch(dir, parent)
	s.changed, s.checkouts = 0, nil
	s.finish(path, s.regular(s.folderAt(dir), info.Name(), info, s.old(path)))
	return nil
}

// finish adds the root at hand to the reading, and asks whether git is at work on it.
func (s *scan) finish(path string, n *node) {
	s.nodes[path] = n
	newest := s.changed
	for _, checkout := range append(s.checkouts, checkoutAbove(path)...) {
		lock, released := gitLock(checkout, s.changed)
		s.lock, newest = cmp.Or(s.lock, lock), max(newest, released)
	}
	if newest > s.newest {
		s.newest, s.newestRoot = newest, path
	}
}

func (s *scan) watch(dir string, info fs.FileInfo) {
	id := identify(dir, info)
	s.dirs[dir] = id
	if !s.devices[id.device] {
		s.devices[id.device] = true
		s.network = s.network || onNetwork(dir)
	}
}

func (s *scan) dir(d *folder, root *os.Root, path, name string, old *node) (*node, error) {
	dir, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	infos, err := dir.Readdir(0)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(infos, func(a, b fs.FileInfo) int { return cmp.Compare(a.Name(), b.Name()) })
	var children []*node
	replacedInside := false // a busy file may be replaced by renaming, which changes its folder too
	for _, info := range infos {
		busyFiles := len(s.busyFiles)
		child, err := s.entry(d, root, path, info, old.child(info.Name()))
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // else it was removed just now, as the folder's time will show
			return nil, err
		}
		if child != nil {
			children = append(children, child)
		}
		replacedInside = replacedInside || !info.IsDir() && len(s.busyFiles) > busyFiles
	}
	self, err := dir.Stat()
	if err != nil {
		return nil, err
	}
	s.watch(filepath.Join(d.dir, path), self)
	if !replacedInside {
		s.changed = max(s.changed, stampOf(self).changed)
	}
	if old != nil && old.isDir() && slices.Equal(children, old.children) {
		return old, nil
	}
	return &node{name: name, children: children}, nil
}

// entry returns the node for one name in dir, or nil for what is never served.
func (s *scan) entry(d *folder, root *os.Root, dir string, info fs.FileInfo, old *node) (*node, error) {
	name := info.Name()
	switch {
	case name == ".git": // a checkout's objects hold a copy of every file, whatever rule hides it
		s.checkouts = append(s.checkouts, filepath.Join(d.dir, dir))
		return nil, nil
	case name == "lost+found" && dir == "": // a volume's is for root alone
		return nil, nil
	case info.Mode().IsRegular():
		return s.regular(d, join(dir, name), info, old), nil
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

func (s *scan) regular(d *folder, path string, info fs.FileInfo, old *node) *node {
	stamp := stampOf(info)
	if len(s.source.busyFiles) > 0 {
		origin := filepath.Join(d.dir, path)
		if standIn := s.source.busyFiles[origin]; standIn != nil && time.Since(time.Unix(0, stamp.changed)) < s.source.holdLimit {
			s.busyFiles[origin] = standIn
			return standIn
		}
	}
	if stamp.changed > s.changed && !s.source.ignores(path) {
		s.changed = stamp.changed
	}
	if old != nil && old.file != nil && old.file.stamp == stamp {
		return old
	}
	return &node{name: info.Name(), file: &File{from: d, path: path, stamp: stamp}}
}

func (s *Source) ignores(path string) bool { return s.options.Ignore != nil && s.options.Ignore(path) }

func (s *scan) subdir(d *folder, root *os.Root, dir, name string, old *node) (*node, error) {
	sub, err := root.OpenRoot(name + "/.") // as in open
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fs.ErrNotExist // replaced just now
	}
	if err != nil {
		return nil, fmt.Errorf("folder %s: %w", join(dir, name), err)
	}
	defer sub.Close()
	return s.dir(d, sub, join(dir, name), name, old)
}
