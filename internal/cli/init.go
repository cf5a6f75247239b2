package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"strait/internal/daemon"
	"strait/internal/master"
)

// firstConfig takes the listener, the data folder, the tenant and its names, each as TOML.
const firstConfig = `listen = [%s]
data_dir = %s

[tenant.%s]
names = %s # that minions ask for by SNI
default = true # takes the minions that send no name, as stock ones do
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
policy = "policy.yaml"
trusted_grains = [] # grains that only the master may give, such as "roles"
auto_accept = false
`

// firstFiles are written beside a first configuration, where they are missing.
var firstFiles = map[string]string{
	"policy.yaml":       "# Groups, trusted grains and file rules. Edits take effect within a second.\ngroups: {}\n",
	"salt/top.sls":      "base:\n  '*':\n    - hello\n",
	"salt/hello.sls":    "hello:\n  test.show_notification:\n    - text: {{ pillar['greeting'] | yaml_encode }}\n",
	"pillar/top.sls":    "base:\n  '*':\n    - common\n",
	"pillar/common.sls": "greeting: Hello, {{ grains['id'] }}\n",
}

func (a *app) initCommand() *cobra.Command {
	var listen, dataDir string
	var names []string
	cmd := &cobra.Command{
		Use:     "init",
		Short:   "Write a first configuration, with one tenant and a small tree beside it",
		Example: "  master init --data-dir /var/lib/strait --tenant acme --name acme.salt.example.com",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := *a.configPath
			text := fmt.Sprintf(firstConfig, tomlValue(listen), tomlValue(dataDir), toml.Key{cmp.Or(a.tenant, "main")}, tomlValue(names))
			if err := writeNew(path, text); errors.Is(err, os.ErrExist) {
				return fmt.Errorf("%s exists already, and is left as it is", path)
			} else if err != nil {
				return err
			}
			if _, err := master.LoadConfig(path); err != nil {
				return errors.Join(err, os.Remove(path))
			}
			for name, text := range firstFiles {
				if err := writeNew(filepath.Join(filepath.Dir(path), name), text); err != nil && !errors.Is(err, os.ErrExist) {
					return err
				}
			}
			cmd.PrintErrf("Wrote %s. Start the master with:\n\n  %s --config %[1]s\n", path, daemon.Command("master serve"))
			return nil
		},
	}
	cmd.Flags().StringVar(&listen, "listen", ":4506", "the `address` for minions")
	cmd.Flags().StringVar(&dataDir, "data-dir", "data", "the `folder` for keys and jobs, from that of the configuration")
	cmd.Flags().StringSliceVar(&names, "name", []string{}, "a host `name` of the tenant's; may be repeated")
	return cmd
}

func tomlValue(v any) string {
	line, _ := toml.Marshal(map[string]any{"v": v}) // strings, and lists of them, always marshal
	return strings.TrimSpace(strings.TrimPrefix(string(line), "v ="))
}

// writeNew never replaces a file.
func writeNew(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
