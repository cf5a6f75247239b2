package cli

import (
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/outputter"
	"strait/internal/textfile"
	"strait/internal/value"
)

// userCommand has the flags of the commands about users.
type userCommand struct {
	operator   bool
	rights     []string
	rightsFile string
	password   string
}

func (a *app) userCommand() *cobra.Command {
	u := &userCommand{}
	cmd := &cobra.Command{Use: "user", Short: "Keep the users of the API"}
	cmd.PersistentFlags().BoolVar(&u.operator, "operator", false, "mean the host's operators, who may do everything in every tenant")
	one := func(use, short, example string) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Example: example, Args: cobra.ExactArgs(1)}
	}
	add := one("add", "Add a user, with a password from a prompt or from stdin",
		"master user add deploy --rights '[test.*, {web*: [state.apply]}, \"@jobs\"]'\nmaster user add --operator ops < password.txt")
	passwd := one("passwd", "Give a user a new password, and end its sessions", "master user passwd deploy")
	rights := one("rights", "Replace a user's rights", "master user rights deploy --rights-file deploy.yaml")
	for _, sub := range []*cobra.Command{add, rights} {
		u.addRightsFlags(sub)
	}
	for _, sub := range []*cobra.Command{add, passwd} {
		sub.Flags().StringVar(&u.password, "password", "", "the new `PASSWORD`, which others on this machine can then see")
		sub.Flags().Bool("password-stdin", false, "read the password from stdin, as happens anyway unless that is a terminal")
	}
	cmd.AddCommand(
		a.apiCommand(add, u.add),
		a.userLinkCommand(),
		a.userRedeemCommand(u),
		a.apiCommand(passwd, u.passwd),
		a.apiCommand(rights, u.setRights),
		a.apiCommand(one("remove", "Remove a user, and end its sessions", "master user remove deploy"), u.remove),
		a.apiCommand(&cobra.Command{Use: "list", Short: "List the users and their rights", Example: "master user list", Args: cobra.NoArgs}, u.list),
		a.userLoginCommand(u),
		a.userTokenCommand(u),
		a.apiCommand(&cobra.Command{Use: "logout", Short: "End a token", Example: "master user logout", Args: cobra.NoArgs},
			func(cmd *cobra.Command, api *client.Client, _ []string) error { return api.Logout(cmd.Context()) }),
	)
	return cmd
}

func (u *userCommand) addRightsFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&u.rights, "rights", nil, "one entry, or a `LIST` in YAML, as under Salt's external_auth; may be repeated")
	cmd.Flags().StringVar(&u.rightsFile, "rights-file", "", "a YAML `FILE` with such a list")
}

func (u *userCommand) path(name ...string) string {
	if u.operator {
		return "/v1/" + client.Path(append([]string{"operators"}, name...)...)
	}
	return client.Path(append([]string{"users"}, name...)...)
}

func (u *userCommand) add(cmd *cobra.Command, api *client.Client, args []string) error {
	user := &value.Map{}
	if err := u.readRights(user); err != nil {
		return err
	}
	if err := u.readNewPassword(cmd, user); err != nil {
		return err
	}
	err := api.Call(cmd.Context(), "POST", u.path(args[0]), user, nil)
	if err == nil && !u.operator && !user.Has("rights") {
		fmt.Fprintf(cmd.ErrOrStderr(), "%s may do nothing yet; see %q\n", args[0], daemon.Command("master user rights --help"))
	}
	return err
}

func (u *userCommand) passwd(cmd *cobra.Command, api *client.Client, args []string) error {
	user := &value.Map{}
	if err := u.readNewPassword(cmd, user); err != nil {
		return err
	}
	return api.Call(cmd.Context(), "PATCH", u.path(args[0]), user, nil)
}

func (u *userCommand) setRights(cmd *cobra.Command, api *client.Client, args []string) error {
	user := &value.Map{}
	if err := u.readRights(user); err != nil {
		return err
	}
	if !user.Has("rights") {
		return misuse("give --rights or --rights-file; '[]' takes all rights away")
	}
	return api.Call(cmd.Context(), "PATCH", u.path(args[0]), user, nil)
}

func (u *userCommand) remove(cmd *cobra.Command, api *client.Client, args []string) error {
	return api.Call(cmd.Context(), "DELETE", u.path(args[0]), nil, nil)
}

func (u *userCommand) list(cmd *cobra.Command, api *client.Client, _ []string) error {
	users := &value.Map{}
	if err := api.Call(cmd.Context(), "GET", u.path(), nil, users); err != nil {
		return err
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for name := range users.All() {
		rights := outputter.Format("json", users.Map(name).Get("rights"), outputter.Options{Indent: new(-1)})
		if u.operator {
			rights = "operator"
		}
		fmt.Fprintf(table, "%s\t%s\n", outputter.Safe(value.Str(name)), rights)
	}
	return table.Flush()
}

func printToken(cmd *cobra.Command, api *client.Client, _ []string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), api.Token)
	return err
}

func (u *userCommand) readRights(user *value.Map) error {
	entries := []any{}
	if u.rightsFile != "" {
		text, err := textfile.Read(u.rightsFile)
		if err != nil {
			return err
		}
		if entries, err = client.LoadRights(string(text)); err != nil {
			return fmt.Errorf("%s: %w", u.rightsFile, err)
		}
	}
	for _, text := range u.rights {
		more, err := client.ParseRights(text)
		if err != nil {
			return fmt.Errorf("--rights: %w", err)
		}
		entries = append(entries, more...)
	}
	if u.rightsFile != "" || len(u.rights) > 0 {
		user.Set("rights", entries)
	}
	return nil
}

func (u *userCommand) readNewPassword(cmd *cobra.Command, user *value.Map) error {
	if u.password != "" {
		user.Set("password", u.password)
		return nil
	}
	password, err := readPassword(cmd, "New password: ")
	if user.Set("password", password); err != nil || !isTerminal(cmd.InOrStdin()) {
		return err
	}
	again, err := readPassword(cmd, "The same again: ")
	if err == nil && again != password {
		err = errors.New("the passwords differ")
	}
	return err
}
