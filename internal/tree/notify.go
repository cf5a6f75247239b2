package tree

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"
)

// notifier is the process's one fsnotify watcher: Linux allows a user 128 by
// default, and a master may have thousands of trees. It runs while any
// watchSet is using it.
var notifier struct {
	// mu orders changes to the watcher. Its goroutine never takes it, so that
	// events keep draining while the watcher is changed or closed.
	mu      sync.Mutex
	watcher *fsnotify.Watcher
	done    chan struct{}
	users   int

	watches sync.Map // folder -> *watch
}

// A watch is one watched folder.
type watch struct {
	dir   string
	inode uint64
	lost  atomic.Bool // the folder was moved or removed, and the kernel's watch with it
	sets  sync.Map    // *watchSet -> nothing
}

func (w *watch) raise() {
	for set := range w.sets.Range {
		set.(*watchSet).raise(w.dir)
	}
}

func (w *watch) unused() bool {
	for range w.sets.Range {
		return false
	}
	return true
}

func watchOf(dir string) *watch {
	w, _ := notifier.watches.Load(dir)
	found, _ := w.(*watch)
	return found
}

// A watchSet is the folders that one source has watched.
type watchSet struct {
	event atomic.Bool // whether dirty has anything
	mu    sync.Mutex
	dirty map[string]bool // where something has happened

	// The source's lock guards the rest.
	dirs    map[string]uint64
	covered bool // all of dirs are watched
	joined  bool
	warned  bool
}

func (s *watchSet) raise(dir string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dirty == nil {
		s.dirty = map[string]bool{}
	}
	s.dirty[dir] = true
	s.event.Store(true)
}

// take forgets the events so far. It returns a test for a folder in which, by
// their account, nothing has happened.
func (s *watchSet) take() (quiet func(dir string, inode uint64) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	dirty := s.dirty
	s.dirty = nil
	s.event.Store(false)
	return func(dir string, inode uint64) bool {
		was, watched := s.dirs[dir]
		return s.covered && watched && was == inode && !dirty[dir]
	}
}

// cover watches exactly dirs, given with their inodes, if it can. A new watch
// counts as an event, for what happened just before it.
func (s *watchSet) cover(dirs map[string]uint64, log *zap.Logger) {
	notifier.mu.Lock()
	defer notifier.mu.Unlock()
	err := s.join()
	if err == nil {
		// Old watches go first: a folder that has moved keeps its watch, under
		// its old name, and cannot be given a second.
		s.keep(dirs)
		for dir, inode := range dirs {
			if err = s.add(dir, inode); err != nil {
				break
			}
		}
	}
	if err != nil && !s.warned {
		s.warned = true
		log.Warn("polling a tree that cannot be watched; raise fs.inotify.max_user_watches or max_user_instances", zap.Error(err))
	}
	s.covered = err == nil
}

func (s *watchSet) join() error {
	if s.joined {
		return nil
	}
	if notifier.users == 0 {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return err
		}
		notifier.watcher, notifier.done = watcher, make(chan struct{})
		go dispatch(watcher, notifier.done)
	}
	notifier.users++
	s.joined = true
	return nil
}

// keep lets go of every folder but dirs, and of watches on what they replaced.
func (s *watchSet) keep(dirs map[string]uint64) {
	for dir := range s.dirs {
		w := watchOf(dir)
		if w == nil {
			continue
		}
		inode, wanted := dirs[dir]
		if !wanted {
			w.sets.Delete(s)
		}
		if w.unused() || wanted && inode != w.inode {
			unwatch(dir, w)
		}
	}
	s.dirs = dirs
}

func (s *watchSet) add(dir string, inode uint64) error {
	w := watchOf(dir)
	if w != nil && (w.inode != inode || w.lost.Load()) {
		unwatch(dir, w)
		w = nil
	}
	if w == nil {
		if err := notifier.watcher.Add(dir); errors.Is(err, fs.ErrNotExist) {
			s.raise(dir)
			return nil
		} else if err != nil {
			return err
		}
		w = &watch{dir: dir, inode: inode}
		notifier.watches.Store(dir, w)
	}
	if _, had := w.sets.LoadOrStore(s, nil); !had {
		s.raise(dir)
	}
	return nil
}

// unwatch ends a watch. Any source that still wants it scans, and asks again.
func unwatch(dir string, w *watch) {
	_ = notifier.watcher.Remove(dir) // fails if the kernel has dropped it already
	notifier.watches.Delete(dir)
	w.raise()
}

func (s *watchSet) close() {
	notifier.mu.Lock()
	defer notifier.mu.Unlock()
	if !s.joined {
		return
	}
	s.keep(nil)
	s.joined, s.covered = false, false
	if notifier.users--; notifier.users == 0 {
		_ = notifier.watcher.Close()
		<-notifier.done
	}
}

// dispatch passes on events until the watcher is closed.
func dispatch(watcher *fsnotify.Watcher, done chan<- struct{}) {
	defer close(done)
	for {
		select {
		case event, open := <-watcher.Events:
			if !open {
				return
			}
			if w := watchOf(event.Name); w != nil {
				if event.Has(fsnotify.Remove | fsnotify.Rename) {
					w.lost.Store(true)
				}
				w.raise()
			}
			if w := watchOf(filepath.Dir(event.Name)); w != nil {
				w.raise()
			}
		case _, open := <-watcher.Errors: // the queue overflowed, so anything may have happened
			if !open {
				return
			}
			for _, w := range notifier.watches.Range {
				if w, ok := w.(*watch); ok {
					w.raise()
				}
			}
		}
	}
}
