package upload

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/policy"
	"strait/internal/pushed/manifest"
)

// The usual names in a pushed folder.
const (
	layoutFile = "strait.toml"
	statesDir  = "salt"
	pillarDir  = "pillar"
	policyFile = "policy.yaml"
)

// LayoutKeys are those of strait.toml.
type LayoutKeys struct {
	FileRoots   map[string][]string `toml:"file_roots"`
	PillarRoots map[string][]string `toml:"pillar_roots"`
	LinkRoots   []string            `toml:"link_roots"`
	Policy      string              `toml:"policy"`
	GitIgnored  string              `toml:"gitignored"`
}

// A layout is what the master is told of strait.toml, and what only the sender needs.
type layout struct {
	client.Layout
	gitIgnored string
}

// readLayout returns what strait.toml says, and the usual names for the keys that it lacks.
func readLayout(root *os.Root) (l layout, err error) {
	var text []byte
	if found, err := hasUsual(root, layoutFile); err != nil {
		return l, err
	} else if found {
		if text, err = readRegular(root, layoutFile); err != nil {
			return l, err
		}
	}
	var keys LayoutKeys
	file, err := config.Parse(filepath.Join(root.Name(), layoutFile), text, &keys)
	if err != nil {
		return l, err
	}
	if l.gitIgnored = keys.GitIgnored; !slices.Contains([]string{"", skipIgnored, sendIgnored}, l.gitIgnored) {
		return l, file.Errorf([]string{"gitignored"}, "gitignored must be %q or %q", skipIgnored, sendIgnored)
	}
	if l.FileRoots, err = environments(root, file, "file_roots", keys.FileRoots, statesDir); err != nil {
		return l, err
	}
	if l.PillarRoots, err = environments(root, file, "pillar_roots", keys.PillarRoots, pillarDir); err != nil {
		return l, err
	}
	if len(l.FileRoots)+len(l.PillarRoots) == 0 {
		return l, fmt.Errorf("%s has neither %s/ nor %s/; push the folder that holds them, or name other roots in its %s", root.Name(), statesDir, pillarDir, layoutFile)
	}
	l.LinkRoots, l.Policy = cleaned(keys.LinkRoots), clean(keys.Policy)
	if alike := policy.FilesIn(root.Name()); !file.Has("policy") && len(alike) > 0 {
		if !slices.Contains(alike, filepath.Join(root.Name(), policyFile)) {
			return l, fmt.Errorf("%s would not be in force, and so would hide nothing; rename it to %s, or set policy in %s", alike[0], policyFile, layoutFile)
		}
		l.Policy = policyFile
	}
	if err := manifest.CheckLayout(l.Layout); err != nil {
		return l, fmt.Errorf("%s: %w", file.Name(), err)
	}
	return l, nil
}

func readRegular(root *os.Root, name string) ([]byte, error) {
	if info, err := root.Stat(name); err == nil && !info.Mode().IsRegular() { // to open a pipe would hang
		return nil, fmt.Errorf("%s is not a file", name)
	}
	return root.ReadFile(name)
}

// hasUsual reports whether the folder has a name. It refuses one that is there only in other letters' case.
func hasUsual(root *os.Root, name string) (bool, error) {
	if _, err := root.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
		return err == nil, err
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			return false, fmt.Errorf("%s would be left out; rename it to %s", filepath.Join(root.Name(), entry.Name()), name)
		}
	}
	return false, err
}

func environments(root *os.Root, file *config.File, key string, roots map[string][]string, usual string) (envs []client.Environment, err error) {
	if file.Has(key) {
		for _, name := range file.Keys(key) {
			envs = append(envs, client.Environment{Name: name, Roots: cleaned(roots[name])})
		}
		return envs, nil
	}
	if found, err := hasUsual(root, usual); !found {
		return nil, err
	}
	return []client.Environment{{Name: "base", Roots: []string{usual}}}, nil
}

func clean(name string) string {
	if name == "" {
		return ""
	}
	return path.Clean(name)
}

func cleaned(names []string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = clean(name)
	}
	return all
}
