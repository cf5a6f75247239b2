package tree

import (
	"errors"
	"io/fs"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
	"go.uber.org/zap"
)

// watchAgain is how long a tree that could not be watched is polled before the next try.
const watchAgain = time.Minute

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
	byID    map[folderID]*watch

	watches sync.Map // by dir
}

// A folderID tells folders apart as the kernel does: one that is moved, or
// mounted twice, stays the same folder.
type folderID struct {
	device, inode uint64
	path          string // on systems where we know no inode
}

func identify(path string, info fs.FileInfo) folderID {
	if s := stampOf(info); s.inode != 0 {
		return folderID{device: s.device, inode: s.inode}
	}
	return folderID{path: path}
}

// A watch is one watched folder. It can have no second, under another name.
type watch struct {
	dir   string // the name that its events carry
	id    folderID
	lost  atomic.Bool // the folder may have been moved or removed, and the kernel's watch with it
	users sync.Map    // user -> nothing
}

// A user is a set that wants a watch, and its own name for the folder.
type user struct {
	set *watchSet
	dir string
}

func (w *watch) raise() {
	for u := range w.users.Range {
		u.(user).set.event.Store(true)
	}
}

func (w *watch) unused() bool {
	for range w.users.Range {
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
	event atomic.Bool // something has happened since the last scan began

	// The source's lock guards the rest.
	dirs    map[string]folderID
	covered bool      // all of dirs are watched
	retry   time.Time // when to try again, if they are not
	joined  bool
	warned  bool
}

// cover watches exactly dirs if it can, and otherwise none. A new watch counts
// as an event, for what happened just before it.
func (s *watchSet) cover(dirs map[string]folderID, log *zap.Logger) {
	if time.Now().Before(s.retry) {
		return
	}
	notifier.mu.Lock()
	defer notifier.mu.Unlock()
	err := s.join()
	if err == nil {
		s.keep(dirs) // first, since that may free watches
		for dir, id := range dirs {
			if err = s.add(dir, id); err != nil {
				break
			}
		}
	}
	if s.covered = err == nil; s.covered {
		return
	}
	// The limit is for all of the user's trees and programs, and some watches are of no use to one that is polled.
	s.keep(nil)
	s.retry = time.Now().Add(watchAgain)
	if !s.warned {
		s.warned = true
		log.Warn("polling a tree that cannot be watched; raise fs.inotify.max_user_watches or max_user_instances", zap.Error(err))
	}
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
		notifier.watcher, notifier.done, notifier.byID = watcher, make(chan struct{}), map[folderID]*watch{}
		go dispatch(watcher, notifier.done)
	}
	notifier.users++
	s.joined = true
	return nil
}

// keep lets go of every folder but dirs.
func (s *watchSet) keep(dirs map[string]folderID) {
	for dir, id := range s.dirs {
		if w := notifier.byID[id]; w != nil && dirs[dir] != id {
			if w.users.Delete(user{s, dir}); w.unused() {
				w.end()
			}
		}
	}
	s.dirs = dirs
}

func (s *watchSet) add(dir string, id folderID) error {
	w := notifier.byID[id]
	if w != nil && w.lost.Load() {
		w.end()
		w = nil
	}
	if w == nil {
		if replaced := watchOf(dir); replaced != nil {
			replaced.end()
		}
		if err := notifier.watcher.Add(dir); errors.Is(err, fs.ErrNotExist) {
			s.event.Store(true)
			return nil
		} else if err != nil {
			return err
		}
		w = &watch{dir: dir, id: id}
		notifier.watches.Store(dir, w)
		notifier.byID[id] = w
	}
	if _, had := w.users.LoadOrStore(user{s, dir}, nil); !had {
		s.event.Store(true)
	}
	return nil
}

// end drops a watch. Any source that still wants it scans, and asks again.
func (w *watch) end() {
	_ = notifier.watcher.Remove(w.dir) // fails if the kernel has dropped it already
	notifier.watches.Delete(w.dir)
	delete(notifier.byID, w.id)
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
					w.lost.Store(true)
					w.raise()
				}
			}
		}
	}
}
