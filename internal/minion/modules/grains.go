package modules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"strait/internal/value"
)

var grainsModule = map[string]function{
	"grains.get":   {"key default? delimiter? ordered?", grainsGet},
	"grains.fetch": {"key default? delimiter? ordered?", grainsGet},
	"grains.items": {"sanitize?", func(c *call) (any, error) { return c.sanitize(c.host.Grains()), nil }},
	"grains.item":  {"*args default? delimiter? sanitize? **", func(c *call) (any, error) { return c.sanitize(c.items(c.host.Grains())), nil }},
	"grains.ls":    {"", func(c *call) (any, error) { return sortedKeys(c.host.Grains()), nil }},
	"grains.has_value": {"key", func(c *call) (any, error) {
		_, ok := c.lookup(c.host.Grains(), c.text("key", ""))
		return ok, nil
	}},
	"grains.equals": {"key value", func(c *call) (any, error) {
		return value.Str(c.named["value"]) == value.Str(c.lookupOr(c.host.Grains(), c.text("key", ""))), nil
	}},
	"grains.filter_by": {"lookup_dict grain? merge? default? base?", func(c *call) (any, error) {
		return c.filterBy(c.host.Grains(), c.text("grain", "os_family"))
	}},

	"grains.setvals": {"grains destructive? refresh_pillar?", grainsSetvals},
	"grains.setval": {"key val destructive? refresh_pillar?", func(c *call) (any, error) {
		c.named["grains"] = value.MapOf(c.text("key", ""), c.named["val"])
		return grainsSetvals(c)
	}},
	"grains.append": {"key val convert? delimiter?", grainsAppend},
	"grains.remove": {"key val delimiter?", grainsRemove},
	"grains.set":    {"key val? force? destructive? delimiter?", grainsSet},
	"grains.delval": {"key destructive? force?", func(c *call) (any, error) {
		c.named["val"] = nil
		return grainsSet(c)
	}},
	"grains.delkey": {"key force?", func(c *call) (any, error) {
		c.named["val"], c.named["destructive"] = nil, true
		return grainsSet(c)
	}},
}

func grainsGet(c *call) (any, error) { return c.lookupOr(c.host.Grains(), c.text("key", "")), nil }

// sanitize hides the grains that name the machine, if the call asks for that.
func (c *call) sanitize(grains *value.Map) *value.Map {
	if !c.flag("sanitize", false) {
		return grains
	}
	hidden := grains.Copy()
	for key, mask := range map[string]string{
		"domain": "DOMAINNAME", "fqdn": "MINION.DOMAINNAME", "id": "MINION.DOMAINNAME",
		"host": "MINION", "localhost": "MINION", "nodename": "MINION",
	} {
		if hidden.Has(key) {
			hidden.Set(key, mask)
		}
	}
	return hidden
}

// edit saves the top-level grains that change returns, unless it returns a
// refusal instead. Pillar may depend on grains, and so is then refreshed.
func (c *call) edit(change func(grains *value.Map) (*value.Map, string)) (changes *value.Map, refusal string, err error) {
	err = c.host.EditGrains(func(grains *value.Map) *value.Map {
		changes, refusal = change(grains)
		return changes
	}, c.flag("destructive", false))
	if err == nil && changes != nil && c.flag("refresh_pillar", true) {
		if err = c.host.RefreshPillar(c.ctx); err != nil {
			err = fmt.Errorf("the grain is saved, but the pillar was not refreshed: %w", err)
		}
	}
	return changes, refusal, err
}

func grainsSetvals(c *call) (any, error) {
	changes, ok := c.named["grains"].(*value.Map)
	if !ok {
		return nil, badArguments("grains must be a dictionary")
	}
	_, _, err := c.edit(func(*value.Map) (*value.Map, string) { return changes, "" })
	return changes, err
}

// editList changes the list at the call's key, which starts empty.
func (c *call) editList(change func(list []any, key string, val any) ([]any, string)) (any, error) {
	key := c.text("key", "")
	changes, refusal, err := c.edit(func(grains *value.Map) (*value.Map, string) {
		old, found := c.lookup(grains, key)
		list, isList := old.([]any)
		if found && !isList {
			if !c.flag("convert", false) {
				return nil, fmt.Sprintf("The key %s is not a valid list", key)
			} else if old != nil {
				list = []any{old}
			}
		}
		list, refusal := change(slices.Clone(list), key, c.named["val"])
		if refusal != "" {
			return nil, refusal
		}
		return c.replace(grains, key, list)
	})
	if refusal != "" {
		return refusal, err
	}
	return changes, err
}

func grainsAppend(c *call) (any, error) {
	return c.editList(func(list []any, key string, val any) ([]any, string) {
		if index(list, val) >= 0 {
			return nil, fmt.Sprintf("The val %s was already in the list %s", value.Str(val), key)
		}
		if many, ok := val.([]any); ok {
			return append(list, many...), ""
		}
		return append(list, val), ""
	})
}

func grainsRemove(c *call) (any, error) {
	return c.editList(func(list []any, key string, val any) ([]any, string) {
		i := index(list, val)
		if i < 0 {
			return nil, fmt.Sprintf("The val %s was not in the list %s", value.Str(val), key)
		}
		return slices.Delete(list, i, i+1), ""
	})
}

const useForce = " Use 'force=True' to overwrite."

func grainsSet(c *call) (any, error) {
	const unchanged = "Grain is already set"
	key, val := c.text("key", ""), c.get("val", "")
	changes, refusal, err := c.edit(func(grains *value.Map) (*value.Map, string) {
		old, found := c.lookup(grains, key)
		switch guarded := found && old != nil && !c.flag("force", false); {
		case found && value.Equal(old, val) && (val != nil || !c.flag("destructive", false)):
			return nil, unchanged
		case guarded && isCollection(old):
			return nil, fmt.Sprintf("The key '%s' exists but is a dict or a list.", key) + useForce
		case guarded && isCollection(val):
			return nil, fmt.Sprintf("The key '%s' exists and the given value is a dict or a list.", key) + useForce
		}
		return c.replace(grains, key, val)
	})
	return value.MapOf("comment", refusal, "changes", cmp.Or(changes, &value.Map{}), "result", refusal == "" || refusal == unchanged), err
}

func isCollection(v any) bool { return typeName(v) == "dict" || typeName(v) == "list" }

// replace returns the top-level grain that results from putting val at path.
func (c *call) replace(grains *value.Map, path string, val any) (changes *value.Map, refusal string) {
	delimiter := cmp.Or(c.text("delimiter", ""), ":")
	for {
		cut := strings.LastIndex(path, delimiter)
		if cut < 0 {
			return value.MapOf(path, val), ""
		}
		key := path[cut+len(delimiter):]
		path = path[:cut]
		parent, found := c.lookup(grains, path)
		switch p := parent.(type) {
		case *value.Map:
			p = p.Copy()
			if p.Set(key, val); val == nil && c.flag("destructive", false) {
				p.Delete(key)
			}
			val = p
		case []any:
			val = replaceInList(p, key, val)
		default:
			if found && value.Str(p) != key && !c.flag("force", false) {
				return nil, fmt.Sprintf("The key '%s' value is '%s', which is different from the provided key '%s'.", path, value.Str(p), key) + useForce
			}
			val = value.MapOf(key, val)
		}
	}
}

// replaceInList sets key in each item that is or has it, or else adds an item.
func replaceInList(list []any, key string, val any) []any {
	list, found := slices.Clone(list), false
	for i, item := range list {
		if m, _ := item.(*value.Map); m.Has(key) || value.Equal(item, key) {
			m = m.Copy()
			m.Set(key, val)
			list[i], found = m, true
		}
	}
	if !found {
		list = append(list, value.MapOf(key, val))
	}
	return list
}
