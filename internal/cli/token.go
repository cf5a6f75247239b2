package cli

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/enrol"
)

func (a *app) tokenCommand() *cobra.Command {
	token := &cobra.Command{Use: "token", Short: "Make, list and revoke the tokens that new minions join with", Args: cobra.NoArgs}
	token.AddCommand(a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
	return token
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var grant client.TokenRequest
	var asCommand bool
	var grains []string
	ttl := span(day)
	cmd := &cobra.Command{
		Use:   "create",
		Short: "Print a token for \"minion join\", or for a stock minion's grain strait_join",
		Example: "  master token create --id 'db*' --grain 'roles=[db]' --uses 3 --ttl 2h\n" +
			"  master token create --command --proxy http://proxy.corp.example:3128",
		Args: cobra.NoArgs,
	}
	cmd.Flags().StringVar(&grant.IDGlob, "id", "*", "enrol only ids that match this `GLOB`; needed for an id that has trusted grains of its own")
	cmd.Flags().StringArrayVar(&grains, "grain", nil, "give a trusted grain, as `KEY=VALUE` in YAML; may be repeated")
	cmd.Flags().IntVar(&grant.Uses, "uses", 1, "enrol at most `N` minions")
	cmd.Flags().Var(&ttl, "ttl", "how long it can be used, such as 15m or 7d")
	cmd.Flags().BoolVar(&asCommand, "command", false, "print the line to paste on a machine, which joins it and starts its services")
	cmd.Flags().BoolVar(&grant.Agent, "agent", false, "have the line set up the agent, instead of a relay for the stock minion")
	cmd.Flags().StringVar(&grant.Proxy, "proxy", "", "have the line go through the proxy at this `URL`, with any user and password")
	cmd.Flags().StringVar(&grant.ProxyAuth, "proxy-auth", "", "have the line log in only by this `SCHEME`: negotiate, ntlm or basic")
	cmd.Flags().StringVar(&grant.ProxyKeytab, "proxy-keytab", "", "have the line log in with the keytab at this `PATH` on the machine")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) (err error) {
		if grant.IDGlob == "" { // an unset variable in a script must not let in every id
			return misuse("--id is empty; for any id, leave it out")
		}
		if !asCommand && grant.JoinChoices != (client.JoinChoices{}) {
			return misuse("a token holds no proxy and no choice of the agent; add --command for the line that does")
		}
		if grant.Grains, err = parseGrains(cmd, grains); err != nil {
			return err
		}
		grant.TTL = time.Duration(ttl).Seconds()
		var made client.NewToken
		if err := api.Call(cmd.Context(), http.MethodPost, "tokens", grant, &made); err != nil {
			return err
		}
		text := made.Text
		if asCommand {
			text = made.Command
		}
		if asCommand && !made.Installs {
			remark(cmd, "The machine must have the minion program already. For a line that downloads it, "+
				"the master needs programs in [api] minion_binaries, and a domain or public_url.")
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), text)
		return err
	})
}

func (a *app) tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the tokens, without their secrets", Example: "  master token list", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var tokens []enrol.Token
		if err := api.Call(cmd.Context(), http.MethodGet, "tokens", nil, &tokens); err != nil {
			return err
		}
		return list(cmd, *asJSON, tokens, func(l *listing) {
			l.row("ID", "STATE", "MINIONS", "USES LEFT", "EXPIRES", "CREATOR", "GRAINS")
			for _, t := range tokens {
				state := "usable"
				if t.Uses <= 0 {
					state = "spent"
				} else if !t.Usable() {
					state = "expired"
				}
				l.row(t.ID, state, t.IDGlob, t.Uses, t.Expires, t.Creator, literal(t.Grains))
			}
		})
	})
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return a.apiCommand(&cobra.Command{
		Use:     "revoke ID|TOKEN...",
		Short:   "Delete tokens; minions that have joined keep what they were given",
		Example: "  master token revoke 3f9c1a7be042",
		Args:    cobra.MinimumNArgs(1),
	}, func(cmd *cobra.Command, api *client.Client, args []string) error {
		for _, id := range args {
			if token, err := auth.ParseJoinToken(id); err == nil { // a secret stays out of the URL
				id = enrol.TokenID(token)
			}
			if err := api.Call(cmd.Context(), http.MethodDelete, client.Path("tokens", id), nil, nil); err != nil {
				return err
			}
		}
		return nil
	})
}
