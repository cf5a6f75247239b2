package tree

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// glance is how often a source in use checks where its roots lead. No
	// event tells of a link swapped above a root.
	glance = 200 * time.Millisecond

	// A source in use also scans unasked, though never more than once in
	// minPoll: rarely if it is watched, since network file systems send no
	// events, and otherwise as often as it can afford. The factors multiply
	// the time that a scan takes.
	minPoll         = 500 * time.Millisecond
	watchedFactor   = 200
	unwatchedFactor = 3

	// settle is how old a file's last change must be before it is read. A
	// second write in one tick of the kernel's clock would leave the same
	// stamp, and an editor may have emptied the file only to fill it.
	settle = 25 * time.Millisecond

	// nodeSize is about what a file costs, with its places in the lists made from it.
	nodeSize = 640
)

// A Source follows folders on disk. It has no goroutine: the work is done in
// Current, so a source that nobody asks costs nothing.
type Source struct {
	roots map[string][]string
	log   *zap.Logger

	last  atomic.Pointer[outcome]
	size  atomic.Int64
	wrong atomic.Bool // a read has found the snapshot to be out of date

	mu       sync.Mutex
	history  history
	layout   layout
	nodes    map[string]*node // by folder
	snapshot *Snapshot        // the last good one
	nextScan time.Time
	watches  watchSet
	closed   bool
}

// An outcome is what Current returns until it has reason to look again.
type outcome struct {
	snapshot *Snapshot
	err      error
	calm     time.Time // events wait until then, so that a storm cannot stop the serving
	expires  time.Time
}

// Watch returns a source for roots, which gives each environment's folders, the
// first on top. Nothing is read or watched until Current is called.
func Watch(roots map[string][]string, log *zap.Logger) *Source {
	return &Source{roots: roots, log: log, history: history{seen: map[string]bool{}, log: log}}
}

// Current returns the tree as it is now, or was within the last second: the same
// snapshot until something changes. A root that cannot be read, or that has
// vanished, is an error. One that has never existed is empty.
func (s *Source) Current() (*Snapshot, error) {
	if o := s.last.Load(); s.holds(o) {
		return o.snapshot, o.err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.last.Load()
	if !s.holds(o) {
		o = s.refresh(o)
		s.last.Store(o)
	}
	return o.snapshot, o.err
}

func (s *Source) holds(o *outcome) bool {
	now := time.Now()
	return o != nil && now.Before(o.expires) && !s.wrong.Load() && (!s.watches.event.Load() || now.Before(o.calm))
}

// Close stops watching. Snapshots stay usable, and Current falls back on polling.
func (s *Source) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.nextScan = time.Time{}
	s.watches.close()
}

// Size estimates the bytes that Release would free.
func (s *Source) Size() int { return int(s.size.Load()) }

// Release forgets the tree and stops watching it, until Current is next called.
// A root that has existed still may not vanish.
func (s *Source) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last.Store(nil)
	s.size.Store(0)
	s.layout, s.nodes, s.snapshot = layout{}, nil, nil
	s.watches.close()
}

func (s *Source) refresh(old *outcome) *outcome {
	s.last.Store(nil) // others now wait for the answer
	start := time.Now()
	layout, err := locate(s.roots, &s.history)
	// Events say which folders to read. Any other reason calls for them all.
	whole := s.wrong.Swap(false) || err != nil || old == nil || old.err != nil || !layout.equal(s.layout)
	due := start.After(s.nextScan)
	if !whole && !s.watches.event.Load() {
		same := &outcome{snapshot: old.snapshot, expires: start.Add(glance)}
		if !due {
			return same
		}
		if s.watches.covered { // nothing is known to be wrong, so others need not wait
			same.expires = start.Add(time.Minute)
			s.last.Store(same)
		}
	}
	if err == nil {
		err = s.rescan(layout, whole || due)
	} else {
		s.watches.take()
	}
	now := time.Now()
	o := &outcome{err: err, calm: now.Add(min(now.Sub(start), glance)), expires: now.Add(glance)}
	switch {
	case err == nil:
		o.snapshot = s.snapshot
	case old == nil || old.err == nil || old.err.Error() != err.Error():
		s.log.Error("cannot read a tree", zap.Error(err))
	}
	return o
}

// rescan brings s.snapshot up to date.
func (s *Source) rescan(layout layout, whole bool) error {
	nodes, pass, err := s.scan(layout, s.nodes, whole)
	if err != nil {
		return err
	}
	if age := time.Since(time.Unix(0, pass.newest)); age.Abs() < settle {
		time.Sleep(settle - max(age, 0))
		if s.watches.event.Load() {
			if nodes, _, err = s.scan(layout, nodes, false); err != nil {
				return err
			}
		}
	}
	if s.snapshot != nil && layout.equal(s.layout) && maps.Equal(nodes, s.nodes) {
		return nil
	}
	snapshot, err := s.assemble(layout, nodes)
	if err != nil {
		return err
	}
	for _, warning := range snapshot.warnings {
		if s.snapshot == nil || !slices.Contains(s.snapshot.warnings, warning) {
			s.log.Warn("part of a tree is left out", zap.String("why", warning))
		}
	}
	s.layout, s.nodes, s.snapshot = layout, nodes, snapshot
	count := 0
	for _, n := range nodes {
		count += n.count()
	}
	s.size.Store(int64(count) * nodeSize)
	return nil
}

// scan reads the folders of the layout, and has them watched.
func (s *Source) scan(layout layout, old map[string]*node, whole bool) (map[string]*node, *scan, error) {
	start := time.Now()
	quiet := s.watches.take()
	pass := &scan{dirs: map[string]folderID{}, quiet: func(dir string, id folderID) bool { return !whole && quiet(dir, id) }}
	nodes := map[string]*node{}
	for _, dirs := range layout.dirs {
		for _, dir := range dirs {
			if nodes[dir] != nil {
				continue
			}
			n, err := pass.root(&folder{dir: dir, stale: func() { s.wrong.Store(true) }}, old[dir])
			if err != nil {
				return nil, nil, fmt.Errorf("root %s: %w", dir, err)
			}
			nodes[dir] = n
		}
	}
	cost := time.Since(start)
	if !s.closed {
		s.watches.cover(pass.dirs, s.log)
	}
	if !s.watches.covered {
		s.nextScan = start.Add(max(unwatchedFactor*cost, minPoll))
	} else if whole {
		s.nextScan = start.Add(max(watchedFactor*cost, minPoll))
	}
	return nodes, pass, nil
}

func (s *Source) assemble(layout layout, nodes map[string]*node) (*Snapshot, error) {
	byDir := map[string]*layer{}
	for dir, n := range nodes {
		byDir[dir] = &layer{name: dir, root: n}
	}
	byEnv := map[string][]*layer{}
	for env, dirs := range layout.dirs {
		byEnv[env] = nil
		for _, dir := range dirs {
			byEnv[env] = append(byEnv[env], byDir[dir])
		}
	}
	var warnings []string
	for _, root := range layout.missing {
		warnings = append(warnings, fmt.Sprintf("root %s does not exist", root))
	}
	return newSnapshot(slices.Sorted(maps.Keys(s.roots)), byEnv, append(warnings, linkFolders(byDir)...))
}
