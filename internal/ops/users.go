package ops

import (
	"context"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/refusal"
	"strait/internal/value"
)

// Users are the operations on a tenant's users or, at the host, on its operators.
type Users struct{ caller *Caller }

// Users returns the operations on a tenant's users or, at the host, on its operators.
func (c *Caller) Users() Users { return Users{c} }

// List returns each user's rights and time of creation, by name.
func (u Users) List(ctx context.Context) (*value.Map, error) {
	op, err := u.caller.beginEither(ctx, holds(acl.Admin, ""))
	if err != nil {
		return nil, err
	}
	return op.accounts.Users(ctx, op.who.about)
}

// Add adds a user. The fields are password and, unless it is an operator, rights.
func (u Users) Add(ctx context.Context, name string, fields *value.Map) error {
	return u.change(ctx, name, fields, (*account.Service).Add)
}

// Update replaces those of the fields that are given.
func (u Users) Update(ctx context.Context, name string, fields *value.Map) error {
	return u.change(ctx, name, fields, (*account.Service).Update)
}

// Remove deletes a user.
func (u Users) Remove(ctx context.Context, name string) error {
	return u.change(ctx, name, nil, (*account.Service).Remove)
}

func (u Users) change(ctx context.Context, name string, fields *value.Map, apply func(*account.Service, context.Context, account.Change) error) error {
	op, err := u.caller.beginEither(ctx, holds(acl.Admin, ""))
	if err != nil {
		return err
	}
	for key := range fields.All() {
		if key != "password" && (key != "rights" || op.tenant == nil) {
			return refusal.Invalidf("a user has a password and, unless it is an operator, rights; not %.50s", value.Repr(key))
		}
	}
	change := account.Change{Actor: op.who.Actor(), Tenant: op.who.about, Name: name}
	if rights, given := fields.Lookup("rights"); given {
		if err := setRights(op, &change, value.AsList(rights)); err != nil {
			return err
		}
	}
	if fields.Has("password") {
		if err := op.accounts.SetPassword(ctx, &change, fields.Text("password")); err != nil {
			return err
		}
		if _, err := u.caller.beginEither(ctx, holds(acl.Admin, "")); err != nil { // the wait for a hash may have been long
			return err
		}
	}
	return apply(op.accounts, ctx, change)
}

func setRights(op *operation, change *account.Change, entries []any) error {
	list, err := change.SetRights(entries)
	if err != nil {
		return err
	}
	return op.checkRights(list)
}

// checkRights refuses a right that does not exist, and a target that a minion could claim its way into.
func (op *operation) checkRights(list *acl.List) error {
	if err := list.CheckRights(op.Functions); err != nil {
		return refusal.Invalidf("the rights: %v", err)
	}
	return op.tenant.Setup().Targets().CheckScopes(list)
}
