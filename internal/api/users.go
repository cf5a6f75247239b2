package api

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"strait/internal/acl"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	maxUsers  = 10_000 // in a tenant
	maxRights = 256 << 10
)

// A user's name has no colon, so that it cannot pass for "minion:ID" in the audit log.
// The length is not part of the pattern, where it would cost megabytes.
var userName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@+-]*$`)

func isUserName(name string) bool {
	return utf8.RuneCountInString(name) <= 128 && userName.MatchString(name)
}

// userRoutes serves a tenant's users and the host's operators alike. Only the first have a tenant, and rights.
func userRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/users", acl.Admin, listUsers},
		{"POST /v1/tenants/{tenant}/users/{name}", acl.Admin, addUser},
		{"PATCH /v1/tenants/{tenant}/users/{name}", acl.Admin, changeUser},
		{"DELETE /v1/tenants/{tenant}/users/{name}", acl.Admin, removeUser},

		{"GET /v1/operators", operator, listUsers},
		{"POST /v1/operators/{name}", operator, addUser},
		{"PATCH /v1/operators/{name}", operator, changeUser},
		{"DELETE /v1/operators/{name}", operator, removeUser},
	}
}

// rows returns the tenant's part of the store or, on a route without one, the host's.
func (r *request) rows() *store.Tenant {
	if r.tenant == nil {
		return r.server.master.Store().Tenant(store.Host)
	}
	return r.tenant.Rows()
}

func listUsers(r *request) (any, error) {
	rows, err := r.rows().Users(r.ctx)
	users := &value.Map{}
	for _, row := range rows {
		rights, err := wire.Unmarshal(row.Rights)
		if err != nil {
			return nil, err
		}
		users.Set(row.Name, value.MapOf("rights", rights, "created", row.Created.Format(time.RFC3339)))
	}
	return users, err
}

// A userChange is what a request gives of a user, checked and ready to store.
type userChange struct {
	password string
	rights   []byte
	detail   string // for the audit log
}

func (r *request) readUser() (change userChange, err error) {
	fields := &value.Map{}
	if err := r.decode(fields); err != nil {
		return change, err
	}
	for key := range fields.All() {
		if key != "password" && (key != "rights" || r.tenant == nil) {
			return change, invalid("a user has a password and, unless it is an operator, rights; not %.50s", value.Repr(key))
		}
	}
	if rights, given := fields.Lookup("rights"); given {
		entries := value.AsList(rights)
		if change.rights = wire.Marshal(entries); len(change.rights) > maxRights {
			return change, invalid("the rights take more than %d KiB; name the minions by a group", maxRights>>10)
		}
		list, err := acl.Parse(entries)
		if err == nil {
			err = list.CheckRights(slices.AppendSeq(slices.Collect(maps.Keys(runners().functions)), maps.Keys(wheel().functions)))
		}
		if err != nil {
			return change, invalid("the rights: %v", err)
		}
		if err := r.tenant.CheckScopes(list); err != nil {
			return change, err
		}
		change.detail = fmt.Sprintf("the rights %.1000s", value.Repr(entries))
	}
	if !fields.Has("password") {
		return change, nil
	}
	password := fields.Text("password")
	if err := checkNewPassword(password, r.http.PathValue("name")); err != nil {
		return change, err
	}
	// A login tries its password on the user's namesakes too, and succeeds if only one has it. So each password that a
	// tenant sets is a guess at theirs, and comes no faster than a failed login may.
	if !r.who.isOperator() {
		guesses := limit{"password of " + r.who.tenant + "/" + r.http.PathValue("name"), maxGuesses, guessEvery}
		if err := r.keepPace("new passwords for this user", guesses); err != nil {
			return change, err
		}
	}
	err = r.server.passwords.turn(r.ctx, func() error {
		change.password = hashPassword(password)
		return r.readmit()
	})
	return change, err
}

func addUser(r *request) (any, error) {
	name := r.http.PathValue("name")
	if !isUserName(name) {
		return nil, invalid("a user's name is up to 128 letters, digits and . _ @ + -, not %.200q", name)
	}
	change, err := r.readUser()
	if err != nil {
		return nil, err
	}
	if change.password == "" {
		return nil, invalid("a new user needs a password")
	}
	if change.rights == nil {
		change.rights = wire.Marshal([]any{})
	}
	return nil, r.rows().Update(r.ctx, func(tx *store.Tx) error {
		if _, err := tx.User(tx.Context(), name); err == nil {
			return failure(http.StatusConflict, "the user %q exists already", name)
		} else if !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if count, err := tx.CountUsers(tx.Context()); err != nil {
			return err
		} else if count >= maxUsers {
			return invalid("a tenant may have at most %d users", maxUsers)
		}
		if err := tx.PutUser(name, change.password, change.rights); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: r.who.name, Action: "user.add", Subject: name, Detail: change.detail})
	})
}

// changeUser replaces the rights, which hold at once, or the password, which ends the user's sessions.
func changeUser(r *request) (any, error) {
	change, err := r.readUser()
	if err != nil {
		return nil, err
	}
	action := "user.rights"
	if change.password != "" {
		action = "user.passwd"
	}
	return nil, r.updateUser(action, change.detail, func(tx *store.Tx, user store.User) error {
		if change.rights != nil {
			user.Rights = change.rights
		}
		if change.password != "" {
			user.Password = change.password
			if err := tx.EndSessions(user.Name); err != nil {
				return err
			}
		}
		return tx.PutUser(user.Name, user.Password, user.Rights)
	})
}

func removeUser(r *request) (any, error) {
	return nil, r.updateUser("user.remove", "", func(tx *store.Tx, user store.User) error { return tx.DeleteUser(user.Name) })
}

func (r *request) updateUser(action, detail string, change func(*store.Tx, store.User) error) error {
	name := r.http.PathValue("name")
	return r.rows().Update(r.ctx, func(tx *store.Tx) error {
		user, err := tx.User(tx.Context(), name)
		if errors.Is(err, store.ErrNotFound) {
			return failure(http.StatusNotFound, "there is no user %.200q", name)
		} else if err != nil {
			return err
		}
		if err := change(tx, user); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: r.who.name, Action: action, Subject: name, Detail: detail})
	})
}
