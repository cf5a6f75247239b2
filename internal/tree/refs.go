package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/memory"

	"strait/internal/disk"
)

// refsFile holds a mirror's refs, a line each, once a fetch has succeeded. Git's
// way, a file for each ref, would change them one at a time, and let a remote
// choose names on our disk.
const refsFile = "fetched-refs"

// goodFile holds the last commit with content of each environment, in the same form.
const goodFile = "good-commits"

// Beside branches and tags, refs hold the branch that HEAD names and the configured hashes, under these prefixes.
const (
	headPrefix   = "HEAD:"
	commitPrefix = "commit:"
)

// refs are a repository's branches and tags.
type refs map[plumbing.ReferenceName]plumbing.Hash

// setHead notes the remote's default branch. A bare repository's HEAD often names one that was never pushed, so an only
// branch counts too.
func (r refs) setHead(head plumbing.ReferenceName) {
	branches := slices.DeleteFunc(slices.Collect(maps.Keys(r)), func(name plumbing.ReferenceName) bool { return !name.IsBranch() })
	if len(branches) == 1 {
		head = branches[0]
	}
	if slices.Contains(branches, head) {
		r[headPrefix+head] = r[head]
	}
}

// head returns the branch that setHead noted, or "".
func (r refs) head() string {
	for name := range r {
		if branch, ok := strings.CutPrefix(name.String(), headPrefix+"refs/heads/"); ok {
			return branch
		}
	}
	return ""
}

// A fetchStore keeps objects on disk and refs in memory.
type fetchStore struct {
	*filesystem.Storage
	memory.ReferenceStorage
	intake *intake
}

func newFetchStore(dir string, known refs, in *intake) fetchStore {
	store := fetchStore{openStore(dir), memory.ReferenceStorage{}, in}
	for name, hash := range known {
		if name.IsBranch() || name.IsTag() {
			store.ReferenceStorage[name] = plumbing.NewHashReference(name, hash)
		}
	}
	return store
}

func branchesAndTags(store storer.ReferenceStorer) (refs, error) {
	all, err := store.IterReferences()
	if err != nil {
		return nil, err
	}
	found := refs{}
	return found, all.ForEach(func(ref *plumbing.Reference) error {
		if name := ref.Name(); ref.Type() == plumbing.HashReference && (name.IsBranch() || name.IsTag()) {
			found[name] = ref.Hash()
		}
		return nil
	})
}

// readRefs returns nil if the mirror in dir does not have the file yet.
func readRefs(dir, file string) (refs, error) {
	text, err := os.ReadFile(filepath.Join(dir, file))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found := refs{}
	for line := range strings.Lines(string(text)) {
		hash, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if !plumbing.IsHash(hash) {
			return nil, fmt.Errorf("our copy is damaged; delete %s", dir)
		}
		found[plumbing.ReferenceName(name)] = plumbing.NewHash(hash)
	}
	return found, nil
}

func (r refs) write(dir, file string) error {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !strings.Contains(name.String(), "\n") {
			text = fmt.Appendf(text, "%s %s\n", r[name], name)
		}
	}
	return disk.Write(filepath.Join(dir, file), text, 0o600)
}
