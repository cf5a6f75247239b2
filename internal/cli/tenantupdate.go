package cli

import (
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/outputter"
	"strait/internal/redact"
	"strait/internal/tenant"
)

func (a *app) tenantUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update NAME --file FILE",
		Short:   "Replace the whole table of a tenant that was added, after showing what changes",
		Example: "  master tenant show acme --settings > acme.toml\n  master tenant update acme --file acme.toml",
		Args:    cobra.ExactArgs(1),
	}
	var table tableFlags
	cmd.Flags().StringVar(&table.file, "file", "", "a TOML `FILE` with all the keys of its table, or - for stdin")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	dryRun := cmd.Flags().Bool("dry-run", false, "check the table and show what would change, and change nothing")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if table.file == "" {
			return misuse("give the new table with --file")
		}
		settings, err := table.readFile(cmd, args[0])
		if err != nil {
			return err
		}
		changes, err := previewUpdate(cmd, api, args[0], settings)
		if err != nil {
			return err
		}
		for _, line := range changes {
			fmt.Fprintln(cmd.OutOrStdout(), outputter.Safe(line))
		}
		if len(changes) == 0 {
			remark(cmd, "No setting changes.")
		}
		if *dryRun {
			return nil
		}
		if len(changes) > 0 && !*yes {
			if err := confirm(cmd, "The file replaces the whole table: a key that it lacks goes back to its default.", "changed"); err != nil {
				return err
			}
		}
		return api.Call(cmd.Context(), http.MethodPut, tenantPath(args[0]), client.TenantTable{Settings: settings}, nil)
	})
}

// previewUpdate has the master check a table and add its defaults, and returns how that differs from the table in force.
func previewUpdate(cmd *cobra.Command, api *client.Client, name, settings string) ([]string, error) {
	var next client.TenantTable
	if err := api.Call(cmd.Context(), http.MethodPut, tenantPath(name)+"?dry_run", client.TenantTable{Settings: settings}, &next); err != nil {
		return nil, err
	}
	var current tenant.Info
	if err := api.Call(cmd.Context(), http.MethodGet, tenantPath(name), nil, &current); err != nil {
		return nil, err
	}
	return tableDifference(current.Settings, next.Settings)
}

// tableDifference returns a line with "-" for each value that goes, and one with "+" for each that comes.
func tableDifference(before, after string) (lines []string, err error) {
	old, err := flattenTable(before)
	if err != nil {
		return nil, err
	}
	next, err := flattenTable(after)
	if err != nil {
		return nil, err
	}
	both := maps.Clone(old)
	maps.Copy(both, next)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if reflect.DeepEqual(old[key], next[key]) {
			continue
		}
		if v, ok := old[key]; ok {
			lines = append(lines, "- "+key+" = "+showSetting(key, v))
		}
		if v, ok := next[key]; ok {
			lines = append(lines, "+ "+key+" = "+showSetting(key, v))
		}
	}
	return lines, nil
}

// flattenTable returns a table's values by their dotted keys.
func flattenTable(text string) (map[string]any, error) {
	var table map[string]any
	meta, err := toml.Decode(text, &table)
	if err != nil {
		return nil, err
	}
	flat := map[string]any{}
	var add func(path toml.Key, table map[string]any)
	add = func(path toml.Key, table map[string]any) {
		for name, v := range table {
			key := append(slices.Clip(path), name)
			if inner, ok := v.(map[string]any); ok && len(inner) > 0 {
				add(key, inner)
			} else {
				flat[key.String()] = v
			}
		}
	}
	add(nil, table)
	var envs []any
	for _, key := range meta.Keys() {
		if len(key) == 2 && key[0] == "pillar_roots" {
			envs = append(envs, key[1])
		}
	}
	if len(envs) > 1 { // their order decides which value wins
		flat["pillar_roots (order)"] = envs
	}
	return flat, nil
}

var (
	// secretSetting matches the keys that hold secrets, and those that hold whatever a program or a template may need.
	secretSetting = regexp.MustCompile(`(?i)passw|passphrase|secret|token|credential|header|salt_options|ext_pillar|command`)
	// urlSecrets matches the login and the query of a URL.
	urlSecrets = regexp.MustCompile(`(://)\S*(@)|(\?)\S+=\S*`)
)

// showSetting writes a value as TOML, without its secrets.
func showSetting(key string, v any) string {
	if secretSetting.MatchString(key) {
		return "(hidden)"
	}
	var parts []string
	switch v := v.(type) {
	case string:
		return tomlValue(urlSecrets.ReplaceAllString(redact.Text(v), "$1$3(hidden)$2"))
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, showSetting("", name)+" = "+showSetting(name, v[name]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case []map[string]any:
		for _, item := range v {
			parts = append(parts, showSetting("", item))
		}
	case []any:
		for _, item := range v {
			parts = append(parts, showSetting("", item))
		}
	default:
		return fmt.Sprint(v)
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
