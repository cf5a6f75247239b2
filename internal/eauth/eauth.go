// Package eauth checks a tenant's passwords with Salt's external_auth, in the Python worker.
//
//	service := eauth.New(config, pool)
//	user, err := service.Check(ctx, eauth.Request{Backend: "ldap", Name: "ann", Password: password})
//
// Sessions, and the limits on guessing, are left to package account.
package eauth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"strait/internal/acl"
	"strait/internal/pyworker"
	"strait/internal/refusal"
	"strait/internal/value"
)

const (
	maxChecks    = 4 // at once, for a tenant
	checkTimeout = 30 * time.Second
)

// Backends is the key external_auth: for each of Salt's auth modules, the rights of its users and groups.
type Backends struct {
	names    []string
	versions map[string]string // a digest of each one's table
}

// UnmarshalTOML implements toml.Unmarshaler.
func (b *Backends) UnmarshalTOML(data any) error {
	const example = `{ ldap = { ann = ["test.*"], "admins%" = [".*"] } }`
	all, ok := value.FromTOML(data).(*value.Map)
	if !ok {
		return errors.New("expected a table such as " + example)
	}
	*b = Backends{versions: map[string]string{}}
	for key := range all.All() {
		name, users := value.Str(key), all.Map(key)
		if users == nil {
			return fmt.Errorf("%s needs a table, as in %s", name, example)
		}
		if err := checkUsers(users); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		b.names = append(b.names, name)
		b.versions[name] = fmt.Sprintf("%x", sha256.Sum256(value.AppendCacheKey(nil, users)))
	}
	return nil
}

func checkUsers(users *value.Map) error {
	for user, rights := range users.All() {
		if strings.HasPrefix(value.Str(user), "^") { // a setting of the module's, such as ^url
			continue
		}
		entries, isList := rights.([]any)
		if !isList {
			return fmt.Errorf("%q needs a list of rights; quote a name that has a dot", user)
		}
		if _, err := acl.Parse(entries); err != nil {
			return fmt.Errorf("%q: %w", user, err)
		}
	}
	return nil
}

// Any reports whether there is a backend.
func (b Backends) Any() bool { return len(b.names) > 0 }

// Version returns a text that changes with a backend's table, or "" if there is no such backend.
func (b Backends) Version(backend string) string { return b.versions[backend] }

// A Service checks the passwords of one tenant.
type Service struct {
	Backends
	python *pyworker.Pool
	checks *semaphore.Weighted
}

// New returns a service, and starts nothing.
func New(backends Backends, python *pyworker.Pool) *Service {
	return &Service{backends, python, semaphore.NewWeighted(maxChecks)}
}

// A Request is a name and a password.
type Request struct {
	Backend        string // Salt's eauth; if it is empty, each is tried, by the order of their names
	Name, Password string
	// Admit may refuse the request once it has waited for its turn, during which other guesses may have failed.
	Admit func() error
}

// A User is one whom a backend has proven.
type User struct {
	Backend string
	Rights  []any
}

// Check returns nil if no backend takes the password, or none that does gives the user any rights.
func (s *Service) Check(ctx context.Context, r Request) (*User, error) {
	waiting, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	if s.checks.Acquire(waiting, 1) != nil {
		return nil, refusal.New(refusal.Busy, "too many logins are waiting for external_auth")
	}
	defer s.checks.Release(1)
	if err := r.Admit(); err != nil {
		return nil, err
	}
	var failures error
	for _, backend := range s.names {
		if r.Backend != "" && r.Backend != backend {
			continue
		}
		result, err := s.python.Call(ctx, pyworker.Call{
			Handler: "auth.check", Args: value.MapOf("eauth", backend, "username", r.Name, "password", r.Password),
			Login: true, Timeout: checkTimeout,
		})
		if rights, _ := result.([]any); len(rights) > 0 {
			return &User{backend, rights}, nil
		}
		failures = errors.Join(failures, err)
	}
	if failures != nil {
		return nil, &refusal.Error{Reason: refusal.Unavailable, Text: "external_auth has failed; the master's log has the cause", Cause: failures}
	}
	return nil, nil
}
