package tree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"strait/internal/notimplemented"
)

// copyLocal fetches from a repository on this machine, for which go-git would
// run the git program. It takes the commit at each ref and pin, and no history.
// It returns the branch that HEAD names.
func copyLocal(ctx context.Context, dir string, to storage.Storer, commitRefs []string) (plumbing.ReferenceName, error) {
	from, head, err := openLocal(dir)
	if err != nil {
		return "", err
	}
	defer from.Close()
	for _, pin := range commitRefs {
		if hash := findCommit(from, pin); !hash.IsZero() {
			if err := copyObject(ctx, from, to, hash); err != nil {
				return "", err
			}
		}
	}
	return head, copyRefs(ctx, from, to)
}

// openLocal opens a repository's objects and refs alone. go-git's own way refuses nearly every extension, though only two
// of them change how those are kept.
func openLocal(dir string) (*filesystem.Storage, plumbing.ReferenceName, error) {
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		dir = gitDirOf(dir)
	}
	dir = pathInFile(filepath.Join(dir, "commondir"), "", dir)
	store := filesystem.NewStorage(osfs.New(dir), cache.NewObjectLRUDefault())
	head, err := store.Reference(plumbing.HEAD)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return nil, "", git.ErrRepositoryNotExists
	} else if err != nil {
		return nil, "", err
	}
	cfg, err := store.Config()
	if err != nil {
		return nil, "", err
	}
	for _, known := range [][2]string{{"objectFormat", "sha1"}, {"refStorage", "files"}} {
		if format := cfg.Raw.Section("extensions").Option(known[0]); format != "" && !strings.EqualFold(format, known[1]) {
			return nil, "", notimplemented.Errorf("extensions.%s = %s is not supported", known[0], format)
		}
	}
	return store, head.Target(), nil
}

func copyRefs(ctx context.Context, from, to storage.Storer) error {
	theirs, err := branchesAndTags(from)
	if err != nil {
		return err
	}
	if len(theirs) == 0 {
		return errors.New("the repository is empty")
	}
	ours, err := branchesAndTags(to)
	if err != nil {
		return err
	}
	for name := range ours {
		if _, kept := theirs[name]; !kept {
			if err := to.RemoveReference(name); err != nil {
				return err
			}
		}
	}
	for name, hash := range theirs {
		if ours[name] == hash {
			continue
		}
		if err := copyObject(ctx, from, to, hash); err != nil {
			return err
		}
		if err := to.SetReference(plumbing.NewHashReference(name, hash)); err != nil {
			return err
		}
	}
	return nil
}

// copyObject copies what an object holds before the object itself, so that one
// that is there is always whole.
func copyObject(ctx context.Context, from, to storage.Storer, hash plumbing.Hash) error {
	if ctx.Err() != nil || to.HasEncodedObject(hash) == nil {
		return ctx.Err()
	}
	encoded, err := from.EncodedObject(plumbing.AnyObject, hash)
	if err != nil {
		return err
	}
	decoded, err := object.DecodeObject(from, encoded)
	if err != nil {
		return err
	}
	var parts []plumbing.Hash
	switch o := decoded.(type) {
	case *object.Tag:
		parts = append(parts, o.Target)
	case *object.Commit:
		parts = append(parts, o.TreeHash)
	case *object.Tree:
		for _, entry := range o.Entries {
			if entry.Mode != filemode.Submodule {
				parts = append(parts, entry.Hash)
			}
		}
	}
	for _, part := range parts {
		if err := copyObject(ctx, from, to, part); err != nil {
			return err
		}
	}
	_, err = to.SetEncodedObject(encoded)
	return err
}
