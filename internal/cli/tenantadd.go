package cli

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/daemon"
	"strait/internal/tenant"
	"strait/internal/textfile"
	"strait/internal/tree"
)

// tableFlags give the keys of a tenant's table.
type tableFlags struct {
	names, listen          []string
	fileRoots, pillarRoots []string
	policy, publicAddress  string
	set                    []string
	file                   string
	selfService            bool
}

func newTableFlags(cmd *cobra.Command) *tableFlags {
	f, flags := &tableFlags{}, cmd.Flags()
	flags.StringSliceVar(&f.names, "name", nil, "a host `NAME` that its minions ask for; may be repeated")
	flags.StringSliceVar(&f.listen, "listen", nil, "an `ADDRESS` of its own, for stock minions; may be repeated")
	flags.StringVar(&f.publicAddress, "public-address", "", "the `HOST:PORT` that its minions dial")
	flags.StringArrayVar(&f.fileRoots, "file-root", nil, "a folder of states, as `[ENV=]FOLDER`; may be repeated")
	flags.StringArrayVar(&f.pillarRoots, "pillar-root", nil, "a folder of pillar, as `[ENV=]FOLDER`; may be repeated")
	flags.StringVar(&f.policy, "policy", "", "its policy `FILE`")
	flags.StringArrayVar(&f.set, "set", nil, "any key of a tenant's table, as `KEY=VALUE` in TOML; may be repeated")
	flags.StringVar(&f.file, "file", "", "a TOML `FILE` with keys of its table, or - for stdin")
	flags.BoolVar(&f.selfService, "self-service", false, "give it no folder on the host, and print a one-time link for its first administrator")
	return f
}

// settings returns the table as TOML: the flags' keys, and then the file's.
func (f *tableFlags) settings(cmd *cobra.Command, tenant string) (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	absolute := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(here, path)
	}
	var text strings.Builder
	if f.selfService {
		text.WriteString("self_service = true\n")
	}
	for _, key := range [][2]string{
		{"names", tomlValue(f.names)}, {"listen", tomlValue(f.listen)}, {"public_address", tomlValue(f.publicAddress)},
		{"file_roots", rootsTable(f.fileRoots, absolute)}, {"pillar_roots", rootsTable(f.pillarRoots, absolute)},
		{"policy", tomlValue(absolute(f.policy))},
	} {
		if !slices.Contains([]string{"", `""`, "[]"}, key[1]) {
			fmt.Fprintf(&text, "%s = %s\n", key[0], key[1])
		}
	}
	for _, word := range f.set {
		key, v, ok := strings.Cut(word, "=")
		if !ok {
			return "", misuse("--set takes KEY=VALUE, not %q", word)
		}
		// A word that is not TOML is a string that the shell has taken the quotes from.
		if _, err := toml.Decode("v = "+v, new(any)); err != nil && !strings.HasPrefix(v, "[") && !strings.HasPrefix(v, "{") {
			v = tomlValue(v)
		}
		fmt.Fprintf(&text, "%s = %s\n", strings.TrimSpace(key), v)
	}
	file, err := f.readFile(cmd, tenant)
	return text.String() + file, err
}

// rootsTable keeps the environments in the order given, which counts for pillar.
func rootsTable(words []string, absolute func(string) string) string {
	var envs []string
	folders := map[string][]string{}
	for _, word := range words {
		env, folder, named := strings.Cut(word, "=")
		if !named {
			env, folder = "base", word
		}
		if folders[env] == nil {
			envs = append(envs, env)
		}
		folders[env] = append(folders[env], absolute(folder))
	}
	if envs == nil {
		return ""
	}
	for i, env := range envs {
		envs[i] = toml.Key{env}.String() + " = " + tomlValue(folders[env])
	}
	return "{ " + strings.Join(envs, ", ") + " }"
}

// readFile takes the keys bare, or under [tenant.NAME] as the configuration has them.
func (f *tableFlags) readFile(cmd *cobra.Command, name string) (string, error) {
	var raw []byte
	var err error
	switch f.file {
	case "":
		return "", nil
	case "-":
		raw, err = io.ReadAll(cmd.InOrStdin())
	default:
		raw, err = os.ReadFile(f.file)
	}
	if err != nil {
		return "", err
	}
	prefix := `(?m)^([ \t]*\[\[?)[ \t]*tenant\.["']?` + regexp.QuoteMeta(name) + `["']?[ \t]*`
	text := regexp.MustCompile(prefix+`\]`).ReplaceAllString(string(textfile.Decode(raw)), "")
	text = regexp.MustCompile(prefix+`\.`).ReplaceAllString(text, "$1")
	_, err = config.Parse(f.file, []byte(text), &tenant.Config{}) // the master would not know the file's name
	return text, err
}

// A welcome is all that a new tenant's customer needs.
type welcome struct {
	tenant.Info
	Address       string `json:"address"`
	CAFingerprint string `json:"ca_fingerprint,omitempty"`
	Token         string `json:"token"`
	Command       string `json:"command"`
}

func (a *app) tenantAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a tenant, and print what its minions need to join",
		Long: "Add a tenant, which every node serves at once. Unless told otherwise, its trees are srv/NAME/salt and\n" +
			"srv/NAME/pillar beside the configuration, and its policy is srv/NAME/policy.yaml once that exists.\n" +
			"With --self-service it has no folders, and its administrator pushes its trees and sets its own keys.",
		Example: "  master tenant add acme --name acme.salt.example.com --set max_minions=500\n  master tenant add globex --self-service",
		Args:    cobra.ExactArgs(1),
	}
	table, asJSON, ttl := newTableFlags(cmd), jsonFlag(cmd), span(7*day)
	uses := cmd.Flags().Uint("uses", 1, "how many minions the join token enrols, `N`")
	adopt := cmd.Flags().Bool("adopt", false, "keep the users, keys and data that the store still has under this name")
	cmd.Flags().Var(&ttl, "ttl", "how long the join token can be used")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if *uses == 0 {
			return misuse("--uses must be at least 1")
		}
		for _, flag := range []string{"file-root", "pillar-root", "policy", "uses", "ttl"} {
			if table.selfService && cmd.Flags().Changed(flag) {
				return misuse("--self-service takes no --%s: the tenant gets no folder on the host, and no join token", flag)
			}
		}
		settings, err := table.settings(cmd, args[0])
		if err != nil {
			return err
		}
		var w welcome
		request := client.TenantTable{Name: args[0], Settings: settings, Adopt: *adopt}
		if err := api.Call(cmd.Context(), http.MethodPost, "/v1/tenants", request, &w); err != nil {
			return err
		}
		if table.selfService {
			return a.invite(cmd, api, w.Info, *asJSON)
		}
		var credential client.Credential
		grant := client.CredentialRequest{IDGlob: "*", Uses: int(*uses), TTL: time.Duration(ttl).Seconds()}
		if err := api.Call(cmd.Context(), http.MethodPost, tenantPath(w.Name, "tokens"), grant, &credential); err != nil {
			return fmt.Errorf("the tenant was added, but has no join token yet: %w", err)
		}
		token, err := auth.ParseJoinToken(credential.Text)
		if err != nil {
			return err
		}
		w.Address, w.CAFingerprint, w.Token, w.Command = token.Address, token.CAFingerprint, credential.Text, daemon.Command("minion join "+credential.Text)
		if w.Usage.Minions > 0 {
			remark(cmd, "The store still had %s under this name, which the tenant keeps.", counted(int(w.Usage.Minions), "minion"))
		}
		makeRoots(cmd, w.Info)
		return list(cmd, *asJSON, w, func(l *listing) {
			l.row("Tenant:", w.Name)
			l.places(w.Info)
			l.row("Address:", w.Address)
			l.row("CA fingerprint:", cmp.Or(w.CAFingerprint, "none; the certificate is not from the tenant's own CA"))
			l.row("Join token:", w.Token)
			l.row("")
			l.row(fmt.Sprintf("The token enrols %s within %s. On each, run:", counted(int(*uses), "minion"), ttl.String()))
			l.row("")
			l.row("  " + w.Command)
		})
	})
}

// An invitation is all that the customer of a self-service tenant needs. It makes its own join tokens.
type invitation struct {
	tenant.Info
	Link client.Link `json:"link"`
}

func (a *app) invite(cmd *cobra.Command, api *client.Client, t tenant.Info, asJSON bool) error {
	link, err := a.newLink(cmd, api, t.Name)
	if err != nil {
		return fmt.Errorf("the tenant was added, but has no link yet; make one with \"master user link\": %w", err)
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), invitation{t, link})
	}
	remark(cmd, "Added the tenant %s.", t.Name)
	return printLink(cmd, link)
}

// makeRoots makes the folders that the master could not, as when its service may not write there. It can do so only on
// the master's own machine.
func makeRoots(cmd *cobra.Command, t tenant.Info) {
	if cmd.Flags().Changed("url") || os.Getenv("STRAIT_URL") != "" {
		return
	}
	if err := tree.MakeRoots(t.FileRoots, t.PillarRoots); err != nil {
		remark(cmd, "warning: the tenant serves no files or pillar until its roots exist: %v", err)
	}
}
