package modules

import (
	"strait/internal/value"
)

// Values are never masked, so unmask is taken and has no effect.
const (
	pillarGetParams   = "key default? merge? merge_nested_lists? delimiter? pillarenv? saltenv? unmask?"
	pillarItemsParams = "*args pillar? pillar_enc? pillarenv? saltenv? unmask?"
)

var pillarModule = map[string]function{
	"pillar.get":   {pillarGetParams, pillarGet},
	"pillar.fetch": {pillarGetParams, pillarGet},
	"pillar.items": {pillarItemsParams, func(c *call) (any, error) { return c.freshPillar() }},
	"pillar.data":  {pillarItemsParams, func(c *call) (any, error) { return c.freshPillar() }},
	"pillar.ls": {pillarItemsParams, func(c *call) (any, error) {
		pillar, err := c.freshPillar()
		return append([]any{}, pillar.Keys()...), err
	}},
	"pillar.obfuscate": {pillarItemsParams, func(c *call) (any, error) {
		pillar, err := c.freshPillar()
		return obfuscate(pillar), err
	}},
	"pillar.item": {"*args default? delimiter? pillarenv? saltenv? unmask?", func(c *call) (any, error) {
		pillar, err := c.pillar()
		return c.items(pillar), err
	}},
	"pillar.raw":  {"key? unmask?", pillarRaw},
	"pillar.keys": {"key delimiter? unmask?", pillarKeys},
	"pillar.filter_by": {"lookup_dict pillar merge? default? base?", func(c *call) (any, error) {
		return c.filterBy(c.host.Pillar(), c.text("pillar", ""))
	}},
}

// pillar returns the pillar in memory, unless the call names an environment.
func (c *call) pillar() (*value.Map, error) {
	if c.named["pillarenv"] == nil && c.named["saltenv"] == nil {
		return c.host.Pillar(), nil
	}
	return c.host.CompilePillar(c.ctx, c.text("pillarenv", ""), nil)
}

// freshPillar asks the master, as pillar.items does unless it is given keys.
func (c *call) freshPillar() (*value.Map, error) {
	if len(c.rest) > 0 {
		pillar, err := c.pillar()
		return c.items(pillar), err
	}
	override, ok := c.named["pillar"].(*value.Map)
	if !ok && c.named["pillar"] != nil {
		return nil, badArguments("pillar must be a dictionary")
	}
	if err := c.refuse("pillar_enc"); err != nil {
		return nil, err
	}
	return c.host.CompilePillar(c.ctx, c.text("pillarenv", ""), override)
}

func pillarGet(c *call) (any, error) {
	pillar, err := c.pillar()
	found := c.lookupOr(pillar, c.text("key", ""))
	if !c.flag("merge", false) {
		return found, err
	}
	switch base := c.named["default"].(type) {
	case *value.Map:
		if over, ok := found.(*value.Map); ok {
			found = merge(base, over, c.flag("merge_nested_lists", false))
		}
	case []any:
		if more, ok := found.([]any); ok {
			found = union(base, more)
		}
	}
	return found, err
}

func pillarRaw(c *call) (any, error) {
	key := c.text("key", "")
	if key == "" {
		return c.host.Pillar(), nil
	}
	if v, ok := c.host.Pillar().Lookup(key); ok {
		return v, nil
	}
	return &value.Map{}, nil
}

func pillarKeys(c *call) (any, error) {
	key := c.text("key", "")
	v, found := c.lookup(c.host.Pillar(), key)
	if !found {
		return nil, exception("Pillar key not found: " + key)
	}
	m, ok := v.(*value.Map)
	if !ok {
		return nil, exception("Pillar value in key " + key + " is not a dict")
	}
	return append([]any{}, m.Keys()...), nil
}

// obfuscate keeps the shape of v, and puts each value's type in its place.
func obfuscate(v any) any {
	return value.MapScalars(v, func(v any, _ []any) any { return "<" + typeName(v) + ">" })
}
