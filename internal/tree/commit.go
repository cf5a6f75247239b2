package tree

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

const (
	objectCache = 16 << 20

	maxGitDepth = 100
	maxLinkHops = 40
	maxLinkText = 4096
)

var errNotCommit = errors.New("the tag is not of a commit")

func openStore(dir string) *filesystem.Storage {
	return filesystem.NewStorageWithOptions(durableObjects{osfs.New(dir)}, cache.NewObjectLRU(objectCache), filesystem.Options{LargeObjectThreshold: objectCache})
}

// commitAt returns the commit that hash is, or is a tag of.
func commitAt(store storer.EncodedObjectStorer, hash plumbing.Hash) (*object.Commit, error) {
	for range maxLinkHops {
		found, err := object.GetObject(store, hash)
		if err != nil {
			return nil, err
		}
		switch found := found.(type) {
		case *object.Commit:
			return found, nil
		case *object.Tag:
			hash = found.Target
		default:
			return nil, errNotCommit
		}
	}
	return nil, errNotCommit
}

// objects reads a mirror's repository, which only ever grows.
type objects struct {
	dir    string
	remote string

	mu    sync.Mutex // go-git's storage is not safe for concurrent use
	store *filesystem.Storage
	nodes map[objectKey]sized // of the view in use
}

// An objectKey names a node. The path counts, since a File knows its origin.
type objectKey struct {
	path string
	hash plumbing.Hash
	mode filemode.FileMode
}

// sized is a node, and the number of names from there down.
type sized struct {
	*node
	names int
}

// reopen switches to a store that knows of the packs just fetched.
func (o *objects) reopen() *reader {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store = openStore(o.dir)
	_ = os.RemoveAll(filepath.Join(o.dir, "unpacked")) // what is still wanted is unpacked again
	return &reader{objects: o, fresh: map[objectKey]sized{}}
}

// A reader turns commits into layers, sharing nodes among them and with the
// view before.
type reader struct {
	*objects
	fresh map[objectKey]sized
	when  int64 // of the commit being read
}

// keep makes this reader's nodes the ones that the next will share.
func (r *reader) keep() { r.nodes = r.fresh }

// layer returns the folder root of a commit, placed under mountpoint.
func (r *reader) layer(ref string, hash plumbing.Hash, root, mountpoint string) (l *layer, warnings []string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	commit, err := commitAt(r.store, hash)
	if err != nil {
		return nil, nil, err
	}
	r.when = commit.Committer.When.UnixNano()
	whole, err := r.node(objectKey{"", commit.TreeHash, filemode.Dir})
	if err != nil {
		return nil, nil, err
	}

	l = &layer{name: r.remote + " at " + ref, root: &node{}, ends: map[string]place{}}
	root, mountpoint = cleanDir(root), cleanDir(strings.TrimPrefix(mountpoint, "salt://"))
	top := whole.find(root)
	if top == nil || !top.isDir() {
		return l, []string{fmt.Sprintf("%s has no folder %s", l.name, root)}, nil
	}
	l.root = top
	for dir := mountpoint; dir != "" && dir != "."; dir = path.Dir(dir) {
		l.root = &node{kids: []*node{{name: path.Base(dir), kids: l.root.kids}}}
	}
	top.eachLink("", func(from string, link *node) {
		if to, n, inside := followLinks(top, from); inside {
			l.ends[join(mountpoint, from)] = place{l, cleanDir(join(mountpoint, to)), n}
		} else {
			warnings = append(warnings, fmt.Sprintf("%s: %s is not served: it is a link to %s, outside the root", l.name, from, link.link))
		}
	})
	return l, warnings, nil
}

func cleanDir(dir string) string { return path.Clean("/" + dir)[1:] }

// followLinks resolves name beneath top as the kernel would. The node is nil if
// there is nothing there.
func followLinks(top *node, name string) (end string, n *node, inside bool) {
	var done []string
	todo := strings.Split(name, "/")
	for hops := 0; len(todo) > 0; {
		part := todo[0]
		todo = todo[1:]
		switch part {
		case "", ".":
			continue
		case "..":
			if len(done) == 0 {
				return "", nil, false
			}
			done = done[:len(done)-1]
			continue
		}
		next := top.find(strings.Join(done, "/")).kid(part)
		if next == nil || next.link == "" {
			done = append(done, part)
			continue
		}
		if hops++; hops > maxLinkHops || path.IsAbs(next.link) {
			return "", nil, false
		}
		todo = append(strings.Split(next.link, "/"), todo...)
	}
	end = strings.Join(done, "/")
	return end, top.find(end), true
}

func (r *reader) node(key objectKey) (sized, error) {
	if n, ok := r.fresh[key]; ok {
		return n, nil
	}
	old, known := r.nodes[key]
	n := sized{&node{name: path.Base(key.path)}, 1}
	var err error
	switch {
	case key.mode == filemode.Dir:
		err = r.fillDir(key, &n) // even if known, to carry over what is in it
	case known:
	case key.mode == filemode.Symlink:
		var text []byte
		text, err = r.bytes(key.hash, maxLinkText)
		n.link = cmp.Or(string(text), ".")
	default:
		n.file = &File{from: blob{r.objects, key.hash}, path: key.path, stamp: stamp{mode: 0o644, modified: r.when}}
		if key.mode == filemode.Executable {
			n.file.stamp.mode = 0o755
		}
		n.file.stamp.size, err = r.store.EncodedObjectSize(key.hash)
	}
	if err != nil {
		return n, err
	}
	if known {
		n = old
	}
	r.fresh[key] = n
	return n, nil
}

func (r *reader) fillDir(key objectKey, n *sized) error {
	if strings.Count(key.path, "/") > maxGitDepth {
		return fmt.Errorf("folders are nested more than %d deep", maxGitDepth)
	}
	dir, err := object.GetTree(r.store, key.hash)
	if err != nil {
		return err
	}
	for _, entry := range dir.Entries {
		// Git itself would not check out such a name, but a repository can hold one.
		if entry.Mode == filemode.Submodule || !fs.ValidPath(entry.Name) || entry.Name == "." || strings.Contains(entry.Name, "/") {
			continue
		}
		kid, err := r.node(objectKey{join(key.path, entry.Name), entry.Hash, entry.Mode})
		if err != nil {
			return err
		}
		if n.names += kid.names; n.names > maxEntries || len(r.fresh) > maxEntries {
			return fmt.Errorf("it holds more than %d names", maxEntries)
		}
		n.kids = append(n.kids, kid.node)
	}
	slices.SortFunc(n.kids, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	return nil
}
