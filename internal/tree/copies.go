package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"strait/internal/config"
)

// lockFile is in the folder of each copy of a remote. Whoever writes there holds it.
const lockFile = "lock"

// copyOverhead is what a copy counts as beside its files, so that empty ones are limited too.
const copyOverhead = 64 << 10

// ErrNoRoom is wrapped by the error for a fetch, or a large file, that max_git_bytes has no room for.
var ErrNoRoom = errors.New("the copies of the git remotes would take more than max_git_bytes")

// Copies limit the disk that one tenant's git remotes take on this node. Nil has no limit.
type Copies struct {
	Caches []string // globs of the folders that are given as GitOptions.Cache
	Max    config.Size

	written atomic.Int64 // ever, so that fetches which run at once see each other's bytes
}

// openCopies counts the mirrors of this process that use each folder.
var openCopies = struct {
	sync.Mutex
	users map[string]int
}{users: map[string]int{}}

func countUsers(dir string, more int) {
	openCopies.Lock()
	defer openCopies.Unlock()
	if openCopies.users[dir] += more; openCopies.users[dir] == 0 {
		delete(openCopies.users, dir)
	}
}

func (c *Copies) folders() (dirs []string) {
	for _, cache := range c.Caches {
		locks, _ := filepath.Glob(filepath.Join(cache, "*", lockFile)) // a malformed glob has none
		for _, lock := range locks {
			dirs = append(dirs, filepath.Dir(lock))
		}
	}
	return dirs
}

// Size returns the bytes that the copies take.
func (c *Copies) Size() (bytes int64) {
	for _, dir := range c.folders() {
		bytes += copyOverhead + sizeOf(dir)
	}
	return bytes
}

// sizeOf passes over what it cannot read, since a fetch may be removing it.
func sizeOf(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// dropUnused removes the copies of remotes that are no longer configured, and reports whether there were any.
func (c *Copies) dropUnused() (dropped bool) {
	for _, dir := range c.folders() {
		lock := flock.New(filepath.Join(dir, lockFile))
		if locked, _ := lock.TryLock(); !locked {
			continue
		}
		openCopies.Lock()
		unused := openCopies.users[dir] == 0
		openCopies.Unlock()
		dropped = unused && os.RemoveAll(dir) == nil || dropped
		_ = lock.Close()
	}
	return dropped
}

// An allowance is the room that was left when a write began.
type allowance struct {
	copies *Copies
	until  int64 // of copies.written
}

// allow measures the room, as if so many bytes had been freed.
func (c *Copies) allow(freed int64) allowance {
	if c == nil {
		return allowance{new(Copies), math.MaxInt64}
	}
	written, used := c.written.Load(), c.Size()
	if used > int64(c.Max)/2 && c.dropUnused() {
		used = c.Size()
	}
	return allowance{c, written + int64(c.Max) - used + freed}
}

func (a allowance) take(bytes int64) error {
	if a.copies.written.Add(bytes) > a.until {
		a.copies.written.Add(-bytes)
		return fmt.Errorf("%w, %s", ErrNoRoom, a.copies.Max)
	}
	return nil
}
