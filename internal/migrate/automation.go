package migrate

import (
	"context"
	"slices"
	"strings"

	"strait/internal/ops"
	"strait/internal/reaction"
	"strait/internal/runner"
	"strait/internal/sls"
	"strait/internal/textfile"
	"strait/internal/value"
	"strait/internal/yaml"
)

// prepareAutomation gives reactor and schedule the forms that a tenant takes. It comes before the options are carried.
func (im *importer) prepareAutomation() {
	c := im.salt
	if c.on("reactor") {
		c.Set("reactor", im.reactorRules(c.Get("reactor")))
	}
	if jobs := c.Map.Map("schedule"); jobs.Len() > 0 {
		c.Set("schedule", im.scheduledJobs(jobs))
	}
	if c.on("event_return") {
		im.needPython("event_return is set")
	}
}

// reactorRules reads the rules from their own file, if the option names one, and makes their paths absolute.
func (im *importer) reactorRules(option any) []any {
	if path, isPath := option.(string); isPath {
		text, err := textfile.Read(absolute(path))
		if err == nil {
			option, err = yaml.Load(text)
		}
		if err != nil {
			im.salt.blockf("reactor", "names a file that cannot be read: %v", err)
			return nil
		}
		im.salt.warnf("reactor", "is carried as its file is now; that file is not read again")
	}
	var rules []any
	for _, item := range value.AsList(option) {
		entry, _ := item.(*value.Map)
		if entry.Len() != 1 {
			im.salt.warnf("reactor", "has an entry that is not one tag with its files, which is left out, as it is in Salt")
			continue
		}
		tag := entry.Keys()[0]
		files := texts(entry.Get(tag))
		for i, file := range files {
			if !strings.Contains(file, "://") {
				files[i] = absolute(file)
			}
		}
		rules = append(rules, value.MapOf(value.Str(tag), value.List(files)))
	}
	return rules
}

// scheduledJobs applies to each job what Salt's schedule sets for all, and drops the keys that only concern Salt's processes.
func (im *importer) scheduledJobs(written *value.Map) *value.Map {
	jobs := &value.Map{}
	for name, item := range written.All() {
		job, isTable := item.(*value.Map)
		switch {
		case name == "enabled" || name == "splay":
			continue
		case !isTable:
			jobs.Set(name, item) // it will be a blocker
			continue
		}
		job = job.Copy()
		for _, key := range []string{"args", "kwargs"} {
			if old, has := job.Lookup("job_" + key); has && !job.Has(key) {
				job.Set(key, old)
			}
		}
		for _, key := range []string{"job_args", "job_kwargs", "name", "jid_include", "return_job"} {
			job.Delete(key)
		}
		if written.Has("enabled") && !value.Truth(written.Get("enabled")) {
			job.Set("enabled", false)
		}
		if written.Has("splay") && !job.Has("splay") {
			job.Set("splay", written.Get("splay"))
		}
		im.needRunner("schedule", job.Text("function"))
		jobs.Set(name, job)
	}
	return jobs
}

func (im *importer) needRunner(option, name string) {
	if name != "" && !slices.Contains(runner.Names(ops.Runner), name) {
		im.needPython("%s calls the runner %s", option, name)
	}
}

// checkAutomation turns Python on if a reactor needs it, and then blocks whatever master check would fail on.
func (im *importer) checkAutomation(ctx context.Context) {
	for _, rule := range im.trial.tenant().Config().Reactor {
		for _, file := range rule.Files {
			reactions, faults := im.trial.tenant().Setup().Reactions.Check(ctx, file)
			if slices.ContainsFunc(faults, sls.NeedsPython) {
				im.needPython("the reactor %s has more than the native renderer does", file)
			}
			for _, r := range reactions {
				if r.Kind == reaction.Runner {
					im.needRunner("reactor", r.Fun)
				}
			}
		}
	}
	faults, _ := im.trial.server.Reactor().Check(ctx, im.trial.tenant()) // Salt ignores the same fields
	for _, fault := range faults {
		im.blockf("automation", "this is carried, and would fail: %s", maskText(fault))
	}
}
