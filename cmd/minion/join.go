package main

import (
	"context"
	"fmt"
	"io"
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
at the relay.`,
		Example: "minion join TOKEN --relay --proxy http://user:password@proxy.corp.example:3128",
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
	flags.DurationVar(&timeout, "timeout", 0, "give up after this long (default: wait for ever)")
	flags.StringVar(&o.Proxy, "proxy", "", "an http, https or socks5 `URL`, with any user and password (default: $HTTPS_PROXY)")
	flags.StringVar(&o.ProxyCA, "proxy-ca", "", "a `FILE` with the CA of a proxy that inspects TLS; never trusted for the master")
	flags.StringVar(&o.Tunnel, "tunnel", "", "the wss:// `URL` of the edge's tunnel (default: the token's)")
	flags.BoolVar(&o.Relay, "relay", false, "set up a relay for the stock minion, instead of the agent")
	flags.StringVar(&o.SaltDir, "salt-config", minion.SaltDir(), "the stock minion's configuration `FOLDER`")
	flags.StringVar(&o.RelayListen, "relay-listen", "127.0.0.1:4506", "the relay's `ADDRESS` for requests")
	flags.StringVar(&o.RelayPublishListen, "relay-publish-listen", "127.0.0.1:4505", "the relay's `ADDRESS` for publishes")
	return cmd
}
