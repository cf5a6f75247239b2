package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"strait/internal/master"
	"strait/internal/store"
)

// checkBackupFile refuses an absolute path at which a backup would destroy something else, or be served to minions.
func (a *app) checkBackupFile(ctx context.Context, cfg *master.Config, db *store.Store, path string) error {
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return err
	}
	name, database := filepath.Base(path), filepath.Base(cfg.DatabasePath())
	if sameFile(folder, cfg.DataDir) && slices.Contains([]string{database, database + "-wal", database + "-shm", database + "-journal", store.LockFile}, name) {
		return fmt.Errorf("%s is one of the master's own files; name another", path)
	}
	if old, err := os.Stat(path); err == nil && old.Mode().IsRegular() && old.Size() > 0 && !store.IsBackup(path) {
		return errNotABackup(path)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	roots, err := a.fileRoots(ctx, cfg, db)
	for _, root := range roots {
		for parent := folder; parent != filepath.Dir(parent); parent = filepath.Dir(parent) {
			if sameFile(parent, root) {
				return fmt.Errorf("%s is in the file root %s, from which minions could fetch it; name a file elsewhere", path, root)
			}
		}
	}
	return err
}

func errNotABackup(path string) error {
	return fmt.Errorf("%s exists and is not a backup, so even --force does not replace it; name another file", path)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// fileRoots returns every tenant's, without opening the tenants, whose faults must not block a backup.
func (a *app) fileRoots(ctx context.Context, cfg *master.Config, db *store.Store) (roots []string, err error) {
	add := func(byEnv map[string][]string, resolve func(string) string) {
		for _, root := range slices.Concat(slices.Collect(maps.Values(byEnv))...) {
			matches, _ := filepath.Glob(strings.ReplaceAll(resolve(root), "__env__", "*")) // a bad pattern is a plain name
			roots = append(append(roots, resolve(root)), matches...)
		}
	}
	for _, t := range cfg.Tenants {
		add(t.FileRoots, t.Path)
	}
	besideConfig := func(root string) string {
		if filepath.IsAbs(root) {
			return root
		}
		return filepath.Join(filepath.Dir(*a.configPath), root)
	}
	added, err := db.TenantRows(ctx)
	for _, t := range added {
		var table struct {
			FileRoots map[string][]string `toml:"file_roots"`
		}
		_, _ = toml.Decode(t.Settings, &table) // a table that does not load serves nothing
		add(table.FileRoots, besideConfig)
	}
	return roots, err
}
