package account

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/store"
)

// linkLifetime is how long a one-time link works. It covers a weekend in somebody's mailbox.
const linkLifetime = 7 * 24 * time.Hour

var errBadLink = refusal.New(refusal.NotFound, "this link has been used, has expired or was replaced; ask the host for a new one")

// NewLink returns the secret of a link by which one administrator can be added to a tenant. Any earlier link stops working.
func (s *Service) NewLink(ctx context.Context, tenant, actor string) (secret string, expires time.Time, err error) {
	if !s.allowsPasswords(tenant) {
		return "", expires, refusal.Invalidf("the tenant has turned passwords off, and a link adds a user with one; first unset oidc.passwords")
	}
	secret, expires = rand.Text(), time.Now().Add(linkLifetime).UTC().Truncate(time.Second)
	return secret, expires, s.store.Tenant(tenant).Update(ctx, func(tx *store.Tx) error {
		if err := tx.PutLoginCode(hashToken(secret), expires); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: actor, Action: "user.link", Detail: "for an administrator, until " + expires.Format(time.RFC3339)})
	})
}

// RedeemLink spends a link, and adds its holder as an administrator. A name or a password that is refused leaves the
// link unspent.
func (s *Service) RedeemLink(ctx context.Context, tenant, secret, name, password string) (*Login, error) {
	if tenant == store.Host {
		return nil, errBadLink
	}
	rows, hash := s.store.Tenant(tenant), hashToken(secret)
	if err := rows.CheckLoginCode(ctx, hash); err != nil { // so that a stranger has no password hashed
		return nil, notFoundAs(err, errBadLink)
	}
	if !s.allowsPasswords(tenant) {
		return nil, errPasswordsOff
	}
	c := Change{Actor: Actor(tenant, name), Tenant: tenant, Name: name}
	if _, err := c.SetRights(acl.Everything().Entries()); err != nil {
		return nil, err
	}
	c.detail += ", by the one-time link"
	if err := s.SetPassword(ctx, &c, password); err != nil {
		return nil, err
	}
	err := rows.Update(ctx, func(tx *store.Tx) error {
		if err := tx.SpendLoginCode(hash); err != nil {
			return notFoundAs(err, errBadLink)
		}
		return add(tx, c)
	})
	if err != nil {
		return nil, err
	}
	return s.newLogin(store.User{Tenant: tenant, Name: name, Password: c.hash, Rights: c.rights}, "")
}

// notFoundAs turns a missing row into a refusal.
func notFoundAs(err, refused error) error {
	if errors.Is(err, store.ErrNotFound) {
		return refused
	}
	return err
}
