package cli

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/BurntSushi/toml"
	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/master"
	"strait/internal/outputter"
	"strait/internal/tenant"
	straittls "strait/tls"
)

// A connection has the flags that say how to reach a master.
type connection struct {
	url, caFile, socket       string
	token, username, password string
}

// apiCommand makes cmd a client of the API: it adds the flags for reaching a master, and has it call run.
func (a *app) apiCommand(cmd *cobra.Command, run func(cmd *cobra.Command, api *client.Client, args []string) error) *cobra.Command {
	var c connection
	flags := cmd.Flags()
	flags.StringVar(&c.url, "url", "", "reach the master's API at this `URL`, not by its socket; also $STRAIT_URL")
	flags.StringVar(&c.socket, "socket", "", "the `PATH` of master.sock, for a user who cannot read the configuration; also $STRAIT_SOCKET")
	flags.StringVar(&c.caFile, "ca-file", "", "with --url, trust the authorities in this `FILE`; also $STRAIT_CA_FILE")
	flags.StringVar(&c.token, "token", "", "a `TOKEN` from \"master user login\"; also $STRAIT_TOKEN")
	flags.StringVar(&c.username, "username", "", "log in under this `NAME`; also $STRAIT_USERNAME")
	if flags.Lookup("password") == nil {
		flags.StringVar(&c.password, "password", "", "the `PASSWORD` for --username; better $STRAIT_PASSWORD, or the prompt")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		api, err := a.connect(cmd, c)
		if err != nil {
			return err
		}
		defer api.Close()
		keep := cmd.Annotations[keepsToken] != ""
		bySSO, _ := cmd.Flags().GetBool("sso") // only "user login" has the flag, and then logs in by itself
		if bySSO || !keep && c.username == "" && (api.Token != "" || c.name() == "" && !cmd.Flags().Changed("eauth")) {
			return run(cmd, api, args)
		}
		if err := c.logIn(cmd, api); err != nil {
			return err
		}
		if !keep {
			defer api.Logout(context.WithoutCancel(cmd.Context())) //nolint:errcheck // the token expires, and was never shown
		}
		return run(cmd, api, args)
	}
	return cmd
}

func (a *app) connect(cmd *cobra.Command, c connection) (api *client.Client, err error) {
	if address := cmp.Or(c.url, os.Getenv("STRAIT_URL")); address != "" {
		var roots *x509.CertPool
		if file := cmp.Or(c.caFile, os.Getenv("STRAIT_CA_FILE")); file != "" {
			if roots, err = straittls.ReadPool(file); err != nil {
				return nil, err
			}
		}
		api, err = client.Remote(address, roots, a.tenant)
	} else if socket := cmp.Or(c.socket, os.Getenv("STRAIT_SOCKET")); socket != "" {
		api = client.Local(socket, a.tenant)
	} else {
		socket, err = a.socketPath(cmd)
		api = client.Local(socket, a.tenant)
	}
	if err != nil {
		return nil, err
	}
	api.Token = cmp.Or(c.token, os.Getenv("STRAIT_TOKEN"))
	return api, nil
}

// keepsToken is the annotation of a command whose login outlives it.
const keepsToken = "keeps-token"

func (c connection) name() string { return cmp.Or(c.username, os.Getenv("STRAIT_USERNAME")) }

func (c connection) logIn(cmd *cobra.Command, api *client.Client) (err error) {
	if c.name() == "" {
		return misuse("give --username to log in")
	}
	password := cmp.Or(c.password, os.Getenv("STRAIT_PASSWORD"))
	if password == "" {
		if password, err = readPassword(cmd, "Password: "); err != nil {
			return err
		}
	}
	return api.Login(cmd.Context(), c.name(), password)
}

// socketPath reads the configuration. A master keeps serving while its file has a mistake, so that is only a warning for
// as long as the file still tells where the socket is.
func (a *app) socketPath(cmd *cobra.Command) (string, error) {
	path := *a.configPath
	cfg, mistake := a.load(cmd)
	if mistake == nil {
		return cfg.SocketPath(), nil
	}
	var known struct {
		DataDir string `toml:"data_dir"`
	}
	if _, err := toml.DecodeFile(path, &known); err != nil || known.DataDir == "" {
		if errors.Is(mistake, os.ErrPermission) {
			return "", fmt.Errorf("%w; use sudo, or name the master's socket with --socket or STRAIT_SOCKET", mistake)
		} else if errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("%w; for a master on another machine, give --url or STRAIT_URL", mistake)
		}
		return "", mistake
	}
	if !filepath.IsAbs(known.DataDir) {
		known.DataDir = filepath.Join(filepath.Dir(path), known.DataDir)
	}
	socket := (&master.Config{Host: tenant.Host{DataDir: known.DataDir}}).SocketPath()
	if _, err := os.Stat(socket); errors.Is(err, os.ErrNotExist) {
		return "", mistake
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "warning:", outputter.Safe(mistake.Error()))
	return socket, nil
}
