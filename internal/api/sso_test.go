package api_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"strait/internal/client"
	"strait/internal/lab/openid"
	"strait/internal/store"
)

// An ssoFixture has a provider that acme has chosen, with ann among its administrators and bob in the group web.
type ssoFixture struct {
	*fixture
	provider *openid.Provider
}

// oidcTable returns a line of TOML for a provider, whose group admins may do everything.
func oidcTable(p *openid.Provider) string {
	return fmt.Sprintf(`oidc = { issuer = %q, client_id = %q, client_secret = %q, ca_certs = %q, rights = { admins = ["@admin"] } }`,
		p.Issuer, openid.ClientID, openid.ClientSecret, p.CACerts)
}

func newSSOFixture(t *testing.T, apiSettings string) ssoFixture {
	p := openid.Start(t)
	f := ssoFixture{newFixture(t, apiSettings, fmt.Sprintf("egress = [%q]", p.Addr)), p}
	p.Allow(f.url + client.SSOPath + "acme")
	p.PutUser("s1", "ann", "admins")
	p.PutUser("s2", "bob", "web", "other")
	f.check(f.set("", append(p.Settings(), `oidc.rights.admins=["@admin"]`, `oidc.rights.web=["test.*", "@audit"]`)...))
	return f
}

// as runs a command about acme with a token or, if that is empty, on the socket.
func (f *fixture) as(token string, args ...string) (string, error) {
	if token == "" {
		return f.command("", append(args, "--tenant", "acme", "--socket", f.master.Config().SocketPath())...)
	}
	return f.command("", append(args, "--url", f.url, "--token", token)...)
}

func (f *fixture) set(token string, keys ...string) error {
	_, err := f.as(token, slices.Concat([]string{"settings", "set"}, keys)...)
	return err
}

// answer begins a login, and signs in at a provider.
func (f *fixture) answer(p *openid.Provider, tenant, name string) client.SSOAnswer {
	f.t.Helper()
	var flow client.SSOFlow
	f.check(json.Unmarshal([]byte(f.want(http.StatusOK, "", "POST /v1/sso/begin", fmt.Sprintf(`{"tenant": %q}`, tenant)).body), &flow))
	return client.SSOAnswer{Secret: flow.Secret, Answer: p.SignIn(flow.URL, name)}
}

func (f *fixture) finish(status int, a client.SSOAnswer) answer {
	f.t.Helper()
	body, err := json.Marshal(a)
	f.check(err)
	return f.want(status, "", "POST /v1/sso/finish", string(body))
}

func (f *fixture) logInAt(p *openid.Provider, tenant, name string) (token string) {
	f.t.Helper()
	return f.finish(http.StatusOK, f.answer(p, tenant, name)).header.Get(client.TokenHeader)
}

func (f ssoFixture) logIn(name string) (token string) {
	f.t.Helper()
	return f.logInAt(f.provider, "acme", name)
}

func (f *fixture) whoami(token string) string {
	f.t.Helper()
	var who client.Abilities
	f.check(json.Unmarshal([]byte(f.want(http.StatusOK, token, "GET /v1/abilities", "").body), &who))
	return who.Name
}

// age makes the provider's last word about a user older than recheck.
func (f *fixture) age(tenant, name string) {
	f.t.Helper()
	f.check(f.master.Store().Tenant(tenant).Update(f.t.Context(), func(tx *store.Tx) error {
		c, err := tx.Confirmation(tx.Context(), name)
		if err != nil {
			return err
		}
		c.Confirmed = c.Confirmed.Add(-5 * time.Minute)
		return tx.PutConfirmation(name, c)
	}))
}

func (f *fixture) wantIn(text, part string) {
	f.t.Helper()
	if !strings.Contains(text, part) {
		f.t.Errorf("got %s, want it to have %q", text, part)
	}
}

const readAudit, readUsers = "GET" + acme + "audit", "GET" + acme + "users"

func TestAProvidersUserHasTheRightsOfItsGroups(t *testing.T) {
	f := newSSOFixture(t, "")
	ann, bob := f.logIn("ann"), f.logIn("bob")
	f.wantIn(f.want(http.StatusOK, ann, readUsers, "").body, `"s2"`)
	f.want(http.StatusOK, bob, readAudit, "")
	f.want(http.StatusForbidden, bob, readUsers, "")
	f.want(http.StatusBadRequest, ann, "PATCH"+acme+"users/"+f.whoami(bob), `{"password": "`+password+`"}`)

	f.provider.PutUser("s3", "cy", "guests")
	f.wantIn(f.finish(http.StatusUnauthorized, f.answer(f.provider, "acme", "cy")).body, "guests")

	f.wantError(f.set(ann, `oidc.rights.other=["@admim"]`), "did you mean")
	f.check(f.set(ann, `oidc.rights.other=["@admin"]`))
	f.want(http.StatusOK, bob, readUsers, "")
	f.check(f.set(ann, `oidc.rights={ admins = ["@admin"] }`))
	f.want(http.StatusUnauthorized, bob, readAudit, "")

	for _, line := range []string{"GET" + acme + "settings", readAudit} {
		if body := f.want(http.StatusOK, ann, line, "").body; strings.Contains(body, openid.ClientSecret) {
			t.Errorf("%s shows the client's secret", line)
		}
	}
}

func TestAUserIsItsIssuerAndSubject(t *testing.T) {
	f := newSSOFixture(t, "")
	ann := f.logIn("ann")
	name := f.whoami(ann)
	f.provider.PutUser("s1", "annie", "admins")
	f.provider.PutUser("s9", "ann", "web")
	if renamed, successor := f.whoami(f.logIn("annie")), f.whoami(f.logIn("ann")); renamed != name || successor == name {
		t.Errorf("%s is %s under a new name, and whoever got the old name is %s", name, renamed, successor)
	}

	other := openid.Start(t)
	other.Allow(f.url + client.SSOPath + "acme")
	other.PutUser("s1", "ann", "admins")
	f.check(f.master.Reload(f.configure("", oidcTable(other))))
	f.want(http.StatusUnauthorized, ann, readUsers, "")
	if elsewhere := f.whoami(f.logInAt(other, "acme", "ann")); elsewhere == name {
		t.Errorf("the same subject at another issuer is %s too", name)
	}
}

func TestAProviderSignsInOnlyToItsOwnTenant(t *testing.T) {
	hosts := openid.Start(t)
	f := newSSOFixture(t, oidcTable(hosts))
	hosts.Allow(f.url + client.SSOPath + client.Operators)
	hosts.PutUser("s1", "ann", "admins")
	hosts.PutUser("s2", "bob", "web")
	operator := f.logInAt(hosts, client.Operators, "ann")
	f.finish(http.StatusUnauthorized, f.answer(hosts, client.Operators, "bob"))
	f.want(http.StatusOK, operator, "POST /v1/tenants", fmt.Sprintf(`{"name": "initech", "settings": %q}`, oidcTable(f.provider)))

	a := f.answer(f.provider, "acme", "ann")
	for tenant, status := range map[string]int{client.Operators: 401, "initech": 401, "globex": 404, "none": 404, "": 404} {
		f.finish(status, client.SSOAnswer{Secret: a.Secret, Answer: strings.Replace(a.Answer, "sso/acme", "sso/"+tenant, 1)})
	}
	ann := f.finish(http.StatusOK, a).header.Get(client.TokenHeader)
	for _, line := range []string{"GET /v1/tenants", "GET /v1/operators", "GET /v1/tenants/initech/users", "GET /v1/operator-tokens"} {
		f.want(http.StatusOK, operator, line, "")
		f.want(http.StatusForbidden, ann, line, "")
	}

	name := f.whoami(operator)
	hosts.RemoveUser("s1")
	f.age(store.Host, name)
	f.want(http.StatusUnauthorized, operator, "GET /v1/tenants", "")
}

func TestATenantsProviderIsHeldToItsEgress(t *testing.T) {
	f := newSSOFixture(t, "")
	var requests atomic.Int64
	f.provider.Wrap(func(next http.Handler) http.Handler { requests.Add(1); return next })
	f.check(f.master.Reload(f.configure("", "")))
	f.wantIn(f.want(http.StatusServiceUnavailable, "", "POST /v1/sso/begin", `{}`).body, "egress")
	if requests.Load() > 0 {
		t.Errorf("the provider got %d requests", requests.Load())
	}
}

func TestAUserWhomTheProviderDropsLosesAccess(t *testing.T) {
	f := newSSOFixture(t, "")
	ann := f.logIn("ann")
	name, token := f.whoami(ann), f.newToken(ann, "@audit")
	both := func(status int) {
		t.Helper()
		f.want(status, token, readAudit, "")
		f.want(status, ann, readAudit, "")
	}

	f.provider.Wrap(func(http.Handler) http.Handler { return http.NotFoundHandler() })
	both(http.StatusOK) // its last word still holds
	f.age("acme", name)
	both(http.StatusServiceUnavailable)
	f.provider.Wrap(nil)
	both(http.StatusOK)

	f.provider.PutUser("s1", "ann", "web")
	f.age("acme", name)
	f.want(http.StatusForbidden, ann, readUsers, "")
	both(http.StatusOK)

	f.provider.RemoveUser("s1")
	f.age("acme", name)
	both(http.StatusUnauthorized)
	listed, err := f.as("", "user", "token", "list")
	f.check(err)
	f.wantIn(listed, "must log in again")

	f.provider.PutUser("s1", "ann", "web")
	f.logIn("ann")
	f.want(http.StatusOK, token, readAudit, "")
	f.want(http.StatusUnauthorized, ann, readAudit, "")
	_, err = f.as("", "user", "remove", name)
	f.check(err)
	f.logIn("ann")
	f.want(http.StatusUnauthorized, token, readAudit, "")
}

func TestWithoutARefreshTokenALoginEndsAtItsRecheck(t *testing.T) {
	f := newSSOFixture(t, "")
	f.check(f.set("", `oidc.scopes=["profile"]`))
	ann := f.logIn("ann")
	_, err := f.as(ann, "user", "token", "create", "ci", "--rights", "@tree")
	f.wantError(err, "no refresh token")
	f.age("acme", f.whoami(ann))
	f.wantIn(f.want(http.StatusUnauthorized, ann, readUsers, "").body, "no refresh token")
}

func TestPasswordsGoOffWithoutALockOut(t *testing.T) {
	f := newSSOFixture(t, "")
	f.addUser(store.Host, "root", `[]`)
	first, ann, link := f.user("first", `["@admin"]`).Token, f.logIn("ann"), f.newLink("acme")
	token := f.newToken(first, "@audit")
	logIn := func(status int, name string) string {
		t.Helper()
		return f.want(status, "", "POST /v1/login", `{"username": "`+name+`", "password": "`+password+`"}`).body
	}
	const off = "oidc.passwords=false"
	f.wantError(f.set(f.user("tuner", `["@settings"]`).Token, "oidc.recheck=1h"), "@admin")
	f.wantError(f.set(first, off), "first log in by single sign-on")
	f.wantError(f.set(ann, off, "oidc.client_id=other"), "lock everybody out")
	f.check(f.set(ann, off))

	f.wantIn(logIn(http.StatusUnauthorized, "first"), "passwords are turned off")
	f.want(http.StatusUnauthorized, first, readUsers, "")
	f.want(http.StatusUnauthorized, token, readAudit, "")
	f.want(http.StatusUnauthorized, "", "POST /run", `{client: runner, fun: jobs.list_jobs, username: first, password: `+password+`}`)
	_, err := f.command(password, "user", "redeem", link, "second")
	f.wantError(err, "passwords are turned off")
	logIn(http.StatusOK, "root")

	f.wantError(f.set(ann, "oidc.client_secret=mistyped"), "lock everybody out")
	f.wantError(f.set(ann, `oidc.rights.admins=["@settings"]`), "must keep @admin")
	f.check(f.set(ann, `oidc.rights.web=[]`))
	_, err = f.as("", "settings", "unset", "oidc.passwords")
	f.check(err)
	logIn(http.StatusOK, "first")
}
