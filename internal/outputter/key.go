package outputter

import (
	"slices"
	"strings"

	"strait/internal/value"
)

// keyStates is keyed by the names of Salt's PKI folders.
var keyStates = map[any]struct {
	title string
	color color
}{
	"local":            {"Local Keys:", magenta},
	"minions":          {"Accepted Keys:", green},
	"minions_denied":   {"Denied Keys:", magenta},
	"minions_pre":      {"Unaccepted Keys:", red},
	"minions_rejected": {"Rejected Keys:", blue},
}

// keyList is salt-key's listing. Each state has a list of ids, or a map from ids to keys or fingerprints.
func keyList(data any, o Options) (string, bool) {
	states, ok := data.(*value.Map)
	if !ok {
		return "", false
	}
	var lines []string
	for _, name := range sortedKeys(states) {
		state, known := keyStates[name]
		if !known {
			return "", false
		}
		lines = append(lines, o.paint(bold+state.color, state.title))
		switch keys := states.Get(name).(type) {
		case []any:
			for _, id := range slices.Sorted(slices.Values(texts(keys))) {
				lines = append(lines, o.paint(state.color, id))
			}
		case *value.Map:
			for _, id := range sortedKeys(keys) {
				lines = append(lines, o.paint(state.color, value.Str(id)+":  "+value.Str(keys.Get(id))))
			}
		default:
			return "", false
		}
	}
	return strings.Join(lines, "\n"), true
}

func texts(list []any) []string {
	out := make([]string, len(list))
	for i, item := range list {
		out[i] = value.Str(item)
	}
	return out
}
