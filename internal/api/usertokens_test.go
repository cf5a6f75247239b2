package api_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/store"
)

func (f *fixture) newToken(maker, rights string, more ...string) string {
	f.t.Helper()
	token, err := f.as(maker, append([]string{"user", "token", "create", "ci", "--rights", rights}, more...)...)
	f.check(err)
	return token
}

func TestATokenNeverHasMoreThanItsMaker(t *testing.T) {
	f := newFixture(t, "", "")
	f.minion("web01")
	ann := f.user("ann", `["test.*", "@audit"]`).Token
	token := f.newToken(ann, "test.ping")
	batch, err := f.as(token, "run", "--batch-size", "1", "web01", "test.ping")
	f.check(err)
	f.wantIn(batch, "True")
	f.want(http.StatusForbidden, token, readAudit, "")
	f.want(http.StatusForbidden, token, "GET /v1/tenants/globex/usage", "")
	f.wantIn(f.want(http.StatusOK, ann, readAudit, "").body, "acme/token:ci+")

	for want, args := range map[string][]string{
		`"cmd.run" is not among`: {"ci", "--rights", "cmd.run"},
		"@admin is not among":    {"ci", "--rights", "@admin"},
		"366 days":               {"ci", "--rights", "test.ping", "--ttl", "400d"},
		"a token's name":         {"a:b", "--rights", "test.ping"},
		"give --rights":          {"ci"},
		"only the host's":        {"ci", "--operator"},
	} {
		_, err := f.as(ann, append([]string{"user", "token", "create"}, args...)...)
		f.wantError(err, want)
	}
	_, err = f.as(token, "user", "token", "create", "longer", "--rights", "test.ping")
	f.wantError(err, "cannot make another")

	_, err = f.as("", "user", "rights", "ann", "--rights", "@audit")
	f.check(err)
	f.wantIn(f.want(http.StatusUnauthorized, token, "GET /v1/abilities", "").body, "present rights")
}

func TestATokenEnds(t *testing.T) {
	f := newFixture(t, "", "")
	for name, end := range map[string]func(maker, token string) (string, error){
		"revoked":   func(maker, _ string) (string, error) { return f.as(maker, "user", "token", "revoke", "ci") },
		"loggedout": func(_, token string) (string, error) { return f.as(token, "user", "logout") },
		"removed":   func(string, string) (string, error) { return f.as("", "user", "remove", "removed") },
		"passwd": func(string, string) (string, error) {
			return f.as("", "user", "passwd", "passwd", "--password", password+" staple")
		},
	} {
		maker := f.user(name, `["@audit"]`).Token
		token := f.newToken(maker, "@audit")
		f.want(http.StatusOK, token, readAudit, "")
		_, err := end(maker, token)
		f.check(err)
		f.want(http.StatusUnauthorized, token, readAudit, "")
	}

	brief := f.newToken("", "@audit", "--ttl", "1s")
	for start := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		if _, err := f.as(brief, "audit"); err != nil {
			f.wantError(err, "no valid token")
			break
		} else if time.Since(start) > lab.Timeout {
			t.Fatal("the token did not expire")
		}
	}
}

func TestOnlyItsMakerAndAdministratorsSeeAToken(t *testing.T) {
	f := newFixture(t, "", "")
	ann, bob, admin := f.user("ann", `["@audit"]`).Token, f.user("bob", `["@audit"]`).Token, f.user("admin", `["@admin"]`).Token
	token := f.newToken(ann, "@audit")
	for who, sees := range map[string]bool{ann: true, bob: false, admin: true} {
		listed, err := f.as(who, "user", "token", "list", "--json")
		if f.check(err); strings.Contains(listed, "acme/ann") != sees || strings.Contains(listed, token) {
			t.Errorf("%s is shown %s", f.whoami(who), listed)
		}
	}
	_, err := f.as(bob, "user", "token", "revoke", "ci")
	f.wantError(err, "there is no token")
	bobs := f.newToken(bob, "@audit")
	_, err = f.as(admin, "user", "token", "revoke", "ci")
	f.wantError(err, "give an id")
	_, err = f.as(admin, "user", "token", "revoke", hashToken(token)[:12])
	f.check(err)
	f.want(http.StatusUnauthorized, token, readAudit, "")
	f.want(http.StatusOK, bobs, readAudit, "")
}

func TestAnOperatorsTokenIsForTheHostOrForOneTenant(t *testing.T) {
	f := newFixture(t, "", "")
	f.addUser(store.Host, "root", `[]`)
	root, err := f.command(password, "user", "login", "--url", f.url, "--username", "root")
	f.check(err)
	forHost, err := f.as(root, "user", "token", "create", "billing", "--operator")
	f.check(err)
	forAcme := f.newToken(root, "@admin", "--tenant", "acme")
	f.want(http.StatusOK, forHost, "GET /v1/tenants", "")
	f.want(http.StatusOK, forAcme, readUsers, "")
	f.want(http.StatusForbidden, forAcme, "GET /v1/tenants", "")

	f.want(http.StatusNoContent, root, "DELETE /v1/operators/root", "")
	f.want(http.StatusUnauthorized, forHost, "GET /v1/tenants", "")
	f.want(http.StatusUnauthorized, forAcme, readUsers, "")
}
