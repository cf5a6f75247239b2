package tree

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// maxPacks is how many packs a copy collects, one for each fetch that brings something, before it is compacted.
const maxPacks = 50

func packDir(dir string) string { return filepath.Join(dir, "objects", "pack") }

// packsIn returns the names of a copy's packs, without their extensions.
func packsIn(dir string) (names []string) {
	entries, _ := os.ReadDir(packDir(dir)) // a new copy has none
	for _, entry := range entries {
		if name, isPack := strings.CutSuffix(entry.Name(), ".pack"); isPack {
			names = append(names, name)
		}
	}
	return names
}

var errOnlyCopy = errors.New("the remote no longer has a commit that is being served")

// servedCommits returns the last good commits, and those that the configuration names.
func (m *mirror) servedCommits(known refs) []plumbing.Hash {
	good, _ := readRefs(m.dir, goodFile) // load reports a damaged one
	commits := slices.Collect(maps.Values(good))
	for name, hash := range known {
		if strings.HasPrefix(name.String(), commitPrefix) {
			commits = append(commits, hash)
		}
	}
	return commits
}

// compact fetches the remote anew, and replaces the copy's packs by that one. So the server does the packing, and history
// that was rewritten is dropped. It changes nothing unless the new pack has the needed commits. The caller holds the lock.
func (m *mirror) compact(ctx context.Context, needed []plumbing.Hash) error {
	fresh := filepath.Join(m.dir, "fresh")
	if err := os.RemoveAll(fresh); err != nil { // of a crash
		return err
	}
	defer os.RemoveAll(fresh)
	fetched, err := m.fetchInto(ctx, fresh, nil, m.copies.allow(sizeOf(m.dir)))
	if err != nil {
		return err
	}
	store := openStore(fresh)
	defer store.Close()
	for _, hash := range needed {
		if store.HasEncodedObject(hash) != nil {
			return errOnlyCopy
		}
	}
	old, packs := packsIn(m.dir), packsIn(fresh)
	for _, name := range packs {
		for _, file := range []string{name + ".idx", name + ".pack"} {
			if err := os.Rename(filepath.Join(packDir(fresh), file), filepath.Join(packDir(m.dir), file)); err != nil {
				return err
			}
		}
	}
	if err := fetched.write(m.dir, refsFile); err != nil { // the old refs may need the old packs
		return err
	}
	for _, name := range old {
		if !slices.Contains(packs, name) { // dropUnfinishedPacks removes its index
			err = errors.Join(err, os.Remove(filepath.Join(packDir(m.dir), name+".pack")))
		}
	}
	return err
}
