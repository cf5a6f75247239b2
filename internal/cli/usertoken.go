package cli

import (
	"fmt"
	"net/http"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/value"
)

func (a *app) userTokenCommand(u *userCommand) *cobra.Command {
	create := &cobra.Command{
		Use: "create NAME", Short: "Print a new token, with some of your own rights", Args: cobra.ExactArgs(1),
		Example: "master user token create ci --rights @tree --ttl 180d",
	}
	ttl := span(90 * day)
	create.Flags().Var(&ttl, "ttl", "how long it works, such as 12h or 180d; at most 366d")
	u.addRightsFlags(create)
	list := &cobra.Command{Use: "list", Short: "List your tokens or, with @admin, all", Args: cobra.NoArgs, Example: "master user token list"}
	asJSON := list.Flags().Bool("json", false, "print JSON")
	revoke := &cobra.Command{Use: "revoke ID|NAME", Short: "End a token at once", Args: cobra.ExactArgs(1), Example: "master user token revoke ci"}

	cmd := &cobra.Command{Use: "token", Short: "Keep long-lived tokens for programs"}
	cmd.AddCommand(
		a.apiCommand(create, func(cmd *cobra.Command, api *client.Client, args []string) error {
			return u.createToken(cmd, api, args[0], time.Duration(ttl))
		}),
		a.apiCommand(list, func(cmd *cobra.Command, api *client.Client, _ []string) error { return u.listTokens(cmd, api, *asJSON) }),
		a.apiCommand(revoke, func(cmd *cobra.Command, api *client.Client, args []string) error {
			return api.Call(cmd.Context(), http.MethodDelete, u.tokensPath()+"/"+client.Path(args[0]), nil, nil)
		}),
	)
	return cmd
}

func (u *userCommand) tokensPath() string {
	if u.operator {
		return "/v1/operator-tokens"
	}
	return "user-tokens"
}

func (u *userCommand) createToken(cmd *cobra.Command, api *client.Client, name string, ttl time.Duration) error {
	request, made := value.MapOf("name", name, "ttl", int64(ttl.Seconds())), &value.Map{}
	if err := u.readRights(request); err != nil {
		return err
	}
	if !u.operator && !request.Has("rights") {
		return misuse("give --rights or --rights-file")
	}
	if err := api.Call(cmd.Context(), http.MethodPost, u.tokensPath(), request, made); err != nil {
		return err
	}
	remark(cmd, "The token %s works until %s. It is not shown again:", oneLine(made.Text("id")), oneLine(made.Text("expires")))
	_, err := fmt.Fprintln(cmd.OutOrStdout(), oneLine(made.Text("token")))
	return err
}

func (u *userCommand) listTokens(cmd *cobra.Command, api *client.Client, asJSON bool) error {
	tokens := &value.Map{}
	if err := api.Call(cmd.Context(), http.MethodGet, u.tokensPath(), nil, tokens); err != nil {
		return err
	}
	if asJSON {
		_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s\n", value.JSON(tokens))
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tNAME\tMAKER\tEXPIRES\tRIGHTS")
	for id := range tokens.All() {
		token := tokens.Map(id)
		for _, column := range []string{"id", "name", "maker", "expires"} {
			fmt.Fprint(table, oneLine(token.Text(column)), "\t")
		}
		rights := string(value.JSON(token.Get("rights")))
		if token.Has("fault") {
			rights = "none: " + token.Text("fault")
		}
		fmt.Fprintln(table, oneLine(rights))
	}
	return table.Flush()
}
