package tree

import (
	"os"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"strait/internal/lab"
)

// wantHeard makes a file in a source that has come to rest and will not scan unasked, so that only an event can tell
// of it.
func wantHeard(t *testing.T, s *Source, root, name string) {
	t.Helper()
	lab.Eventually(t, "the events to end", func() bool {
		current(t, s)
		time.Sleep(2 * settle)
		return !s.watches.event.Load()
	})
	s.nextScan = time.Now().Add(time.Hour)
	write(t, root, map[string]string{name: "heard"})
	await(t, s, "base", name, "heard")
}

// dropEvents loses the events of some folders, until the kernel's queue is said to have overflowed.
func dropEvents(dirs ...string) (overflow func()) {
	var watches []*watch
	for _, dir := range dirs {
		watches = append(watches, watchOf(dir))
		notifier.watches.Delete(dir)
	}
	return func() {
		time.Sleep(4 * settle) // for the events to be read
		for _, w := range watches {
			notifier.watches.Store(w.dir, w)
		}
		notifier.watcher.Errors <- fsnotify.ErrEventOverflow
	}
}

func TestAFolderThatIsReplacedWhileEventsAreLostIsStillWatched(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"sub/": ""})
	s := watchDirs(t, dir, map[string][]string{"base": {"."}})
	current(t, s)

	overflow := dropEvents(dir, dir+"/sub")
	must(t, os.Remove(dir+"/sub"))
	write(t, dir, map[string]string{"sub/f": "unheard"}) // ext4 gives the folder the old one's inode
	s.nextScan = time.Now().Add(time.Hour)
	overflow()

	await(t, s, "base", "sub/f", "unheard")
	wantHeard(t, s, dir, "sub/g")
}

// The kernel keeps one watch for a folder, whatever its names. A bind mount gives it two as well.
func TestAFolderThatMovesToAnotherTreeIsWatchedThere(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"staging/app/files/f": "f", "staging/top.sls": "", "prod/": ""})
	staging := watchDirs(t, dir, map[string][]string{"base": {"staging"}})
	prod := watchDirs(t, dir, map[string][]string{"base": {"prod"}})
	current(t, staging)
	current(t, prod)
	must(t, os.Rename(dir+"/staging/app", dir+"/prod/app"))
	await(t, prod, "base", "app/files/f", "f")
	wantHeard(t, prod, dir+"/prod", "app/files/g")

	write(t, dir, map[string]string{"staging/app/files/": ""})
	wantHeard(t, staging, dir+"/staging", "app/files/h")
	wantHeard(t, prod, dir+"/prod", "app/files/i")
	staging.Close()
	wantHeard(t, prod, dir+"/prod", "app/files/j")
}
