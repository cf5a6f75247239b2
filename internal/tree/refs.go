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

// refs are a repository's branches and tags.
type refs map[plumbing.ReferenceName]plumbing.Hash

// A fetchStore keeps objects on disk and refs in memory.
type fetchStore struct {
	*filesystem.Storage
	memory.ReferenceStorage
}

func newFetchStore(dir string, known refs) fetchStore {
	store := fetchStore{openStore(dir), memory.ReferenceStorage{}}
	for name, hash := range known {
		store.ReferenceStorage[name] = plumbing.NewHashReference(name, hash)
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

// readRefs returns nil if the mirror in dir has never been fetched.
func readRefs(dir string) (refs, error) {
	text, err := os.ReadFile(filepath.Join(dir, refsFile))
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

func (r refs) write(dir string) error {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !strings.Contains(name.String(), "\n") {
			text = fmt.Appendf(text, "%s %s\n", r[name], name)
		}
	}
	return disk.Write(filepath.Join(dir, refsFile), text, 0o600)
}
