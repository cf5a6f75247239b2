package pillar

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"strait/internal/value"
)

// An external is an open ext_pillar source. One that holds resources also has a Close method.
type external interface {
	data(ctx context.Context, job *compilation) (*value.Map, error)
}

// external returns the data of the tree, which is nil if that comes later, with that of each source merged over it.
func (job *compilation) external(ctx context.Context, tree *value.Map) *value.Map {
	layers, inPython, merged := []*value.Map{tree}, false, false
	for i, source := range job.externals {
		var data *value.Map
		var err error
		switch {
		case !job.isInPython(i):
			data, err = source.data(ctx, job)
		case len(job.failures) > 0: // it might decide by what the pillar lacks
		default:
			inPython = true
			given := pillarSoFar{tree: tree, all: job.merge(layers...), merged: merged}
			data, err = job.externalInPython(ctx, i, &given)
			tree, layers = given.tree, []*value.Map{given.all}
		}
		if err != nil {
			job.fail(fmt.Errorf("%s: %w", job.nameOfSource(i), err))
		} else if data.Len() > 0 {
			layers, merged = append(layers, data), true
		}
	}
	if inPython { // as in Salt, a key of the tree comes back if a source has removed it from a copy
		return value.Merge(tree, job.merge(layers...), value.Overwrite, false)
	}
	return job.merge(layers...)
}

// isInPython reports whether a source has no native form, or the tenant has replaced that. Salt's module for git is
// called git_pillar, so a module named git does not.
func (job *compilation) isInPython(position int) bool {
	kind := job.cfg.ExtPillar[position].kind
	return job.externals[position] == nil || kind != "git" && slices.Contains(job.own.sources, kind)
}

func (job *compilation) nameOfSource(position int) string {
	return fmt.Sprintf("ext_pillar %d (%s)", position+1, job.cfg.ExtPillar[position].kind)
}

// pillarSoFar is what a source in Python is given, and may change in place.
type pillarSoFar struct {
	tree   *value.Map // its __pillar__
	all    *value.Map // its argument
	merged bool       // an earlier source has given data; until then, the two are one dict
}

// externalInPython calls a source that Salt, an extension or the tenant has.
func (job *compilation) externalInPython(ctx context.Context, position int, given *pillarSoFar) (*value.Map, error) {
	kind := job.cfg.ExtPillar[position].kind
	job.notePython(job.nameOfSource(position))
	roots, err := job.rootsWalk().rootsOnDisk()
	if err != nil {
		return nil, err
	}
	args := value.MapOf("position", position, "name", kind, "pillar", given.tree.Copy(), "so_far", nil, "extra_minion_data", job.ExtraData.Copy())
	if given.merged {
		args.Set("so_far", given.all)
	}
	answer, err := job.callPython(ctx, "pillar.external", &job.input, roots, args, time.Duration(job.cfg.CommandTimeout))
	if err != nil {
		return nil, err
	}
	job.input.Grains = cmp.Or(answer.Map("grains"), job.input.Grains)
	if changed := answer.Map("pillar"); changed != nil {
		if given.tree = changed; !given.merged {
			given.all = changed
		}
	}
	given.all = cmp.Or(answer.Map("so_far"), given.all)
	data := answer.Map("data")
	job.aggregates.note(data, pathsIn(answer.List("aggregates")))
	return data, nil
}

// nodegroups is the ext_pillar that lists a minion's groups under one key.
type nodegroups struct{ key string }

func parseNodegroups(setting any) (nodegroups, error) {
	s := settingsOf(setting, "pillar_name")
	return nodegroups{cmp.Or(get[string](s, "pillar_name"), "nodegroups")}, s.err
}

func (n nodegroups) data(_ context.Context, job *compilation) (*value.Map, error) {
	names, err := job.Groups.Of(job.Minion)
	return value.MapOf(n.key, names), err
}
