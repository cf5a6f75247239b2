package runner

import (
	"errors"
	"slices"

	"strait/internal/fileserver"
	"strait/internal/pillar"
	"strait/internal/publish"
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

func fileserverEnvs(c call) (any, error) {
	envs, err := c.Envs()
	return value.List(slices.Sorted(slices.Values(envs))), err
}

func fileserverList(kind fileserver.Kind) func(call) (any, error) {
	return func(c call) (any, error) {
		paths, err := c.Paths(kind, value.Str(c.args.Get("saltenv")))
		return value.List(paths), err
	}
}

func updateRemotes(c call) (any, error) { return true, c.UpdateRemotes() }

// pillarFaults returns the faults of a pillar that failed, which Salt gives as a result, or else the error.
func pillarFaults(err error) (faults []any, _ error) {
	failures, ok := errors.AsType[pillar.Failures](err)
	if !ok {
		return nil, err
	}
	for _, failure := range failures {
		faults = append(faults, failure.Error())
	}
	return faults, nil
}

func pillarShow(c call) (any, error) {
	grains := c.args.Copy()
	for _, key := range []string{"minion", "saltenv", "pillarenv"} {
		grains.Delete(key)
	}
	result, err := c.Pillar(value.Str(c.args.Get("minion")), grains, pillar.Query{SaltEnv: c.args.Text("saltenv"), PillarEnv: c.args.Text("pillarenv")}, false)
	if err != nil {
		faults, err := pillarFaults(err)
		return value.MapOf("_errors", faults), err
	}
	return result.Data, nil
}

func pillarTop(c call) (any, error) {
	id := "*"
	if minion := c.args.Get("minion"); minion != nil {
		id = value.Str(minion)
	}
	result, err := c.Pillar(id, nil, pillar.Query{SaltEnv: c.args.Text("saltenv")}, true)
	if err != nil {
		return pillarFaults(err)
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

func getMine(c call) (any, error) { return c.Mine(publish.ParseSelector(c.args), c.args.Get("fun")) }

func cachedGrains(c call) (any, error) { return c.Grains(publish.ParseSelector(c.args), c.held) }
