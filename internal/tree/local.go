package tree

import (
	"context"
	"errors"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage"
)

// copyLocal fetches from a repository on this machine, for which go-git would
// run the git program. It takes the commit at each ref, and no history.
func copyLocal(ctx context.Context, dir string, to storage.Storer) error {
	repo, err := git.PlainOpenWithOptions(dir, &git.PlainOpenOptions{EnableDotGitCommonDir: true})
	if err != nil {
		return err
	}
	theirs, err := branchesAndTags(repo.Storer)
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
		if err := copyObject(ctx, repo.Storer, to, hash); err != nil {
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
