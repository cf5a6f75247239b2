package runner

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/pillar"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/value"
)

func dataRunners() map[string]function {
	functions := map[string]function{
		"pillar.show_pillar":     {"minion=* **", "Compile a minion's pillar. Keywords are saltenv, pillarenv, or else grains.", pillarShow},
		"pillar.show_top":        {"minion= saltenv=base", "Show the pillar's top file, as it renders for a minion.", pillarTop},
		"mine.get":               {"tgt fun tgt_type=glob", "Show what minions have put in the mine.", getMine},
		"mine.update":            {"tgt tgt_type=glob clear=False mine_functions=", "Have minions update their entries in the mine.", updateMine},
		"match.compound_matches": {"expr minion_id", "Show whether a compound target matches a minion.", matchCompound},
		"event.send":             {"tag data=", "Raise an event.", sendEvent},
		"doc.runner":             {"", "Describe the runners that the master has by itself.", func(call) (any, error) { return describeAll(runners()), nil }},
		"doc.wheel":              {"", "Describe the functions of the wheel.", func(call) (any, error) { return describeAll(wheelFunctions()), nil }},
	}
	maps.Copy(functions, cacheRunners())
	maps.Copy(functions, fileserverRunners())
	maps.Copy(functions, syncRunners())
	return functions
}

func describeAll(functions map[string]function) *value.Map {
	docs := &value.Map{}
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		f := functions[name]
		docs.Set(name, f.doc+"\n\n"+strings.TrimSpace(name+" "+strings.ReplaceAll(f.params, "**", "KEY=VALUE...")))
	}
	return docs
}

// pillarFaults returns the faults of a pillar that failed, which Salt gives as a result, or else the error.
func pillarFaults(err error) ([]any, error) {
	failures, ok := errors.AsType[pillar.Failures](err)
	if !ok {
		return nil, err
	}
	return faultTexts(failures), nil
}

func faultTexts(failures pillar.Failures) (faults []any) {
	for _, failure := range failures {
		faults = append(faults, failure.Error())
	}
	return faults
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

// updateMine needs the right to the job itself, since mine_functions may name any function. As in Salt, a minion that does
// not return has False.
func updateMine(c call) (any, error) {
	kwargs := value.MapOf("clear", field.IsTrue(c.args.Get("clear")))
	if functions := c.args.Get("mine_functions"); functions != nil {
		kwargs.Set("mine_functions", functions)
	}
	job, returns := publish.Call{Selector: publish.ParseSelector(c.args), Fun: "mine.update", Arg: jobarg.Join(nil, kwargs)}, &value.Map{}
	err := c.RunJob(job, func(o ops.Outcome) {
		if o.Result == nil {
			returns.Set(o.Minion, false)
		} else {
			returns.Set(o.Minion, o.Keep(c.held, bareReturn))
		}
	})
	return returns, err
}

func sendEvent(c call) (any, error) {
	if value.Truth(c.args.Get("data")) && c.args.Map("data") == nil {
		return nil, refusal.Invalidf("data must be a map, such as {a: 1}")
	}
	return true, c.SendEvent(value.Str(c.args.Get("tag")), c.args.Map("data").Copy())
}
