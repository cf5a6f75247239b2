package ops

import (
	"cmp"
	"sync/atomic"

	"strait/internal/acl"
	"strait/internal/jobs"
	"strait/internal/store"
)

// A Cause is why something was started without a person asking. Jobs, events and audit records inherit their caller's.
type Cause = jobs.Cause

// Automation returns a caller that acts for a tenant by itself, such as a reactor. The name is its name in jobs and the
// audit log, and starts with its sort and a colon, as no user's does. With nil rights it may do everything in the tenant.
func (s *Service) Automation(tenant, name string, rights *acl.List, cause Cause) *Caller {
	who := Principal{Kind: Automatic, Tenant: tenant, Name: name, rights: cmp.Or(rights, acl.Everything())}
	return &Caller{Principal: who, Origin: Origin{Route: name}, Cause: cause, service: s, about: tenant}
}

// Alongside returns the caller with a change that is made in the transaction that stores its next job, whether that is for
// minions or runs on the master. If the change fails, the job is not stored.
func (c Caller) Alongside(change func(*store.Tx) error) *Caller {
	c.alongside = &pendingChange{change: change}
	return &c
}

// A pendingChange waits for a job to be stored with.
type pendingChange struct {
	change func(*store.Tx) error
	made   atomic.Bool
}

// storeJob has start store a job, with the change if that is still to be made. It may be called on nil.
func (p *pendingChange) storeJob(start func(alongside func(*store.Tx) error) error) error {
	if p == nil || p.made.Load() {
		return start(nil)
	}
	err := start(p.change)
	p.made.Store(err == nil)
	return err
}
