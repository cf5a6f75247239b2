package master

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/store"
	"strait/internal/value"
)

// A Token describes a join token. Its secret is shown once, when it is made, and is not kept.
type Token struct {
	ID      string     `json:"id"`      // its own name, for revoking it
	IDGlob  string     `json:"id_glob"` // the minions that may use it
	Grains  *value.Map `json:"grains"`
	Uses    int        `json:"uses"` // that are left
	Expires time.Time  `json:"expires"`
	Creator string     `json:"creator"`
}

// Usable reports whether the token is neither spent nor expired.
func (t Token) Usable() bool { return t.Uses > 0 && time.Now().Before(t.Expires) }

// TokenID returns the ID that a token is listed under.
func TokenID(token auth.JoinToken) string { return tokenID(token.Hash()) }

func tokenID(hash string) string { return hash[:12] }

// CreateToken stores a join token with the IDGlob, Grains, Uses and Expires of spec, and returns its text.
func (t *Tenant) CreateToken(ctx context.Context, actor string, spec Token) (string, error) {
	if err := t.checkTrusted(spec.Grains); err != nil {
		return "", err
	}
	if spec.Uses < 1 || !spec.Expires.After(time.Now()) {
		return "", invalidf("a token needs at least one use, and a time to live")
	}
	token, err := t.joinDetails(ctx, spec.IDGlob)
	if err != nil {
		return "", err
	}
	token.Secret = rand.Text()
	row := store.Token{
		Hash: token.Hash(), IDGlob: cmp.Or(spec.IDGlob, "*"), Grains: spec.Grains, UsesLeft: spec.Uses,
		Expires: spec.Expires, Creator: actor,
	}
	detail := fmt.Sprintf("%d uses by %s, with %v, until %s", row.UsesLeft, row.IDGlob, row.Grains, row.Expires.UTC().Format(time.RFC3339))
	err = t.rows.Update(ctx, func(tx *store.Tx) error {
		if err := tx.AddToken(row); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: actor, Action: "token.create", Subject: tokenID(row.Hash), Detail: detail})
	})
	if err != nil {
		return "", err
	}
	return token.Text(), nil
}

// joinDetails returns all of a join token but its secret: where minions like id find the tenant, and how they know it.
func (t *Tenant) joinDetails(ctx context.Context, id string) (auth.JoinToken, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return auth.JoinToken{}, err
	}
	c := t.Config()
	token := auth.JoinToken{Address: c.PublicAddress, Tunnel: c.Tunnel}
	if i := slices.IndexFunc(c.Names, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
		token.Name = c.Names[i]
	}
	if host, _, _ := net.SplitHostPort(c.PublicAddress); slices.Contains(c.Names, canonicalName(host)) {
		token.Name = canonicalName(host)
	}
	if token.Address == "" {
		if token.Address, err = t.listenerAddress(token.Name); err != nil {
			return token, err
		}
	}
	if c.Cert == "" && !c.ACME {
		ca, err := t.CA(ctx)
		if err != nil {
			return token, err
		}
		token.CAFingerprint = ca.Fingerprint()
	}
	if signed, err := l.isOn(ctx, c.SignMasterKey, id); err != nil || !signed {
		return token, err
	}
	key, err := t.SigningPublicKey(ctx)
	if err == nil {
		token.SigningKey = auth.PublicText(key)
	}
	return token, err
}

// listenerAddress stands in for public_address: the tenant's port, at its name or else at the listener's own address.
func (t *Tenant) listenerAddress(name string) (string, error) {
	bound, ok := t.server.Addr(t.name).(*net.TCPAddr)
	if !ok {
		return "", invalidf("the tenant has no port; set public_address")
	}
	if t.Config().settings != "" && strings.EqualFold(name, t.name) && !strings.Contains(name, ".") {
		name = "" // an added tenant's default name is for SNI, and is in no DNS
	}
	var err error
	if name == "" && bound.IP.IsUnspecified() {
		name, err = os.Hostname()
	}
	return net.JoinHostPort(cmp.Or(name, bound.IP.String()), strconv.Itoa(bound.Port)), err
}

// Tokens returns the join tokens, spent and lately expired ones too.
func (t *Tenant) Tokens(ctx context.Context) ([]Token, error) {
	rows, err := t.rows.Tokens(ctx)
	tokens := make([]Token, len(rows))
	for i, row := range rows {
		tokens[i] = Token{tokenID(row.Hash), row.IDGlob, row.Grains, row.UsesLeft, row.Expires, row.Creator}
	}
	return tokens, err
}

// RevokeToken deletes a join token, given its id or its text. Minions that have used it keep what it gave them.
func (t *Tenant) RevokeToken(ctx context.Context, actor, id string) error {
	if token, err := auth.ParseJoinToken(id); err == nil {
		id = tokenID(token.Hash())
	}
	return t.rows.Update(ctx, func(tx *store.Tx) error {
		rows, err := tx.Tokens(tx.Context())
		if err != nil {
			return err
		}
		i := slices.IndexFunc(rows, func(row store.Token) bool { return tokenID(row.Hash) == id })
		if i < 0 {
			return fmt.Errorf("the token %.12q is %w", id, store.ErrNotFound)
		}
		if err := tx.DeleteToken(rows[i].Hash); err != nil {
			return err
		}
		return tx.Audit(store.Record{Actor: actor, Action: "token.revoke", Subject: id})
	})
}
