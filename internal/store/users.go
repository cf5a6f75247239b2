package store

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Host is the name of the part of the store that belongs to no tenant. Its users are the host's operators.
const Host = ""

// maxSessions is how many tokens a user may have. One more ends the oldest.
const maxSessions = 10_000

// A User may log in to the API.
type User struct {
	Tenant, Name string
	Password     string // its hash, or a mark of what proves the user instead
	Rights       []byte // a packed list; of groups, for a user of an OpenID provider
	Created      time.Time
}

const userColumns = `SELECT users.tenant, users.name, password, rights, created FROM users `

func userFields(u *User) []any {
	return []any{&u.Tenant, &u.Name, &u.Password, &u.Rights, timeIn{&u.Created}}
}

// User returns the named user, or ErrNotFound.
func (v View) User(ctx context.Context, name string) (User, error) {
	return one(ctx, v.sql, userFields, userColumns+`WHERE tenant = $1 AND name = $2`, v.tenant, text(name))
}

// UserByPassword returns the user whose row has this in place of a password's hash, or ErrNotFound.
func (v View) UserByPassword(ctx context.Context, mark string) (User, error) {
	return one(ctx, v.sql, userFields, userColumns+`WHERE tenant = $1 AND password = $2`, v.tenant, mark)
}

// Users returns all users, by name.
func (v View) Users(ctx context.Context) ([]User, error) {
	return all(ctx, v.sql, userFields, userColumns+`WHERE tenant = $1 ORDER BY name`, v.tenant)
}

// SessionUser returns the user, of any tenant, whose token has this hash and has not expired, or ErrNotFound.
func (s *Store) SessionUser(ctx context.Context, hash string, now time.Time) (User, error) {
	return one(ctx, s.Tenant(Host).sql, userFields, userColumns+`JOIN sessions
		ON sessions.tenant = users.tenant AND sessions.name = users.name WHERE hash = $1 AND expires > $2`, hash, micros(now))
}

// PutUser adds a user, or replaces the password and the rights of one.
func (tx *Tx) PutUser(name, password string, rights []byte) error {
	if err := tx.withdraw(userRows, "name", name); err != nil {
		return err
	}
	return tx.run(`INSERT INTO users VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, name) DO UPDATE SET password = excluded.password, rights = excluded.rights`,
		tx.tenant, name, password, blob(rights), micros(time.Now()))
}

// DeleteUser deletes a user, and its sessions.
func (tx *Tx) DeleteUser(name string) error {
	if err := errors.Join(tx.withdraw(userRows, "name", name), tx.EndSessions(name)); err != nil {
		return err
	}
	var b batch
	for _, table := range []string{"users", "confirmations"} {
		b.add(`DELETE FROM `+table+` WHERE tenant = $1 AND name = $2`, tx.tenant, name)
	}
	return tx.runAll(b)
}

// DeleteUsersWithoutSession deletes the users whose password starts with a mark, and who have no token that is valid.
func (tx *Tx) DeleteUsersWithoutSession(mark string) error {
	users, err := all(tx.ctx, tx.sql, userFields, userColumns+`WHERE tenant = $1
		AND name NOT IN (SELECT name FROM sessions WHERE tenant = $1 AND expires > $2)
		AND name NOT IN (SELECT maker FROM api_tokens WHERE maker_tenant = $1 AND expires > $2)`, tx.tenant, micros(time.Now()))
	for _, user := range users {
		if err == nil && strings.HasPrefix(user.Password, mark) {
			err = tx.DeleteUser(user.Name)
		}
	}
	return err
}

// AddSession stores the hash of a user's new token, and forgets those that have expired.
func (tx *Tx) AddSession(name, hash string, expires time.Time) error {
	err := tx.run(`DELETE FROM sessions WHERE tenant = $1 AND name = $2 AND (expires <= $3 OR expires <= (
		SELECT expires FROM sessions WHERE tenant = $1 AND name = $2 ORDER BY expires DESC LIMIT 1 OFFSET $4))`,
		tx.tenant, name, micros(time.Now()), maxSessions-1)
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO sessions VALUES ($1, $2, $3, $4)`, tx.tenant, name, hash, micros(expires))
}

// EndSession forgets one token.
func (tx *Tx) EndSession(hash string) error {
	if err := tx.withdraw(sessionRows, "hash", hash); err != nil {
		return err
	}
	return tx.run(`DELETE FROM sessions WHERE tenant = $1 AND hash = $2`, tx.tenant, hash)
}

// EndSessions forgets all of a user's tokens.
func (tx *Tx) EndSessions(name string) error {
	if err := tx.withdraw(sessionRows, "name", name); err != nil {
		return err
	}
	return tx.run(`DELETE FROM sessions WHERE tenant = $1 AND name = $2`, tx.tenant, name)
}

// CountUsers returns how many users there are.
func (v View) CountUsers(ctx context.Context) (int, error) {
	return one(ctx, v.sql, column[int], `SELECT COUNT(*) FROM users WHERE tenant = $1`, v.tenant)
}
