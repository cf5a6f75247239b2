package cli

import (
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"strait/internal/client"
	"strait/internal/value"
)

func (a *app) userLoginCommand(u *userCommand) *cobra.Command {
	cmd := &cobra.Command{
		Use: "login", Short: "Print a token for --username, or by --sso", Args: cobra.NoArgs, Annotations: map[string]string{keepsToken: "yes"},
		Example: "export STRAIT_TOKEN=$(master user login --url https://salt.example.com:8000 --username deploy)\n" +
			"export STRAIT_TOKEN=$(master user login --url https://salt.example.com --tenant acme --sso)",
	}
	bySSO := cmd.Flags().Bool("sso", false, "log in at the tenant's login provider, with a browser on any machine")
	a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		if *bySSO {
			request := client.SSORequest{Tenant: a.tenant}
			if u.operator {
				request.Tenant = client.Operators
			}
			if err := logInBySSO(cmd, api, request); err != nil {
				return err
			}
		}
		return printToken(cmd, api, nil)
	})
	cmd.MarkFlagsMutuallyExclusive("sso", "username")
	return cmd
}

// logInBySSO has the user carry the provider's answer from the browser. That needs no port here, so it works over SSH.
func logInBySSO(cmd *cobra.Command, api *client.Client, request client.SSORequest) error {
	var flow client.SSOFlow
	if err := api.Call(cmd.Context(), http.MethodPost, "/v1/sso/begin", request, &flow); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Log in at this address, and paste here what the page then shows:\n\n  %s\n\n", oneLine(flow.URL))
	answer, err := readLongLine(cmd, "Answer: ")
	if answer == "" && err != nil {
		return fmt.Errorf("reading the answer: %w", err)
	}
	session := &value.Map{}
	if err := api.Call(cmd.Context(), http.MethodPost, "/v1/sso/finish", client.SSOAnswer{Secret: flow.Secret, Answer: answer}, session); err != nil {
		return err
	}
	api.Token = session.Text("token")
	remark(cmd, "Logged in as %s.", oneLine(session.Text("user")))
	return nil
}

// readLongLine puts a terminal in raw mode, since some take no line as long as a provider's code may be.
func readLongLine(cmd *cobra.Command, prompt string) (string, error) {
	in := cmd.InOrStdin()
	if !isTerminal(in) {
		return readLine(cmd.Context(), in)
	}
	terminal := int(in.(*os.File).Fd())
	cooked, err := term.MakeRaw(terminal)
	if err != nil {
		return "", err
	}
	defer term.Restore(terminal, cooked) //nolint:errcheck // nothing else could mend the terminal
	return interruptible(cmd.Context(), term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, cmd.ErrOrStderr()}, prompt).ReadLine)
}
