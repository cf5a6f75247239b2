package api_test

import (
	"net/http"
	"strings"
	"testing"

	"strait/internal/client"
)

func TestSettingsByURLAreAuditedAndTheirRateIsLimited(t *testing.T) {
	f := newFixture(t, "", "")
	ann := f.user("ann", `["@settings", "@audit"]`)
	_, err := f.command("hunter2hunter2\r\n", "settings", "set", "--url", f.url, "--token", ann.Token, "state_output=terse", "--from-file", "webhook_secret=-")
	f.check(err)
	for want, args := range map[string][]string{"terse": {"settings", "show", "--json"}, "ann": {"audit", "--action", "settings.set"}} {
		shown, err := f.command("", append(args, "--url", f.url, "--token", ann.Token)...)
		if err != nil || !strings.Contains(shown, want) || !strings.Contains(shown, "(hidden)") || strings.Contains(shown, "hunter2") {
			t.Errorf("%s: %v\n%s", args, err, shown)
		}
	}

	refused := client.SettingsChange{Unset: []string{"max_minions"}}
	for range 1000 {
		if err = ann.Call(t.Context(), http.MethodPatch, "settings", refused, nil); err == nil || !strings.Contains(err.Error(), "only the host") {
			break
		}
	}
	f.wantError(err, "changes of settings")
	f.check(f.operator("globex").Call(t.Context(), http.MethodPatch, "settings", client.SettingsChange{Unset: []string{"failhard"}}, nil))
}
