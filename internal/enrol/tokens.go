package enrol

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/policy"
	"strait/internal/pyre"
	"strait/internal/refusal"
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
func (s *Service) CreateToken(ctx context.Context, actor string, spec Token) (string, error) {
	if err := s.Trust.CheckGrantable(spec.Grains); err != nil {
		return "", err
	}
	if spec.Uses < 1 || !spec.Expires.After(time.Now()) {
		return "", refusal.Invalidf("a token needs at least one use, and a time to live")
	}
	if err := checkIDGlob(spec.IDGlob); err != nil {
		return "", err
	}
	token, err := s.JoinDetails(ctx, spec.IDGlob)
	if err != nil {
		return "", err
	}
	token.Secret = rand.Text()
	row := store.Token{
		Hash: token.Hash(), IDGlob: cmp.Or(spec.IDGlob, "*"), Grains: spec.Grains, UsesLeft: spec.Uses,
		Expires: spec.Expires, Creator: actor,
	}
	detail := fmt.Sprintf("%d uses by %s, with %v, until %s", row.UsesLeft, row.IDGlob, row.Grains, row.Expires.UTC().Format(time.RFC3339))
	err = s.Rows.Update(ctx, func(tx *store.Tx) error {
		count, err := tx.CountTokens(tx.Context())
		if err != nil {
			return err
		} else if count+store.GrainsWeight(row.Grains) > s.Config.MaxJoinTokens {
			return refusal.New(refusal.OverQuota, "the token would pass max_join_tokens, %d; revoke some, spent ones too", s.Config.MaxJoinTokens)
		}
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

// Tokens returns the join tokens, spent and lately expired ones too.
func (s *Service) Tokens(ctx context.Context) ([]Token, error) {
	rows, err := s.Rows.Tokens(ctx)
	tokens := make([]Token, len(rows))
	for i, row := range rows {
		tokens[i] = Token{tokenID(row.Hash), row.IDGlob, row.Grains, row.UsesLeft, row.Expires, row.Creator}
	}
	return tokens, err
}

// RevokeToken deletes a join token, given its id or its text. Minions that have used it keep what it gave them.
func (s *Service) RevokeToken(ctx context.Context, actor, id string) error {
	if token, err := auth.ParseJoinToken(id); err == nil {
		id = tokenID(token.Hash())
	}
	return s.Rows.Update(ctx, func(tx *store.Tx) error {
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

// Open reports whether the token's holder may choose any id, as when it was made without --id.
func (t Token) Open() bool { return matchesEveryID(t.IDGlob) }

func matchesEveryID(glob string) bool { return strings.Trim(glob, "*") == "" }

// presentedToken returns the join token in a sign-in, if there is one and it looks good for this id.
func (s *Service) presentedToken(ctx context.Context, request *auth.SignIn) (*store.Token, error) {
	text := request.Grains.Text(auth.JoinGrain)
	if text == "" {
		return nil, nil // most sign-ins have none
	}
	presented, err := auth.ParseJoinToken(text)
	if err != nil {
		return nil, refusal.New(refusal.BadToken, "%w", err)
	}
	token, err := s.Rows.Token(ctx, presented.Hash())
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, refusal.New(refusal.BadToken, "the join token is revoked, or not this tenant's")
	case err != nil:
		return nil, err
	case !time.Now().Before(token.Expires):
		return nil, refusal.New(refusal.BadToken, "the join token %s has expired", tokenID(token.Hash))
	case token.UsesLeft <= 0:
		return nil, refusal.New(refusal.BadToken, "the join token %s is spent", tokenID(token.Hash))
	case !pyre.NewGlob(token.IDGlob).Match(request.ID):
		return nil, refusal.New(refusal.BadToken, "the join token %s is for ids that match %q", tokenID(token.Hash), token.IDGlob)
	}
	return &token, nil
}

// checkOpenToken refuses an open token for an id that comes with trusted grains of its own. Whoever made the token did
// not give those, and its holder could otherwise have them by choosing that id.
func (s *Service) checkOpenToken(ctx context.Context, token *store.Token, id string) error {
	if !matchesEveryID(token.IDGlob) {
		return nil
	}
	gains, err := s.Trust.GainsOfID(ctx, id, token.Grains)
	if err != nil || len(gains) == 0 {
		return err
	}
	source := gains[0].Source
	if source == policy.FromPolicy {
		source += " (" + gains[0].Rule.String() + ")"
	}
	return refusal.New(refusal.BadToken, "the join token %s was made without --id, and this id would gain the trusted grain %s from the %s; "+
		"the key stays pending and the token is not spent: accept the key by its fingerprint, or make a token with --id",
		tokenID(token.Hash), gains[0].Key, source)
}
