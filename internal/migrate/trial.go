package migrate

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"go.uber.org/zap"

	"strait/internal/master"
	"strait/internal/pillar"
	"strait/internal/tenant"
	"strait/internal/value"
)

// A trial is a master in a temporary folder, which never listens. Whether a setting can be carried is found by loading
// it there, so that an import has no rules of its own to keep in step with the master's.
type trial struct {
	dir      string
	python   string // salt_python
	server   *master.Server
	settings *value.Map // in force
}

func newTrial(ctx context.Context, python string) (*trial, error) {
	dir, err := os.MkdirTemp("", "strait-import-")
	if err != nil {
		return nil, err
	}
	t := &trial{dir: dir, python: python, settings: &value.Map{}}
	cfg, err := t.parse(t.settings)
	if err == nil {
		t.server, err = master.Open(ctx, cfg, zap.NewNop())
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return t, nil
}

func (t *trial) close() error { return errors.Join(t.server.Close(), os.RemoveAll(t.dir)) }

func (t *trial) tenant() *tenant.Tenant { return t.server.Registry().Tenants()[0] }

func (t *trial) compilePillar(ctx context.Context, id string) error {
	h, err := t.tenant().Acquire(ctx)
	if err == nil {
		_, err = h.Pillar.Compile(ctx, id, nil, pillar.Query{})
	}
	return err
}

func (t *trial) parse(settings *value.Map) (*master.Config, error) {
	host := tomlLines(value.MapOf("data_dir", "data", "salt_python", t.python))
	return master.ParseConfig(filepath.Join(t.dir, "trial.toml"), host+"[tenant.trial]\n"+tomlLines(settings))
}

var trialPlace = regexp.MustCompile(`(?m)^.*trial\.toml(:\d+)?: |tenant\.trial\.`)

// add puts more settings in force, or says why not.
func (t *trial) add(more *value.Map) error {
	next := t.settings.Copy()
	next.Update(more)
	cfg, err := t.parse(next)
	if err == nil {
		err = t.server.Reload(cfg)
	}
	if err != nil {
		return errors.New(maskText(trialPlace.ReplaceAllString(err.Error(), "")))
	}
	t.settings = next
	return nil
}

// addParts puts in force as much of a list or a table as will load, and returns that. It tells refused of the rest, by
// position or by key.
func (t *trial) addParts(key string, whole any, refused func(name, part any, why error)) any {
	parts, isTable := whole.(*value.Map)
	if !isTable {
		parts = &value.Map{}
		for i, item := range whole.([]any) {
			parts.Set(int64(i+1), item)
		}
	}
	taken, faults := map[any]bool{}, map[any]error{}
	assemble := func() any {
		table, list := &value.Map{}, []any{}
		for name, part := range parts.All() {
			if taken[name] {
				table.Set(name, part)
				list = append(list, part)
			}
		}
		if isTable {
			return table
		}
		return list
	}
	// A part may rest on a later one, as a nodegroup does, so those that fail are tried again while any succeeds.
	left := parts.Keys()
	for before := -1; len(left) != before; {
		before = len(left)
		left = slices.DeleteFunc(slices.Clone(left), func(name any) bool {
			taken[name] = true
			faults[name] = t.add(value.MapOf(key, assemble()))
			taken[name] = faults[name] == nil
			return taken[name]
		})
	}
	for _, name := range left {
		refused(name, parts.Get(name), faults[name])
	}
	return assemble()
}
