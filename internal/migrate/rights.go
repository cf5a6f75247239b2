package migrate

import (
	"regexp"
	"slices"
	"strings"

	"strait/internal/acl"
	"strait/internal/store"
	"strait/internal/value"
)

// Salt matches the patterns of peer, peer_run, mine_get and publisher_acl against the start of a name, and the master
// against all of it.

// rights returns one of those options, with patterns that allow here what they allowed in Salt.
func (im *importer) rights(option string, v any) any {
	written, isTable := v.(*value.Map)
	if !isTable { // Salt then allows nothing
		return &value.Map{}
	}
	rights := &value.Map{}
	for key, entries := range written.All() {
		list, isList := entries.([]any)
		if !isList {
			im.salt.warnf(option, "gives %s no list of functions, so it allows nothing, as in Salt", value.Repr(key))
			continue
		}
		ids := value.Str(key)
		switch option {
		case "mine_get":
			im.checkMineReaders(ids)
		case "publisher_acl": // whose keys match a whole name in Salt too
		default:
			ids = withAnyEnd(ids)
		}
		rights.Set(ids, slices.Concat(rights.List(ids), im.functions(option, list)))
	}
	if !value.Equal(rights, written) && rights.Len() > 0 {
		im.salt.warnf(option, "is carried with .* after its patterns, since Salt matches only the start of a name; remove it where a whole name is meant")
	}
	return rights
}

// functions converts a list of patterns, some of which may be listed under a target.
func (im *importer) functions(option string, entries []any) []any {
	converted := slices.Clone(entries)
	for i, entry := range entries {
		switch entry := entry.(type) {
		case string:
			converted[i] = withAnyEnd(entry)
		case *value.Map:
			targets := &value.Map{}
			for target, under := range entry.All() {
				targets.Set(target, im.functionsOfTarget(option, value.AsList(under)))
			}
			converted[i] = targets
		}
	}
	return converted
}

// functionsOfTarget leaves a rule about arguments as it is. Salt's meaning of one lets "ls" stand for "ls; rm -rf /".
func (im *importer) functionsOfTarget(option string, entries []any) []any {
	converted := slices.Clone(entries)
	for i, entry := range entries {
		if pattern, isText := entry.(string); isText {
			converted[i] = withAnyEnd(pattern)
		} else {
			im.salt.blockPartf(option, "arguments", "has a rule about arguments, which is stricter here: "+
				"each pattern must match a whole argument, and arguments that it does not name are refused")
		}
	}
	return converted
}

// checkMineReaders blocks a pattern of ids on whose meaning Salt's releases disagree, if that matters to a known minion.
func (im *importer) checkMineReaders(pattern string) {
	whole, errWhole := acl.ParseNames(pattern)
	start, errStart := acl.ParseNames(withAnyEnd(pattern))
	if errWhole != nil || errStart != nil {
		return // the trial reports it
	}
	for _, key := range im.keys {
		if key.state == store.Accepted && start.Contains(key.id) && !whole.Contains(key.id) {
			im.salt.blockPartf("mine_get", "ids", "has %q, which matches %s before Salt 3008, and neither in 3008.6 nor here; write %q or %q",
				pattern, key.id, withAnyEnd(pattern), pattern+"$")
			return
		}
	}
}

var (
	// leadingFlags are such as (?i), which Python takes only at the very start.
	leadingFlags = regexp.MustCompile(`^(\(\?[a-zA-Z]+\))*`)
	// settledEnd is .* or $ with no backslash before it.
	settledEnd = regexp.MustCompile(`(^|[^\\])(\.\*|\$)$`)
)

// withAnyEnd returns a regular expression that matches a whole name if pattern matches its start. A right such as @jobs
// is no pattern.
func withAnyEnd(pattern string) string {
	if strings.HasPrefix(pattern, "@") {
		return pattern
	}
	if strings.Contains(pattern, "|") {
		flags := leadingFlags.FindString(pattern)
		return flags + "(?:" + pattern[len(flags):] + ").*"
	}
	if settledEnd.MatchString(pattern) {
		return pattern
	}
	return pattern + ".*"
}
