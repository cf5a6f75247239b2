package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/tenant"
)

// shownAttempts is how many a person is shown. JSON has them all.
const shownAttempts = 20

func (a *app) diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose ID|ADDRESS",
		Short: "Say why a minion does not answer, and what to do about it",
		Long: "Say why a minion does not answer, and what to do about it. A minion that is connected is pinged, for up to 5 seconds.\n" +
			"Below the verdict are its open streams, its recent attempts to connect, and why any were refused.\n" +
			"Without --tenant it looks in every tenant. A connection that failed before it gave an id is found by its address.",
		Example: "  master diagnose web01\n  master diagnose 192.0.2.7",
		Args:    cobra.ExactArgs(1),
	}
	asJSON := jsonFlag(cmd)
	return a.apiCommand(cmd, func(cmd *cobra.Command, api *client.Client, args []string) error {
		who := args[0]
		if source, err := netip.ParseAddrPort(who); err == nil { // as copied from the log
			who = source.Addr().String()
		}
		path := client.Path("diagnose", who)
		if a.tenant == "" {
			path = "/v1/" + path
		}
		var d tenant.Diagnosis
		if err := api.Call(cmd.Context(), http.MethodGet, path, nil, &d); err != nil {
			return err
		}
		if len(d.Attempts) == 0 && d.State == "" && !*asJSON {
			defer remark(cmd, "No recent attempt by %s reached this node. Try its address, or %q on the host.", who, daemon.Command("minion doctor"))
		}
		return list(cmd, *asJSON, d, func(l *listing) { l.diagnosis(who, d) })
	})
}

func (l *listing) diagnosis(who string, d tenant.Diagnosis) {
	if d.Verdict.Code != "" {
		l.row(strings.ReplaceAll(d.Verdict.Code, "_", " ") + ": " + d.Verdict.Summary)
	}
	if d.Verdict.Next != "" {
		l.row("next step: " + d.Verdict.Next)
	}
	if seen := d.LastSeen; !seen.IsZero() {
		l.row(fmt.Sprintf("last seen %s, %v ago", seen.Local().Format(time.DateTime), max(0, time.Since(seen).Round(time.Second))))
	}
	if d.State != "" {
		l.row(fmt.Sprintf("%s in %s: key %s, envelope version %s", who, d.Tenant, d.State, orDash(d.Version)))
		l.row("fingerprint " + d.Fingerprint)
	}
	if d.DeniedFingerprint != "" {
		l.row("denied fingerprint " + d.DeniedFingerprint)
	}
	for _, fault := range d.Sources {
		l.row(fmt.Sprintf("failing source of %s's %s: %s", fault.Tenant, fault.Part, fault.Cause))
	}
	l.row(counted(len(d.Streams), "open stream"))
	for _, s := range d.Streams {
		proof := "proven"
		if !s.Proven {
			proof = "not proven, so it gets no jobs"
		}
		l.row("", s.Since, s.Minion, s.Source, transport(s.TLS, ""), proof)
	}
	recent := d.Attempts[max(0, len(d.Attempts)-shownAttempts):]
	if len(recent) < len(d.Attempts) {
		l.row(fmt.Sprintf("The last %d of %d attempts", len(recent), len(d.Attempts)))
	} else {
		l.row(counted(len(recent), "recent attempt"))
	}
	if len(recent) > 0 {
		l.row("", "TIME", "FROM", "BY", "TENANT", "MINION", "VERSION", "KEY", "OUTCOME")
	}
	for _, a := range recent {
		outcome := "signed in, and told to subscribe on port " + orDash(a.PublishPort)
		if a.Reason != "" {
			outcome = a.Reason + ": " + a.Cause
		}
		l.row("", a.Time, orDash(a.Source), transport(a.TLS, a.Name), orDash(a.Tenant), orDash(clip(a.Minion, 60)), orDash(a.Version),
			orDash(clip(a.Fingerprint, 17)), outcome)
	}
}

func transport(secure bool, name string) string {
	if secure {
		return strings.TrimSpace("TLS " + name)
	}
	return cmp.Or(name, "plain")
}

func orDash[T comparable](v T) string {
	if v == *new(T) {
		return "-"
	}
	return fmt.Sprint(v)
}
