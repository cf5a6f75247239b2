package tenant

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/internal/egress"
	"strait/internal/refusal"
	"strait/internal/settings"
	"strait/internal/tree"
	"strait/internal/value"
)

// probeTimeout is for all the remotes of one change.
const probeTimeout = 15 * time.Second

// checkReach refuses a new remote that reach could never allow. One that is stored does not stand in the way.
func checkReach(stored, fresh *value.Map, reach egress.List) error {
	known := settings.Remotes(stored)
	for _, remote := range settings.Remotes(fresh) {
		isStored := slices.ContainsFunc(known, func(old tree.Remote) bool { return old.Destination() == remote.Destination() })
		if err := remote.CheckReach(reach); err != nil && !isStored {
			return err
		}
	}
	return nil
}

// probeRemotes refuses a change that gives the files or the pillar a remote that could not be fetched.
func (t *Tenant) probeRemotes(ctx context.Context, stored *value.Map, after *Config) error {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := tree.ProbeChanged(limited, probesOf(stored, after.Egress), probesOf(after.ownKeysInForce(), after.Egress))
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	t.registry.Log.Info("refused a change of settings for its git remotes", zap.String("tenant", t.name), zap.Error(err))
	return refusal.Invalidf("%s", tree.SafeText(err))
}

// probesOf reads the keys, and not a table, so that a stored remote is known as such even while it is out of force.
func probesOf(keys *value.Map, reach egress.List) []tree.Probe {
	git, own := &value.Map{}, new(OwnConfig)
	for key, v := range keys.All() {
		if name := value.Str(key); gitFamily(name) != "" && name != "ext_pillar" {
			git.Set(key, v)
		}
	}
	if _, err := decode(git, own); err != nil {
		return nil // stored keys that can no longer be read vouch for no remote
	}
	return tree.Probes(own.GitConfig, own.GitPillarConfig, settings.Remotes(value.MapOf("ext_pillar", keys.Get("ext_pillar"))), reach)
}
