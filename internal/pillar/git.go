package pillar

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// A gitPillar is the ext_pillar git. Each remote is a pillar tree with a top file of its own, which may also use the
// files of the other remotes in its environment.
type gitPillar []gitRemote

type gitRemote struct {
	tree.Remote
	source *tree.Git
}

func parseGit(setting any) (opener, error) {
	var items []any
	switch setting := setting.(type) {
	case []any:
		items = setting
	case []map[string]any:
		items = value.List(setting)
	default:
		items = []any{setting}
	}
	remotes := make([]tree.Remote, len(items))
	for i, item := range items {
		var err error
		if remotes[i], err = tree.ParseRemote(item); err != nil {
			return nil, fmt.Errorf("remote %d: %w", i+1, err)
		}
	}
	return func(c *Compiler, position int) (external, error) {
		var g gitPillar
		reach := c.cfg.ExtPillar[position-1].reach
		for i, remote := range remotes {
			cache := filepath.Join(c.opts.Cache, fmt.Sprintf("%d-%d", position, i+1))
			options := tree.GitOptions{Base: c.opts.Base, Cache: cache, Log: c.opts.Log, Memory: c.opts.Trees.Memory, Top: c.opts.Top.Path()}
			options.Copies = c.opts.Trees.Copies
			if reach != nil {
				remote = remote.Confined(reach)
			}
			source, err := c.cfg.OpenGit(options, remote)
			if err != nil {
				g.Close()
				return nil, err
			}
			g = append(g, gitRemote{remote, source})
		}
		return g, nil
	}, nil
}

func (g gitPillar) Close() {
	for _, remote := range g {
		remote.source.Close()
	}
}

func (g gitPillar) data(ctx context.Context, job *compilation) (*value.Map, error) {
	envs, trees := make([]string, len(g)), make([]*tree.Env, len(g))
	for i, remote := range g {
		snapshot, err := remote.source.Current()
		if err != nil {
			return nil, err
		}
		var held string
		envs[i], held = job.cfg.Select(remote.Remote, cmp.Or(job.PillarEnv, job.SaltEnv))
		if names := snapshot.Envs(); held == "" && len(names) > 0 {
			held = names[0]
		}
		trees[i] = snapshot.Env(held)
	}

	var layers []*value.Map
	for i, env := range envs {
		if g[i].Mounted() || trees[i] == nil || !job.mayUse(env) || job.PillarEnv != "" && env != job.PillarEnv {
			continue
		}
		files := top.Files{trees[i]}
		for j, other := range trees {
			if envs[j] == env && other != nil && !slices.Contains(files, other) {
				files = append(files, other)
			}
		}
		for _, used := range files {
			used.MarkServed()
		}
		walk := walk{compilation: job, roots: roots{env: files}, envs: []string{env}, fromGit: true}
		written, rendered := walk.run(ctx, nil)
		layers = append(layers, value.Merge(written, rendered, value.Overwrite, false))
	}
	return job.merge(layers...), nil
}
