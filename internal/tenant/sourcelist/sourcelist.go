// Package sourcelist stores which of a tenant's roots and git environments have had content, so that every node can tell
// one that has lost it from one that never had any.
//
//	options := tree.Options{Memory: sourcelist.Memory{Context: ctx, Rows: rows, CheckServed: check}}
package sourcelist

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"strait/internal/store"
)

// timeout bounds a tree's wait for the store, since requests wait for the tree.
const timeout = 3 * time.Second

// A Memory is a tenant's [tree.Memory], in the store.
type Memory struct {
	Context  context.Context
	Rows     *store.Tenant
	Dir      string // the tenant's part of data_dir
	ReadOnly bool   // an inspection adds nothing
	// CheckServed fails for a tenant that was just removed, which must not get rows again.
	CheckServed func() error
}

// Forget deletes records, and audits that.
func (m Memory) Forget(ctx context.Context, records []string, audit store.Record) error {
	noted, folders, err := m.readNotes()
	if err != nil {
		return err
	}
	err = m.Rows.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.AddSources(noted...), tx.DeleteSources(records...), tx.Audit(audit))
	})
	if err != nil {
		return err
	}
	return removeAll(folders)
}

// Names implements [tree.Memory].
func (m Memory) Names() ([]string, error) {
	ctx, cancel := context.WithTimeout(m.Context, timeout)
	defer cancel()
	noted, folders, err := m.readNotes()
	if err != nil {
		return nil, err
	}
	if len(folders) > 0 && !m.ReadOnly && m.Add(noted...) == nil {
		err = removeAll(folders)
	}
	names, errStore := m.Rows.Sources(ctx)
	return append(names, noted...), errors.Join(err, errStore)
}

// Add implements [tree.Memory].
func (m Memory) Add(names ...string) error {
	if m.ReadOnly {
		return nil
	}
	if err := m.CheckServed(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(m.Context, timeout)
	defer cancel()
	return m.Rows.Update(ctx, func(tx *store.Tx) error { return tx.AddSources(names...) })
}

// readNotes returns the roots that a data folder has from before the store kept them, a file for each, and the folders
// that hold those files.
func (m Memory) readNotes() (roots, folders []string, err error) {
	for _, use := range []string{"files", "pillar"} {
		folder := filepath.Join(m.Dir, use, "roots")
		entries, err := os.ReadDir(folder)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		folders = append(folders, folder)
		for _, entry := range entries {
			text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			if err == nil {
				roots = append(roots, strings.TrimSuffix(string(text), "\n"))
			} else if !errors.Is(err, fs.ErrNotExist) { // else another source has just moved it to the store
				return nil, nil, err
			}
		}
	}
	return roots, folders, nil
}

func removeAll(folders []string) (err error) {
	for _, folder := range folders {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}
