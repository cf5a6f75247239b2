package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
)

func (a *app) auditCommand() *cobra.Command {
	var f client.AuditFilter
	var since, until string
	cmd := &cobra.Command{
		Use:     "audit",
		Short:   "List who changed keys, trust and tokens, who ran what, and refusals",
		Example: "  master audit --action trust --since 7d\n  master audit --refusals --subject web01 --json",
		Args:    cobra.NoArgs,
	}
	flags, asJSON := cmd.Flags(), jsonFlag(cmd)
	flags.StringVar(&f.Actor, "actor", "", "only what was done by this `NAME`")
	flags.StringVar(&f.Action, "action", "", "only this `ACTION`, such as key.accept, or all of a kind, such as key")
	flags.StringVar(&f.Subject, "subject", "", "only what concerns this minion, token or job `ID`")
	flags.StringVar(&f.Subject, "minion", "", "the same as --subject, for a minion's `ID`")
	flags.BoolVar(&f.Refusals, "refusals", false, "only refusals")
	flags.StringVar(&since, "since", "", "from this `TIME`, such as 2030-01-31 or 2030-01-31T12:00:00Z, or this long ago, such as 2h")
	flags.StringVar(&until, "until", "", "before this `TIME`")
	flags.IntVarP(&f.Limit, "limit", "n", 1000, "only the newest `N`")
	host := flags.Bool("host", false, "the log of the host's operators: their logins and accounts")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		query := url.Values{
			"actor": {f.Actor}, "action": {f.Action}, "subject": {f.Subject}, "refusals": {fmt.Sprint(f.Refusals)}, "limit": {fmt.Sprint(f.Limit)},
		}
		for name, text := range map[string]string{"since": since, "until": until} {
			if when, ok := parseMoment(text); ok {
				query.Set(name, when.Format(time.RFC3339Nano))
			} else if text != "" {
				return misuse("--%s is a time such as 2030-01-31 or 2030-01-31T12:00:00Z, or an age such as 2h, not %q", name, text)
			}
		}
		path := "audit?"
		if *host {
			path = "/v1/audit?"
		}
		var records []client.AuditRecord
		if err := api.Call(cmd.Context(), http.MethodGet, path+query.Encode(), nil, &records); err != nil {
			return err
		}
		if len(records) == f.Limit && !flags.Changed("limit") {
			defer remark(cmd, "These are the newest %d; --limit shows more.", f.Limit)
		}
		slices.Reverse(records)
		return list(cmd, *asJSON, records, func(l *listing) {
			l.row("TIME", "ACTOR", "ACTION", "SUBJECT", "DETAIL")
			for _, r := range records {
				l.row(r.At, orDash(r.Actor), r.Action, orDash(clip(r.Subject, 80)), r.Detail)
			}
		})
	})
}

// parseMoment reads an age, or a time, which is local unless it says otherwise.
func parseMoment(text string) (time.Time, bool) {
	if age := new(span); age.Set(text) == nil {
		return time.Now().Add(-time.Duration(*age)), true
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly} {
		if when, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return when, true
		}
	}
	return time.Time{}, false
}
