package reaction

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"strait/internal/value"
	"strait/internal/yaml"
)

// keepID sees to it that a target or a match made from the id of an event's minion means that minion alone. A minion chooses
// its own id, which may look like a number, a glob or a list.
func (r *Reaction) keepID(id string) error {
	fields, name, special := r.Job, "tgt", "*?[,"
	switch kind := r.Job.Text("tgt_type") + r.Job.Text("expr_form"); {
	case id == "" || r.Kind == Runner:
		return nil
	case r.Kind == Wheel:
		if len(r.Args) > 0 {
			r.Args = slices.Clone(r.Args)
			r.Args[0] = asID(r.Args[0], id)
			return checkID(r.Args[0], id, special)
		}
		fields, name = r.Kwargs, "match"
	case kind == "list":
		special = ","
	case kind == "compound":
		special += "@()"
	case kind == "pcre":
		special += "|+^$(){"
	}
	if !fields.Has(name) {
		return nil
	}
	fields.Set(name, asID(fields.Get(name), id))
	return checkID(fields.Get(name), id, special)
}

// asID puts the id back where YAML has read it as something else, as it reads 007 as 7.
func asID(v any, id string) any {
	return value.MapScalars(v, func(v any, _ []any) any {
		if _, isText := v.(string); isText {
			return v
		}
		if read, err := yaml.Load([]byte(id)); err == nil && value.Repr(read) == value.Repr(v) {
			return id
		}
		return v
	})
}

func checkID(v any, id, special string) error {
	if !strings.ContainsAny(id, special) && !strings.ContainsFunc(id, unicode.IsSpace) {
		return nil
	}
	for _, item := range value.AsList(v) {
		if text, _ := item.(string); strings.Contains(text, strings.TrimSpace(id)) {
			return fmt.Errorf("the id %.100q would match other minions too", id)
		}
	}
	return nil
}
