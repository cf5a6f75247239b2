package api

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/value"
)

const (
	maxLoginBody = 16 << 10
	tokenSize    = 32
	// maxNamesakes is how many users of one name are tried when a login names no tenant. They are the oldest, so that no
	// tenant can lock out another's user by taking the name.
	maxNamesakes = 4
	// One party may guess at the password for a name maxGuesses times, and then once in each guessEvery.
	maxGuesses = 5
	guessEvery = 10 * time.Second
)

var errBadLogin = failure(http.StatusUnauthorized, "Could not authenticate using provided credentials")

func loginRoutes() []route {
	return []route{
		{"POST /v1/login", nothing, login},
		{"POST /v1/logout", anyUser, logout},
	}
}

func (who *identity) describe() *value.Map {
	return value.MapOf("user", who.name, "tenant", who.tenant, "operator", who.isOperator(), "perms", who.rights.Entries())
}

func login(r *request) (any, error) {
	fields := &value.Map{}
	if err := r.decodeUpTo(maxLoginBody, fields); err != nil {
		return nil, err
	}
	return r.startSession(fields)
}

// startSession checks a name and a password, and returns a new token with what Salt's /login says of one.
func (r *request) startSession(fields *value.Map) (*value.Map, error) {
	who, err := r.identifyPassword(fields)
	if err != nil {
		return nil, err
	}
	secret := make([]byte, tokenSize)
	_, _ = rand.Read(secret) // it never fails
	token, start := hex.EncodeToString(secret), time.Now()
	expires := start.Add(time.Duration(r.server.master.Config().API.TokenExpire))
	err = r.server.master.Store().Tenant(who.tenant).Update(r.ctx, func(tx *store.Tx) error {
		// A password that was changed meanwhile must not get a token that outlives the change.
		if now, err := tx.User(tx.Context(), who.name); err != nil || now.Password != who.row.Password {
			return cmp.Or(ignoreNotFound(err), errBadLogin)
		}
		if err := tx.AddSession(who.name, hashToken(token), expires); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: who.name, Action: "user.login", Subject: who.name, Detail: "from " + r.source()})
	})
	if err != nil {
		return nil, err
	}
	r.w.Header().Set(tokenHeader, token)
	r.setCookie(token, expires)
	unix := func(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }
	session := value.MapOf("token", token, "expire", unix(expires), "start", unix(start), "eauth", fields.Text("eauth"))
	return copyFields(session, who.describe(), "user", "perms", "tenant", "operator"), nil
}

func (r *request) setCookie(token string, expires time.Time) {
	http.SetCookie(r.w, &http.Cookie{
		Name: sessionCookie, Value: token, Path: "/", Expires: expires,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.http.TLS != nil,
	})
}

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// identifyPassword proves a caller by the fields username and password. Only failures count against the limits: first
// those of one name from one source, so that a stranger cannot easily lock a user out.
func (r *request) identifyPassword(fields *value.Map) (*identity, error) {
	name, password, tenant := fields.Text("username"), fields.Text("password"), r.tenantHint(fields)
	if before, after, ok := strings.Cut(name, "/"); ok {
		tenant, name = before, after
	}
	if !isUserName(name) || password == "" || len(password) > maxPassword {
		return nil, errBadLogin
	}
	users, err := r.candidates(tenant, name)
	if err != nil {
		return nil, err
	}
	limits := []limit{
		{"login " + name + " " + r.source(), maxGuesses, guessEvery},
		{"login from " + r.source(), 100, time.Second},
		{"login as " + name, 100, time.Second},
	}
	if err := r.checkPace("failed logins", limits...); err != nil {
		return nil, err
	}
	var proven []store.User
	err = r.server.passwords.turn(r.ctx, func() error {
		if err := r.checkPace("failed logins", limits...); err != nil { // those ahead in the queue may have failed
			return err
		}
		if len(users) == 0 {
			hashPassword(password) // so that an unknown name takes as long as a known one
		}
		proven = slices.DeleteFunc(slices.Clone(users), func(u store.User) bool { return !passwordMatches(password, u.Password) })
		if len(proven) == 0 {
			r.server.pace.spend(limits...)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(proven) > 1:
		return nil, failure(http.StatusUnauthorized, "several tenants have this user; log in as TENANT/%s", name)
	case len(proven) == 1:
		return r.server.identityOf(proven[0], "")
	}
	// The name is not logged, since it may be a password typed in the wrong place.
	r.server.throttle.Warn("bad_login", "a login failed", zap.String("peer", r.source()))
	for _, user := range users {
		r.auditRefusal(user.Tenant, name, "user.login", "a wrong password, from "+r.source())
	}
	return nil, errBadLogin
}

// candidates returns the users that a login may mean. An operator may log in at any tenant.
func (r *request) candidates(tenant, name string) (users []store.User, err error) {
	db, named := r.server.master.Store(), tenant != impliedTenant
	if at := r.server.master.TenantAt(r.host()); !named && at != nil {
		tenant = at.Name()
	}
	if !named {
		if users, err = db.Namesakes(r.ctx, name, maxNamesakes); err != nil {
			return nil, err
		}
	}
	for _, owner := range []string{tenant, store.Host} {
		if slices.ContainsFunc(users, func(u store.User) bool { return u.Tenant == owner }) {
			continue
		}
		if _, err := r.server.master.Tenant(owner); err != nil && owner != store.Host {
			continue
		}
		if user, err := db.Tenant(owner).User(r.ctx, name); err == nil {
			users = append(users, user)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return users, nil
}

func logout(r *request) (any, error) {
	r.setCookie("", time.Unix(0, 0))
	return nil, r.server.master.Store().Tenant(r.who.tenant).Update(r.ctx, func(tx *store.Tx) error {
		return tx.EndSession(r.who.session)
	})
}
