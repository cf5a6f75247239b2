package account

import (
	"context"
	"errors"
	"time"

	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/sso"
	"strait/internal/store"
)

const (
	// askLease is how long others wait for a node that has begun to ask a provider. It outlasts the asking.
	askLease = sso.Timeout + 10*time.Second
	askPoll  = 50 * time.Millisecond
)

var errNoRefresh = refusal.New(refusal.NoLogin,
	"log in again: the login provider has ended this user's login, or gave no refresh token by which to check it")

// confirmed returns a user's row as of a word from the user's provider that is no older than recheck. A user without a
// provider needs none.
//
// A provider may take each refresh token only once. So one request, on whichever node, claims the asking, and the others
// wait for its answer.
func (s *Service) confirmed(ctx context.Context, row store.User) (store.User, error) {
	issuer, _, isSSO := identityOf(row)
	if !isSSO {
		return row, nil
	}
	provider := s.provider(row.Tenant)
	if provider == nil || provider.Issuer != issuer {
		return row, ErrNoLogin
	}
	rows, oldest := s.store.Tenant(row.Tenant), time.Now().Add(-time.Duration(provider.Recheck))
	for waited := false; ; waited = true {
		last, err := rows.Confirmation(ctx, row.Name)
		switch {
		case err != nil:
			return row, notFoundAs(err, ErrNoLogin)
		case last.Confirmed.After(oldest) && !waited:
			return row, nil
		case last.Confirmed.After(oldest):
			row, err = rows.User(ctx, row.Name)
			return row, notFoundAs(err, ErrNoLogin)
		case last.Refresh == "":
			return row, errNoRefresh
		case time.Since(last.Asked) > askLease:
			if err := s.ask(ctx, provider, row, last); err != nil {
				return row, err
			}
			continue
		}
		select {
		case <-time.After(askPoll):
		case <-ctx.Done():
			return row, context.Cause(ctx)
		}
	}
}

// ask has the provider confirm a user, and stores the answer, unless another request has claimed that first.
func (s *Service) ask(ctx context.Context, provider *sso.Provider, row store.User, last store.Confirmation) error {
	failures := ratelimit.Limit{What: "failed requests to the login provider", Key: "confirm " + Actor(row.Tenant, row.Name), Burst: 10, Interval: time.Second}
	if err := s.limiter.Check(failures); err != nil {
		return refusal.New(refusal.Unavailable, "%v", err)
	}
	// A caller who hangs up must not lose the next refresh token.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askLease)
	defer cancel()
	rows, asked := s.store.Tenant(row.Tenant), time.Now().Truncate(time.Microsecond)
	claimed := false
	err := rows.Update(ctx, func(tx *store.Tx) (err error) {
		claimed, err = tx.ClaimConfirmation(row.Name, last, asked)
		return err
	})
	if err != nil || !claimed {
		return err
	}

	_, subject, _ := identityOf(row)
	who, errAsk := provider.Confirm(ctx, subject, last.Refresh)
	if errAsk != nil {
		s.limiter.Spend(failures)
	}
	overtaken := false // by a new login, or by the user's removal
	err = rows.Update(ctx, func(tx *store.Tx) error {
		held, err := tx.ClaimConfirmation(row.Name, store.Confirmation{Confirmed: last.Confirmed, Asked: asked}, time.Time{})
		if overtaken = !held; err != nil || overtaken {
			return err
		}
		next := store.Confirmation{Confirmed: last.Confirmed, Refresh: who.Refresh}
		switch row := row; {
		case errAsk == nil:
			next.Confirmed, err = asked, putGroups(tx, &row, who.Groups)
		case errors.Is(errAsk, sso.ErrEnded):
			record := store.Record{Actor: Actor(row.Tenant, row.Name), Action: "user.logout", Subject: row.Name, Detail: "by the login provider"}
			next.Refresh, err = "", errors.Join(tx.EndSessions(row.Name), tx.Audit(record))
		}
		return errors.Join(err, tx.PutConfirmation(row.Name, next))
	})
	if err != nil || overtaken {
		return err
	}
	return errAsk
}
