package tree

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"strait/internal/lab"
)

// watchQuietly follows dir with the master's quiet time, and gives up on a change sooner.
func watchQuietly(t *testing.T, dir string) *Source {
	s := Options{Quiet: QuietTime}.Watch(map[string][]string{"base": {dir}}, zap.NewNop())
	s.holdLimit = 3 * QuietTime
	t.Cleanup(s.Close)
	return s
}

// keepDoing calls step far more often than a tree must be quiet for, until it is stopped or the test ends.
func keepDoing(t *testing.T, step func(i int)) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	step(0)
	running.Go(func() {
		for i := 1; ; i++ {
			select {
			case <-done:
				return
			case <-time.After(QuietTime / 25):
				step(i)
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); running.Wait() })
	t.Cleanup(stop)
	return stop
}

func awaitFault(t *testing.T, s *Source, cause string) {
	t.Helper()
	lab.Eventually(t, "the fault "+cause, func() bool {
		_, _ = s.Current()
		return strings.Contains(fmt.Sprint(s.Fault()), cause)
	})
}

func wantPaths(t *testing.T, s *Source, want ...string) {
	t.Helper()
	if got := current(t, s).Env("base").Paths(); !slices.Equal(got, want) {
		t.Fatalf("got the paths %q, want %q", got, want)
	}
}

func TestASnapshotFromBeforeAnEventMixesNothing(t *testing.T) {
	t.Parallel()
	dir := write(t, t.TempDir(), map[string]string{"a": "old", "b": "old"})
	s := watchQuietly(t, dir)
	before := current(t, s).Env("base") // as for a request that overtakes the event
	write(t, dir, map[string]string{"b": "new", "c": "new"})
	b, _ := before.Lookup("b")
	if _, err := b.Bytes(); !errors.Is(err, ErrChanged) {
		t.Fatalf("the old tree gave a new file: %v", err)
	}
	expect(t, s, map[string]string{"base:b": "new", "base:c": "new"})
}

func TestATreeThatNeverGoesQuietKeepsItsLastSnapshot(t *testing.T) {
	t.Parallel()
	dir := write(t, t.TempDir(), map[string]string{"a": "a", "b": "b"})
	s := watchQuietly(t, dir)
	wantPaths(t, s, "a", "b")
	stop := keepDoing(t, func(i int) { write(t, dir, map[string]string{fmt.Sprint("copy/", i): ""}) })
	must(t, os.Remove(dir+"/b"))
	awaitFault(t, s, "keeps changing")
	wantPaths(t, s, "a", "b")
	expect(t, s, map[string]string{"base:a": "a"})

	s.Release()
	if _, err := s.Current(); err == nil {
		t.Error("with no last snapshot, the half-done tree was served")
	}
	stop()
	await(t, s, "base", "b", "absent")
	awaitFault(t, s, "<nil>")
}

func TestARootThatIsSoonPutBackIsWaitedFor(t *testing.T) {
	t.Parallel()
	dir := write(t, t.TempDir(), map[string]string{"r/a": "old"})
	s := watchQuietly(t, dir+"/r")
	s.holdLimit = holdLimit
	expect(t, s, map[string]string{"base:a": "old"})
	must(t, os.RemoveAll(dir+"/r"))
	time.AfterFunc(3*QuietTime, func() { write(t, dir, map[string]string{"r/a": "new"}) })
	s.wrong.Store(true)
	expect(t, s, map[string]string{"base:a": "new"})
}

func TestAFileThatIsAlwaysBeingWrittenHoldsUpNoOther(t *testing.T) {
	lab.Together(t, map[string]func(*testing.T, string, int){
		"in place": func(t *testing.T, dir string, i int) { write(t, dir, map[string]string{"r/log": fmt.Sprint(i)}) },
		"by renaming": func(t *testing.T, dir string, i int) {
			write(t, dir, map[string]string{"next": fmt.Sprint(i)})
			must(t, os.Rename(dir+"/next", dir+"/r/log"))
		},
	}, func(t *testing.T, step func(*testing.T, string, int)) {
		dir := write(t, t.TempDir(), map[string]string{"r/a": "one"})
		s := watchQuietly(t, dir+"/r")
		stop := keepDoing(t, func(i int) { step(t, dir, i) })
		await(t, s, "base", "log", "always being written")
		write(t, dir, map[string]string{"r/a": "two"})
		await(t, s, "base", "a", "two")
		stop()
		write(t, dir, map[string]string{"r/log": "at rest"})
		await(t, s, "base", "log", "at rest")
	})
}

func TestWhatGitChangesUnderItsLockIsNotServed(t *testing.T) {
	lab.Together(t, map[string]map[string]string{
		"above the root": {".git/index.lock": ""},
		"in the root":    {"salt/sub/.git/index.lock": ""},
		"in a worktree":  {".git": "gitdir: main/worktrees/w\n", "main/worktrees/w/index.lock": ""},
	}, func(t *testing.T, files map[string]string) {
		dir := write(t, t.TempDir(), map[string]string{"salt/a": "a", "salt/b": "b", "salt/sub/": ""})
		s := watchQuietly(t, dir+"/salt")
		wantPaths(t, s, "a", "b")
		write(t, dir, files)
		must(t, os.Remove(dir+"/salt/b"))
		awaitFault(t, s, "index.lock")
		wantPaths(t, s, "a", "b")
		for name := range files {
			must(t, os.Remove(dir+"/"+name))
		}
		await(t, s, "base", "b", "absent")
	})
}

func TestALockThatChangedNothingHoldsUpNothing(t *testing.T) {
	t.Parallel()
	dir := write(t, t.TempDir(), map[string]string{"a": "one"})
	s := watchQuietly(t, dir)
	write(t, dir, map[string]string{".git/": ""})
	time.Sleep(2 * settle) // the clock of the disk is coarse
	write(t, dir, map[string]string{".git/index.lock": ""})
	expect(t, s, map[string]string{"base:a": "one"})

	longAgo := time.Now().Add(-2 * staleLockAge)
	must(t, os.Chtimes(dir+"/.git/index.lock", longAgo, longAgo))
	write(t, dir, map[string]string{"a": "two"})
	await(t, s, "base", "a", "two")
	must(t, s.Fault())
}

func TestWhatALinkLeadsToInALinkRootIsFollowedAndNoMore(t *testing.T) {
	dir := write(t, t.TempDir(), map[string]string{
		"r/cert": "-> ../private/live", "r/dir": "-> ../private/dir", "private/live": "-> v1", "private/v1": "one", "private/v2": "two",
		"private/dir/f": "f", "private/dir/out": "-> ../../secret", "secret": "secret",
	})
	s := Options{LinkRoots: []string{dir + "/private"}}.Watch(map[string][]string{"base": {dir + "/r"}}, zap.NewNop())
	defer s.Close()
	wantPaths(t, s, "cert", "dir/f", "dir/out")
	expect(t, s, map[string]string{"base:cert": "one", "base:dir/f": "f", "base:v2": "absent", "base:../private/v2": "absent"})
	await(t, s, "base", "dir/out", "outside the roots")
	write(t, dir, map[string]string{"private/live": "-> v2", "private/dir/g": "new"})
	await(t, s, "base", "cert", "two")
	await(t, s, "base", "dir/g", "new")
}
