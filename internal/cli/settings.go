package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/settings"
	"strait/internal/sls"
	"strait/internal/textfile"
	"strait/internal/value"
)

func (a *app) settingsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "settings", Short: "Show and change the keys that a tenant sets for itself", Args: cobra.NoArgs}
	cmd.AddCommand(a.settingsShowCommand(), a.settingsSetCommand(), a.settingsUnsetCommand())
	return cmd
}

func (a *app) settingsShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "Show the tenant's settings, without their secrets, and the host's limits",
		Example: "  master settings show",
		Args:    cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also list the keys that have their defaults")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var shown client.Settings
		if err := api.Call(cmd.Context(), http.MethodGet, "settings", nil, &shown); err != nil {
			return err
		}
		warnOfSettings(cmd, shown)
		return list(cmd, *asJSON, shown, func(l *listing) {
			l.row("KEY", "SET BY", "VALUE")
			for _, s := range shown.Settings {
				if s.SetBy != "" || *all {
					l.row(s.Key, settingOwner(s), orDash(s.TOML))
				}
			}
			l.row("")
			l.row("THE HOST'S LIMITS", "VALUE")
			for key, limit := range shown.Limits.All() {
				text, isText := limit.(string)
				if !isText {
					text = string(value.JSON(limit))
				}
				l.row(key, text)
			}
		})
	})
}

func settingOwner(s client.Setting) string {
	switch {
	case s.SetBy == "tenant" && s.Fault != "":
		return "tenant, not in force"
	case s.Pinned != "":
		return "host, pinned"
	}
	return orDash(s.SetBy)
}

func warnOfSettings(cmd *cobra.Command, shown client.Settings) {
	for _, s := range shown.Settings {
		if s.Fault != "" {
			remark(cmd, "warning: the stored %s is not in force: %s", s.Key, s.Fault)
		}
	}
}

func (a *app) settingsSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set [KEY=VALUE...]",
		Short: "Set keys, all or none, on every node",
		Long: "Set keys, all or none, on every node. A VALUE is TOML, and a string needs no quotes. A dotted KEY changes part of a\n" +
			"value. Give a secret with --from-file, which keeps it out of the shell's history.",
		Example: "  master settings set 'trusted_grains=[\"roles\"]' state_output=changes\n" +
			"  master settings set 'gitfs_remotes=[\"https://git.example.com/states.git\"]' gitfs_user=deploy --from-file gitfs_password=-",
	}
	fromFiles := cmd.Flags().StringArray("from-file", nil, "set a key to a file's text, as `KEY=FILE`, or KEY=- for stdin; may be repeated")
	file := cmd.Flags().String("file", "", "a TOML `FILE` of keys to set, or - for stdin")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		change := client.SettingsChange{Set: &value.Map{}, Typed: &value.Map{}}
		for i, word := range args {
			key, typed, ok := strings.Cut(word, "=")
			if !ok {
				return misuse("argument %d is not KEY=VALUE", i+1) // it may be a secret
			}
			change.Typed.Set(strings.TrimSpace(key), typed)
		}
		if *file != "" {
			keys, err := readSettingsFile(cmd, *file)
			if err != nil {
				return err
			}
			change.Set.Update(keys)
		}
		for _, word := range *fromFiles {
			key, path, ok := strings.Cut(word, "=")
			if !ok {
				return misuse("--from-file takes KEY=FILE")
			}
			text, err := readSetting(cmd, path)
			if err != nil {
				return err
			}
			change.Set.Set(key, text)
		}
		if change.Set.Len()+change.Typed.Len() == 0 {
			return misuse("give KEY=VALUE, --from-file or --file")
		}
		return changeSettings(cmd, api, change)
	})
}

// readSetting returns the text of a file, or of stdin, without its final line end.
func readSetting(cmd *cobra.Command, path string) (string, error) {
	in := cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		in = file
	}
	raw, err := io.ReadAll(io.LimitReader(textfile.NewReader(in), settings.MaxSize+1))
	text := strings.TrimRight(strings.ReplaceAll(string(raw), "\r\n", "\n"), "\r\n")
	switch {
	case err != nil:
		return "", err
	case len(raw) > settings.MaxSize:
		return "", fmt.Errorf("%s is larger than a tenant's settings may be, %s", path, config.Size(settings.MaxSize))
	case text == "":
		return "", fmt.Errorf("%s is empty", path)
	case !utf8.ValidString(text) || strings.ContainsRune(text, 0):
		return "", fmt.Errorf("%s is not text; save it as UTF-8, and export a GPG key with --armor", path)
	}
	return text, nil
}

func readSettingsFile(cmd *cobra.Command, path string) (*value.Map, error) {
	text, err := readSetting(cmd, path)
	if err != nil {
		return nil, err
	}
	file, err := config.Parse(path, []byte(text), new(map[string]any))
	if err != nil {
		return nil, err
	}
	return sls.TableOf(file), nil
}

func (a *app) settingsUnsetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unset KEY...",
		Short:   "Give keys their defaults again",
		Example: "  master settings unset auto_accept schedule.nightly",
		Args:    cobra.MinimumNArgs(1),
	}
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		return changeSettings(cmd, api, client.SettingsChange{Unset: args})
	})
}

func changeSettings(cmd *cobra.Command, api *client.Client, change client.SettingsChange) error {
	var shown client.Settings
	if err := api.Call(cmd.Context(), http.MethodPatch, "settings", change, &shown); err != nil {
		return err
	}
	warnOfSettings(cmd, shown)
	return nil
}
