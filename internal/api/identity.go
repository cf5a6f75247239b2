package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/store"
	"strait/internal/wire"
)

const (
	tokenHeader   = "X-Auth-Token"
	tenantHeader  = "X-Strait-Tenant"
	sessionCookie = "session_id"
	// userHeader gives the name that the socket's owner goes by in jobs and in the audit log.
	userHeader = "X-Strait-User"
)

var errNoLogin = failure(http.StatusUnauthorized, "there is no valid token; log in first")

// An identity is a caller who has been proven.
type identity struct {
	name   string // the actor, in jobs and in the audit log
	tenant string // store.Host for an operator
	rights *acl.List

	row     *store.User // nil for the socket's owner
	session string      // the hash of the token, if there was one
}

func (who *identity) isOperator() bool { return who.tenant == store.Host }

func (r *request) identify() (*identity, error) {
	if token := r.token(); token != "" {
		return r.server.identifyToken(r.ctx, token)
	}
	if r.ctx.Value(overSocket{}) != nil {
		return &identity{name: cmp.Or(r.http.Header.Get(userHeader), "operator"), rights: acl.Everything()}, nil
	}
	return nil, errNoLogin
}

// token never looks in the URL, which ends up in logs.
func (r *request) token() string {
	if token := r.http.Header.Get(tokenHeader); token != "" {
		return token
	}
	if scheme, token, _ := strings.Cut(r.http.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	if cookie, err := r.http.Cookie(sessionCookie); err == nil {
		return cookie.Value
	}
	return ""
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func (s *Server) identifyToken(ctx context.Context, token string) (*identity, error) {
	session := hashToken(token)
	row, err := s.master.Store().SessionUser(ctx, session, time.Now())
	if errors.Is(err, store.ErrNotFound) {
		return nil, errNoLogin
	} else if err != nil {
		return nil, err
	}
	return s.identityOf(row, session)
}

func (s *Server) identityOf(row store.User, session string) (*identity, error) {
	who := &identity{name: row.Name, tenant: row.Tenant, rights: acl.Everything(), row: &row, session: session}
	if who.isOperator() {
		return who, nil
	}
	if _, err := s.master.Tenant(row.Tenant); err != nil {
		return nil, errNoLogin
	}
	unpacked, err := wire.Unmarshal(row.Rights)
	if err == nil {
		entries, _ := unpacked.([]any)
		who.rights, err = acl.Parse(entries)
	}
	if err != nil {
		return nil, fmt.Errorf("the rights of the user %q: %w", row.Name, err)
	}
	return who, nil
}

// recheck proves the caller anew. Work that goes on for long calls it before each step, so that a logout, a new password
// or a change of rights takes effect at once.
func (r *request) recheck() error {
	if r.tenant != nil { // it may have been suspended or removed
		if _, err := r.server.master.Tenant(r.tenant.Name()); err != nil && r.who.isOperator() {
			return err
		} else if err != nil { // which may name other tenants, or the host's files
			return errNoLogin
		}
	}
	old, db := r.who, r.server.master.Store()
	if old.row == nil {
		return nil
	}
	var row store.User
	var err error
	if old.session != "" {
		row, err = db.SessionUser(r.ctx, old.session, time.Now())
	} else {
		row, err = db.Tenant(old.tenant).User(r.ctx, old.name)
	}
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && row.Password != old.row.Password:
		return errNoLogin
	case err != nil, string(row.Rights) == string(old.row.Rights):
		return err
	}
	who, err := r.server.identityOf(row, old.session)
	if err == nil {
		r.who = who
	}
	return err
}
