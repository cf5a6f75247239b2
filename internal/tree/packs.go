package tree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5"
)

// go-git receives a pack into a temporary file, writes its index in place, and
// then gives the pack its name. It syncs neither, and cleans up after no failure.

// durableObjects has a loose object, or a pack and its index, on disk before it
// gets its name. Otherwise a loss of power could leave one that no fetch repairs.
type durableObjects struct{ billy.Filesystem }

func (d durableObjects) Rename(from, to string) error {
	err := d.sync(from)
	if base, isPack := strings.CutSuffix(to, ".pack"); isPack {
		err = errors.Join(err, d.sync(base+".idx"))
	}
	if err != nil {
		return err
	}
	return d.Filesystem.Rename(from, to)
}

func (d durableObjects) sync(name string) error {
	file, err := os.Open(filepath.Join(d.Root(), name))
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// dropUnfinishedPacks removes temporary files, which each failed fetch would add
// to, and any index without a pack, which go-git would keep however little of it
// there is. What it cannot remove waits for the next time.
func dropUnfinishedPacks(dir string) {
	dir = packDir(dir)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		unfinished := strings.HasPrefix(entry.Name(), "tmp_")
		if base, isIndex := strings.CutSuffix(path, ".idx"); isIndex {
			_, err := os.Stat(base + ".pack")
			unfinished = errors.Is(err, fs.ErrNotExist)
		}
		if unfinished {
			_ = os.Truncate(path, 0) // go-git may still have it open, which would keep its space
			_ = os.Remove(path)
		}
	}
}
