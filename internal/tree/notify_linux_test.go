package tree

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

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

func TestAFolderThatIsReplacedWhileEventsAreLostIsStillWatched(t *testing.T) {
	limit, err := strconv.Atoi(strings.TrimSpace(lab.ReadFile(t, "/proc/sys/fs/inotify/max_queued_events")))
	must(t, err)
	dir := write(t, t.TempDir(), map[string]string{"0": "", "1": "", "sub/": ""})
	s := watchDirs(t, dir, map[string][]string{"base": {"."}})
	current(t, s)

	s.watches.mu.Lock() // holds up the reading of events
	const inHand = 4096 // what fsnotify may have read already
	for i := range limit + inHand {
		must(t, os.Chmod(dir+"/"+strconv.Itoa(i%2), 0o644))
	}
	must(t, os.Remove(dir+"/sub"))
	write(t, dir, map[string]string{"sub/f": "unheard"}) // ext4 gives the folder the old one's inode
	s.nextScan = time.Now().Add(time.Hour)
	s.watches.mu.Unlock()

	await(t, s, "base", "sub/f", "unheard")
	wantHeard(t, s, dir, "sub/g")
}

// The kernel keeps one watch for a folder, whatever its names. A bind mount gives it two as well.
func TestAFolderThatMovesToAnotherTreeIsWatchedThere(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{"staging/app/files/f": "f", "prod/": ""})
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
