package tenant

import (
	"strait/internal/events"
	"strait/internal/reaction"
	"strait/internal/sls"
	"strait/internal/store"
	"strait/internal/tree"
)

// The names of what runs by itself start with these. They name callers in the audit log, and readers and records in the store.
const (
	ReactorPrefix  = "reactor:" // and a file; alone, it is the reactor as a whole
	SchedulePrefix = "schedule:"
	ReturnerPrefix = "returner:"
)

// HasAutomation reports whether the tenant has a reactor, a schedule or a returner.
func (c *Config) HasAutomation() bool { return c.hasReaders() || len(c.Schedule) > 0 }

func (c *Config) hasReaders() bool { return len(c.Reactor) > 0 || len(c.EventReturn) > 0 }

// readersOf returns the readers that want the events with a tag.
func (c *Config) readersOf(tag string) (readers []string) {
	if !c.hasReaders() || events.IsInternal(tag) {
		return nil
	}
	if c.Reactor.Match(tag) {
		readers = append(readers, ReactorPrefix)
	}
	for _, name := range c.Returners(tag) {
		readers = append(readers, ReturnerPrefix+name)
	}
	return readers
}

// readersOf returns the readers that want a change. For a tenant that has none, it costs one lookup.
func (reg *Registry) readersOf(change store.Change) []string {
	t := reg.Routing().tenants[change.Tenant]
	if t == nil || !change.IsEvent() || !t.Config().hasReaders() {
		return nil
	}
	return t.Config().readersOf(events.TagOf(change))
}

func (s *Setup) openReactions(options *sls.MasterOptions) {
	s.Reactions = &reaction.Renderer{
		Rules: s.Reactor, Templates: s.Templates, Master: options, Path: s.Path, Python: s.Python,
		Files: func() (*tree.Snapshot, error) { return s.Files.Snapshot() },
	}
}

// AutomationNames returns the name of each reactor file, schedule and returner, and of each of those kinds as a whole.
func (c *Config) AutomationNames() (names []string) {
	seen := map[string]bool{}
	add := func(prefix, name string) {
		for _, name := range []string{prefix, prefix + name} {
			if !seen[name] {
				seen[name], names = true, append(names, name)
			}
		}
	}
	for _, rule := range c.Reactor {
		for _, file := range rule.Files {
			add(ReactorPrefix, file)
		}
	}
	for _, job := range c.Schedule {
		add(SchedulePrefix, job.Name)
	}
	for _, name := range c.EventReturn {
		add(ReturnerPrefix, name)
	}
	return names
}
