package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/review"
	"strait/internal/value"
)

func (a *app) trustCommand() *cobra.Command {
	trust := &cobra.Command{Use: "trust", Short: "Give minions grains that they cannot claim for themselves", Args: cobra.NoArgs}
	trust.AddCommand(a.trustSetCommand(), a.trustUnsetCommand(), a.trustShowCommand(), a.trustSignCommand(), a.trustRevokeCommand())
	return trust
}

// parseGrains reads words of the form KEY=VALUE, whose values are YAML.
func parseGrains(cmd *cobra.Command, words []string) (*value.Map, error) {
	grains := &value.Map{}
	for _, word := range words {
		key, text, ok := strings.Cut(word, "=")
		if key, text = strings.TrimSpace(key), strings.TrimSpace(text); !ok || key == "" || text == "" {
			return nil, misuse("%q is not KEY=VALUE, such as stage=prod or 'roles=[db, web]'", word)
		}
		if grains.Has(key) {
			return nil, misuse("%s is given twice; for several values, write '%[1]s=[a, b]'", key)
		}
		v, err := client.ParseGrain(key, text)
		if err != nil {
			return nil, misuse("%v", err)
		}
		if !client.IsDelimited(text) && strings.Contains(text, ",") {
			remark(cmd, "%s is taken as one text; for a list, write '%[1]s=[%s]'.", key, text)
		}
		grains.Set(key, v)
	}
	return grains, nil
}

func (a *app) trustSetCommand() *cobra.Command {
	return a.apiCommand(&cobra.Command{
		Use:     "set ID KEY=VALUE...",
		Short:   "Give an id trusted grains, even before it enrols; values are YAML",
		Example: "  master trust set db01 'roles=[db, backup]' stage=prod",
		Args:    cobra.MinimumNArgs(2),
	}, func(cmd *cobra.Command, api *client.Client, args []string) error {
		grains, err := parseGrains(cmd, args[1:])
		if err != nil {
			return err
		}
		if err := api.Call(cmd.Context(), http.MethodPatch, client.Path("trust", args[0]), grains, nil); err != nil {
			return err
		}
		if trust, _ := trustIn(cmd, api, args[0]); trust.Stranger { // a user who may not ask is told nothing
			remark(cmd, "Stored. %s gets these grains when its key is accepted: by you, or by a token made with --id %[1]s.", args[0])
		}
		return nil
	})
}

func (a *app) trustUnsetCommand() *cobra.Command {
	return a.apiCommand(&cobra.Command{
		Use:     "unset ID [KEY...]",
		Short:   "Take back grains that were given with set: those named, or all",
		Example: "  master trust unset db01 roles",
		Args:    cobra.MinimumNArgs(1),
	}, func(cmd *cobra.Command, api *client.Client, args []string) error {
		id, keys := args[0], args[1:]
		if slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, "=") }) {
			return misuse("unset takes keys without values; to keep some of a list, set it anew")
		}
		if before, err := trustIn(cmd, api, id); err == nil {
			for _, key := range keys {
				if !before.Grains.Has(key) {
					remark(cmd, "%s has no trusted grain %q.", id, key)
				}
			}
		}
		path := client.Path("trust", id) + "?" + url.Values{"key": keys}.Encode()
		if err := api.Call(cmd.Context(), http.MethodDelete, path, nil, nil); err != nil {
			return err
		}
		tellRemaining(cmd, api, id, keys)
		return nil
	})
}

func (a *app) trustRevokeCommand() *cobra.Command {
	return a.apiCommand(&cobra.Command{
		Use:     "revoke ID",
		Short:   "Void every grain signed for an id so far, and those that its join token gave",
		Example: "  master trust revoke db01",
		Args:    cobra.MinimumNArgs(1),
	}, func(cmd *cobra.Command, api *client.Client, args []string) error {
		if err := api.Call(cmd.Context(), http.MethodPost, client.Path("trust", args[0], "revoke"), nil, nil); err != nil {
			return err
		}
		if len(args) > 1 {
			remark(cmd, "All that was signed for %s is void, whatever its keys.", args[0])
		}
		tellRemaining(cmd, api, args[0], nil)
		return nil
	})
}

func trustIn(cmd *cobra.Command, api *client.Client, id string) (trust review.Trust, err error) {
	err = api.Call(cmd.Context(), http.MethodGet, client.Path("trust", id), nil, &trust)
	return trust, err
}

// stranger is the remark for an id that is no fault, since it may enrol later, but may be a slip or a target.
const stranger = "No accepted minion has the id %q."

// tellStranger says nothing to a user who may not ask.
func tellStranger(cmd *cobra.Command, api *client.Client, id string) {
	var user client.Abilities // asking without the right would leave a refusal in the audit log
	if err := api.Call(cmd.Context(), http.MethodGet, "/v1/abilities", nil, &user); err != nil || !user.May["claims"] {
		return
	}
	if trust, _ := trustIn(cmd, api, id); trust.Stranger {
		remark(cmd, stranger, id)
	}
}

// tellRemaining keeps an operator from believing that a grain is gone while another source still gives it.
func tellRemaining(cmd *cobra.Command, api *client.Client, id string, keys []string) {
	trust, err := trustIn(cmd, api, id)
	if err != nil {
		remark(cmd, "Done, but what %s still has is not known: %v", id, err)
	} else if trust.Stranger {
		remark(cmd, stranger, id)
	}
	for key, v := range trust.Grains.All() {
		if name := value.Str(key); len(keys) == 0 || slices.Contains(keys, name) {
			remark(cmd, "%s still has %s=%s; its source is %v.", id, name, literal(v), trust.Sources[name])
		}
	}
}

func (a *app) trustShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show ID [KEY...]",
		Short:   "Show an id's trusted grains with their sources, and what it falsely claims",
		Example: "  master trust show db01",
		Args:    cobra.MinimumNArgs(1),
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		trust, err := trustIn(cmd, api, args[0])
		if err != nil {
			return err
		}
		for _, key := range slices.Concat(trust.Grains.Keys(), trust.False.Keys()) {
			if len(args) > 1 && !slices.Contains(args[1:], value.Str(key)) {
				trust.Grains.Delete(key)
				trust.False.Delete(key)
				delete(trust.Sources, value.Str(key))
			}
		}
		if trust.Grains.Len()+trust.False.Len() == 0 && !*asJSON {
			remark(cmd, "%s has no trusted grains, and claims none.", trust.ID)
		}
		return list(cmd, *asJSON, trust, func(l *listing) { l.trust(trust) })
	})
}

// trust adds a row for each key that has a true value or a false claim, after any cells of indent.
func (l *listing) trust(trust review.Trust, indent ...any) {
	claim := func(key any) string {
		if claimed, ok := trust.False.Lookup(key); ok {
			return "false claim: " + clip(literal(claimed), 200)
		}
		return ""
	}
	for key, v := range trust.Grains.All() {
		l.row(slices.Concat(indent, []any{key, literal(v), "from " + trust.Sources[value.Str(key)].String(), claim(key)})...)
	}
	for key := range trust.False.All() {
		if !trust.Grains.Has(key) {
			l.row(slices.Concat(indent, []any{clip(value.Str(key), 60), "-", "from no source", claim(key)})...)
		}
	}
}

func (a *app) trustSignCommand() *cobra.Command {
	ttl := span(365 * day)
	cmd := &cobra.Command{
		Use:     "sign ID KEY=VALUE...",
		Short:   "Print a signed grain, for that minion alone to keep in its grain strait_signed",
		Example: "  master trust sign db01 'roles=[db]' --ttl 90d",
		Args:    cobra.MinimumNArgs(2),
	}
	cmd.Flags().Var(&ttl, "ttl", "how long it holds, such as 12h or 90d")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		grains, err := parseGrains(cmd, args[1:])
		if err != nil {
			return err
		}
		return printCredential(cmd, api, client.Path("trust", args[0], "sign"), client.CredentialRequest{Grains: grains, TTL: time.Duration(ttl).Seconds()})
	})
}

func printCredential(cmd *cobra.Command, api *client.Client, path string, grant client.CredentialRequest) error {
	var credential client.Credential
	if err := api.Call(cmd.Context(), http.MethodPost, path, grant, &credential); err != nil {
		return err
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), credential.Text)
	return err
}
