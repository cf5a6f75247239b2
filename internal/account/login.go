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
	"time"

	"strait/internal/acl"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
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

	row store.User
}

func (s *Service) newLogin(row store.User, session string) (*Login, error) {
	if s.isRevoked(row) {
		return nil, ErrNoLogin
	}
	login := &Login{Tenant: row.Tenant, Name: row.Name, Rights: acl.Everything(), Session: session, row: row}
	if row.Tenant == store.Host {
		return login, nil
	}
	unpacked, err := wire.Unmarshal(row.Rights)
	if err == nil {
		entries, _ := unpacked.([]any)
		login.Rights, err = acl.Parse(entries)
	}
	if err != nil {
		return nil, fmt.Errorf("the rights of the user %q: %w", row.Name, err)
	}
	return login, nil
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
	if backends := s.external(a.Tenant); backends != nil && !slices.ContainsFunc(users, ownsName) {
		login, err = s.checkExternal(ctx, backends, a, limits)
	} else {
		login, err = s.checkHashes(ctx, slices.DeleteFunc(slices.Clone(users), isExternal), a.Password, limits)
	}
	if login != nil || err != nil {
		return login, err
	}
	for _, user := range users {
		a.Failed(user.Tenant)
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

// CheckToken proves a caller by the token of a session.
func (s *Service) CheckToken(ctx context.Context, token string) (*Login, error) {
	session := hashToken(token)
	row, err := s.store.SessionUser(ctx, session, time.Now())
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNoLogin
	} else if err != nil {
		return nil, err
	}
	return s.newLogin(row, session)
}

// Recheck returns a login with the rights that its user has now. It refuses after a logout or a new password.
func (s *Service) Recheck(ctx context.Context, old *Login) (*Login, error) {
	var row store.User
	var err error
	if old.Session != "" {
		row, err = s.store.SessionUser(ctx, old.Session, time.Now())
	} else {
		row, err = s.store.Tenant(old.Tenant).User(ctx, old.Name)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && row.Password != old.row.Password:
		return nil, ErrNoLogin
	case err != nil:
		return nil, err
	case bytes.Equal(row.Rights, old.row.Rights) && !s.isRevoked(row):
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
