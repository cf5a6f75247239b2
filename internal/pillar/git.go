package pillar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// A gitPillar is the ext_pillar git. Each remote is a pillar tree with a top file of its own, which may also use the
// files of the other remotes in its environment.
type gitPillar []gitRemote

type gitRemote struct {
	source  *tree.Git
	mounted bool // it only lends its files
	follows bool // its environment is whichever the minion asks for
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
		for i, remote := range remotes {
			cache := filepath.Join(c.opts.Cache, fmt.Sprintf("%d-%d", position, i+1))
			source, err := c.cfg.OpenGit(tree.GitOptions{Base: c.opts.Base, Cache: cache, Log: c.opts.Log}, remote)
			if err != nil {
				g.Close()
				return nil, err
			}
			g = append(g, gitRemote{source, remote.Mounted(), c.cfg.FollowsRequest(remote)})
		}
		return g, nil
	}, nil
}

func (g gitPillar) Close() {
	for _, remote := range g {
		remote.source.Close()
	}
}

// Update fetches the remotes of the git ext_pillar now, rather than at their next turn.
func (c *Compiler) Update(ctx context.Context) error {
	var errs []error
	for _, source := range c.externals {
		g, _ := source.(gitPillar)
		for _, remote := range g {
			errs = append(errs, remote.source.Update(ctx))
		}
	}
	return errors.Join(errs...)
}

func (g gitPillar) data(ctx context.Context, job *compilation) (*value.Map, error) {
	envs, trees := make([]string, len(g)), make([]*tree.Env, len(g))
	for i, remote := range g {
		snapshot, err := remote.source.Current()
		if err != nil {
			return nil, err
		}
		envs[i] = cmp.Or(job.PillarEnv, job.SaltEnv, "base")
		if names := snapshot.Envs(); !remote.follows && len(names) > 0 {
			envs[i] = names[0]
		}
		trees[i] = snapshot.Env(envs[i])
	}

	var layers []*value.Map
	for i, env := range envs {
		if g[i].mounted || trees[i] == nil || !job.mayUse(env) || job.PillarEnv != "" && env != job.PillarEnv {
			continue
		}
		files := top.Files{trees[i]}
		for j, other := range trees {
			if envs[j] == env && other != nil && !slices.Contains(files, other) {
				files = append(files, other)
			}
		}
		walk := walk{compilation: job, roots: roots{env: files}, envs: []string{env}}
		written, rendered := walk.run(ctx, nil)
		layers = append(layers, sls.Merge(written, rendered, sls.Overwrite, false))
	}
	return job.merge(layers...), nil
}
