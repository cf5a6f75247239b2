// Package settings edits the keys that a tenant sets for itself, and keeps their secrets from being read back.
//
//	stored, err := settings.Parse(text)
//	next, changed, err := settings.Change{Typed: value.MapOf("oidc.client_id", "strait")}.Apply(stored, keys)
//	text, err = settings.Format(next)
//	shown := settings.Hide(next)
//
// Settings are an ordered map, and are stored as TOML with a line for each key. Whether a value makes sense is the
// tenant's to check.
package settings

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"

	"strait/internal/config"
	"strait/internal/sls"
	"strait/internal/value"
)

const (
	// MaxSize bounds a tenant's settings as they are stored. Every node keeps them in memory.
	MaxSize  = 256 << 10
	maxDepth = 16
)

// Parse reads settings from TOML.
func Parse(text string) (*value.Map, error) {
	file, err := config.Parse("settings", []byte(text), new(map[string]any))
	if err != nil {
		return nil, err
	}
	return sls.TableOf(file), nil
}

// Format returns settings as TOML.
func Format(settings *value.Map) (string, error) {
	var text strings.Builder
	for key, v := range settings.All() {
		written, err := FormatValue(v)
		if err != nil {
			return "", fmt.Errorf("%s: %w", key, err)
		}
		fmt.Fprintf(&text, "%s = %s\n", formatKey(key), written)
	}
	return text.String(), nil
}

// FormatValue returns a value as one line of TOML. Unlike the library, it keeps the order of a table's keys.
func FormatValue(v any) (string, error) { return formatValue(v, 0) }

func formatValue(v any, depth int) (string, error) {
	if depth > maxDepth {
		return "", fmt.Errorf("a value may be %d levels deep", maxDepth)
	}
	var parts []string
	switch v := v.(type) {
	case string:
		return quote(v), nil
	case bool, int64:
		return fmt.Sprint(v), nil
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			break
		}
		text := strconv.FormatFloat(v, 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		return text, nil
	case []any:
		for _, item := range v {
			written, err := formatValue(item, depth+1)
			if err != nil {
				return "", err
			}
			parts = append(parts, written)
		}
		return "[" + strings.Join(parts, ", ") + "]", nil
	case *value.Map:
		for key, item := range v.All() {
			written, err := formatValue(item, depth+1)
			if err != nil {
				return "", err
			}
			parts = append(parts, " "+formatKey(key)+" = "+written)
		}
		if len(parts) == 0 {
			return "{}", nil
		}
		return "{" + strings.Join(parts, ",") + " }", nil
	}
	return "", errors.New("a value is text, a finite number, true, false, a list or a table")
}

func formatKey(key any) string {
	name := value.Str(key)
	if (toml.Key{name}).String() == name {
		return name
	}
	return quote(name)
}

func quote(text string) string {
	quoted := []byte{'"'}
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case r == '\n':
			quoted = append(quoted, `\n`...)
		case r < ' ' || r == 0x7f:
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		default:
			quoted = append(quoted, string(r)...)
		}
	}
	return string(append(quoted, '"'))
}
