// Package upload reads a folder, and pushes it to a master.
//
//	folder, err := upload.Read("infra")
//	result, err := folder.Push(ctx, api, client.PushRequest{Message: "Add nginx"}, nil)
//
// Only the roots, the policy and what the policy imports are read, so other files in the folder never leave the machine.
package upload

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/policy"
	"strait/internal/pushed/manifest"
	"strait/internal/tree"
)

// A Folder is a tree that has been read and checked.
type Folder struct {
	Manifest client.Manifest

	dir    string
	lists  map[string][]byte // by hash
	places map[string]place  // of the files' blobs, by hash
}

// A place is where a blob is on disk.
type place struct {
	path         string
	offset, size int64
}

// Read reads the tree in dir, and refuses one that the master would.
func Read(dir string) (*Folder, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	f := &Folder{dir: dir, lists: map[string][]byte{}, places: map[string]place{}}
	layout, err := readLayout(root)
	if err != nil {
		return nil, err
	}
	f.Manifest.Layout = layout.Layout
	entries, err := list(root, layout)
	if err != nil {
		return nil, err
	}
	buffer := make([]byte, manifest.BlobSize)
	for i := range entries {
		if err := f.hash(root, &entries[i], buffer); err != nil {
			return nil, err
		}
	}
	unread := func(e client.TreeEntry) *tree.File { return tree.StoredFile{Path: e.Path}.File() }
	if _, err := manifest.Open(f.Manifest.Layout, entries, unread); err != nil {
		return nil, err
	}
	for _, list := range manifest.Encode(entries) {
		hash := manifest.Hash(list)
		f.lists[hash], f.Manifest.Lists = list, append(f.Manifest.Lists, hash)
	}
	return f, nil
}

// A lister collects entries, without their blobs.
type lister struct {
	root    *os.Root
	dir     string   // the root's absolute path
	ignored []string // what was left out because git ignores it
	tally   manifest.Tally
	entries map[string]client.TreeEntry
}

func list(root *os.Root, layout layout) ([]client.TreeEntry, error) {
	abs, err := filepath.Abs(root.Name())
	if err != nil {
		return nil, err
	}
	l := &lister{root: root, dir: abs, entries: map[string]client.TreeEntry{}}
	for _, dir := range slices.Concat(manifest.Folders(layout.FileRoots), layout.LinkRoots) {
		if err := l.addRoot(dir, layout.gitIgnored != sendIgnored); err != nil {
			return nil, err
		}
	}
	if len(l.ignored) > 0 && layout.gitIgnored != skipIgnored {
		return nil, errIgnored(l.ignored)
	}
	for _, dir := range manifest.Folders(layout.PillarRoots) { // where secrets are kept out of git on purpose
		if err := l.addRoot(dir, false); err != nil {
			return nil, err
		}
	}
	if err := l.addPolicy(layout.Policy); err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(l.entries), func(a, b client.TreeEntry) int { return strings.Compare(a.Path, b.Path) }), nil
}

func (l *lister) addRoot(dir string, heedGitignore bool) error {
	if info, err := l.root.Stat(dir); err != nil {
		return fmt.Errorf("the root %s: %w", dir, errors.Unwrap(err))
	} else if !info.IsDir() {
		return fmt.Errorf("the root %s is not a folder", dir)
	}
	if !heedGitignore {
		return l.addFolder(dir, nil)
	}
	rules, err := rulesAbove(l.dir, filepath.Join(l.dir, dir))
	if err != nil {
		return err
	}
	return l.addFolder(dir, &rules)
}

// addFolder takes the rules of the folder's parent, or nil to read no .gitignore.
func (l *lister) addFolder(dir string, rules *ignoreRules) error {
	names, err := fs.ReadDir(l.root.FS(), dir)
	if err != nil {
		return err
	}
	if rules != nil {
		own, err := rules.enter(filepath.Join(l.dir, dir))
		if err != nil {
			return err
		}
		rules = &own
	}
	names = slices.DeleteFunc(names, func(e fs.DirEntry) bool {
		if e.Name() == ".git" {
			return true
		}
		ignored := rules != nil && rules.match(filepath.Join(l.dir, dir, e.Name()), e.IsDir())
		if ignored {
			l.ignored = append(l.ignored, path.Join(dir, e.Name()))
		}
		return ignored
	})
	if len(names) == 0 {
		return l.add(client.TreeEntry{Path: dir, Folder: true})
	}
	for _, name := range names {
		info, err := name.Info()
		if err == nil {
			err = l.addAny(path.Join(dir, name.Name()), info, rules)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) addAny(name string, info fs.FileInfo, rules *ignoreRules) error {
	switch mode := info.Mode(); {
	case mode.IsDir() && fs.ValidPath(name):
		return l.addFolder(name, rules)
	case mode.IsDir():
		return l.add(client.TreeEntry{Path: name, Folder: true}) // which says what is wrong with the name
	case mode.IsRegular():
		return l.add(client.TreeEntry{Path: name, Size: info.Size(), Executable: mode&0o100 != 0})
	case mode&fs.ModeSymlink != 0:
		text, err := l.root.Readlink(name)
		if err != nil {
			return err
		}
		return l.add(client.TreeEntry{Path: name, Link: filepath.ToSlash(text)})
	}
	return fmt.Errorf("%s is a device, a pipe or a socket; only files, folders and links can be pushed", name)
}

func (l *lister) add(e client.TreeEntry) error {
	if _, seen := l.entries[e.Path]; seen { // roots may overlap
		return nil
	}
	l.entries[e.Path] = e
	return l.tally.Add(e)
}

// addPolicy adds the policy and its imports. One that is a link is sent as the file that it leads to.
func (l *lister) addPolicy(name string) error {
	if name == "" {
		return nil
	}
	add := func(name string) error {
		info, err := l.root.Stat(name)
		if err != nil {
			return fmt.Errorf("the policy's file %s: %w", name, errors.Unwrap(err))
		} else if info.IsDir() {
			return fmt.Errorf("the policy's file %s is a folder", name)
		}
		return l.addAny(name, info, nil)
	}
	if err := add(name); err != nil {
		return err
	}
	for _, imported := range policy.Imports(filepath.Join(l.root.Name(), name)) {
		if err := add(path.Join(path.Dir(name), imported)); err != nil {
			return err
		}
	}
	return nil
}

// hash fills in the blobs of an entry.
func (f *Folder) hash(root *os.Root, e *client.TreeEntry, buffer []byte) error {
	if e.Size == 0 {
		return nil
	}
	file, err := root.Open(e.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	for offset := int64(0); offset < e.Size; offset += manifest.BlobSize {
		blob := buffer[:manifest.SizeOf(*e, len(e.Blobs))]
		if _, err := io.ReadFull(file, blob); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errChanged(e.Path)
		} else if err != nil {
			return err
		}
		hash := manifest.Hash(blob)
		e.Blobs, f.places[hash] = append(e.Blobs, hash), place{e.Path, offset, int64(len(blob))}
	}
	if more, _ := file.Read(buffer[:1]); more > 0 {
		return errChanged(e.Path)
	}
	return nil
}

func errChanged(name string) error {
	return fmt.Errorf("%s changed while it was being pushed, so nothing is served of the push; push again", name)
}
