// Package openid runs an OpenID provider for tests, on loopback: the example server of zitadel/oidc, with groups.
//
//	p := openid.Start(t)
//	p.Allow(console + "/console/sso/acme")
//	p.PutUser("subject-1", "ann", "platform")
//	answer := p.SignIn(loginURL, "ann")
package openid

import (
	"bufio"
	"context"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/zitadel/oidc/v3/example/server/exampleop"
	"github.com/zitadel/oidc/v3/example/server/storage"
	"github.com/zitadel/oidc/v3/pkg/oidc"
	"github.com/zitadel/oidc/v3/pkg/op"

	"strait/internal/lab"
)

// The one client, and every user's password.
const (
	ClientID     = "strait"
	ClientSecret = "the-clients-secret"
	Password     = "at the provider"
)

// A Provider is a running one.
type Provider struct {
	Issuer, Addr string
	CACerts      string // PEM

	t       lab.T
	server  *httptest.Server
	storage *storage.Storage

	mu        sync.Mutex
	users     map[string]user // by subject
	redirects []string
	wrap      func(http.Handler) http.Handler
}

type user struct {
	name   string
	groups []string
}

// Start runs a provider with TLS until the test ends.
func Start(t lab.T) *Provider { return start(t, "https://", (*httptest.Server).StartTLS) }

// StartPlain runs one without TLS, for a browser.
func StartPlain(t lab.T) *Provider { return start(t, "http://", (*httptest.Server).Start) }

func start(t lab.T, scheme string, listen func(*httptest.Server)) *Provider {
	p := &Provider{t: t, server: httptest.NewUnstartedServer(nil), users: map[string]user{}}
	p.Addr = p.server.Listener.Addr().String()
	p.Issuer = scheme + p.Addr
	p.storage = storage.NewStorageWithClients(directory{p}, map[string]*storage.Client{ClientID: storage.WebClient(ClientID, ClientSecret)})
	slog.SetLogLoggerLevel(slog.LevelError) // the example logs each request
	example := exampleop.SetupServer(p.Issuer, withGroups{p.storage, p}, nil, false)
	p.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		wrap := p.wrap
		p.mu.Unlock()
		if wrap == nil {
			example.ServeHTTP(w, r)
		} else {
			wrap(example).ServeHTTP(w, r)
		}
	})
	listen(p.server)
	t.Cleanup(p.server.Close)
	if cert := p.server.Certificate(); cert != nil {
		p.CACerts = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw}))
	}
	return p
}

// Settings returns the arguments of "master settings set" that name the provider. The rights are left to the caller.
func (p *Provider) Settings() []string {
	return []string{"oidc.issuer=" + p.Issuer, "oidc.client_id=" + ClientID, "oidc.client_secret=" + ClientSecret, "oidc.ca_certs=" + p.CACerts}
}

// Allow registers redirect URLs for the client.
func (p *Provider) Allow(redirects ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.redirects = slices.Concat(p.redirects, redirects)
}

// PutUser adds or changes a user.
func (p *Provider) PutUser(subject, name string, groups ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users[subject] = user{name, groups}
}

// RemoveUser removes a user, whose refresh tokens then stop working.
func (p *Provider) RemoveUser(subject string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.users, subject)
}

// Wrap puts a handler in front of the provider's, to watch it or to make it fail. Nil takes that away.
func (p *Provider) Wrap(wrap func(next http.Handler) http.Handler) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wrap = wrap
}

// SigningKey returns the key of the provider's ID tokens.
func (p *Provider) SigningKey() op.SigningKey {
	key, err := p.storage.SigningKey(context.Background())
	p.check(err)
	return key
}

// SignIn does what a user would do in a browser, and returns the URL that the provider then sends the browser to.
func (p *Provider) SignIn(loginURL, name string) string {
	p.t.Helper()
	browser := *p.server.Client()
	browser.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if next.URL.Host != p.Addr {
			return http.ErrUseLastResponse
		}
		return nil
	}
	form, err := browser.Get(loginURL)
	p.check(err)
	defer form.Body.Close()
	id := form.Request.URL.Query().Get("authRequestID")
	done, err := browser.PostForm(p.Issuer+"/login/username", url.Values{"id": {id}, "username": {name}, "password": {Password}})
	p.check(err)
	defer done.Body.Close()
	if done.Header.Get("Location") == "" {
		page, _ := io.ReadAll(form.Body)
		p.t.Fatalf("the provider did not sign %s in; its first page was %s: %s", name, form.Status, page)
	}
	return done.Header.Get("Location")
}

// LogIn runs a command such as "master user login --sso", signs in where that says, and returns the token that it prints.
func (p *Provider) LogIn(cmd *exec.Cmd, name string) string {
	p.t.Helper()
	var token, said strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = nil, &token, nil
	stdin, err := cmd.StdinPipe()
	p.check(err)
	defer stdin.Close()
	stderr, err := cmd.StderrPipe()
	p.check(err)
	p.check(cmd.Start())
	for lines := bufio.NewScanner(io.TeeReader(stderr, &said)); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, p.Issuer) {
			_, err := io.WriteString(stdin, p.SignIn(line, name)+"\n")
			p.check(err)
		}
	}
	if err := cmd.Wait(); err != nil {
		p.t.Fatalf("%s: %v\n%s", cmd, err, &said)
	}
	return strings.TrimSpace(token.String())
}

func (p *Provider) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("the OpenID provider: %v", err)
	}
}

func (p *Provider) user(subject string) (user, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u, found := p.users[subject]
	return u, found
}

// A directory gives the example's storage its users.
type directory struct{ *Provider }

func (directory) ExampleClientID() string { return storage.ServiceUserID }

func (d directory) GetUserByID(subject string) *storage.User {
	u, found := d.user(subject)
	if !found {
		return nil
	}
	return &storage.User{ID: subject, Username: u.name, Password: Password, Email: u.name + "@example.com", EmailVerified: true}
}

func (d directory) GetUserByUsername(name string) *storage.User {
	d.mu.Lock()
	defer d.mu.Unlock()
	for subject, u := range d.users {
		if u.name == name {
			return &storage.User{ID: subject, Username: name, Password: Password}
		}
	}
	return nil
}

// withGroups adds to the example's storage what it lacks: groups, and users and redirect URLs that change.
type withGroups struct {
	*storage.Storage
	p *Provider
}

func (s withGroups) GetClientByClientID(ctx context.Context, id string) (op.Client, error) {
	if id != ClientID {
		return s.Storage.GetClientByClientID(ctx, id)
	}
	s.p.mu.Lock()
	defer s.p.mu.Unlock()
	return storage.WebClient(ClientID, ClientSecret, s.p.redirects...), nil
}

func (s withGroups) SetUserinfoFromToken(ctx context.Context, info *oidc.UserInfo, token, subject, origin string) error {
	u, _ := s.p.user(subject)
	info.AppendClaims("groups", u.groups)
	return s.Storage.SetUserinfoFromToken(ctx, info, token, subject, origin)
}

func (s withGroups) TokenRequestByRefreshToken(ctx context.Context, token string) (op.RefreshTokenRequest, error) {
	request, err := s.Storage.TokenRequestByRefreshToken(ctx, token)
	if err != nil {
		return nil, err
	} else if _, found := s.p.user(request.GetSubject()); !found {
		return nil, errors.New("the user has been removed")
	}
	return request, nil
}
