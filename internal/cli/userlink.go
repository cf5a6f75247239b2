package cli

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/value"
)

func (a *app) userLinkCommand() *cobra.Command {
	return a.apiCommand(&cobra.Command{
		Use: "link", Short: "Print a one-time link that adds an administrator to the tenant", Args: cobra.NoArgs,
		Example: "master user link --tenant acme",
	}, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		link, err := a.newLink(cmd, api, cmp.Or(a.tenant, client.ImpliedTenant))
		if err != nil {
			return err
		}
		return printLink(cmd, link)
	})
}

// newLink makes a tenant's one-time link.
func (a *app) newLink(cmd *cobra.Command, api *client.Client, tenant string) (link client.Link, err error) {
	if err := api.Call(cmd.Context(), http.MethodPost, tenantPath(tenant, "link"), nil, &link); err != nil {
		return link, err
	}
	link.URL = a.withMasterURL(cmd, link.URL)
	return link, nil
}

// printLink writes only the link to stdout.
func printLink(cmd *cobra.Command, link client.Link) error {
	remark(cmd, "This link adds one administrator. It works once, until %s:", link.Expires.Format(time.RFC3339))
	_, err := fmt.Fprintln(cmd.OutOrStdout(), oneLine(link.URL))
	return err
}

// withMasterURL completes a URL from a master that has no public_url, by the address that its API listens on.
func (a *app) withMasterURL(cmd *cobra.Command, path string) string {
	if !strings.HasPrefix(path, "/") {
		return path
	}
	cfg, err := a.load(cmd)
	if err != nil || cfg.API.Listen == "" {
		remark(cmd, "warning: the console has no known address to put before this; set [api] listen, or public_url")
		return path
	}
	host, port, _ := net.SplitHostPort(cfg.API.Listen)
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		host, _ = os.Hostname() // without it, the address is plainly incomplete
	}
	scheme := "http://"
	if cfg.API.TLS {
		scheme = "https://"
	}
	return scheme + net.JoinHostPort(host, port) + path
}

func (a *app) userRedeemCommand(u *userCommand) *cobra.Command {
	var c connection
	cmd := &cobra.Command{
		Use: "redeem LINK NAME", Short: "Become an administrator by a one-time link, and print a token", Args: cobra.ExactArgs(2),
		Example: "export STRAIT_TOKEN=$(master user redeem 'https://salt.example.com/console/#welcome/acme/…' ann)",
	}
	cmd.Flags().StringVar(&c.caFile, "ca-file", "", "trust the authorities in this `FILE`; also $STRAIT_CA_FILE")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var welcome client.Welcome
		if c.url, welcome, err = client.ParseLink(args[0]); err != nil {
			return err
		}
		api, err := a.connect(cmd, c)
		if err != nil {
			return err
		}
		defer api.Close()
		user, session := &value.Map{}, &value.Map{}
		if err := u.readNewPassword(cmd, user); err != nil {
			return err
		}
		welcome.Username, welcome.Password = args[1], user.Text("password")
		if err := api.Call(cmd.Context(), http.MethodPost, "/v1/welcome", welcome, session); err != nil {
			return err
		}
		api.Token = session.Text("token")
		return printToken(cmd, api, nil)
	}
	return cmd
}
