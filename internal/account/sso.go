package account

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/sso"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// A user whom an OpenID provider has proven gets a row like any other. In place of a password's hash it has ssoMark, the
// issuer, a space and the subject. In place of rights it has its groups, so a change of a group's rights holds at once.
const ssoMark = "oidc:"

// identityOf returns who a user is at a provider, if that is what proved the user.
func identityOf(row store.User) (issuer, subject string, isSSO bool) {
	rest, isSSO := strings.CutPrefix(row.Password, ssoMark)
	issuer, subject, _ = strings.Cut(rest, " ")
	return issuer, subject, isSSO
}

func isSSO(row store.User) bool { return strings.HasPrefix(row.Password, ssoMark) }

// BySSO reports whether the login is a user's own, by an OpenID provider.
func (l *Login) BySSO() bool { return l.token == nil && isSSO(l.row) }

// Groups returns the groups that the provider last gave a user who has logged in by one.
func (l *Login) Groups() []string { return groupsOf(l.row) }

func groupsOf(row store.User) (groups []string) {
	unpacked, _ := wire.Unmarshal(row.Rights) // a damaged row has no groups, and so no rights
	list, _ := unpacked.([]any)
	for _, group := range list {
		groups = append(groups, value.Str(group))
	}
	return groups
}

func packGroups(groups []string) []byte {
	list := make([]any, len(groups))
	for i, group := range groups {
		list[i] = group
	}
	return wire.Marshal(list)
}

// ssoRights returns what a provider's table gives a user, or nil if it does not let the user in.
func ssoRights(provider *sso.Provider, row store.User) *acl.List {
	if issuer, _, _ := identityOf(row); provider == nil || provider.Issuer != issuer {
		return nil
	}
	return provider.Rights.Of(groupsOf(row))
}

// allowsPasswords reports whether a tenant's users, or the host's operators, may log in by a password.
func (s *Service) allowsPasswords(tenant string) bool {
	provider := s.provider(tenant)
	return provider == nil || provider.AllowsPasswords()
}

// AdmitSSO returns the login of a user whom the provider of a tenant, or of the host, has just proven.
func (s *Service) AdmitSSO(ctx context.Context, tenant string, provider *sso.Provider, who sso.Identity) (*Login, error) {
	if provider.Rights.Of(who.Groups) == nil {
		return nil, refusal.New(refusal.NoLogin, "none of your groups may log in here; the provider gave the subject %q and the groups %.500s",
			who.Subject, fmt.Sprintf("%q", who.Groups))
	}
	var row store.User
	err := s.store.Tenant(tenant).Update(ctx, func(tx *store.Tx) (err error) {
		if row, err = findOrName(tx, ssoMark+provider.Issuer+" "+who.Subject, who.Label); err != nil {
			return err
		}
		row.Tenant = tenant
		if err := putGroups(tx, &row, who.Groups); err != nil {
			return err
		}
		before, err := tx.Confirmation(tx.Context(), row.Name)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		// Some providers give a refresh token only at the first login.
		return tx.PutConfirmation(row.Name, store.Confirmation{Confirmed: time.Now(), Refresh: cmp.Or(who.Refresh, before.Refresh)})
	})
	if err != nil {
		return nil, err
	}
	return s.newLogin(row, "")
}

var notInNames = regexp.MustCompile(`^[^\pL\pN_]+|[^\pL\pN_.@-]+`)

// findOrName returns the row that has a mark, or else a new one that is not yet stored. Its name ends in a hash of the
// mark, so whoever gets a departed user's e-mail address does not get that user's name, and with it the user's jobs.
func findOrName(tx *store.Tx, mark, label string) (store.User, error) {
	if row, err := tx.UserByPassword(tx.Context(), mark); !errors.Is(err, store.ErrNotFound) {
		return row, err
	}
	name := fmt.Sprintf("%.100s+%.10s", cmp.Or(notInNames.ReplaceAllString(label, ""), "user"), hashToken(mark))
	if _, err := tx.User(tx.Context(), name); err == nil {
		return store.User{}, refusal.New(refusal.Conflict, "the user %q exists already, and is somebody else", name)
	} else if !errors.Is(err, store.ErrNotFound) {
		return store.User{}, err
	}
	return store.User{Name: name, Password: mark}, makeRoom(tx)
}

// putGroups stores and audits a user's groups, if they have changed.
func putGroups(tx *store.Tx, row *store.User, groups []string) error {
	packed := packGroups(groups)
	if bytes.Equal(row.Rights, packed) {
		return nil
	}
	row.Rights = packed
	if err := tx.PutUser(row.Name, row.Password, packed); err != nil {
		return err
	}
	issuer, subject, _ := identityOf(*row)
	detail := fmt.Sprintf("the subject %q at %s has the groups %.1000s", subject, issuer, fmt.Sprintf("%q", groups))
	return tx.Audit(store.Record{Actor: Actor(row.Tenant, row.Name), Action: "user.rights", Subject: row.Name, Detail: detail})
}
