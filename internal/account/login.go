package account

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/sso"
	"strait/internal/store"
	"strait/internal/wire"
)

const (
	tokenSize = 32
	// One party may guess at the password for a name maxGuesses times, and then once in each guessInterval.
	maxGuesses    = 5
	guessInterval = 10 * time.Second
)

// The refusals of a caller who has not been proven. ErrBadLogin has Salt's words.
var (
	ErrNoLogin  = refusal.New(refusal.NoLogin, "there is no valid token; log in first")
	ErrBadLogin = refusal.New(refusal.NoLogin, "Could not authenticate using provided credentials")
)

// A Login is a user who has been proven. It never changes.
type Login struct {
	Tenant, Name string
	Rights       *acl.List
	// Session is the hash of the token, if there was one.
	Session string

	row      store.User      // for a program's token, its maker's
	provider *sso.Provider   // of that row's tenant, when the rights were found
	token    *store.APIToken // if it is a program's
}

var errPasswordsOff = refusal.New(refusal.NoLogin, "passwords are turned off here; log in by single sign-on")

func (s *Service) newLogin(row store.User, session string) (_ *Login, err error) {
	login := &Login{Tenant: row.Tenant, Name: row.Name, Rights: acl.Everything(), Session: session, row: row, provider: s.provider(row.Tenant)}
	switch {
	case s.isRevoked(row):
		return nil, ErrNoLogin
	case isSSO(row):
		if login.Rights = ssoRights(login.provider, row); login.Rights == nil {
			return nil, refusal.New(refusal.NoLogin, "none of your groups may log in here any more")
		}
	case !s.allowsPasswords(row.Tenant):
		return nil, errPasswordsOff
	case row.Tenant != store.Host:
		if login.Rights, err = unpackRights(row.Rights); err != nil {
			return nil, fmt.Errorf("the rights of the user %q: %w", row.Name, err)
		}
	}
	return login, nil
}

func unpackRights(packed []byte) (*acl.List, error) {
	unpacked, err := wire.Unmarshal(packed)
	if err != nil {
		return nil, err
	}
	entries, _ := unpacked.([]any)
	return acl.Parse(entries)
}

// isCurrent reports whether a login has the rights that its row, as it is now, would give.
func (s *Service) isCurrent(old *Login, row store.User) bool {
	return bytes.Equal(row.Rights, old.row.Rights) && !s.isRevoked(row) && old.provider == s.provider(row.Tenant)
}

// An Attempt is a name and a password, to be tried in one tenant and then among the host's operators. The tenant's
// external_auth is asked about a name that is not one of its own users'.
type Attempt struct {
	Tenant, Name, Password string
	Source                 string // the address that it comes from
	Backend                string // of external_auth; if it is empty, any
	// Qualified says that the name was given as TENANT/NAME. Otherwise a name that an operator has is never tried with
	// external_auth, where the tenant's code would see an operator's mistyped password.
	Qualified bool
	// Failed is called for each tenant that has a user of that name, if the password is wrong.
	Failed func(tenant string)
}

// CheckPassword proves a caller by a password. Only failures count against the limits: first those of one name from one
// source, so that a stranger cannot easily lock a user out.
func (s *Service) CheckPassword(ctx context.Context, a Attempt) (*Login, error) {
	if !isUserName(a.Name) || a.Password == "" || len(a.Password) > maxPassword {
		return nil, ErrBadLogin
	}
	var users []store.User
	for _, tenant := range slices.Compact([]string{a.Tenant, store.Host}) {
		if user, err := s.store.Tenant(tenant).User(ctx, a.Name); err == nil {
			users = append(users, user)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	const what = "failed logins"
	limits := []ratelimit.Limit{
		{What: what, Key: "login " + a.Name + " " + a.Source, Burst: maxGuesses, Interval: guessInterval},
		{What: what, Key: "login from " + a.Source, Burst: 100, Interval: time.Second},
		{What: what, Key: "login as " + a.Name, Burst: 100, Interval: time.Second},
	}
	if err := s.limiter.Check(limits...); err != nil {
		return nil, err
	}
	var login *Login
	var err error
	ownsName := func(u store.User) bool { return !isExternal(u) && (u.Tenant == a.Tenant || !a.Qualified) }
	lacksPassword := func(u store.User) bool { return isExternal(u) || isSSO(u) || !s.allowsPasswords(u.Tenant) }
	if backends := s.external(a.Tenant); backends != nil && s.allowsPasswords(a.Tenant) && !slices.ContainsFunc(users, ownsName) {
		login, err = s.checkExternal(ctx, backends, a, limits)
	} else {
		login, err = s.checkHashes(ctx, slices.DeleteFunc(slices.Clone(users), lacksPassword), a.Password, limits)
	}
	if login != nil || err != nil {
		return login, err
	}
	for _, user := range users {
		a.Failed(user.Tenant)
	}
	if a.Tenant != store.Host && !s.allowsPasswords(a.Tenant) {
		return nil, fmt.Errorf("%w; %v", ErrBadLogin, errPasswordsOff) //nolint:errorlint // it is only a hint
	}
	return nil, ErrBadLogin
}

// checkHashes returns the first user whose password it is, or nil.
func (s *Service) checkHashes(ctx context.Context, users []store.User, password string, limits []ratelimit.Limit) (*Login, error) {
	proven := -1
	err := s.hashes.run(ctx, func() error {
		if err := s.limiter.Check(limits...); err != nil { // those ahead in the queue may have failed
			return err
		}
		if len(users) == 0 {
			hashPassword(password) // so that an unknown name takes as long as a known one
		}
		// The tenant's user is tried first and alone, so setting its password never tests a guess at an operator's.
		proven = slices.IndexFunc(users, func(u store.User) bool { return passwordMatches(password, u.Password) })
		if proven < 0 {
			s.limiter.Spend(limits...)
		}
		return nil
	})
	if err != nil || proven < 0 {
		return nil, err
	}
	return s.newLogin(users[proven], "")
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// CheckToken proves a caller by the token of a session, or of a program.
func (s *Service) CheckToken(ctx context.Context, token string) (*Login, error) {
	hash := hashToken(token)
	if strings.HasPrefix(token, tokenPrefix) {
		return s.tokenLogin(ctx, hash, nil)
	}
	row, err := s.store.SessionUser(ctx, hash, time.Now())
	if err == nil {
		row, err = s.confirmed(ctx, row)
	}
	if err != nil {
		return nil, notFoundAs(err, ErrNoLogin)
	}
	return s.newLogin(row, hash)
}

// Recheck returns a login with the rights that its user has now. It refuses after a logout or a new password.
func (s *Service) Recheck(ctx context.Context, old *Login) (*Login, error) {
	if old.token != nil {
		return s.tokenLogin(ctx, old.token.Hash, old)
	}
	var row store.User
	var err error
	if old.Session != "" {
		row, err = s.store.SessionUser(ctx, old.Session, time.Now())
	} else {
		row, err = s.store.Tenant(old.Tenant).User(ctx, old.Name)
	}
	if err == nil {
		row, err = s.confirmed(ctx, row)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && row.Password != old.row.Password:
		return nil, ErrNoLogin
	case err != nil:
		return nil, err
	case s.isCurrent(old, row):
		return old, nil
	}
	return s.newLogin(row, old.Session)
}

// A Session is a token that stands for a login. Only its hash is stored.
type Session struct {
	*Login
	Token          string
	Start, Expires time.Time
}

// StartSession makes a token for a login.
func (s *Service) StartSession(ctx context.Context, login *Login, source string, lifetime time.Duration) (Session, error) {
	secret := make([]byte, tokenSize)
	_, _ = rand.Read(secret) // it never fails
	now := time.Now()
	session := Session{login, hex.EncodeToString(secret), now, now.Add(lifetime)}
	return session, s.store.Tenant(login.Tenant).Update(ctx, func(tx *store.Tx) error {
		// A password that was changed meanwhile must not get a token that outlives the change.
		row, err := tx.User(tx.Context(), login.Name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if err != nil || row.Password != login.row.Password {
			return ErrBadLogin
		}
		if err := tx.AddSession(login.Name, hashToken(session.Token), session.Expires); err != nil {
			return err
		}
		return tx.Audit(login.record("user.login", source))
	})
}

// EndSession ends the token that proved a login.
func (s *Service) EndSession(ctx context.Context, login *Login, source string) error {
	if login.token != nil {
		return s.revoke(ctx, Actor(login.Tenant, login.Name), *login.token)
	}
	return s.store.Tenant(login.Tenant).Update(ctx, func(tx *store.Tx) error {
		if err := tx.EndSession(login.Session); err != nil {
			return err
		}
		return tx.Audit(login.record("user.logout", source))
	})
}

func (l *Login) record(action, source string) store.Record {
	return store.Record{Actor: Actor(l.Tenant, l.Name), Action: action, Subject: l.Name, Detail: "from " + source}
}
