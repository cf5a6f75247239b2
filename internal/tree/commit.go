package tree

import (
	"cmp"
	"encoding/hex"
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

	maxSubmodules = 100 // that are named in warnings
	minHashPrefix = 4   // as in git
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

// LooksLikeHash reports whether name could be a commit's hash as git shows it, whole or shortened.
func LooksLikeHash(name string) bool { return isHex(name, 7) }

func isHex(text string, atLeast int) bool {
	return len(text) >= atLeast && len(text) <= len(plumbing.ZeroHash)*2 && strings.Trim(text, "0123456789abcdefABCDEF") == ""
}

// findCommit returns the one commit whose hash starts with prefix, or the zero hash.
func findCommit(store *filesystem.Storage, prefix string) plumbing.Hash {
	start, _ := hex.DecodeString(prefix[:len(prefix)&^1]) // the caller has checked it
	hashes, _ := store.HashesWithPrefix(start)            // a copy that cannot be read fails when it is loaded
	hashes = slices.DeleteFunc(hashes, func(hash plumbing.Hash) bool {
		_, err := commitAt(store, hash)
		return err != nil || !strings.HasPrefix(hash.String(), strings.ToLower(prefix))
	})
	if len(slices.Compact(hashes)) != 1 {
		return plumbing.ZeroHash
	}
	return hashes[0]
}

// objects reads a mirror's repository, which loses an object only when the remote has.
type objects struct {
	dir    string
	remote string
	copies *Copies

	followsAnyLink bool // Salt would read a checkout, as for pillar, and so follow a link wherever it leads

	mu    sync.Mutex // go-git's storage is not safe for concurrent use
	store *filesystem.Storage
	nodes map[objectKey]sized // of the view in use
	room  *allowance          // for unpacked files; nil until it is measured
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
	names      int
	submodules []string
}

// reopen switches to a store that knows of the packs just fetched.
func (o *objects) reopen() *reader {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.store, o.room = openStore(o.dir), nil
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
func (r *reader) layer(ref string, hash plumbing.Hash, root, mountpoint string) (*layer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	commit, err := commitAt(r.store, hash)
	if err != nil {
		return nil, err
	}
	r.when = commit.Committer.When.UnixNano()
	whole, err := r.node(objectKey{"", commit.TreeHash, filemode.Dir})
	if err != nil {
		return nil, err
	}

	l := &layer{name: r.remote + " at " + ref, commit: hash, root: &node{}, ends: map[string]place{}, outside: map[string]Entry{}}
	root, mountpoint = cleanDir(root), cleanDir(strings.TrimPrefix(mountpoint, "salt://"))
	top := whole.find(root)
	if top == nil || !top.isDir() {
		l.missingRoot = root
		return l, nil
	}
	l.root = top
	for dir := mountpoint; dir != "" && dir != "."; dir = path.Dir(dir) {
		l.root = &node{children: []*node{{name: path.Base(dir), children: l.root.children}}}
	}
	for _, name := range whole.submodules {
		if _, inside := within(cmp.Or(root, "."), name); inside {
			l.submodules = append(l.submodules, name)
		}
	}
	top.eachLink("", func(from string, link *node) {
		if to, n, inside := followLinks(top, from); inside {
			l.ends[join(mountpoint, from)] = place{l, cleanDir(join(mountpoint, to)), n}
		} else {
			l.outside[join(mountpoint, from)] = r.outsideEntry(l.name, whole.node, join(root, from), link.link)
		}
	})
	return l, nil
}

// outsideEntry describes a link at name in the commit, which leads out of the root. Where Salt would give content
// through it, reading it fails. Otherwise it is a link to nothing, which file.recurse can copy.
func (r *reader) outsideEntry(layer string, whole *node, name, text string) Entry {
	_, n, inCommit := followLinks(whole, name)
	entry := Entry{Link: text}
	if r.followsAnyLink || n != nil && n.file != nil {
		entry.File = failedFile(layer+": "+name, fmt.Errorf("it is a link to %s, outside the remote's root", text))
		entry.Unknown = !inCommit && path.Ext(name) == "" || n != nil && n.isDir()
	}
	return entry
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
		next := top.find(strings.Join(done, "/")).child(part)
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
	n := sized{node: &node{name: path.Base(key.path)}, names: 1}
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
		if entry.Mode == filemode.Submodule && len(n.submodules) < maxSubmodules {
			n.submodules = append(n.submodules, join(key.path, entry.Name))
		}
		// Git itself would not check out such a name, but a repository can hold one.
		if entry.Mode == filemode.Submodule || !fs.ValidPath(entry.Name) || entry.Name == "." || strings.Contains(entry.Name, "/") {
			continue
		}
		child, err := r.node(objectKey{join(key.path, entry.Name), entry.Hash, entry.Mode})
		if err != nil {
			return err
		}
		if n.names += child.names; n.names > maxEntries || len(r.fresh) > maxEntries {
			return fmt.Errorf("it holds more than %d names", maxEntries)
		}
		n.children = append(n.children, child.node)
		n.submodules = append(n.submodules, child.submodules[:min(len(child.submodules), maxSubmodules-len(n.submodules))]...)
	}
	slices.SortFunc(n.children, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	return nil
}
