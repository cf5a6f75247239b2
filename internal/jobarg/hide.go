package jobarg

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/value"
)

// Hidden stands for a value that a user may not see.
const Hidden = "…"

// IsField reports whether a key of a job, a return or an event is one that has arguments.
func IsField(key any) bool { return key == "arg" || key == "fun_args" }

// HidePillar returns a copy of some arguments, or of data that holds some, without the value of any named pillar. It looks
// at any depth, since compound jobs and functions such as schedule.add nest their arguments.
func HidePillar(v any, inArguments bool) any {
	switch v := v.(type) {
	case string, []byte:
		if name, _, ok := Keyword(fmt.Sprintf("%s", v)); inArguments && ok && name == "pillar" {
			return "pillar=" + Hidden
		}
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = HidePillar(item, inArguments)
		}
		return list
	case *value.Map:
		m := &value.Map{}
		for key, item := range v.All() {
			if inArguments && key == "pillar" {
				item = Hidden
			}
			m.Set(key, HidePillar(item, inArguments || IsField(key)))
		}
		return m
	}
	return v
}

// pillarFuns starts the names of the functions that are there to show pillar, or what was rendered from it.
var pillarFuns = []string{"pillar.", "config.", "slsutil.", "sdb.", "state.show_", "cp.get_template", "saltutil.runner", "publish."}

// ShowsPillar reports whether a function's return is likely to hold pillar values.
func ShowsPillar(fun any) bool {
	return slices.ContainsFunc(pillarFuns, func(prefix string) bool { return strings.HasPrefix(value.Str(fun), prefix) })
}
