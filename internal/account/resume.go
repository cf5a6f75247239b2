package account

import (
	"context"
	"errors"
	"strings"

	"strait/internal/store"
)

// Stamp stands for the login's password, for work that is stored and goes on later. It lets nobody log in.
func (l *Login) Stamp() string {
	if l.token != nil {
		return tokenStamp + l.token.Hash
	}
	return hashToken(l.row.Password)
}

// Resume returns the login of a user whose stored work goes on, with the rights that the user has now. It refuses if the
// user has been removed or has had a new password since the stamp was taken.
func (s *Service) Resume(ctx context.Context, tenant, name, stamp string) (*Login, error) {
	if hash, isToken := strings.CutPrefix(stamp, tokenStamp); isToken {
		return s.tokenLogin(ctx, hash, nil)
	}
	row, err := s.store.Tenant(tenant).User(ctx, name)
	if errors.Is(err, store.ErrNotFound) || err == nil && hashToken(row.Password) != stamp {
		return nil, ErrNoLogin
	} else if err != nil {
		return nil, err
	}
	if row, err = s.confirmed(ctx, row); err != nil {
		return nil, err
	}
	return s.newLogin(row, "")
}
