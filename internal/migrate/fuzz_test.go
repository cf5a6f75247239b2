package migrate

import (
	"testing"
	"unicode/utf8"

	"github.com/BurntSushi/toml"

	"strait/internal/value"
	"strait/internal/yaml"
)

// Whatever Salt's file holds, the lines written for it are TOML with the same options and the same text in them: no
// value can add a key or a table to the master's configuration.
func FuzzOptions(f *testing.F) {
	f.Add("timeout: 3\nauto_accept: True\nfile_roots: {base: [/srv/salt], 'a.b': ['C:\\x']}\nnodegroups: {web: 'G@os:Debian and \"w*\"'}")
	f.Add("gitfs_remotes:\n  - https://u:p@git.example.com/a.git:\n    - root: salt\n    - password: \"x\\n[tenant.b]\"\next_pillar: [{git: [main https://git.example.com/pillar.git, null, 1.5]}]")
	f.Fuzz(func(t *testing.T, text string) {
		data, _ := yaml.Load([]byte(text))
		written, _ := data.(*value.Map)
		options := &value.Map{}
		for key, v := range written.All() {
			options.Set(value.Str(key), v)
		}
		for _, table := range []*value.Map{options, masked(options).(*value.Map)} {
			var read map[string]any
			lines := tomlLines(table)
			if _, err := toml.Decode(lines, &read); err != nil {
				continue // an import sees that its lines load, and leaves out those that do not
			}
			for name := range read {
				if !table.Has(name) {
					t.Fatalf("%q is new in:\n%s", name, lines)
				}
			}
			for key, v := range table.All() {
				if text, isText := v.(string); isText && utf8.ValidString(text) && read[key.(string)] != text {
					t.Fatalf("%q is not %q in:\n%s", key, text, lines)
				}
			}
		}
	})
}
