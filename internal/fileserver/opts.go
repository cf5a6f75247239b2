package fileserver

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"unicode"

	"strait/internal/sls"
	"strait/internal/value"
)

// MasterOpts returns the answer to _master_opts: the master's settings that a
// minion runs states by.
func (s *Server) MasterOpts(ctx context.Context, m Minion) (*value.Map, error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	envs, err := r.envs(ctx, s.backends)
	if err != nil {
		return nil, err
	}
	roots := &value.Map{}
	for _, env := range envs {
		roots.Set(env, []any{})
	}
	groups, err := r.ownGroups(ctx)
	if err != nil {
		return nil, err
	}
	top, rendering := s.options.Top, s.options.Rendering
	order := []any{}
	for _, env := range top.EnvOrder {
		if roots.Has(env) {
			order = append(order, env)
		}
	}
	if len(order) == 0 && len(top.EnvOrder) > 0 {
		order = []any{""} // an empty order would mean every environment
	}
	var topEnv any
	if top.StateTopSaltenv != "" {
		topEnv = top.StateTopSaltenv
	}
	return value.MapOf(
		"file_roots", roots,
		"renderer", cmp.Or(rendering.Pipeline, "jinja|yaml"),
		"state_top", top.Path(),
		"state_top_saltenv", topEnv,
		"top_file_merging_strategy", cmp.Or(string(top.MergingStrategy), "merge"),
		"env_order", order,
		"default_top", cmp.Or(top.DefaultTop, "base"),
		"nodegroups", groups,
		"failhard", s.cfg.Failhard,
		"state_auto_order", s.cfg.StateAutoOrder == nil || *s.cfg.StateAutoOrder,
		"state_events", s.cfg.StateEvents,
		"state_aggregate", s.cfg.StateAggregate.value(),
		"jinja_env", jinjaOptions(rendering.JinjaEnv),
		"jinja_sls_env", jinjaOptions(rendering.JinjaSLSEnv),
		"jinja_trim_blocks", rendering.TrimBlocks,
		"jinja_lstrip_blocks", rendering.LstripBlocks,
	), nil
}

// ownGroups defines each group as everyone, as no one, or by what it asks of the pillar of the state run. So N@ on the
// minion agrees with the master, and the minion learns nothing of the other members.
func (r *request) ownGroups(ctx context.Context) (*value.Map, error) {
	groups := &value.Map{}
	if len(r.policy.Groups().Names()) == 0 {
		return groups, nil
	}
	m, err := r.wholeTarget(ctx)
	if err != nil {
		return nil, err
	}
	if len(r.minion.TrustedNames) > 0 {
		m.Pillar = value.MapOf(TrustedPillarKey, r.minion.Trusted.Copy())
	}
	remainders, err := r.policy.Groups().Remainders(m)
	if err != nil {
		return nil, err
	}
	for _, name := range r.policy.Groups().Names() {
		if words := remainders[name]; len(words) == 1 && !strings.ContainsFunc(words[0], unicode.IsSpace) {
			groups.Set(name, words[0])
		} else {
			groups.Set(name, value.List(words))
		}
	}
	return groups, nil
}

// jinjaOptions returns the settings that are set.
func jinjaOptions(env sls.JinjaEnv) *value.Map {
	text, _ := json.Marshal(env) // strings and booleans cannot fail
	all, set := &value.Map{}, &value.Map{}
	_ = all.UnmarshalJSON(text)
	for key, v := range all.All() {
		if value.Truth(v) {
			set.Set(key, v)
		}
	}
	return set
}
