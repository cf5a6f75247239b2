package settings

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"strait/internal/config"
	"strait/internal/value"
)

// maxParts bounds the tables, lists and dotted keys in one text, since the TOML library takes quadratic time in their depth.
const maxParts = 4096

// A Change edits settings. Its keys may be dotted, as in oidc.client_id or gitfs_remotes.0.password.
type Change struct {
	Unset  []string
	Typed  *value.Map // of text as a person types it: TOML, JSON, or a string without its quotes
	Values *value.Map
}

// KeyTypes returns the type of a top-level key, or why it cannot be set.
type KeyTypes func(key string) (reflect.Type, error)

// Apply returns the settings after the change, and the top-level keys that it has set or unset. Where a new value has
// Hidden, the stored secret stays, unless it would then go to another address.
func (c Change) Apply(stored *value.Map, types KeyTypes) (next *value.Map, changed []string, err error) {
	e := editor{settings: Hide(stored), types: types}
	for _, key := range c.Unset {
		if err := e.unset(key); err != nil {
			return nil, nil, err
		}
	}
	for i, values := range []*value.Map{c.Typed, c.Values} {
		for key, v := range values.All() {
			if err := e.set(value.Str(key), v, i == 0); err != nil {
				return nil, nil, err
			}
		}
	}
	if len(c.Unset)+len(e.changed) == 0 {
		return nil, nil, errors.New("the change sets nothing, and unsets nothing")
	}
	if err := e.guardSharedSecrets(stored); err != nil {
		return nil, nil, err
	}
	next = &value.Map{}
	for key, v := range e.settings.All() {
		name := value.Str(key)
		if !slices.Contains(e.changed, name) {
			v = stored.Get(name)
		} else if v, err = keepSecrets(name, v, stored.Get(name)); err != nil {
			return nil, nil, err
		}
		next.Set(name, v)
	}
	return next, e.changed, nil
}

// An editor changes a copy of the settings in which the secrets are hidden.
type editor struct {
	settings *value.Map
	types    KeyTypes
	changed  []string
}

func (e *editor) note(key string) {
	if !slices.Contains(e.changed, key) {
		e.changed = append(e.changed, key)
	}
}

func (e *editor) unset(key string) error {
	path, err := splitKey(key)
	if err != nil {
		return err
	}
	if !e.settings.Has(path[0]) { // one that is stored can be unset even if it can no longer be set
		_, err := e.types(path[0])
		return err
	}
	e.note(path[0])
	if _, err := put(e.settings, path, nil); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (e *editor) set(key string, v any, typed bool) error {
	path, err := splitKey(key)
	if err != nil {
		return err
	}
	t, err := e.types(path[0])
	if err != nil {
		return err
	}
	if typed {
		isText := config.TakesString(t, path[1:]...) || len(path) > 1 && secretName.MatchString(path[len(path)-1])
		v, err = parseTyped(value.Str(v), isText)
	}
	if err == nil {
		_, err = formatValue(v, len(path)-1)
	}
	if err == nil {
		_, err = put(e.settings, path, v)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	e.note(path[0])
	return nil
}

// splitKey reads a dotted key of TOML.
func splitKey(key string) (path []string, err error) {
	malformed := fmt.Errorf("%.80q is not a key such as auto_accept or oidc.client_id", key)
	if strings.Count(key, ".") > maxDepth || strings.ContainsAny(key, "\n{") {
		return nil, malformed
	}
	table, err := Parse(key + " = true")
	for err == nil && table.Len() == 1 {
		name := table.Keys()[0]
		path, table = append(path, value.Str(name)), table.Map(name)
	}
	if len(path) == 0 {
		return nil, malformed
	}
	return path, nil
}

// parseTyped reads a value. For a key that takes text, only a quoted string is more than it seems.
func parseTyped(text string, isText bool) (any, error) {
	trimmed := strings.TrimSpace(text)
	structured := strings.HasPrefix(trimmed, "[") || strings.HasPrefix(trimmed, "{")
	quoted := strings.HasPrefix(trimmed, `"`) || strings.HasPrefix(trimmed, "'")
	if isText && !quoted || !structured && !quoted && strings.ContainsAny(trimmed, " #\n") {
		return text, nil
	}
	if strings.Count(text, "{")+strings.Count(text, "[")+strings.Count(text, ".") > maxParts {
		return nil, fmt.Errorf("a value may have %d brackets and dots", maxParts)
	}
	table, err := Parse("v = " + trimmed)
	if err == nil && table.Len() == 1 {
		return table.Get("v"), nil
	}
	if !structured {
		return text, nil
	}
	if v, err := value.ParseJSON([]byte(text)); err == nil {
		return v, nil
	}
	// The library's error may quote the text, secrets and all.
	return nil, errors.New(`this is neither TOML nor JSON; write a list as ["a", "b"], and a table as { name = "a" }`)
}

// put returns within with v at path or, if v is nil, with nothing there. It may change within.
func put(within any, path []string, v any) (_ any, err error) {
	if len(path) == 0 {
		return v, nil
	}
	switch within := within.(type) {
	case nil:
		if v == nil {
			return nil, nil
		}
		return put(&value.Map{}, path, v)
	case *value.Map:
		if v, err = put(within.Get(path[0]), path[1:], v); err == nil && v == nil {
			within.Delete(path[0])
		} else if err == nil {
			within.Set(path[0], v)
		}
		return within, err
	case []any:
		i, err := strconv.Atoi(path[0])
		if err != nil || i < 0 || i >= len(within) {
			return nil, fmt.Errorf("the list has no item %.20q; they count from 0", path[0])
		}
		if within[i], err = put(within[i], path[1:], v); within[i] == nil {
			within = slices.Delete(within, i, i+1)
		}
		return within, err
	}
	return nil, fmt.Errorf("what would hold %.80q is not a table; set the whole value", path[0])
}
