package fileserver

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/spare"
	"strait/internal/tree"
)

const (
	// downloadTimeout is how long a download may go without asking for a chunk. A minion asks three times, for 60 s each.
	downloadTimeout = 5 * time.Minute
	// maxDownloads bounds those that one minion has under way.
	maxDownloads = 32
	// maxCopyBytes bounds the disk that one tenant's copies take.
	maxCopyBytes = 2 << 30
	// copyLinger is how long a copy is kept with no download, for the next minion.
	copyLinger = 10 * time.Second
)

// downloads remembers which version of a file each download began with, since a minion names only an offset, and takes
// whatever comes for the rest of its file. A file on disk that needs several chunks is copied, as it may be
// overwritten in place.
type downloads struct {
	dir string // for the copies, which have no name in it
	log *zap.Logger

	mu       sync.Mutex
	byMinion map[string][]*download // the most recently used last
	copies   map[*tree.File]*fileCopy
	bytes    int64
	sweeper  *time.Timer // set while there is anything to expire
}

// A download is one minion's reading of one file. Its fields are guarded by the lock of downloads.
type download struct {
	env, path string
	version
	last, next int64 // the offset of the last chunk, which is asked for again if its reply is lost, and of the next
	used       time.Time
}

// A version is either a file in a tree, or the digest of content that was made for the minion.
type version struct {
	file     *tree.File
	aliases  []tree.Name
	copy     *fileCopy // may be nil
	made     digest
	madeSize int64
}

// A fileCopy is shared by the downloads of one version.
type fileCopy struct {
	open func() (*os.File, error) // makes it, the first time
	used time.Time
	done bool // open has been called
}

// find returns the version of the download that has reached offset.
func (d *downloads) find(id, env, path string, offset int64) (version, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := d.index(id, env, path, offset); i >= 0 {
		return d.byMinion[id][i].version, true
	}
	return version{}, false
}

// index tells apart a minion's downloads of one path by how far they have come.
func (d *downloads) index(id, env, path string, offset int64) int {
	repeats, latest := -1, -1
	for i, dl := range slices.Backward(d.byMinion[id]) {
		switch {
		case dl.env != env || dl.path != path:
		case dl.next == offset:
			return i
		case dl.last == offset && repeats < 0:
			repeats = i
		case latest < 0:
			latest = i
		}
	}
	if repeats >= 0 {
		return repeats
	}
	return latest
}

// advance notes that size bytes of v were sent from offset. None ends the download.
func (d *downloads) advance(id, env, path string, v version, offset, size int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	own := d.byMinion[id]
	if i := d.index(id, env, path, offset); i >= 0 && offset > 0 {
		own = slices.Delete(own, i, i+1)
	}
	if size > 0 {
		own = append(own, &download{env: env, path: path, version: v, last: offset, next: offset + size, used: time.Now()})
		d.keepSweeping()
	}
	if len(own) > maxDownloads {
		own = slices.Delete(own, 0, 1)
	}
	if v.copy != nil {
		v.copy.used = time.Now()
	}
	if d.byMinion[id] = own; len(own) == 0 {
		delete(d.byMinion, id)
	}
}

// copyOf returns a copy of file, or nil if there is no room for one. A download without one fails if the file changes.
func (d *downloads) copyOf(file *tree.File) (*fileCopy, error) {
	d.mu.Lock()
	c := d.copies[file]
	if c == nil && d.bytes+file.Size() <= maxCopyBytes {
		c = &fileCopy{open: sync.OnceValues(func() (*os.File, error) { return d.makeCopy(file) })}
		d.copies[file], d.bytes = c, d.bytes+file.Size()
	}
	if c == nil {
		d.mu.Unlock()
		return nil, nil
	}
	c.used = time.Now()
	d.keepSweeping()
	d.mu.Unlock()

	_, err := c.open()
	d.mu.Lock()
	defer d.mu.Unlock()
	c.used, c.done = time.Now(), true
	switch {
	case errors.Is(err, tree.ErrChanged):
		return nil, err
	case err != nil:
		return nil, nil
	}
	return c, nil
}

func (d *downloads) makeCopy(file *tree.File) (temp *os.File, err error) {
	if d.dir != "" {
		err = os.MkdirAll(d.dir, 0o700)
	}
	if err == nil {
		temp, err = os.CreateTemp(d.dir, "download")
	}
	if err == nil {
		if err = os.Remove(temp.Name()); err == nil {
			_, err = file.WriteTo(temp)
		}
		if err == nil {
			return temp, nil
		}
		err = errors.Join(err, temp.Close())
	}
	if !errors.Is(err, tree.ErrChanged) {
		d.log.Warn("cannot copy a file for its download, which will fail if the file changes", zap.Error(err))
	}
	return nil, err
}

func (d *downloads) keepSweeping() {
	if d.sweeper == nil {
		d.sweeper = time.AfterFunc(copyLinger, d.sweep)
	}
}

// sweep drops the downloads that were abandoned, and the copies that none needs.
func (d *downloads) sweep() {
	d.mu.Lock()
	defer d.mu.Unlock()
	needed := map[*fileCopy]bool{}
	for id, own := range d.byMinion {
		own = slices.DeleteFunc(own, func(dl *download) bool { return time.Since(dl.used) > downloadTimeout })
		for _, dl := range own {
			needed[dl.copy] = true
		}
		if d.byMinion[id] = own; len(own) == 0 {
			delete(d.byMinion, id)
		}
	}
	for file, c := range d.copies {
		if c.done && !needed[c] && time.Since(c.used) > copyLinger {
			if temp, err := c.open(); err == nil {
				_ = temp.Close() // it has no name, so nothing can be lost
			}
			delete(d.copies, file)
			d.bytes -= file.Size()
		}
	}
	if d.sweeper = nil; len(d.byMinion)+len(d.copies) > 0 {
		d.keepSweeping()
	}
}

// read returns a chunk of a version that is a file.
func (v version) read(offset, limit int64) ([]byte, error) {
	size := int(max(0, min(limit, v.file.Size()-offset)))
	if size == 0 && offset > 0 {
		return []byte{}, nil
	}
	var from io.ReaderAt = v.file
	if v.copy != nil {
		from, _ = v.copy.open() // a version has only a copy that was made
	}
	data := spare.Take(size)[:size]
	if _, err := from.ReadAt(data, offset); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("at byte %d: %w", offset, err)
	}
	return data, nil
}
