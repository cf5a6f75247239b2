package pillar

import (
	"cmp"
	"context"
	"fmt"

	"strait/internal/value"
)

// An external is an open ext_pillar source. One that holds resources also has a Close method.
type external interface {
	data(ctx context.Context, job *compilation) (*value.Map, error)
}

// external returns the data of each source.
func (job *compilation) external(ctx context.Context) (layers []*value.Map) {
	for i, source := range job.externals {
		data, err := source.data(ctx, job)
		if err != nil {
			job.fail(fmt.Errorf("ext_pillar %d (%s): %w", i+1, job.cfg.ExtPillar[i].kind, err))
			continue
		}
		layers = append(layers, data)
	}
	return layers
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
