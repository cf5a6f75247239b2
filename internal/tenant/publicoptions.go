package tenant

import (
	"slices"
	"strings"
	"time"

	"strait/internal/settings"
	"strait/internal/value"
)

// displayOptions, and those that start with saltgui_, are the salt_options that a site sets for its users' clients to read.
var displayOptions = []string{"state_compress_ids", "state_output_pct", "test_providers_target"}

// PublicOptions returns master options for a user's client, under Salt's names. Only those that are named here are
// given, so a new key or a site's own, which may hold a secret, stays out.
func (h *Handle) PublicOptions() (*value.Map, error) {
	p, err := h.Policy()
	if err != nil {
		return nil, err
	}
	c, table := h.Config, h.Config.written()
	table.Update(settings.Hide(c.ownKeysInForce()))
	options := value.MapOf(
		"nodegroups", p.Groups().Definitions().Copy(), "reactor", append([]any{}, table.List("reactor")...),
		"state_output", c.StateOutput, "state_verbose", *c.StateVerbose,
		"timeout", time.Duration(c.publishConfig.Timeout).Seconds(), "gather_job_timeout", time.Duration(c.GatherTimeout).Seconds(),
		"keep_jobs_seconds", int64(time.Duration(*c.KeepJobs).Seconds()),
		"order_masters", false, "syndic_master", "",
	)
	for key, v := range table.Map("salt_options").All() {
		if name := value.Str(key); strings.HasPrefix(name, "saltgui_") || slices.Contains(displayOptions, name) {
			options.Set(name, v)
		}
	}
	return options, nil
}
