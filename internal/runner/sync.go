package runner

import (
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/refusal"
	"strait/internal/value"
)

// syncedKinds are the keys in the answer of Salt's saltutil.sync_all, in its order.
var syncedKinds = strings.Fields(`clouds modules states grains renderers returners output proxymodules runners wheel engines thorium
	queues pillar utils sdb cache fileserver tops tokens serializers executors wrapper roster`)

// syncRunners copy nothing, and so report no module as changed: the worker loads the modules of base from the file
// server, and loads them again when they change. They refuse a call that asks for other modules than those.
func syncRunners() map[string]function {
	const params = "saltenv=base extmod_whitelist= extmod_blacklist="
	functions := map[string]function{
		"saltutil.sync_all": {params, "Do nothing, since the master always has the modules of base as they are.", syncAll},
	}
	for _, kind := range syncedKinds {
		name := "saltutil.sync_" + strings.Replace(kind, "tokens", "eauth_tokens", 1)
		functions[name] = function{params, "See saltutil.sync_all.", func(c call) (any, error) { return []any{}, checkSync(c.args) }}
	}
	return functions
}

func syncAll(c call) (any, error) {
	changed := &value.Map{}
	for _, kind := range syncedKinds {
		changed.Set(kind, []any{})
	}
	return changed, checkSync(c.args)
}

func checkSync(args *value.Map) error {
	if !slices.Equal(field.Words(args.Get("saltenv")), []string{"base"}) {
		return refusal.Invalidf("the master loads modules from the environment base alone; name other folders in module_dirs")
	}
	if value.Truth(args.Get("extmod_whitelist")) || value.Truth(args.Get("extmod_blacklist")) {
		return refusal.Invalidf("the master loads every module of base, and takes no extmod_whitelist or extmod_blacklist")
	}
	return nil
}
