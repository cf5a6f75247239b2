package sso_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"strait/internal/config"
	"strait/internal/egress"
	"strait/internal/lab/openid"
	"strait/internal/sso"
)

const redirect = "https://salt.test/console/sso/acme"

type object = map[string]any

// A fixture is a provider with the user ann, and a table for it.
type fixture struct {
	*openid.Provider
	t     *testing.T
	table sso.Config
	reach egress.List
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	p := openid.Start(t)
	p.Allow(redirect)
	p.PutUser("s1", "ann", "web", "db")
	return &fixture{Provider: p, t: t, table: sso.Config{Client: sso.Client{Issuer: p.Issuer, ID: openid.ClientID, Secret: openid.ClientSecret, CACerts: p.CACerts}}}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (f *fixture) provider() *sso.Provider { return sso.New(&f.table, f.reach) }

func (f *fixture) signIn() (sso.Flow, url.Values, error) {
	flow := sso.Flow{Secret: rand.Text(), RedirectURL: redirect}
	page, err := f.provider().Begin(f.t.Context(), flow)
	if err != nil {
		return flow, nil, err
	}
	return flow, must(url.Parse(f.SignIn(page, "ann"))).Query(), nil
}

func (f *fixture) logIn() (sso.Identity, error) {
	flow, answer, err := f.signIn()
	if err != nil {
		return sso.Identity{}, err
	}
	return f.provider().Finish(f.t.Context(), flow, answer)
}

func (f *fixture) wantRefused(_ sso.Identity, err error) func(text string) {
	return func(text string) {
		f.t.Helper()
		if err == nil || !strings.Contains(err.Error(), text) {
			f.t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

// editReply has the provider's replies at a path changed on their way.
func (f *fixture) editReply(path string, edit func(object)) {
	f.Wrap(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, path) {
				next.ServeHTTP(w, r)
				return
			}
			recorder, reply := httptest.NewRecorder(), object{}
			next.ServeHTTP(recorder, r)
			if err := json.Unmarshal(recorder.Body.Bytes(), &reply); err != nil {
				f.t.Error(err)
			}
			edit(reply)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(recorder.Code)
			_, _ = w.Write(must(json.Marshal(reply)))
		})
	})
}

// editIDToken has each ID token's claims changed, and signed again.
func (f *fixture) editIDToken(changes object, algorithm jose.SignatureAlgorithm, key any) {
	f.editReply("/token", func(reply object) {
		claims := object{}
		for _, text := range [][]byte{must(base64.RawURLEncoding.DecodeString(strings.Split(reply["id_token"].(string), ".")[1])), must(json.Marshal(changes))} {
			if err := json.Unmarshal(text, &claims); err != nil {
				f.t.Error(err)
			}
		}
		signer := must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: f.SigningKey().ID()}}, nil))
		reply["id_token"] = must(must(signer.Sign(must(json.Marshal(claims)))).CompactSerialize())
	})
}

func TestAUserIsConfirmedUntilRemoved(t *testing.T) {
	f := newFixture(t)
	who, err := f.logIn()
	if err != nil || who.Subject != "s1" || who.Label != "ann" || !slices.Equal(who.Groups, []string{"db", "web"}) {
		t.Fatalf("got %+v, %v", who, err)
	}
	f.PutUser("s1", "ann", "db")
	f.editReply("/token", func(reply object) { delete(reply, "id_token") }) // which a refresh need not give
	if who, err = f.provider().Confirm(t.Context(), "s1", who.Refresh); err != nil || !slices.Equal(who.Groups, []string{"db"}) {
		t.Fatalf("got %+v, %v", who, err)
	}

	f.editReply("/userinfo", func(reply object) { reply["sub"] = "s2" })
	who, err = f.provider().Confirm(t.Context(), "s1", who.Refresh)
	f.wantRefused(who, err)("another user")
	f.Wrap(nil)
	if who, err = f.provider().Confirm(t.Context(), "s1", who.Refresh); err != nil {
		t.Fatalf("the refresh token was lost in a failure: %v", err)
	}

	f.RemoveUser("s1")
	if _, err = f.provider().Confirm(t.Context(), "s1", who.Refresh); !errors.Is(err, sso.ErrEnded) {
		t.Errorf("a removed user gives %v", err)
	}
}

func TestAWrongIDTokenIsRefused(t *testing.T) {
	f := newFixture(t)
	f.editIDToken(object{"groups": []string{"signed"}}, jose.RS256, f.SigningKey().Key())
	if who, err := f.logIn(); err != nil || !slices.Equal(who.Groups, []string{"signed"}) {
		t.Fatalf("a token that is only signed again gives %+v, %v", who, err)
	}
	for want, changes := range map[string]object{
		"different provider": {"iss": f.Issuer + "/other"},
		"expected audience":  {"aud": "other"},
		"another client":     {"aud": []string{openid.ClientID, "other"}, "azp": "other"},
		"wrong nonce":        {"nonce": "other"},
		"nonce":              {"nonce": nil},
		"expired":            {"exp": time.Now().Add(-time.Minute).Unix()},
		"not before":         {"nbf": time.Now().Add(time.Hour).Unix()},
		"subject must":       {"sub": ""},
		"printable":          {"sub": "a\x00"},
		"groups may take":    {"groups": strings.Repeat("g", 65<<10)},
	} {
		f.editIDToken(changes, jose.RS256, f.SigningKey().Key())
		f.wantRefused(f.logIn())(want)
	}
	f.editIDToken(nil, jose.RS256, must(rsa.GenerateKey(rand.Reader, 2048)))
	f.wantRefused(f.logIn())("signature")
	f.editIDToken(nil, jose.HS256, []byte(openid.ClientSecret+openid.ClientSecret))
	f.wantRefused(f.logIn())("HS256")
	f.editReply("/token", func(reply object) { delete(reply, "id_token") })
	f.wantRefused(f.logIn())("no ID token")
}

func TestGroupsAreReadInEachProvidersShape(t *testing.T) {
	f := newFixture(t)
	f.editIDToken(object{"realm_access": object{"roles": []any{"a", 1}}, "https://a.test/roles": "b", "urn:roles": object{"c": object{}}}, jose.RS256, f.SigningKey().Key())
	for claim, want := range map[string]string{"realm_access.roles": "a", "https://a.test/roles": "b", "urn:roles": "c", "sub": "s1", "absent.too": ""} {
		f.table.GroupsClaim = claim
		if who, err := f.logIn(); err != nil || strings.Join(who.Groups, ",") != want {
			t.Errorf("%s gives %q, %v; want %q", claim, who.Groups, err, want)
		}
	}
}

func TestAnAnswerFitsOnlyItsOwnFlow(t *testing.T) {
	f := newFixture(t)
	flow, answer, _ := f.signIn()
	other, otherAnswer, _ := f.signIn()
	with := func(key, text string) url.Values {
		changed := must(url.ParseQuery(answer.Encode()))
		changed.Set(key, text)
		return changed
	}
	p, ctx := f.provider(), t.Context()
	f.wantRefused(p.Finish(ctx, other, answer))("another attempt")
	f.wantRefused(p.Finish(ctx, sso.Flow{Secret: flow.Secret, RedirectURL: redirect + "2"}, answer))("another attempt")
	f.wantRefused(p.Finish(ctx, flow, with("code", otherAnswer.Get("code"))))("its code") // by PKCE
	f.wantRefused(p.Finish(ctx, flow, with("iss", "https://other.test")))("other.test")
	f.wantRefused(p.Finish(ctx, flow, with("error", "access_denied")))("access_denied")
	must(p.Finish(ctx, flow, answer))
	f.wantRefused(p.Finish(ctx, flow, answer))("has been used")
}

func TestAProviderIsHeldToItsLimits(t *testing.T) {
	f := newFixture(t)
	var requests atomic.Int64
	inside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer inside.Close()

	f.reach = must(egress.Parse(inside.Listener.Addr().String()))
	f.wantRefused(f.logIn())("egress")
	f.reach = must(egress.Parse(f.Addr))
	must(f.logIn())
	for _, c := range []struct{ key, text, want string }{
		{"token_endpoint", inside.URL, "egress"},
		{"jwks_uri", inside.URL, "egress"},
		{"userinfo_endpoint", inside.URL, "egress"},
		{"token_endpoint", "ftp://" + f.Addr, "only https"},
		{"authorization_endpoint", "javascript:alert(1)", "not an https URL"},
		{"issuer", f.Issuer + "/other", "did not match"},
		{"padding", strings.Repeat("x", 1<<20), "too large"},
	} {
		f.editReply("/openid-configuration", func(reply object) { reply[c.key] = c.text })
		f.wantRefused(f.logIn())(c.want)
	}
	f.Wrap(func(http.Handler) http.Handler { return http.RedirectHandler(inside.URL, http.StatusFound) })
	f.wantRefused(f.logIn())("egress")
	if requests.Load() > 0 {
		t.Errorf("%d requests went where egress does not allow", requests.Load())
	}

	f.Wrap(nil)
	f.table.Secret = "wrong"
	f.wantRefused(f.logIn())("check client_id and client_secret")
	f.table.CACerts = ""
	f.wantRefused(f.logIn())("certificate")
}

func TestATableIsChecked(t *testing.T) {
	const client, rights = "client_id = 'c'\n", "rights = { ops = ['@admin'] }\n"
	const good = "issuer = 'https://a.test/x'\n" + client
	for text, want := range map[string]string{
		good + rights: "",
		"issuer = 'http://127.0.0.1:1'\n" + client + rights: "",
		"issuer = 'http://a.test'\n" + client + rights:      "issuer must",
		"issuer = 'a.test'\n" + client + rights:             "issuer must",
		client + rights:                                     "both needed",
		good:                                                "rights must",
		good + "rights = { ops = '@admin' }":                "needs a list",
		good + "rights = { ops = ['@jobs'] }":               "may do everything",
		good + rights + "groups_claim = 'email'":            "does not identify",
		good + rights + "recheck = '48h'":                   "recheck must",
		good + rights + "ca_certs = '/etc/ca.pem'":          "not the name of a file",
	} {
		var table sso.Config
		_, err := config.Parse("oidc", []byte(text), &table)
		if err == nil {
			err = table.CheckForOperators()
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngives %v, want %q", text, err, want)
		}
	}
}
