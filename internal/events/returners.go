package events

import (
	"errors"
	"slices"

	"strait/internal/pyre"
	"strait/internal/value"
)

// ReturnConfig says which of Salt's returners get which events.
type ReturnConfig struct {
	EventReturn    Names `toml:"event_return"`
	EventWhitelist Globs `toml:"event_return_whitelist"`
	EventBlacklist Globs `toml:"event_return_blacklist"`
}

// Returners returns the names of the returners that want the events with a tag.
func (c *ReturnConfig) Returners(tag string) []string {
	if len(c.EventWhitelist) > 0 && !c.EventWhitelist.match(tag) || c.EventBlacklist.match(tag) {
		return nil
	}
	return c.EventReturn
}

// Names are written as one name, or a list of them.
type Names []string

// UnmarshalTOML reads the names, and keeps each once.
func (n *Names) UnmarshalTOML(data any) error {
	*n = nil
	for _, item := range value.AsList(value.FromTOML(data)) {
		name, isText := item.(string)
		if !isText {
			return errors.New("expected a string, or a list of strings")
		}
		if name != "" && !slices.Contains(*n, name) {
			*n = append(*n, name)
		}
	}
	return nil
}

// Globs match tags.
type Globs []pyre.Glob

// UnmarshalTOML reads a list of globs.
func (g *Globs) UnmarshalTOML(data any) error {
	var patterns Names
	err := patterns.UnmarshalTOML(data)
	*g = nil
	for _, pattern := range patterns {
		*g = append(*g, pyre.NewGlob(pattern))
	}
	return err
}

func (g Globs) match(tag string) bool {
	return slices.ContainsFunc(g, func(glob pyre.Glob) bool { return glob.Match(tag) })
}
