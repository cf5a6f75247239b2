package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"strait/internal/store"
	"strait/internal/value"
)

// comparison names the comparison with Salt, as a blocker when it cannot be made, and to Options.Without.
const comparison = "comparison"

// stageMinions gives the trial the accepted minions, with their grains and mine data, which pillars rest on.
func (im *importer) stageMinions(ctx context.Context) error {
	rows := im.trial.tenant().Rows()
	if err := rows.Ensure(ctx); err != nil {
		return err
	}
	for some := range slices.Chunk(im.acceptedKeys(), keysAtOnce) {
		minions := make([]importedMinion, len(some))
		for i, key := range some { // a damaged file is reported when it is carried
			minions[i].minionKey = key
			minions[i].grains, _ = im.salt.cachedGrains(key.id)
			minions[i].mine, _ = im.salt.cachedMine(key.id)
		}
		if err := rows.Update(ctx, func(tx *store.Tx) error { return putAll(tx, minions) }); err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) acceptedKeys() []minionKey {
	return slices.DeleteFunc(slices.Clone(im.keys), func(key minionKey) bool { return key.state != store.Accepted || key.text == "" })
}

// checkPillars compares each minion's pillar in the trial with Salt's or, without Salt, sees that it compiles.
func (im *importer) checkPillars(ctx context.Context) error {
	python, errFind := pythonFor(im.SaltPython)
	minions := len(im.acceptedKeys())
	switch {
	case minions == 0:
		im.Pillars = "it has no accepted minions, so no pillars were compared"
		return nil
	case slices.Contains(im.Without, comparison):
		im.Pillars = "its pillars were not compared with Salt's, as asked"
	case errFind != nil:
		im.Pillars = "its pillars were not compared with Salt's, since no salt-run is on PATH (see --salt-python)"
	default:
		return im.comparePillars(ctx, python, minions)
	}
	for _, key := range im.acceptedKeys() {
		if err := im.trial.compilePillar(ctx, key.id); err != nil && ctx.Err() == nil {
			im.blockf("pillar", "%s: the pillar fails here: %s", key.id, firstLine(err))
		}
	}
	return context.Cause(ctx)
}

func (im *importer) comparePillars(ctx context.Context, python string, minions int) error {
	if im.Comparing != nil {
		im.Comparing(minions)
	}
	unequal, broken := map[string]bool{}, 0
	_, err := compare(ctx, im.trial.tenant(), im.salt, python, im.acceptedLosses(), func(d Difference) {
		unequal[d.Minion] = true
		topKey, _, _ := strings.Cut(d.Key, ":")
		switch {
		case d.failure != nil && d.saltFails:
			broken++
		case d.failure != nil:
			im.blockf("pillar", "%s: the pillar fails here, and not in Salt: %s", d.Minion, firstLine(d.failure))
		case d.saltFails:
			im.blockf("pillar", "%s", d)
		default:
			im.blockf("pillar."+topKey, "%s", d)
		}
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		im.blockf(comparison, "the pillars could not be compared with Salt's: %v", err)
	}
	if broken > 0 {
		im.warnf("the pillar fails in Salt and here alike for %d of %d minions; master check says why", broken, minions)
	}
	im.Pillars = fmt.Sprintf("the pillar is the same as Salt's for %d of %d minions", minions-len(unequal), minions)
	return nil
}

// acceptedLosses returns the options under which Salt compiles pillars without what the operator has given up, so
// that the comparison shows only what else differs.
func (im *importer) acceptedLosses() *value.Map {
	options := &value.Map{}
	if slices.Contains(im.Without, "pillar_opts") {
		options.Set("pillar_opts", false)
	}
	if written, isList := im.salt.Get("ext_pillar").([]any); isList {
		kept := []any{}
		for i, source := range eachSource(written) {
			if name, lost := im.lostSources[int64(i+1)]; !lost || !slices.Contains(im.Without, name) {
				kept = append(kept, source)
			}
		}
		options.Set("ext_pillar", kept)
	}
	return options
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return maskText(line)
}
