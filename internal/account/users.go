package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"time"
	"unicode/utf8"

	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	maxUsers  = 10_000 // in a tenant
	maxRights = 256 << 10
)

// A user's name has no colon or slash, so that it cannot pass for "minion:ID" or "TENANT/NAME" in the audit log.
// The length is not part of the pattern, where it would cost megabytes.
var userName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@+-]*$`)

func isUserName(name string) bool {
	return utf8.RuneCountInString(name) <= 128 && userName.MatchString(name)
}

// Users returns the rights and the time of creation of a tenant's users, by name.
func (s *Service) Users(ctx context.Context, tenant string) (*value.Map, error) {
	rows, err := s.store.Tenant(tenant).Users(ctx)
	users := &value.Map{}
	for _, row := range rows {
		rights, err := wire.Unmarshal(row.Rights)
		if err != nil {
			return nil, err
		}
		user := value.MapOf("rights", rights, "created", row.Created.Format(time.RFC3339))
		if backend, _, external := backendOf(row); external {
			user.Set("eauth", backend)
		}
		if issuer, subject, isSSO := identityOf(row); isSSO {
			user.Set("sso", value.MapOf("issuer", issuer, "subject", subject, "groups", rights))
			user.Set("rights", cmp.Or(ssoRights(s.provider(tenant), row), acl.Union()).Entries())
		}
		users.Set(row.Name, user)
	}
	return users, err
}

// A Change is what is to become of one user.
type Change struct {
	Actor, Tenant, Name string

	hash   string
	rights []byte
	detail string // for the audit log
}

// SetRights adds a list of rights to the change, and returns it parsed.
func (c *Change) SetRights(entries []any) (*acl.List, error) {
	c.rights, c.detail = wire.Marshal(entries), fmt.Sprintf("the rights %.1000s", value.Repr(entries))
	if len(c.rights) > maxRights {
		return nil, refusal.Invalidf("the rights take more than %d KiB; name the minions by a group", maxRights>>10)
	}
	list, err := acl.Parse(entries)
	if err != nil {
		return nil, refusal.Invalidf("the rights: %v", err)
	}
	return list, nil
}

// SetPassword adds a password to a change, unless it is weak. It may wait for other passwords to be hashed.
func (s *Service) SetPassword(ctx context.Context, c *Change, password string) error {
	if err := checkNewPassword(password, c.Name); err != nil {
		return err
	}
	return s.hashes.run(ctx, func() error {
		c.hash = hashPassword(password)
		return nil
	})
}

// Add stores a new user.
func (s *Service) Add(ctx context.Context, c Change) error {
	return s.store.Tenant(c.Tenant).Update(ctx, func(tx *store.Tx) error { return add(tx, c) })
}

func add(tx *store.Tx, c Change) error {
	if !isUserName(c.Name) {
		return refusal.Invalidf("a user's name is up to 128 letters, digits and . _ @ + -, not %.200q", c.Name)
	}
	if c.hash == "" {
		return refusal.Invalidf("a new user needs a password")
	}
	if c.rights == nil {
		c.rights = wire.Marshal([]any{})
	}
	if _, err := tx.User(tx.Context(), c.Name); err == nil {
		return refusal.New(refusal.Conflict, "the user %q exists already", c.Name)
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err := makeRoom(tx); err != nil {
		return err
	}
	if err := tx.PutUser(c.Name, c.hash, c.rights); err != nil {
		return err
	}
	return tx.Audit(store.Record{Actor: c.Actor, Action: "user.add", Subject: c.Name, Detail: c.detail})
}

// Update replaces a user's rights, which hold at once, or password, which ends the user's sessions.
func (s *Service) Update(ctx context.Context, c Change) error {
	action := "user.rights"
	if c.hash != "" {
		action = "user.passwd"
	}
	return s.change(ctx, c, action, func(tx *store.Tx, user store.User) error {
		if isExternal(user) {
			return refusal.Invalidf("the password and the rights of %q come from external_auth", c.Name)
		}
		if isSSO(user) {
			return refusal.Invalidf("%q logs in by single sign-on, and has the rights that oidc.rights gives its groups", c.Name)
		}
		if c.rights != nil {
			user.Rights = c.rights
		}
		if c.hash != "" {
			user.Password = c.hash
			if err := tx.EndSessions(user.Name); err != nil {
				return err
			}
		}
		return tx.PutUser(user.Name, user.Password, user.Rights)
	})
}

// Remove deletes a user, and its sessions.
func (s *Service) Remove(ctx context.Context, c Change) error {
	return s.change(ctx, c, "user.remove", func(tx *store.Tx, user store.User) error { return tx.DeleteUser(user.Name) })
}

func (s *Service) change(ctx context.Context, c Change, action string, apply func(*store.Tx, store.User) error) error {
	return s.store.Tenant(c.Tenant).Update(ctx, func(tx *store.Tx) error {
		user, err := tx.User(tx.Context(), c.Name)
		if errors.Is(err, store.ErrNotFound) {
			return refusal.New(refusal.NotFound, "there is no user %.200q", c.Name)
		} else if err != nil {
			return err
		}
		if err := apply(tx, user); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: c.Actor, Action: action, Subject: c.Name, Detail: c.detail})
	})
}
