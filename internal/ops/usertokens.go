package ops

import (
	"context"
	"math"
	"time"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/value"
)

// hasLogin admits those who may have tokens for programs.
func hasLogin(op *operation) error {
	if op.who.Kind != User && op.who.Kind != Operator {
		return op.forbid("only a user with a login has tokens")
	}
	return nil
}

// NewToken makes a token for a program. The fields are name, ttl in seconds and, unless it is for the host, rights.
func (u Users) NewToken(ctx context.Context, fields *value.Map) (*value.Map, error) {
	op, err := u.caller.beginEither(ctx, hasLogin)
	if err != nil {
		return nil, err
	}
	for key := range fields.All() {
		if key != "name" && key != "ttl" && (key != "rights" || op.tenant == nil) {
			return nil, refusal.Invalidf("a token has a name, a ttl and, unless it is an operator's, rights; not %.50s", value.Repr(key))
		}
	}
	change := account.Change{Actor: op.who.Actor(), Tenant: op.who.about, Name: fields.Text("name")}
	switch {
	case op.tenant == nil:
		_, err = change.SetRights(acl.Everything().Entries())
	case fields.Get("rights") == nil:
		err = refusal.Invalidf("a token needs rights, such as @tree")
	default:
		err = setRights(op, &change, value.AsList(fields.Get("rights")))
	}
	if err != nil {
		return nil, err
	}
	seconds := min(max(fields.Int("ttl"), 0), math.MaxInt32)
	token, err := op.accounts.NewToken(ctx, op.who.login, change, time.Duration(seconds)*time.Second)
	if refusal.Is(err, refusal.NotAllowed) {
		return nil, op.forbid("%v", err)
	} else if err != nil {
		return nil, err
	}
	return tokenFields(token), nil
}

// Tokens returns, by id, the tokens that the caller has made or, for an administrator, all.
func (u Users) Tokens(ctx context.Context) (*value.Map, error) {
	op, err := u.caller.beginEither(ctx, hasLogin)
	if err != nil {
		return nil, err
	}
	tokens, err := op.accounts.Tokens(ctx, op.who.about, op.onlyMadeBy())
	byID := &value.Map{}
	for _, token := range tokens {
		byID.Set(token.ID, tokenFields(token))
	}
	return byID, err
}

// RevokeToken ends one of those tokens, by its id or its name.
func (u Users) RevokeToken(ctx context.Context, id string) error {
	op, err := u.caller.beginEither(ctx, hasLogin)
	if err != nil {
		return err
	}
	return op.accounts.RevokeToken(ctx, op.onlyMadeBy(), account.Change{Actor: op.who.Actor(), Tenant: op.who.about, Name: id})
}

// onlyMadeBy returns the login to whose tokens the caller is limited, or nil.
func (op *operation) onlyMadeBy() *account.Login {
	if op.who.rights.Holds(acl.Admin).All {
		return nil
	}
	return op.who.login
}

func tokenFields(t account.Token) *value.Map {
	fields := value.MapOf("id", t.ID, "name", t.Name, "maker", t.Maker, "rights", append([]any{}, t.Rights...),
		"created", t.Created.UTC().Format(time.RFC3339), "expires", t.Expires.UTC().Format(time.RFC3339))
	if t.Fault != "" {
		fields.Set("fault", t.Fault)
	}
	if t.Secret != "" {
		fields.Set("token", t.Secret)
	}
	return fields
}
