package api

import (
	"errors"
	"slices"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/fileserver"
	"strait/internal/master"
	"strait/internal/pillar"
	"strait/internal/value"
)

// The parameter backend is taken for its place: the roots and git are one tree here.
func dataRunners() map[string]function {
	return map[string]function{
		"fileserver.envs":      {"backend= sources=", "List the environments.", fileserverEnvs},
		"fileserver.file_list": {"saltenv=base backend=", "List the files of an environment.", fileserverList(fileserver.Files)},
		"fileserver.dir_list":  {"saltenv=base backend=", "List the folders of an environment.", fileserverList(fileserver.Dirs)},
		"fileserver.update":    {"backend=", "Fetch every git remote now: the files', the pillar's and the policy's.", updateRemotes},
		"git_pillar.update":    {"", "The same as fileserver.update.", updateRemotes},
		"pillar.show_pillar":   {"minion=* **", "Compile a minion's pillar. Keywords are saltenv, pillarenv, or else grains.", pillarShow},
		"pillar.show_top":      {"minion= saltenv=base", "Show the pillar's top file, as it renders for a minion.", pillarTop},
		"mine.get":             {"tgt fun tgt_type=glob", "Show what minions have put in the mine.", getMine},
		"cache.grains":         {"tgt tgt_type=glob", "Show the grains that the master believes, without asking the minions.", cachedGrains},
	}
}

func fileserverEnvs(r *request, _ *value.Map) (any, error) {
	envs, err := r.tenant.Files().AllEnvs(r.ctx)
	return value.List(slices.Sorted(slices.Values(envs))), err
}

func fileserverList(kind fileserver.Kind) func(*request, *value.Map) (any, error) {
	return func(r *request, args *value.Map) (any, error) {
		paths, err := r.tenant.Files().ListAll(r.ctx, kind, value.Str(args.Get("saltenv")), "")
		if errors.Is(err, fileserver.ErrAbsent) {
			err = nil
		}
		return value.List(paths), err
	}
}

func updateRemotes(r *request, _ *value.Map) (any, error) { return true, r.tenant.UpdateRemotes(r.ctx) }

// compilePillar gives a pillar that failed as Salt does: as its faults, and no error.
func (r *request) compilePillar(id string, grains *value.Map, o master.PillarOptions) (_ *pillar.Result, faults []any, _ error) {
	if err := auth.CheckID(id); err != nil && id != "*" {
		return nil, nil, invalid("%v", err)
	}
	claimed, err := r.tenant.Claimed(r.ctx, id)
	if err != nil {
		return nil, nil, err
	}
	claimed = claimed.Copy()
	claimed.Update(grains)
	result, err := r.tenant.Pillar(r.ctx, id, claimed, o)
	if failures, ok := errors.AsType[pillar.Failures](err); ok {
		for _, failure := range failures {
			faults = append(faults, failure.Error())
		}
		return nil, faults, nil
	}
	return result, nil, err
}

func pillarShow(r *request, args *value.Map) (any, error) {
	id, grains := value.Str(args.Get("minion")), args.Copy()
	for _, key := range []string{"minion", "saltenv", "pillarenv"} {
		grains.Delete(key)
	}
	over := id
	if grains.Len() > 0 { // with grains of its choosing, one minion can pass for others
		over = ""
	}
	if err := r.require(acl.Pillar, over); err != nil {
		return nil, err
	}
	result, faults, err := r.compilePillar(id, grains, master.PillarOptions{SaltEnv: args.Text("saltenv"), PillarEnv: args.Text("pillarenv")})
	if result == nil {
		return value.MapOf("_errors", faults), err
	}
	return result.Data, nil
}

func pillarTop(r *request, args *value.Map) (any, error) {
	if err := r.require(acl.Pillar, ""); err != nil {
		return nil, err
	}
	id := "*"
	if minion := args.Get("minion"); minion != nil {
		id = value.Str(minion)
	}
	result, faults, err := r.compilePillar(id, nil, master.PillarOptions{SaltEnv: args.Text("saltenv")})
	if result == nil {
		return faults, err
	}
	top := &value.Map{}
	for _, entry := range result.Entries {
		items := []any{}
		if entry.Kind != "compound" && entry.Kind != "" {
			items = append(items, value.MapOf("match", entry.Kind))
		}
		for _, ref := range entry.SLS {
			items = append(items, ref.Name)
		}
		if !top.Has(entry.Env) {
			top.Set(entry.Env, &value.Map{})
		}
		top.Map(entry.Env).Set(entry.Target, items)
	}
	return top, nil
}

func getMine(r *request, args *value.Map) (any, error) {
	minions, err := r.resolveInReach(parseSelector(args))
	if err != nil || len(minions) == 0 {
		return &value.Map{}, err
	}
	return r.tenant.Mine(r.ctx, listOf(minions), args.Get("fun"))
}

func cachedGrains(r *request, args *value.Map) (any, error) {
	minions, err := r.resolveInReach(parseSelector(args))
	grains, tenant := &value.Map{}, r.tenant
	for _, id := range minions {
		belief, err := tenant.Belief(r.ctx, id)
		if err != nil {
			return nil, err
		}
		grains.Set(id, r.keep(belief.Grains, func() (any, error) {
			belief, err := tenant.Belief(r.ctx, id)
			if err != nil {
				return nil, err
			}
			return belief.Grains, nil
		}))
	}
	return grains, err
}
