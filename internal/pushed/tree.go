package pushed

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/pushed/manifest"
	"strait/internal/refusal"
	"strait/internal/tree"
)

// entrySize is about what a file costs, with its places in the lists made from it.
const entrySize = 1024

// A Tree is one push, which never changes. Its list of files is read on first use, and each file when it is asked for.
type Tree struct {
	Info client.Push
	client.Manifest
	blobs blobs

	loading sync.Mutex
	loaded  atomic.Pointer[contents]
	fault   atomic.Pointer[error] // of the last reading of its lists
}

// contents are what has been read of a tree.
type contents struct {
	manifest.Trees
	manifest client.Manifest
	blobs    blobs
	lists    map[string]list // by hash
	files    map[string]file // by path
}

type list struct {
	entries []client.TreeEntry
	size    int
}

type file struct {
	*client.TreeEntry
	served *tree.File
}

func (f file) is(e client.TreeEntry) bool {
	return f.TreeEntry != nil && f.Size == e.Size && f.Executable == e.Executable && slices.Equal(f.Blobs, e.Blobs)
}

// size may be called on nil.
func (c *contents) size() int {
	if c == nil {
		return 0
	}
	return len(c.files) * entrySize
}

func (t *Tree) contents() (*contents, error) {
	if c := t.loaded.Load(); c != nil {
		return c, nil
	}
	t.loading.Lock()
	defer t.loading.Unlock()
	if c := t.loaded.Load(); c != nil {
		return c, nil
	}
	c, err := t.load(t.blobs.last.Load())
	if t.fault.Store(&err); err != nil {
		return nil, err
	}
	t.loaded.Store(c)
	t.blobs.last.Store(c)
	return c, nil
}

// load shares what it can with the tree that was read last. An unchanged file stays the same *tree.File, and so keeps
// its renders and its hash.
func (t *Tree) load(last *contents) (_ *contents, err error) {
	if last == nil || last.blobs != t.blobs {
		last = &contents{}
	} else if reflect.DeepEqual(last.manifest, t.Manifest) {
		return last, nil
	}
	c := &contents{manifest: t.Manifest, blobs: t.blobs, lists: map[string]list{}, files: make(map[string]file, len(last.files))}
	var entries []client.TreeEntry
	size := 0
	for _, hash := range t.Lists {
		l, known := last.lists[hash]
		if !known {
			if l, err = t.blobs.list(hash); err != nil {
				return nil, err
			}
		}
		c.lists[hash], entries, size = l, append(entries, l.entries...), size+l.size
		if size > manifest.MaxListBytes {
			return nil, refusal.Invalidf("the lists of files are larger than %v", config.Size(manifest.MaxListBytes))
		} else if len(entries) > manifest.MaxEntries {
			break // Open names the first too many
		}
	}
	c.Trees, err = manifest.Open(t.Layout, entries, func(e client.TreeEntry) *tree.File {
		f := last.files[e.Path]
		if !f.is(e) {
			f = t.newFile(e)
		}
		c.files[e.Path] = f
		return f.served
	})
	if err != nil {
		return nil, refusal.Invalidf("%w", err)
	}
	return c, nil
}

func (t *Tree) newFile(e client.TreeEntry) file {
	from := t.blobs // and not t, which the file may outlive
	stored := tree.StoredFile{
		Path: e.Path, Size: e.Size, Mode: 0o644, Modified: t.Info.Created,
		Open: func() io.ReaderAt { return &fileReader{blobs: from, entry: &e} },
	}
	if e.Executable {
		stored.Mode = 0o755
	}
	if len(e.Blobs) == 1 {
		stored.SHA256 = e.Blobs[0]
	}
	return file{&e, stored.File()}
}

// Lookup returns a file by its path in the pushed folder. The error for one that is not there is fs.ErrNotExist.
func (t *Tree) Lookup(path string) (*tree.File, error) {
	c, err := t.contents()
	if err != nil {
		return nil, err
	}
	if f, found := c.Whole.Lookup(path); found {
		return f, nil
	}
	return nil, fmt.Errorf("%s: %w", path, fs.ErrNotExist)
}

// ErrNothing is the fault of a tenant that has only pushes to serve from, before the first.
var ErrNothing = tree.Temporary(errors.New("nothing has been pushed yet; run: master tree push DIR"))

// A Source is a [tree.Follower] for the states or the pillar of one push. The zero Source fails with ErrNothing.
type Source struct {
	tree   *Tree
	pillar bool
}

// States returns the source of the file roots.
func (t *Tree) States() *Source { return &Source{tree: t} }

// Pillar returns the source of the pillar roots.
func (t *Tree) Pillar() *Source { return &Source{tree: t, pillar: true} }

// Current implements [tree.Follower].
func (s *Source) Current() (*tree.Snapshot, error) {
	if s.tree == nil {
		return nil, ErrNothing
	}
	c, err := s.tree.contents()
	switch {
	case err != nil:
		return nil, err
	case s.pillar:
		return c.Pillar, nil
	}
	return c.States, nil
}

// Fault implements [tree.Follower].
func (s *Source) Fault() error {
	if s.tree == nil {
		return ErrNothing
	}
	return *cmp.Or(s.tree.fault.Load(), new(error))
}

// Close implements [tree.Follower].
func (*Source) Close() {}
