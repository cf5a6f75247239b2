package migrate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"strait/internal/value"
)

// lineWidth is where a list is broken into lines.
const lineWidth = 100

// tomlLines writes the keys of a table. The library's encoder would sort them, and the order of pillar_roots counts.
func tomlLines(table *value.Map) string {
	var b strings.Builder
	for key, v := range table.All() {
		name := value.Str(key)
		if remark := remarks[name]; remark != "" && value.Truth(v) {
			fmt.Fprintf(&b, "# %s\n", remark)
		}
		line := toml.Key{name}.String() + " = " + tomlValue(v)
		list, _ := v.([]any)
		switch inner, _ := v.(*value.Map); {
		case len(line) > lineWidth && len(list) > 1:
			fmt.Fprintf(&b, "%s = [\n", toml.Key{name})
			for _, item := range list {
				fmt.Fprintf(&b, "  %s,\n", tomlValue(item))
			}
			b.WriteString("]\n")
		case len(line) > lineWidth && inner.Len() > 1:
			for key, item := range inner.All() {
				fmt.Fprintf(&b, "%s = %s\n", toml.Key{name, value.Str(key)}, tomlValue(item))
			}
		default:
			b.WriteString(line + "\n")
		}
	}
	return b.String()
}

// remarks go above the settings that an operator would not expect.
var remarks = map[string]string{
	"sign_pub_messages": "This costs a signature for each minion and job. Only minions that set it too need it.",
}

// tomlValue writes a value on one line. TOML has no null, so a key that has it is left out.
func tomlValue(v any) string {
	var parts []string
	switch v := v.(type) {
	case *value.Map:
		for key, item := range v.All() {
			if item != nil {
				parts = append(parts, toml.Key{value.Str(key)}.String()+" = "+tomlValue(item))
			}
		}
		if len(parts) == 0 {
			return "{}"
		}
		return "{ " + strings.Join(parts, ", ") + " }"
	case []any:
		for _, item := range v {
			parts = append(parts, tomlValue(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case bool, int64, float64, string:
		line, _ := toml.Marshal(map[string]any{"v": v}) // these always marshal
		return strings.TrimSpace(strings.TrimPrefix(string(line), "v ="))
	}
	return tomlValue(value.Str(v))
}

var (
	secretKey = regexp.MustCompile(`(?i)pass(word|phrase|wd)|secret|token|api_?key|credential`)
	// A token may stand in a web address as its user; in other addresses only a password is a secret.
	secretInURL = regexp.MustCompile(`(?i)(https?://)[^/\s]+@|(://)[^/\s:]*:[^/\s]+@`)
)

const mask = "********"

func maskText(text string) string { return secretInURL.ReplaceAllString(text, "$1$2"+mask+"@") }

// masked returns v without its passwords.
func masked(v any) any {
	switch v := v.(type) {
	case string:
		return maskText(v)
	case []any:
		list := slices.Clone(v)
		for i, item := range v {
			list[i] = masked(item)
		}
		return list
	case *value.Map:
		table := &value.Map{}
		for key, item := range v.All() {
			if text, _ := item.(string); text != "" && secretKey.MatchString(value.Str(key)) {
				item = mask
			} else if site, isTable := item.(*value.Map); isTable && key == "salt_options" {
				item = maskedWhole(site)
			}
			table.Set(masked(key), masked(item))
		}
		return table
	}
	return v
}

// maskedWhole hides every value of a site's own options, since any of them may be a secret.
func maskedWhole(options *value.Map) *value.Map {
	hidden := &value.Map{}
	for name := range options.All() {
		hidden.Set(name, mask)
	}
	return hidden
}

func holdsSecret(table *value.Map) bool { return tomlValue(masked(table)) != tomlValue(table) }
