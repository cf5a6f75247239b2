package migrate

import (
	"slices"

	"strait/internal/value"
)

// flatten reads a table, or the list of small tables that Salt's files often write for one.
func flatten(v any) (*value.Map, bool) {
	table := &value.Map{}
	for _, item := range value.AsList(v) {
		part, ok := item.(*value.Map)
		if !ok && item != nil {
			return nil, false
		}
		table.Update(part)
	}
	return table, true
}

// contains reports whether v, or any value within it, passes a test.
func contains(v any, test func(any) bool) bool {
	inner, _ := v.([]any)
	if table, isTable := v.(*value.Map); isTable {
		for _, item := range table.All() {
			inner = append(inner, item)
		}
	}
	return test(v) || slices.ContainsFunc(inner, func(item any) bool { return contains(item, test) })
}

func hasRefspecs(v any) bool {
	table, _ := v.(*value.Map)
	return table.Has("refspecs") && !isDefault("gitfs_refspecs", table.Get("refspecs"))
}

func isBeyondTOML(v any) bool {
	table, _ := v.(*value.Map)
	return v == nil || slices.ContainsFunc(table.Keys(), func(key any) bool { return key != value.Str(key) })
}

func nodegroups(v any) any {
	groups, ok := flatten(v)
	if !ok {
		return v
	}
	for _, name := range groups.Keys() {
		if list, isList := groups.Get(name).([]any); isList {
			groups.Set(name, value.List(texts(list)))
		} else if groups.Get(name) != nil {
			groups.Set(name, value.Str(groups.Get(name)))
		}
	}
	return groups
}

// gitHousekeeping are a remote's settings for Salt's copy of it. Of them, only refspecs can change what is served.
var gitHousekeeping = []string{"depth", "global_lock", "refspecs", "name", "pubkey"}

// remotes gives each remote that has settings as one table, with its url among them.
func remotes(v any) any {
	list, _ := v.([]any)
	if list == nil {
		return v
	}
	list = slices.Clone(list)
	for i, item := range list {
		written, _ := item.(*value.Map)
		if written.Len() != 1 {
			continue
		}
		url := written.Keys()[0]
		settings, ok := flatten(written.Get(url))
		if !ok {
			continue
		}
		remote := value.MapOf("url", value.Str(url))
		for key, setting := range settings.All() {
			if key != "update_interval" {
				setting = settingsAsText(setting)
			}
			if !slices.Contains(gitHousekeeping, value.Str(key)) {
				remote.Set(key, setting)
			}
		}
		list[i] = remote
	}
	return list
}

// settingsAsText turns numbers into what Salt takes them for in git's settings: names of branches, or passwords.
func settingsAsText(v any) any {
	return value.MapScalars(v, func(v any, _ []any) any {
		switch v.(type) {
		case int64, float64:
			return value.Str(v)
		}
		return v
	})
}

func extPillars(v any) any {
	written, isList := v.([]any)
	if !isList {
		return v
	}
	var sources []any
	for _, source := range eachSource(written) {
		kind := source.Keys()[0]
		setting := source.Get(kind)
		if kind == "git" {
			setting = remotes(setting)
		} else if setting == nil {
			setting = &value.Map{}
		}
		sources = append(sources, value.MapOf(kind, setting))
	}
	return sources
}

// eachSource returns the items of ext_pillar as tables of one key each.
func eachSource(written []any) (sources []*value.Map) {
	for _, item := range written {
		table, isTable := item.(*value.Map)
		if !isTable {
			table = value.MapOf(value.Str(item), nil)
		}
		for kind, setting := range table.All() {
			sources = append(sources, value.MapOf(kind, setting))
		}
	}
	return sources
}

// decryptPaths drops the renderer beside each path where that is gpg, the only one that we have.
func decryptPaths(v any) any {
	written, isList := v.([]any)
	if !isList {
		written = []any{v}
	}
	var paths []any
	for _, item := range written {
		table, isTable := item.(*value.Map)
		if !isTable {
			paths = append(paths, value.Str(item))
		}
		for path, renderer := range table.All() {
			if renderer == nil || renderer == "gpg" {
				paths = append(paths, value.Str(path))
			} else {
				paths = append(paths, value.MapOf(path, renderer))
			}
		}
	}
	return paths
}
