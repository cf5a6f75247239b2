package fileserver

import (
	"cmp"
	"context"
	"encoding/json"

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

// ownGroups defines each group as everyone or no one. So N@ on the minion agrees
// with the master, and the minion learns nothing of the other members.
func (r *request) ownGroups(ctx context.Context) (*value.Map, error) {
	if len(r.policy.Groups().Names()) == 0 {
		return &value.Map{}, nil
	}
	m, err := r.wholeTarget(ctx)
	if err != nil {
		return nil, err
	}
	if r.policy.GroupsReadPillar() {
		if m.Pillar, err = r.pillar(ctx); err != nil {
			return nil, err
		}
	}
	in, err := r.policy.Groups().Of(m)
	if err != nil {
		return nil, err
	}
	groups := &value.Map{}
	for _, name := range r.policy.Groups().Names() {
		groups.Set(name, "E@(?!)")
	}
	for _, name := range in {
		groups.Set(name, "*")
	}
	return groups, nil
}

func (r *request) pillar(ctx context.Context) (*value.Map, error) {
	if r.minion.Pillar == nil {
		return &value.Map{}, nil
	}
	return r.minion.Pillar(ctx)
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
