package account

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"strait/internal/eauth"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/store"
)

// A user whom external_auth has proven gets a row like any other, with the rights of the latest login. In place of a
// password's hash it has externalMark, the version of the backend's table, a colon and the backend's name. So a change
// of that table ends the user's sessions, as a new password would.
const externalMark = "external:"

// backendOf returns what proved a user, if it was external_auth.
func backendOf(row store.User) (backend, version string, external bool) {
	rest, external := strings.CutPrefix(row.Password, externalMark)
	version, backend, _ = strings.Cut(rest, ":")
	return backend, version, external
}

func isExternal(row store.User) bool { return strings.HasPrefix(row.Password, externalMark) }

// isRevoked reports whether a user's rights came from a table of external_auth that is no longer in force.
func (s *Service) isRevoked(row store.User) bool {
	backend, version, external := backendOf(row)
	if !external {
		return false
	}
	backends := s.external(row.Tenant)
	return backends == nil || backends.Version(backend) != version
}

// checkExternal proves a caller by a tenant's external_auth. It returns nil for a wrong password.
func (s *Service) checkExternal(ctx context.Context, backends *eauth.Service, a Attempt, limits []ratelimit.Limit) (*Login, error) {
	admitted := false
	user, err := backends.Check(ctx, eauth.Request{Backend: a.Backend, Name: a.Name, Password: a.Password, Admit: func() error {
		err := s.limiter.Check(limits...)
		admitted = err == nil
		return err
	}})
	if user == nil {
		if admitted { // also after an error, since another backend may have tried the password
			s.limiter.Spend(limits...)
		}
		return nil, err
	}

	var change Change
	if _, err := change.SetRights(user.Rights); err != nil {
		return nil, err
	}
	mark := externalMark + backends.Version(user.Backend) + ":" + user.Backend
	row := store.User{Tenant: a.Tenant, Name: a.Name, Password: mark, Rights: change.rights}
	if err := s.putExternal(ctx, row, fmt.Sprintf("by external_auth %s, %s", user.Backend, change.detail)); err != nil {
		return nil, err
	}
	return s.newLogin(row, "")
}

func (s *Service) putExternal(ctx context.Context, row store.User, detail string) error {
	rows := s.store.Tenant(row.Tenant)
	if old, err := rows.User(ctx, row.Name); err == nil && old.Password == row.Password && bytes.Equal(old.Rights, row.Rights) {
		return nil
	}
	return rows.Update(ctx, func(tx *store.Tx) error {
		old, err := tx.User(tx.Context(), row.Name)
		switch {
		case errors.Is(err, store.ErrNotFound):
			err = makeRoom(tx)
		case err == nil && !isExternal(old): // it has been added meanwhile
			err = ErrBadLogin
		case err == nil && old.Password != row.Password:
			err = tx.EndSessions(row.Name)
		}
		if err != nil {
			return err
		}
		if err := tx.PutUser(row.Name, row.Password, row.Rights); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: Actor(row.Tenant, row.Name), Action: "user.rights", Subject: row.Name, Detail: detail})
	})
}

// makeRoom refuses one more user if the tenant is full, even without those users of external_auth and of a provider who
// are not logged in.
func makeRoom(tx *store.Tx) error {
	if count, err := tx.CountUsers(tx.Context()); err != nil || count < maxUsers {
		return err
	}
	if err := errors.Join(tx.DeleteUsersWithoutSession(externalMark), tx.DeleteUsersWithoutSession(ssoMark)); err != nil {
		return err
	}
	if count, err := tx.CountUsers(tx.Context()); err != nil || count < maxUsers {
		return err
	}
	return refusal.Invalidf("a tenant may have at most %d users", maxUsers)
}
