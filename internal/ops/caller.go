package ops

import (
	"context"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant"
)

// A Kind is a sort of [Principal].
type Kind int

// The kinds.
const (
	Operator Kind = iota + 1 // of the host: the socket's owner, or one with a login
	User                     // of one tenant
	Webhook                  // a sender of hooks that has no login
	Minion
	Automatic // a reactor, the schedule, or a pillar that calls a runner
	LocalUser // of the master's machine, who has rights in one tenant by publisher_acl
)

// A Principal is someone who has been proven.
type Principal struct {
	Kind   Kind
	Tenant string // empty for an operator
	Name   string

	rights *acl.List
	login  *account.Login // nil unless it was proven by a password or a token
}

// Actor returns the principal's name in jobs, events and the audit log. Principals of different kinds never share one.
func (p Principal) Actor() string {
	switch p.Kind {
	case Webhook:
		return "hook:" + p.Name
	case Minion:
		return "minion:" + p.Name
	case LocalUser:
		return "local:" + p.Name
	case Automatic:
		return p.Name
	default:
		return account.Actor(p.Tenant, p.Name)
	}
}

// String names the principal in a refusal.
func (p Principal) String() string {
	switch p.Kind {
	case Minion:
		return "the minion " + p.Name
	case LocalUser:
		return "the local user " + p.Name
	case Automatic:
		return p.Name
	default:
		return "the user " + p.Name
	}
}

// Rights returns the principal's list of rights as it was written.
func (p Principal) Rights() []any { return p.rights.Entries() }

// An Origin is where a request comes from, for limits and the audit log.
type Origin struct {
	Source string // an address
	Route  string
}

// A Caller is a principal that asks about one tenant, or about the host. It never changes.
type Caller struct {
	Principal
	Origin
	Cause Cause
	// Depth is the number of renders, and of short calls to Python, that wait for the caller.
	Depth int

	service   *Service
	about     string // the tenant; empty only for an operator
	alongside *pendingChange
	inPillar  bool
}

// In returns the caller as it asks about a tenant. With [client.ImpliedTenant], that is a user's own or, for an
// operator, the one at a host name if that is given, or else the only one. A tenant's user cannot tell another tenant
// that exists from one that does not.
func (c Caller) In(ctx context.Context, name, host string) (*Caller, error) {
	if name == client.ImpliedTenant {
		name = c.Tenant
	}
	if c.Kind != Operator && name != c.Tenant {
		return nil, c.forbid(ctx, "a user may reach only its own tenant")
	}
	if name == "" && host != "" {
		name = c.service.tenantAt(host)
	}
	c.about = name
	t, err := c.findTenant()
	if err != nil {
		return nil, err
	}
	c.about = t.Name()
	return &c, nil
}

// AtHost returns the caller as it asks about the host, which only an operator may.
func (c Caller) AtHost(ctx context.Context) (*Caller, error) {
	if c.Kind != Operator {
		return nil, c.forbid(ctx, "only the host's operator may do this")
	}
	c.about = store.Host
	return &c, nil
}

// findTenant refuses a tenant that is suspended or removed. Its own user is told of a suspension. Only an operator is told
// more, since that may name other tenants or the host's files.
func (c *Caller) findTenant() (*tenant.Tenant, error) {
	t, err := c.service.registry.Tenant(c.about)
	if c.Kind == User && refusal.Is(err, refusal.Suspended) {
		return nil, refusal.New(refusal.NoLogin, "the tenant is suspended; ask its host")
	} else if err != nil && c.Kind != Operator && c.Kind != Automatic {
		return nil, account.ErrNoLogin
	}
	return t, err
}

// prove returns the caller with the rights that it has now, unless this node is too far behind the others to judge.
func (c Caller) prove(ctx context.Context) (*Caller, error) {
	if err := c.service.registry.Store.Fresh(); err != nil {
		return nil, err
	}
	if c.Kind == LocalUser {
		rights, err := c.service.localRights(c.Principal)
		if err != nil {
			return nil, err
		}
		c.rights = rights
	}
	if c.login != nil {
		login, err := c.service.accounts.Recheck(ctx, c.login)
		if err != nil {
			return nil, err
		}
		c.login, c.rights = login, login.Rights
	}
	return &c, nil
}

// begin starts an operation on a tenant, with its services. Work that goes on for long begins again before each step, so
// that a logout, a new password or a change of rights takes effect at once.
func (c *Caller) begin(ctx context.Context, needs requirement) (*operation, error) {
	op, err := c.beginIdle(ctx, needs)
	if err != nil {
		return nil, err
	}
	return op, op.activate()
}

// beginIdle is begin for an operation that need not load the tenant's minions.
func (c *Caller) beginIdle(ctx context.Context, needs requirement) (*operation, error) {
	c, err := c.prove(ctx)
	if err != nil {
		return nil, err
	}
	t, err := c.findTenant()
	if err != nil {
		return nil, err
	}
	if err := t.Fresh(); err != nil {
		return nil, err
	}
	op := &operation{Service: c.service, ctx: ctx, who: c, tenant: t}
	return op, needs(op)
}

// beginAtHost starts an operation on the host.
func (c *Caller) beginAtHost(ctx context.Context) (*operation, error) {
	c, err := c.prove(ctx)
	if err == nil {
		c, err = c.AtHost(ctx)
	}
	if err != nil {
		return nil, err
	}
	return &operation{Service: c.service, ctx: ctx, who: c}, nil
}

// beginEither starts an operation that the host has as well as each tenant, on whichever the caller asks about.
func (c *Caller) beginEither(ctx context.Context, needs requirement) (*operation, error) {
	if c.about == store.Host {
		return c.beginAtHost(ctx)
	}
	return c.beginIdle(ctx, needs)
}

// forbid refuses the caller, and notes that in the audit log of the caller's own tenant.
func (c *Caller) forbid(ctx context.Context, format string, a ...any) error {
	err := refusal.New(refusal.NotAllowed, format, a...)
	if c.Kind != Minion { // whose refusals the gateway audits
		c.service.auditRefusal(ctx, c.Tenant, store.Record{Actor: c.Actor(), Action: "api.forbidden", Subject: c.Route, Detail: err.Error()})
	}
	return err
}
