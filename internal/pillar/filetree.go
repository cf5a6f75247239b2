package pillar

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/pyre"
	"strait/internal/tree"
	"strait/internal/value"
)

// maxFileTree bounds the bytes that one folder of a file_tree adds to a pillar.
const maxFileTree = 64 << 20

// A fileTree is the ext_pillar that turns the files under hosts/ID and nodegroups/GROUP into values.
type fileTree struct {
	root        string
	followLinks bool
	keepNewline []pyre.Glob
	template    bool
	renderer    string
	dir         string // root, from Options.Base
	source      *tree.Source
}

func parseFileTree(setting any) (opener, error) {
	s := settingsOf(setting, "root_dir", "follow_dir_links", "keep_newline", "template", "render_default", "debug")
	ft := fileTree{
		root:        get[string](s, "root_dir"),
		followLinks: get[bool](s, "follow_dir_links"),
		template:    get[bool](s, "template"),
		renderer:    get[string](s, "render_default"),
	}
	patterns, isList := stringsOf(s.table["keep_newline"])
	if !isList && get[bool](s, "keep_newline") {
		patterns = []string{"*"}
	}
	for _, pattern := range patterns {
		ft.keepNewline = append(ft.keepNewline, pyre.NewGlob(pattern))
	}
	if s.err == nil && ft.root == "" {
		return nil, errors.New("it needs a root_dir")
	}
	return func(c *Compiler, _ int) (external, error) {
		opened, root := ft, ft.root
		if !filepath.IsAbs(root) {
			root = filepath.Join(c.opts.Base, root)
		}
		options := c.opts.Trees
		options.MayBeMissing = filepath.IsLocal(ft.root) // it may be in pillar_roots instead
		opened.dir, opened.source = root, options.Watch(map[string][]string{"base": {root}}, c.opts.Log)
		return &opened, nil
	}, s.err
}

func (ft *fileTree) Close() { ft.source.Close() }

func (ft *fileTree) data(ctx context.Context, job *compilation) (*value.Map, error) {
	snapshot, err := ft.source.Current()
	if err != nil {
		return nil, err
	}
	if len(snapshot.Env("base").Entries()) == 0 && !ft.exists(job) {
		return nil, fmt.Errorf("root_dir %s does not exist, nor is it in any of pillar_roots", ft.dir)
	}
	groups, err := job.Groups.Of(job.Minion)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, group := range slices.Sorted(slices.Values(groups)) {
		folders = append(folders, "nodegroups/"+group)
	}
	if !strings.Contains(job.Minion.ID, "/") { // else it would name a folder within another host's
		folders = append(folders, "hosts/"+job.Minion.ID)
	}

	var merged value.Merger
	add := func(env *tree.Env, root string) error {
		for _, folder := range folders {
			files, err := ft.read(ctx, job, env, root+folder+"/")
			if err != nil {
				return err
			}
			merged.Add(files)
		}
		return nil
	}
	err = add(snapshot.Env("base"), "")
	// Salt looks for a relative root within the pillarenv.
	if err == nil && job.PillarEnv != "" && job.mayUse(job.PillarEnv) && filepath.IsLocal(ft.root) {
		err = add(job.snapshot.Env(job.PillarEnv), strings.TrimPrefix(path.Clean(ft.root)+"/", "./"))
	}
	return merged.Data(), err
}

// exists reports whether the root is on disk or, being relative, in an environment of the pillar.
func (ft *fileTree) exists(job *compilation) bool {
	if _, err := os.Stat(ft.dir); err == nil {
		return true
	}
	for _, env := range append([]string{job.PillarEnv}, job.snapshot.Envs()...) {
		if _, found := slices.BinarySearchFunc(job.snapshot.Env(env).Entries(), path.Clean(ft.root), comparePath); found {
			return true
		}
	}
	return false
}

func comparePath(e tree.Entry, path string) int { return strings.Compare(e.Path, path) }

// read returns what lies under prefix, a map for each folder.
func (ft *fileTree) read(ctx context.Context, job *compilation, env *tree.Env, prefix string) (*value.Map, error) {
	for _, dir := range env.Unknown() {
		if dir.Path == "" || strings.HasPrefix(prefix, dir.Path+"/") {
			return nil, dir.File.Err()
		}
	}
	entries := env.Entries()
	first, _ := slices.BinarySearchFunc(entries, prefix, comparePath)
	folders := map[string]*value.Map{".": {}}
	var size int64
	for _, entry := range entries[first:] {
		name, beneath := strings.CutPrefix(entry.Path, prefix)
		if !beneath {
			break
		}
		switch parent := folders[path.Dir(name)]; {
		case parent == nil || folders[name] != nil: // beneath a link that is not followed, or a folder of several roots
		case entry.Dir:
			parent.Set(path.Base(name), &value.Map{})
			if !entry.Symlink || ft.followLinks {
				folders[name] = parent.Map(path.Base(name))
			}
		case entry.File != nil:
			if size += entry.File.Size(); size > maxFileTree {
				return nil, fmt.Errorf("%s holds more than %d MiB", prefix, maxFileTree>>20)
			}
			v, err := ft.valueOf(ctx, job, entry, name)
			if err != nil {
				return nil, err
			}
			parent.Set(path.Base(name), v)
		case !strings.HasPrefix(path.Base(name), ".#"): // Emacs marks a file that is being edited with such a link
			return nil, fmt.Errorf("%s is a link to nothing", entry.Path)
		}
	}
	return folders["."], nil
}

func (ft *fileTree) valueOf(ctx context.Context, job *compilation, entry tree.Entry, name string) (any, error) {
	content, err := entry.File.Bytes()
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(ft.keepNewline, func(g pyre.Glob) bool { return g.Match(name) || g.Match("./"+name) }) {
		content = bytes.TrimSuffix(content, []byte("\n"))
	}
	switch {
	case ft.template:
		in := job.input
		in.SaltEnv, in.Path, in.Text, in.Pipeline = "base", entry.Path, append([]byte{}, content...), ft.renderer
		in.Python = job.rootsWalk().python()
		result, err := job.opts.Renderer.Render(ctx, &in)
		if err != nil {
			return nil, job.withHint(err)
		}
		return result.Data, nil
	case utf8.Valid(content):
		return string(content), nil
	}
	return content, nil
}
