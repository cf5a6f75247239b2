package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/usage"
)

func (a *app) usageCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "usage", Short: "Show what the tenant uses, beside its limits", Example: "  master usage", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, _ []string) error {
		var report usage.Report
		if err := api.Call(cmd.Context(), http.MethodGet, "usage", nil, &report); err != nil {
			return err
		}
		return list(cmd, *asJSON, report, func(l *listing) {
			l.row("KEY", "USED", "LIMIT")
			for _, limit := range report.Limits {
				used, most := "-", "none"
				if limit.Used != nil {
					used = amount(*limit.Used, limit.Bytes)
				}
				if limit.Max > 0 {
					most = amount(limit.Max, limit.Bytes)
				}
				l.row(limit.Key, used, most)
			}
		})
	})
}

func amount(n int64, bytes bool) string {
	if bytes {
		return config.Size(n).String()
	}
	return fmt.Sprint(n)
}

func (a *app) tenantUsageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "usage [NAME]",
		Short:   "Show what each tenant, or one, has used in each day or hour",
		Example: "  master tenant usage --json --since 2030-01-01T00:00:00Z --until 2030-02-01T00:00:00Z\n  master tenant usage acme --step hour",
		Args:    cobra.MaximumNArgs(1),
	}
	asJSON, flags := jsonFlag(cmd), cmd.Flags()
	step := flags.String("step", "day", "the `length` of a period: day, in UTC, or hour")
	since := flags.String("since", "", "a `time` in RFC 3339, or an age such as 7d (default 31 days, or 24 hours, before --until)")
	until := flags.String("until", "", "a `time`, or an age (default now)")
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		var periods []usage.Period
		query := url.Values{"name": args, "step": {*step}, "since": {*since}, "until": {*until}}
		if err := api.Call(cmd.Context(), http.MethodGet, "/v1/usage?"+query.Encode(), nil, &periods); err != nil {
			return err
		}
		return list(cmd, *asJSON, periods, func(l *listing) {
			l.row("START (UTC)", "TENANT", "MINIONS", "CONNECTED", "JOBS", "STORED", "REQUESTS", "RENDERING")
			for _, p := range periods {
				l.row(p.Start.Format(time.DateTime), p.Tenant, p.Minions, p.Connected, p.Jobs, config.Size(p.StoredBytes), p.Requests,
					fmt.Sprintf("%.1fs", p.RenderSeconds))
			}
		})
	})
}

func (a *app) tenantLimitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "limit NAME KEY=VALUE...",
		Short:   "Change an added tenant's limits; an empty value is the default",
		Example: "  master tenant limit acme max_minions=500 max_stored_bytes=10GiB",
		Args:    cobra.MinimumNArgs(2),
	}
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		values := map[string]string{}
		for _, word := range args[1:] {
			key, v, ok := strings.Cut(word, "=")
			if !ok {
				return misuse("a limit is KEY=VALUE, not %q", word)
			}
			values[key] = v
		}
		return api.Call(cmd.Context(), http.MethodPatch, tenantPath(args[0], "limits"), values, nil)
	})
}
