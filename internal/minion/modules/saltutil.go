package modules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/pyre"
	"strait/internal/value"
)

var saltutilModule = map[string]function{
	"saltutil.refresh_pillar": {"wait? timeout? clean_cache?", refreshPillar},
	"saltutil.pillar_refresh": {"wait? timeout? clean_cache?", refreshPillar},
	"saltutil.refresh_grains": {"refresh_pillar? clean_pillar_cache?", refreshGrains},
	"saltutil.running":        {"", func(c *call) (any, error) { return value.List(c.otherJobs()), nil }},
	"saltutil.find_job":       {"jid", findJob},
	"saltutil.kill_job":       {"jid", killJob},
}

var sysModule = map[string]function{
	"sys.list_functions": {"*args **", listFunctions},
	"sys.list_modules":   {"*args", listModules},
}

// refreshPillar always waits, so that the next job sees the new pillar.
func refreshPillar(c *call) (any, error) { return true, c.host.RefreshPillar(c.ctx) }

func refreshGrains(c *call) (any, error) {
	if err := c.host.RefreshGrains(); err != nil || !c.flag("refresh_pillar", true) {
		return true, err
	}
	return refreshPillar(c)
}

func (c *call) otherJobs() []*value.Map {
	return slices.DeleteFunc(c.host.Jobs(), func(job *value.Map) bool { return job.Text("jid") == c.job.Text("jid") })
}

func (c *call) findJob() *value.Map {
	for _, job := range c.otherJobs() {
		if job.Text("jid") == c.text("jid", "") {
			return job
		}
	}
	return &value.Map{}
}

func findJob(c *call) (any, error) { return c.findJob(), nil }

func killJob(c *call) (any, error) {
	job := c.findJob()
	if job.Len() == 0 || !c.host.Kill(job.Text("jid")) {
		return "", nil
	}
	return fmt.Sprintf("Signal 9 sent to job %s at pid %d", job.Text("jid"), job.Int("pid")), nil
}

// matching returns the functions that the call's arguments name: modules, or globs of functions.
func (c *call) matching() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(table)), func(name string) bool {
		return len(c.rest) > 0 && !slices.ContainsFunc(c.rest, func(arg any) bool {
			pattern := value.Str(arg)
			if !strings.ContainsAny(pattern, "*.") {
				pattern += ".*"
			}
			return pyre.NewGlob(pattern).Match(name)
		})
	})
}

func listFunctions(c *call) (any, error) { return value.List(c.matching()), nil }

func listModules(c *call) (any, error) {
	names := c.matching()
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, ".")
	}
	return value.List(slices.Compact(names)), nil
}
