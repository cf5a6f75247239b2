// Package reaction says what a tenant's reactor files ask for when an event comes. It starts nothing: package reactor does.
//
//	reactions, failures := renderer.Render(ctx, reaction.Event{Tag: tag, Data: data})
//
// The files are Salt's, in both of its styles of arguments. What an expression prints must stay inside one value of the
// result, so that an event's text cannot add to a reaction; text.go has that check.
package reaction

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"strait/internal/publish"
	"strait/internal/value"
)

// maxReactions bounds what one file may ask for, for one event.
const maxReactions = 10_000

// A Kind says where a reaction runs.
type Kind string

// The kinds, by the names of Salt's clients.
const (
	Local  Kind = "local"
	Runner Kind = "runner"
	Wheel  Kind = "wheel"
)

// A Reaction is one call that an event asks for.
type Reaction struct {
	File string // as the configuration names it
	ID   string
	Kind Kind
	Fun  string

	Args   []any
	Kwargs *value.Map
	// Job has the other fields of a local reaction, such as tgt, tgt_type and ret.
	Job *value.Map
	// Ignored names the fields that have no effect, as in Salt, and are thus likely slips. It is not stored.
	Ignored []string

	order float64
	name  string
}

// Map returns the reaction as it is stored and shown.
func (r Reaction) Map() *value.Map {
	m := value.MapOf("file", r.File, "id", r.ID, "client", string(r.Kind), "fun", r.Fun, "arg", append([]any{}, r.Args...), "kwarg", r.Kwargs.Copy())
	if r.Kind == Local {
		m.Set("job", r.Job)
	}
	return m
}

// FromMap undoes [Reaction.Map].
func FromMap(m *value.Map) Reaction {
	return Reaction{
		File: m.Text("file"), ID: m.Text("id"), Kind: Kind(m.Text("client")), Fun: m.Text("fun"),
		Args: m.List("arg"), Kwargs: m.Map("kwarg"), Job: m.Map("job"),
	}
}

// compile returns the reactions in the data of a rendered file.
func compile(file string, data any) (reactions []Reaction, err error) {
	declarations, isMap := data.(*value.Map)
	if !isMap {
		return nil, errors.New("the file must give a map from ids to reactions")
	}
	for id, body := range declarations.All() {
		if strings.HasPrefix(value.Str(id), "__") {
			continue
		}
		some, err := compileID(Reaction{File: file, ID: value.Str(id)}, body)
		if err != nil {
			return nil, fmt.Errorf("the reaction %.100q: %w", value.Str(id), err)
		}
		if reactions = append(reactions, some...); len(reactions) > maxReactions {
			return nil, fmt.Errorf("the file gives more than %d reactions", maxReactions)
		}
	}
	return reactions, nil
}

func compileID(r Reaction, body any) (reactions []Reaction, err error) {
	if short, isText := body.(string); isText {
		body = value.MapOf(short, []any{})
	}
	calls, isMap := body.(*value.Map)
	if !isMap {
		return nil, errors.New("expected a function such as local.state.apply, with a list of its fields")
	}
	for key, items := range calls.All() {
		if strings.HasPrefix(value.Str(key), "_") {
			continue
		}
		fields, err := r.readCall(value.Str(key), items)
		if err != nil {
			return nil, err
		}
		for _, one := range expandNames(fields) {
			reaction, err := r.withFields(one)
			if err != nil {
				return nil, err
			}
			reactions = append(reactions, reaction)
		}
	}
	return reactions, nil
}

// readCall sets the kind and the function, and returns the fields.
func (r *Reaction) readCall(key string, items any) (*value.Map, error) {
	kind, fun, _ := strings.Cut(key, ".")
	switch r.Kind, r.Fun = Kind(kind), fun; r.Kind {
	case "cmd": // its name in Salt's first years
		r.Kind = Local
	case Local, Runner, Wheel:
	case "caller":
		return nil, errors.New("a caller reaction is for a minion's own reactor; use local, with a tgt")
	default:
		return nil, fmt.Errorf("%.100q must start with local., runner. or wheel", key)
	}
	list, isList := items.([]any)
	if !isList {
		return nil, fmt.Errorf("%.100s needs a list of fields, each after a dash", key)
	}
	fields := &value.Map{}
	for _, item := range list {
		more, isMap := item.(*value.Map)
		name, isText := item.(string)
		switch {
		case isMap:
			fields.Update(more)
		case isText && r.Fun == "":
			r.Fun = name
		default:
			return nil, fmt.Errorf("%.100s has an item that is not of the form NAME: VALUE", key)
		}
	}
	if r.Fun == "" {
		return nil, fmt.Errorf("%.100s names no function", key)
	}
	return fields, nil
}

// expandNames returns the fields once for each of their names, as a state's are.
func expandNames(fields *value.Map) (all []*value.Map) {
	names := fields.List("names")
	if fields.Delete("names"); len(names) == 0 {
		return []*value.Map{fields}
	}
	for _, name := range names {
		one := fields.Copy()
		one.Set("name", name)
		if named, hasFields := name.(*value.Map); hasFields && named.Len() == 1 {
			one.Set("name", named.Keys()[0])
			for _, item := range named.List(named.Keys()[0]) {
				more, _ := item.(*value.Map)
				one.Update(more)
			}
		}
		all = append(all, one)
	}
	return all
}

// withFields reads the arguments: those under args or, in the older style, under arg and kwarg. A runner or a function of
// the wheel may then also have its keywords among the fields themselves.
func (r Reaction) withFields(fields *value.Map) (_ Reaction, err error) {
	r.order, r.name = orderOf(fields.Get("order")), cmp.Or(fields.Text("name"), r.ID)
	rest := fields.Copy()
	for _, name := range []string{"args", "arg", "kwarg", "order", "require"} {
		rest.Delete(name)
	}
	if fields.Has("args") {
		r.Ignored = slices.DeleteFunc([]string{"arg", "kwarg"}, func(name string) bool { return !fields.Has(name) })
		r.Kwargs, err = keywords("args", fields.Get("args"))
	} else {
		r.Args = value.AsList(fields.Get("arg"))
		r.Kwargs, err = keywords("kwarg", fields.Get("kwarg"))
	}
	switch {
	case r.Kind == Local:
		rest.Delete("name")
		r.Ignored = append(r.Ignored, slices.DeleteFunc(namesOf(rest), publish.IsField)...)
		if r.Job = rest; rest.Get("tgt") == nil || rest.Get("tgt") == "" {
			return r, errors.New("a local reaction needs a tgt")
		}
	case !fields.Has("args") && !fields.Has("kwarg"):
		r.Kwargs = rest
	default:
		rest.Delete("name")
		r.Ignored = append(r.Ignored, namesOf(rest)...)
	}
	return r, err
}

func namesOf(fields *value.Map) (names []string) {
	for key := range fields.All() {
		names = append(names, value.Str(key))
	}
	return names
}

// keywords reads a map, or a list of maps.
func keywords(field string, v any) (*value.Map, error) {
	all := &value.Map{}
	for _, item := range value.AsList(v) {
		some, isMap := item.(*value.Map)
		if !isMap {
			return nil, fmt.Errorf("each item of %s must be of the form NAME: VALUE", field)
		}
		all.Update(some)
	}
	return all, nil
}

// orderOf ranks a reaction as Salt does: first, numbers, those without an order, negative numbers, and last.
func orderOf(order any) float64 {
	const unordered = 1 << 40
	switch n, isNumber := order.(int64); {
	case order == "first":
		return 0
	case order == "last":
		return math.Inf(1)
	case !isNumber:
		return unordered
	case n < 0:
		return 2*unordered + float64(n)
	default:
		return float64(n)
	}
}

// sortReactions puts reactions in Salt's order, which is not that of the files.
func sortReactions(reactions []Reaction) {
	label := func(r Reaction) string { return string(r.Kind) + r.name + r.Fun }
	slices.SortStableFunc(reactions, func(a, b Reaction) int {
		return cmp.Or(cmp.Compare(a.order, b.order), strings.Compare(label(a), label(b)))
	})
}
