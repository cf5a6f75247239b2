//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"strait/internal/lab"
)

// siteAuth knows every name, with the password NAME-secret, and notes each password that it is shown.
const siteAuth = `
def auth(username, password):
    with open("seen", "a") as seen:
        print(password, file=seen)
    return password == username + __opts__["auth.site.suffix"]

def groups(username, **_):
    return ["ops"] if username in ("olga", "root") else []
`

func TestExternalAuth(t *testing.T) {
	t.Parallel()
	api := lab.FreeAddr(t)
	settings := func(ann string) string {
		return fmt.Sprintf(`salt_python = %q
[api]
listen = %q
[tenant.acme]
default = true
python = "sandbox"
file_roots.base = ["salt"]
salt_options = { "auth.site.suffix" = "-secret", sharedsecret = "shared-secret" }
external_auth.site = { ann = [%q], "ops%%" = ["@audit"], bob = ["@jobs"] }
external_auth.sharedsecret = { bot = ["@jobs"] }
[tenant.globex]
python = "sandbox"
external_auth.missing = { ann = [".*"] }
`, lab.Salt(t, lab.Latest, "python").Path, api, ann)
	}
	s := startStrait(t, settings("test.ping"), map[string]string{"salt/_auth/site.py": siteAuth})
	for _, args := range [][]string{{"--tenant", "acme", "bob", "--rights", "test.echo"}, {"--operator", "root"}} {
		add := s.command(append([]string{"user", "add"}, args...)...)
		add.Stdin = strings.NewReader(apiPassword)
		lab.Output(t, add)
	}

	tokens := map[string]string{}
	for _, c := range []struct {
		name, password, eauth string
		status                int
		shows                 string
	}{
		{"ann", "ann-secret", "site", 200, `"perms":["test.ping"]`},
		{"ann", "wrong", "site", 401, ""},
		{"ann", "ann-secret", "sharedsecret", 401, ""},
		{"ann", "ann-secret", "auto", 401, ""},
		{"olga", "olga-secret", "", 200, `"perms":["@audit"]`},
		{"bot", "shared-secret", "", 200, `"perms":["@jobs"]`},
		{"nobody", "nobody-secret", "site", 401, ""},
		{"a.n", "a.n-secret", "site", 401, ""},
		{"bob", "bob-secret", "site", 401, ""},
		{"bob", apiPassword, "site", 200, `"perms":["test.echo"]`},
		{"root", "operators-typo", "site", 401, ""},
		{"acme/root", "root-secret", "site", 200, `"perms":["@audit"]`},
		{"globex/ann", "ann-secret", "", 503, "external_auth has failed"},
	} {
		status, body, token := requestAPI(t, api, "", "POST", "/login", fmt.Sprintf(`{"username": %q, "password": %q, "eauth": %q}`, c.name, c.password, c.eauth))
		if status != c.status || !strings.Contains(strings.ReplaceAll(body, ": ", ":"), c.shows) {
			t.Errorf("%+v: got %d %s", c, status, body)
		}
		if token != "" {
			tokens[c.name] = token
		}
	}
	seen := lab.ReadFile(t, s.Dir, "data/tenants/acme/python/sandbox/seen")
	if !strings.Contains(seen, "ann-secret") || strings.Contains(seen, "operators-typo") || strings.Contains(seen, apiPassword) {
		t.Errorf("the tenant's module saw %q", seen)
	}
	s.WaitFor("missing.auth")

	status := func(user, path string) int {
		status, _, _ := requestAPI(t, api, tokens[user], "GET", path, "")
		return status
	}
	const audit, jobs = "/v1/tenants/acme/audit", "/jobs"
	if got := [...]int{status("olga", audit), status("ann", audit), status("bot", jobs)}; got != [...]int{200, 403, 200} {
		t.Errorf("got %v", got)
	}
	if result := s.run("user", "rights", "--tenant", "acme", "ann", "--rights", ".*"); !strings.Contains(result.Stderr, "come from external_auth") {
		t.Errorf("got %+v", result)
	}

	s.configure(settings("test.version"))
	s.Signal(syscall.SIGHUP)
	s.Until("end the tokens of the table that changed", func() bool { return status("olga", audit) == http.StatusUnauthorized })
	_, body, _ := requestAPI(t, api, "", "POST", "/login", "username=ann&password=ann-secret&eauth=site")
	if !strings.Contains(body, "test.version") || status("ann", jobs) != http.StatusUnauthorized || status("bot", jobs) != http.StatusOK {
		t.Errorf("after the change: %s, ann's old token %d, bot's %d", body, status("ann", jobs), status("bot", jobs))
	}

	lab.Eventually(t, "guesses to be limited", func() bool {
		status, _, _ := requestAPI(t, api, "", "POST", "/login", "username=ann&password=guess&eauth=sharedsecret")
		return status == http.StatusTooManyRequests
	})
	if strings.Contains(s.Log(), "-secret") {
		t.Errorf("the log has a password:\n%s", s.Log())
	}
}
