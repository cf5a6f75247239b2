package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/minion"
	"strait/internal/textfile"
)

// maxToken bounds a token read from standard input.
const maxToken = 64 << 10

func joinCommand(path *string) *cobra.Command {
	var o minion.JoinOptions
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Set this machine up from a join token",
		Long: `Verify the master that a token names, write the configuration, enrol this
machine's key, and print its id once the key is accepted.

TOKEN is from "master token create"; "-" reads it from standard input. With
--relay, the key is the stock minion's, and a drop-in file points that minion
at the relay.

With --start, also install and start the service, restart the stock minion, and
wait until it answers the master's ping. If a step fails, or at Ctrl-C, the
files and services are put back, and the stock minion has its old master.`,
		Example: "minion join TOKEN --relay --start --proxy http://user:password@proxy.corp.example:3128",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, token := cmd.Context(), args[0]
			if token == "-" {
				text, err := io.ReadAll(io.LimitReader(textfile.NewReader(cmd.InOrStdin()), maxToken))
				if err != nil {
					return err
				}
				token = string(text)
			}
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v", timeout))
				defer cancel()
			}
			if o.Start {
				// Neither a second Ctrl-C nor a lost terminal may leave the machine between two masters.
				signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
			}
			o.Path = *path
			id, err := minion.Join(ctx, token, o, cmd.ErrOrStderr())
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), id)
			}
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.ID, "id", "", "the minion's `ID` (default: the one it has, or this machine's name)")
	flags.BoolVar(&o.Force, "force", false, "replace files that differ, and forget an earlier master's key")
	flags.DurationVar(&timeout, "timeout", 0, "give up after this long (default: wait for ever for the key to be accepted)")
	flags.StringVar(&o.Proxy, "proxy", "", "an http, https or socks5 `URL`, with any user and password (default: $HTTPS_PROXY)")
	flags.StringVar(&o.ProxyUser, "proxy-user", "", "the `USER` for the proxy: NAME, 'DOMAIN\\NAME' or NAME@REALM (default: the URL's)")
	flags.StringVar(&o.ProxyPasswordFile, "proxy-password-file", "", "a `FILE` with the proxy's password (default: the URL's)")
	flags.StringSliceVar(&o.ProxyAuth, "proxy-auth", nil, "the `SCHEMES` that may be used: negotiate, ntlm, basic (default: the best that the proxy offers)")
	flags.StringVar(&o.ProxyKeytab, "proxy-keytab", "", "a keytab `FILE` for Kerberos, which is copied beside the configuration")
	flags.StringVar(&o.ProxyCCache, "proxy-ccache", "", "a `FILE` of Kerberos tickets, which something else renews")
	flags.StringVar(&o.ProxySPN, "proxy-spn", "", "the proxy's Kerberos `PRINCIPAL` (default: HTTP/ and its host)")
	flags.StringVar(&o.ProxyKRB5Conf, "proxy-krb5-conf", "", "the `FILE` that names the KDCs (default: $KRB5_CONFIG, or /etc/krb5.conf)")
	flags.StringVar(&o.ProxyCA, "proxy-ca", "", "a `FILE` with the CA of a proxy that inspects TLS; never trusted for the master")
	flags.StringVar(&o.Tunnel, "tunnel", "", "the wss:// `URL` of the edge's tunnel (default: the token's)")
	flags.BoolVar(&o.Relay, "relay", false, "set up a relay for the stock minion, instead of the agent")
	flags.BoolVar(&o.Start, "start", false, "also install and start the service, restart the stock minion, and wait for its first ping")
	flags.StringVar(&o.SaltDir, "salt-config", minion.SaltDir(), "the stock minion's configuration `FOLDER`")
	flags.StringVar(&o.RelayListen, "relay-listen", "127.0.0.1:4506", "the relay's `ADDRESS` for requests")
	flags.StringVar(&o.RelayPublishListen, "relay-publish-listen", "127.0.0.1:4505", "the relay's `ADDRESS` for publishes")
	return cmd
}
