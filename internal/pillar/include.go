package pillar

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"strait/internal/top"
	"strait/internal/value"
)

// An inclusion is one item of an include list.
type inclusion struct {
	name     string
	key      string // a path to put the data under
	defaults *value.Map
}

// include returns own merged with what the list names.
//
// Trees have grown around three habits of Salt's, so they are kept. An item's defaults also serve the plain items after
// it, and the files that it includes. An sls that was rendered earlier is not rendered again, and gives only its own
// keys. And most names are found twice over; see candidates.
func (w *walk) include(ctx context.Context, from source, own *value.Map, list any) *value.Map {
	items, ok := list.([]any)
	if !ok {
		w.fail(fmt.Errorf("%s: include must be a list of sls names", w.locate(ctx, from, "include")))
	}
	var layers []*value.Map
	if w.cfg.IncludesOverride {
		layers = append(layers, own)
	}
	defaults := from.defaults
	for i, item := range items {
		where := func() top.Place { return w.locate(ctx, from, "include", i) }
		inc, err := parseInclusion(item, defaults)
		if err != nil {
			w.fail(fmt.Errorf("%s: %w", where(), err))
			continue
		}
		defaults = inc.defaults
		names := from.candidates(w.roots[from.env], inc.name)
		for n, name := range names {
			state, seen := w.rendered[name]
			if !seen {
				state = w.load(ctx, source{env: from.env, name: name, defaults: defaults}, where)
			}
			if state.Len() == 0 || w.input.Budget.Err() != nil {
				continue
			}
			if seen && inc.key != "" && slices.Index(names, name) == n { // under a key, it is one more copy
				w.reuse(name, where)
			}
			if state = under(inc.key, state); w.cfg.IncludesOverride {
				state = w.detach(state) // Salt has merged it by the time that it could change
			}
			if layers = append(layers, state); w.cfg.IncludesOverride && len(layers) == 2 {
				w.overwriteFirst(layers)
				layers[0] = w.detach(own)
			}
		}
	}
	if !w.cfg.IncludesOverride {
		layers = append(layers, own)
		w.overwriteFirst(layers)
	}
	if len(layers) == 1 {
		return own
	}
	return w.detach(w.merge(layers...))
}

// reuse pays for one more copy of an sls that has been rendered.
func (w *walk) reuse(name string, where func() top.Place) {
	if err := w.opts.Renderer.Reuse(w.input.Budget, w.results[name]); err != nil {
		w.fail(fmt.Errorf("%s: %w", where(), err))
	}
}

// overwriteFirst does what Salt's overwrite strategy does to the first of the maps that it merges: where the second has
// the same key, the first takes its value, and shows it to whichever file includes it next.
func (w *walk) overwriteFirst(layers []*value.Map) {
	if w.cfg.MergingStrategy != value.Overwrite || len(layers) < 2 {
		return
	}
	for key, v := range layers[1].All() {
		if layers[0].Has(key) {
			layers[0].Set(key, v)
		}
	}
}

// detach returns data in a map of its own, if overwriteFirst might change it.
func (w *walk) detach(data *value.Map) *value.Map {
	if w.cfg.MergingStrategy == value.Overwrite {
		return data.Copy()
	}
	return data
}

func parseInclusion(item any, inherited *value.Map) (inclusion, error) {
	if name, ok := item.(string); ok {
		return inclusion{name: name, defaults: inherited}, nil
	}
	m, _ := item.(*value.Map)
	if m.Len() == 0 {
		return inclusion{}, errors.New("an include must be an sls name; put it in quotes")
	}
	name := m.Keys()[0]
	options := m.Map(name)
	inc := inclusion{name: value.Str(name), key: options.Text("key"), defaults: options.Map("defaults")}
	switch {
	case options == nil:
		return inc, fmt.Errorf("include %q has a colon but no defaults or key; indent them further than the name", inc.name)
	case inc.key == "" && value.Truth(options.Get("key")):
		return inc, fmt.Errorf("the key of include %q must be text; put it in quotes", inc.name)
	case inc.defaults == nil && options.Get("defaults") != nil:
		return inc, fmt.Errorf("the defaults of include %q must be a map", inc.name)
	}
	return inc, nil
}

// candidates returns the sls names that an include stands for. Salt looks from the root, ignoring any leading dots, and
// then again as written, where a leading dot means the includer's folder. It takes all that both searches find.
func (s source) candidates(files top.Files, name string) []string {
	fromRoot := files.Glob(strings.ReplaceAll(strings.TrimLeft(name, "."), "/", "."))
	if rest, relative := strings.CutPrefix(name, "."); relative {
		folder := strings.Split(s.name, ".")
		if !strings.HasSuffix(s.path, "/init.sls") {
			folder = folder[:len(folder)-1]
		}
		name = strings.Join(append(folder, rest), ".")
	}
	if names := slices.Concat(fromRoot, files.Glob(name)); len(names) > 0 {
		return names
	}
	return []string{name}
}

// under nests data beneath a path such as users:admins.
func under(key string, data *value.Map) *value.Map {
	if key == "" {
		return data
	}
	data = data.Copy() // or overwriteFirst could put a map inside itself
	for _, part := range slices.Backward(strings.Split(key, ":")) {
		data = value.MapOf(part, data)
	}
	return data
}
