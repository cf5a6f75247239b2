package ops

import (
	"context"
	"sync"

	"strait/internal/acl"
	"strait/internal/store"
	"strait/internal/tenant"
)

// An operation is one that has begun.
type operation struct {
	*Service
	ctx    context.Context
	who    *Caller
	tenant *tenant.Tenant // nil on the host

	// These are set by activate. Whatever rests on the policy uses pinned, which has one version of it and may wait for that.
	services *tenant.Handle
	pinned   func() *tenant.Handle
}

func (op *operation) activate() error {
	if op.services != nil {
		return nil
	}
	active, err := op.tenant.Activate(op.ctx)
	if err != nil {
		return err
	}
	op.services = active.Handle()
	op.pinned = sync.OnceValue(op.services.Pinned)
	return nil
}

// A requirement refuses a caller who may not start an operation.
type requirement func(*operation) error

// anyCaller is for an operation that narrows its answer to the caller's rights, or checks them against its minions.
func anyCaller(*operation) error { return nil }

// holds requires a right over a minion or, if that is empty, over the whole tenant.
func holds(right acl.Right, minion string) requirement {
	return func(op *operation) error { return op.require(right, minion) }
}

func (op *operation) require(right acl.Right, minion string) error {
	held, err := op.covers(op.who.rights.Holds(right), minion)
	if err == nil && !held {
		err = op.forbid("this needs the right %s", right)
	}
	return err
}

func (op *operation) forbid(format string, a ...any) error {
	return op.who.forbid(op.ctx, format, a...)
}

// covers reports whether a minion is in a scope. Only the scope of all covers the empty id.
func (op *operation) covers(scope acl.Scope, minion string) (bool, error) {
	if scope.All || scope.Empty() || minion == "" {
		return scope.All, nil
	}
	inside, err := op.within(scope, []string{minion})
	return len(inside) > 0, err
}

// within returns those of the minions that are in a scope.
func (op *operation) within(scope acl.Scope, minions []string) ([]string, error) {
	if scope.All {
		return minions, nil
	}
	if err := op.activate(); err != nil {
		return nil, err
	}
	return op.pinned().Fleet.Within(op.ctx, scope, minions)
}

// inReach returns those of the minions that the caller may know of.
func (op *operation) inReach(minions []string) ([]string, error) {
	return op.within(op.who.rights.Reach(), minions)
}

// rows returns the tenant's part of the store, or the host's.
func (op *operation) rows() *store.Tenant {
	if op.tenant == nil {
		return op.registry.Store.Tenant(store.Host)
	}
	return op.tenant.Rows()
}

// audit records an operation that changes nothing. One that does is recorded in the same transaction as its change.
func (op *operation) audit(action, subject, detail string) error {
	if op.repeatsAudit(action, subject) {
		return nil
	}
	return op.rows().Update(op.ctx, func(tx *store.Tx) error {
		return tx.Audit(store.Record{Actor: op.who.Actor(), Action: action, Subject: subject, Detail: op.who.Cause.Explain(detail)})
	})
}
