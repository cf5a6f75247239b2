package pillar

import (
	"context"
	"errors"

	"strait/internal/tree"
)

func (c *Compiler) remotes() (remotes []*tree.Git) {
	for _, source := range c.externals {
		g, _ := source.(gitPillar)
		for _, remote := range g {
			remotes = append(remotes, remote.source)
		}
	}
	return remotes
}

// Update fetches the remotes of the git ext_pillar now, rather than at their next turn.
func (c *Compiler) Update(ctx context.Context) error {
	var errs []error
	for _, remote := range c.remotes() {
		errs = append(errs, remote.Update(ctx))
	}
	return errors.Join(errs...)
}

// Sources returns the folders and git remotes that pillars are made from.
func (c *Compiler) Sources() (sources []tree.Follower) {
	sources = append(sources, c.opts.Source)
	for _, source := range c.externals {
		if files, ok := source.(*fileTree); ok {
			sources = append(sources, files.source)
		}
	}
	for _, remote := range c.remotes() {
		sources = append(sources, remote)
	}
	return sources
}
