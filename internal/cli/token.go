package cli

import (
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
	var grant client.CredentialRequest
	var grains []string
	ttl := span(day)
	cmd := &cobra.Command{
		Use:     "create",
		Short:   "Print a token for \"minion join\", or for a stock minion's grain strait_join",
		Example: "  master token create --id 'db*' --grain 'roles=[db]' --uses 3 --ttl 2h",
		Args:    cobra.NoArgs,
	}
	cmd.Flags().StringVar(&grant.IDGlob, "id", "*", "enrol only ids that match this `GLOB`; needed for an id that has trusted grains of its own")
	cmd.Flags().StringArrayVar(&grains, "grain", nil, "give a trusted grain, as `KEY=VALUE` in YAML; may be repeated")
	cmd.Flags().IntVar(&grant.Uses, "uses", 1, "enrol at most `N` minions")
	cmd.Flags().Var(&ttl, "ttl", "how long it can be used, such as 15m or 7d")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) (err error) {
		if grant.IDGlob == "" { // an unset variable in a script must not let in every id
			return misuse("--id is empty; for any id, leave it out")
		}
		if grant.Grains, err = parseGrains(cmd, grains); err != nil {
			return err
		}
		grant.TTL = time.Duration(ttl).Seconds()
		return printCredential(cmd, api, "tokens", grant)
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
