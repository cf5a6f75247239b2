// Package sso proves users by an OpenID Connect provider, with the code flow and PKCE.
//
//	provider := sso.New(table, reach)
//	flow := sso.Flow{Secret: rand.Text(), RedirectURL: redirect}
//	address, err := provider.Begin(ctx, flow)        // where the browser goes
//	who, err := provider.Finish(ctx, flow, query)    // with what it brings back
//	who, err = provider.Confirm(ctx, who.Subject, who.Refresh)
//
// It stores nothing. Whoever begins a flow keeps its secret, so any node can finish it.
package sso

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"strait/internal/config"
	"strait/internal/egress"
	"strait/internal/refusal"
)

// discoveryLifetime is how long a provider's endpoints and keys are cached. A key that is new is fetched at once.
const discoveryLifetime = time.Hour

// ErrEnded means that the provider no longer honours a refresh token: its user has gone, or must log in again.
var ErrEnded = refusal.New(refusal.NoLogin, "the login provider no longer confirms this user; log in again")

// A Provider is one table's. It is safe for concurrent use.
type Provider struct {
	Config
	http   *http.Client
	cached atomic.Pointer[discovery]
}

// New returns the provider of a table that has been checked, or nil for no table. Unless reach is nil, it limits every
// connection.
func New(c *Config, reach egress.List) *Provider {
	if c == nil {
		return nil
	}
	p := &Provider{Config: *c, http: newHTTPClient(c.CACerts, reach)}
	p.Recheck = cmp.Or(p.Recheck, config.Duration(defaultRecheck))
	return p
}

// A discovery is what a provider says of itself.
type discovery struct {
	*oidc.Provider
	oauth   *oauth2.Config
	expires time.Time
}

// wantedScopes are asked for by default, as far as the provider lists them. Some refuse a scope that they do not know.
var wantedScopes = []string{oidc.ScopeProfile, oidc.ScopeEmail, "groups", oidc.ScopeOfflineAccess}

func (p *Provider) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(oidc.ClientContext(ctx, p.http), Timeout)
}

func (p *Provider) discover(ctx context.Context) (*discovery, error) {
	if d := p.cached.Load(); d != nil && time.Now().Before(d.expires) {
		return d, nil
	}
	found, err := oidc.NewProvider(ctx, p.Issuer)
	if err != nil {
		return nil, unavailable(err)
	}
	// A browser is sent there, and would run a javascript: URL as the console's own code.
	if login, err := url.Parse(found.Endpoint().AuthURL); err != nil || !isSecure(login) {
		return nil, unavailable(errors.New("its authorization_endpoint is not an https URL"))
	}
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := found.Claims(&offers); err != nil {
		return nil, unavailable(err)
	}
	scopes := slices.DeleteFunc(slices.Clone(p.Scopes), func(scope string) bool { return scope == oidc.ScopeOpenID })
	if p.Scopes == nil {
		scopes = slices.DeleteFunc(slices.Clone(wantedScopes), func(scope string) bool { return !slices.Contains(offers.Scopes, scope) })
	}
	d := &discovery{Provider: found, expires: time.Now().Add(discoveryLifetime), oauth: &oauth2.Config{
		ClientID: p.ID, ClientSecret: p.Secret, Endpoint: found.Endpoint(), Scopes: slices.Insert(scopes, 0, oidc.ScopeOpenID),
	}}
	p.cached.Store(d)
	return d, nil
}

// A Flow is one attempt to log in.
type Flow struct {
	Secret string
	// RedirectURL must be another for each table. Otherwise a provider could send its visitor on to some other tenant's,
	// and be handed the code that comes back (RFC 9700, section 4.4).
	RedirectURL string
}

// derive returns a flow's state, nonce or PKCE verifier. None of them fits another table, and none reveals another.
func (p *Provider) derive(f Flow, purpose string) string {
	mac := hmac.New(sha256.New, []byte(f.Secret))
	mac.Write([]byte(purpose + "\n" + f.RedirectURL + "\n" + p.Issuer))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (f Flow) redirect() oauth2.AuthCodeOption {
	return oauth2.SetAuthURLParam("redirect_uri", f.RedirectURL)
}

// Begin returns the provider's page at which the user logs in.
func (p *Provider) Begin(ctx context.Context, f Flow) (string, error) {
	ctx, cancel := p.bound(ctx)
	defer cancel()
	d, err := p.discover(ctx)
	if err != nil {
		return "", err
	}
	options := []oauth2.AuthCodeOption{
		f.redirect(), oidc.Nonce(p.derive(f, "nonce")), oauth2.S256ChallengeOption(p.derive(f, "verifier")),
		oauth2.AccessTypeOffline, // Google's form of offline_access
	}
	if p.Prompt != "" {
		options = append(options, oauth2.SetAuthURLParam("prompt", p.Prompt))
	}
	return d.oauth.AuthCodeURL(p.derive(f, "state"), options...), nil
}

// Finish returns who has logged in, given the query with which the provider sent the browser back.
func (p *Provider) Finish(ctx context.Context, f Flow, answer url.Values) (Identity, error) {
	switch {
	case f.Secret == "" || !hmac.Equal([]byte(answer.Get("state")), []byte(p.derive(f, "state"))):
		return Identity{}, refused("its answer belongs to another attempt; begin again")
	case answer.Has("iss") && answer.Get("iss") != p.Issuer: // RFC 9207
		return Identity{}, refused("the answer is from the issuer %.200q", answer.Get("iss"))
	case answer.Has("error"):
		return Identity{}, refused("it says %.80q: %.300q", answer.Get("error"), answer.Get("error_description"))
	}
	ctx, cancel := p.bound(ctx)
	defer cancel()
	d, err := p.discover(ctx)
	if err != nil {
		return Identity{}, err
	}
	tokens, err := d.oauth.Exchange(ctx, answer.Get("code"), f.redirect(), oauth2.VerifierOption(p.derive(f, "verifier")))
	if isInvalidGrant(err) {
		return Identity{}, refused("its code has expired, or has been used; begin again")
	} else if err != nil {
		return Identity{}, unavailable(err)
	}
	id, err := p.verify(ctx, d, tokens)
	switch {
	case err != nil:
		return Identity{}, err
	case id == nil:
		return Identity{}, refused("it gave no ID token")
	case id.Nonce != p.derive(f, "nonce"):
		return Identity{}, refused("the ID token has the wrong nonce")
	}
	return p.identify(ctx, d, id.Subject, id, tokens)
}

// Confirm asks whether a user is still there, and in which groups. A provider may take each refresh token only once, so
// the caller must keep the Identity's, even after an error.
func (p *Provider) Confirm(ctx context.Context, subject, refresh string) (who Identity, err error) {
	defer func() { who.Refresh = refresh }()
	ctx, cancel := p.bound(ctx)
	defer cancel()
	d, err := p.discover(ctx)
	if err != nil {
		return who, err
	}
	tokens, err := d.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh}).Token()
	if isInvalidGrant(err) {
		return who, ErrEnded
	} else if err != nil {
		return who, unavailable(err)
	}
	refresh = tokens.RefreshToken
	id, err := p.verify(ctx, d, tokens)
	if err != nil {
		return who, err
	} else if id != nil && id.Subject != subject {
		return who, ErrEnded
	}
	return p.identify(ctx, d, subject, id, tokens)
}

func isInvalidGrant(err error) bool {
	reply, ok := errors.AsType[*oauth2.RetrieveError](err)
	return ok && reply.ErrorCode == "invalid_grant"
}

func refused(format string, a ...any) error {
	return refusal.New(refusal.NoLogin, "the login at the provider failed: "+format, a...)
}

// unavailable reports a fault of the provider, of the way to it, or of the table. It never quotes a reply, which may hold tokens.
func unavailable(err error) error {
	if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return refusal.New(refusal.Unavailable, "the login provider gave no tokens, but HTTP status %d and the error %.80q; check client_id and client_secret",
			reply.Response.StatusCode, reply.ErrorCode)
	}
	return refusal.New(refusal.Unavailable, "the login provider cannot be used: %.400s", err.Error())
}
