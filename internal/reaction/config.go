package reaction

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/pyre"
	"strait/internal/value"
)

// OwnConfig is a tenant's reactors.
type OwnConfig struct {
	Reactor          Rules  `toml:"reactor"`
	AutomationRights Rights `toml:"automation_rights"` // also of the schedule
}

// HostConfig is their limits.
type HostConfig struct {
	MaxReactionDepth int `toml:"max_reaction_depth"`
	MaxReactionRate  int `toml:"max_reaction_rate"` // a second
}

// SetDefaults fills in what is not set.
func (c *HostConfig) SetDefaults() {
	c.MaxReactionDepth = cmp.Or(max(c.MaxReactionDepth, 0), 10)
	c.MaxReactionRate = cmp.Or(max(c.MaxReactionRate, 0), 200)
}

// Rights are written as a user's are. A nil List is everything in the tenant.
type Rights struct{ List *acl.List }

// UnmarshalTOML reads a list of rights.
func (r *Rights) UnmarshalTOML(data any) (err error) {
	entries, isList := value.FromTOML(data).([]any)
	if !isList {
		return errors.New(`expected a list such as ["state.*", "@runner"]`)
	}
	r.List, err = acl.Parse(entries)
	return err
}

// A Rule names the files that are rendered for the events whose tags match a glob.
type Rule struct {
	Tag   string
	Files []string

	glob pyre.Glob
}

// Rules are Salt's option reactor.
type Rules []Rule

const rulesForm = `[{ "salt/minion/*/start" = ["salt://reactor/start.sls"] }]`

// UnmarshalTOML reads a list of tables, each with one tag.
func (r *Rules) UnmarshalTOML(data any) error {
	list, isList := value.FromTOML(data).([]any)
	if !isList {
		return errors.New("expected a list such as " + rulesForm)
	}
	*r = nil
	for i, item := range list {
		rule, err := ParseRule(item)
		if err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
		*r = append(*r, rule)
	}
	return nil
}

// ParseRule reads one entry of the option reactor.
func ParseRule(entry any) (Rule, error) {
	table, _ := entry.(*value.Map)
	if table.Len() != 1 {
		return Rule{}, errors.New("each entry has one tag, in quotes, as in " + rulesForm)
	}
	tag := table.Keys()[0]
	rule := Rule{Tag: value.Str(tag), glob: pyre.NewGlob(value.Str(tag))}
	for _, item := range value.AsList(table.Get(tag)) {
		file, _ := item.(string)
		if file == "" {
			return rule, fmt.Errorf("%q needs a list of files", rule.Tag)
		}
		if _, _, err := parseURL(file); err != nil {
			return rule, err
		}
		rule.Files = append(rule.Files, file)
	}
	return rule, nil
}

// parseURL returns the environment and the path of a file in the tenant's trees. For a file on the host, env is empty.
func parseURL(file string) (env, path string, err error) {
	rest, inTree := strings.CutPrefix(file, "salt://")
	if !inTree {
		if strings.Contains(file, "://") {
			return "", "", fmt.Errorf("%q is neither a salt:// URL nor a path", file)
		}
		return "", file, nil
	}
	path, query, _ := strings.Cut(rest, "?")
	options, err := url.ParseQuery(query)
	if err != nil || query != "" && (len(options) > 1 || !options.Has("saltenv")) {
		return "", "", fmt.Errorf("%q may have only ?saltenv=NAME after its path", file)
	}
	return cmp.Or(options.Get("saltenv"), "base"), strings.TrimLeft(path, "/"), nil
}

// Match reports whether any rule is for a tag.
func (r Rules) Match(tag string) bool {
	return slices.ContainsFunc(r, func(rule Rule) bool { return rule.glob.Match(tag) })
}

// Files returns the files for a tag, each once.
func (r Rules) Files(tag string) (files []string) {
	for _, rule := range r {
		if !rule.glob.Match(tag) {
			continue
		}
		for _, file := range rule.Files {
			if !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	return files
}
