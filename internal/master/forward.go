package master

import (
	"context"
	"crypto/rsa"
	"iter"
	"net"
	"net/netip"
	"time"

	"strait/auth"
	"strait/internal/acl"
	"strait/internal/attempts"
	"strait/internal/cluster"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/keyring"
	"strait/internal/mine"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/sls"
	"strait/internal/store"
	"strait/internal/target"
	"strait/internal/tenant"
	"strait/internal/value"
	straittls "strait/tls"
)

// This file forwards the names that callers have yet to move from.

type (
	Tenant        tenant.Tenant
	TenantConfig  = tenant.Config
	TenantInfo    = tenant.Info
	Usage         = tenant.Usage
	Diagnosis     = tenant.Diagnosis
	SourceFault   = tenant.SourceFault
	Attempt       = attempts.Attempt
	StreamInfo    = fleet.StreamInfo
	Selector      = fleet.Selector
	Resolution    = fleet.Resolution
	Undecided     = fleet.Undecided
	Switch        = fleet.Switch
	PillarOptions = pillar.Query
	Event         = events.Event
	Call          = publish.Call
	Act           = enrol.Act
	Key           = enrol.Key
	Token         = enrol.Token
	Rotation      = keyring.Rotation
	KeyStatus     = keyring.Status
	NodeStatus    = cluster.NodeStatus
)

const (
	Accept, Reject, Delete                                             = enrol.Accept, enrol.Reject, enrol.Delete
	MasterKey, SigningKey, CAKey, TenantSecret, GrainKey, StoreKeyName = keyring.MasterKey, keyring.SigningKey, keyring.CAKey, keyring.TenantSecret, keyring.GrainKey, keyring.StoreKeyName
)

var (
	TokenID     = enrol.TokenID
	ErrInvalid  = refusal.ErrInvalid
	KeyNames    = keyring.KeyNames
	Nodes       = cluster.Nodes
	MakeRoots   = tenant.MakeRoots
	ExactPillar = fleet.ExactPillar
)

func (t *Tenant) Real() *tenant.Tenant                   { return (*tenant.Tenant)(t) }
func (c *Config) Table(t *Tenant) (*TenantConfig, error) { return c.Host.Table(t.Real()) }
func (s *Server) TenantAt(host string) *Tenant           { return (*Tenant)(s.registry.TenantAt(host)) }
func (s *Server) Tenant(name string) (*Tenant, error) {
	t, err := s.registry.Tenant(name)
	return (*Tenant)(t), err
}
func (s *Server) Tenants() (all []*Tenant) {
	for _, t := range s.registry.Tenants() {
		all = append(all, (*Tenant)(t))
	}
	return all
}
func (s *Server) Diagnose(ctx context.Context, who string, tenants ...*Tenant) (Diagnosis, error) {
	var all []*tenant.Tenant
	for _, t := range tenants {
		all = append(all, t.Real())
	}
	return s.registry.Diagnose(ctx, who, all...)
}
func (t *Tenant) Keys(ctx context.Context) iter.Seq2[Key, error] {
	return (&enrol.Service{Rows: t.Rows()}).Keys(ctx)
}
func (t *Tenant) Events(ctx context.Context) (iter.Seq2[Event, error], error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return nil, err
	}
	return a.Handle().Events.Listen(ctx), nil
}
func (s *Server) Addr(tenant string) net.Addr { return s.registry.Addr(tenant) }
func (s *Server) DescribeTenants(ctx context.Context) ([]TenantInfo, error) {
	return s.registry.DescribeTenants(ctx)
}
func (s *Server) DescribeTenant(ctx context.Context, name string) (TenantInfo, error) {
	return s.registry.DescribeTenant(ctx, name)
}
func (s *Server) AddTenant(ctx context.Context, actor, name, settings string) error {
	return s.registry.Hosting.Add(ctx, actor, name, settings)
}
func (s *Server) AdoptTenant(ctx context.Context, actor, name, settings string) error {
	return s.registry.Hosting.Adopt(ctx, actor, name, settings)
}
func (s *Server) UpdateTenant(ctx context.Context, actor, name, settings string) error {
	return s.registry.Hosting.Update(ctx, actor, name, settings)
}
func (s *Server) CheckUpdate(ctx context.Context, name, settings string) (string, error) {
	return s.registry.Hosting.CheckUpdate(ctx, name, settings)
}
func (s *Server) SuspendTenant(ctx context.Context, actor, name string) error {
	return s.registry.Hosting.Suspend(ctx, actor, name)
}
func (s *Server) ResumeTenant(ctx context.Context, actor, name string) error {
	return s.registry.Hosting.Resume(ctx, actor, name)
}
func (s *Server) CheckRemoval(ctx context.Context, name string) error {
	return s.registry.Hosting.CheckRemoval(ctx, name)
}
func (s *Server) RemoveTenant(ctx context.Context, actor, name string) error {
	return s.registry.Hosting.Remove(ctx, actor, name)
}
func (t *Tenant) Name() string                             { return t.Real().Name() }
func (t *Tenant) Config() *TenantConfig                    { return t.Real().Config() }
func (t *Tenant) Rows() *store.Tenant                      { return t.Real().Rows() }
func (t *Tenant) Files() *fileserver.Server                { return t.Real().Files() }
func (t *Tenant) Usage(ctx context.Context) (Usage, error) { return t.Real().Usage(ctx) }
func (t *Tenant) Diagnose(ctx context.Context, who string) (Diagnosis, error) {
	return t.Real().Diagnose(ctx, who)
}
func (t *Tenant) PlanRotation(ctx context.Context, name string, overlap time.Duration) (*Rotation, error) {
	return t.Real().PlanRotation(ctx, name, overlap)
}
func (t *Tenant) AllowEmpty(ctx context.Context, actor, name string) error {
	return t.Real().AllowEmpty(ctx, actor, name)
}
func (t *Tenant) SourceFaults() (faults []SourceFault) { return t.Real().Setup().SourceFaults() }
func (t *Tenant) CheckSources() []SourceFault          { return t.Real().Setup().CheckSources() }
func (t *Tenant) KeyStatus(ctx context.Context) (list []KeyStatus, err error) {
	return t.Real().Setup().KeyStatus(ctx)
}
func (t *Tenant) NewRenderer() (*sls.Renderer, error) { return t.Real().Setup().NewRenderer() }
func (t *Tenant) ReviewPillar(ctx context.Context, m target.Minion) (warnings []error, leftOut []string, err error) {
	return t.Real().Setup().ReviewPillar(ctx, m)
}
func (t *Tenant) CheckPeers() error                             { return t.Real().Setup().CheckPeers() }
func (t *Tenant) CheckEnrolment() error                         { return t.Real().Setup().CheckEnrolment() }
func (t *Tenant) CheckPublishPort() error                       { return t.Real().Setup().CheckPublishPort() }
func (t *Tenant) UpdateRemotes(ctx context.Context) error       { return t.Real().UpdateSources(ctx) }
func (t *Tenant) CA(ctx context.Context) (*straittls.CA, error) { return t.Real().Keyring.CA(ctx) }
func (t *Tenant) Master(ctx context.Context) (*auth.Master, error) {
	return t.Real().Keyring.Master(ctx)
}
func (t *Tenant) SigningPublicKey(ctx context.Context) (*rsa.PublicKey, error) {
	return t.Real().Setup().Signer.PublicKey(ctx)
}
func (t *Tenant) Policy() (*policy.Policy, error) { return t.Real().Setup().PolicySource.Current() }
func (t *Tenant) PolicyFault() error              { return t.Real().Setup().PolicySource.Fault() }
func (t *Tenant) Compile(s Selector) (*target.Target, error) {
	return t.Real().Setup().Targets().Compile(s)
}
func (t *Tenant) CheckScopes(list *acl.List) error {
	return t.Real().Setup().Targets().CheckScopes(list)
}
func (t *Tenant) ChangeKeys(ctx context.Context, actor string, act Act, keys []Key) (_ []Key, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Enrol.ChangeKeys(ctx, actor, act, keys)
}
func (t *Tenant) CreateToken(ctx context.Context, actor string, spec Token) (_ string, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Enrol.CreateToken(ctx, actor, spec)
}
func (t *Tenant) Tokens(ctx context.Context) (_ []Token, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Enrol.Tokens(ctx)
}
func (t *Tenant) RevokeToken(ctx context.Context, actor, id string) (err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Enrol.RevokeToken(ctx, actor, id)
}
func (t *Tenant) Claimed(ctx context.Context, id string) (_ *value.Map, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Trust.Claimed(ctx, id)
}
func (t *Tenant) Present(ctx context.Context) (_ map[string]netip.Addr, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.Present(ctx)
}
func (t *Tenant) AcceptedKeys(ctx context.Context, ids []string) (_ map[string]string, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.AcceptedKeys(ctx, ids)
}
func (t *Tenant) Announce(ctx context.Context, tag string, data *value.Map) (err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Events.Announce(ctx, tag, data)
}
func (t *Tenant) Environments(ctx context.Context, id string) (_ store.Environments, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Pillar.Environments(ctx, id)
}
func (t *Tenant) Resolve(ctx context.Context, compiled *target.Target) (_ []string, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.Resolve(ctx, compiled)
}
func (t *Tenant) ResolveAll(ctx context.Context, compiled *target.Target) (_ Resolution, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.ResolveAll(ctx, compiled)
}
func (t *Tenant) Matches(ctx context.Context, compiled *target.Target, id string) (_ bool, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.Matches(ctx, compiled, id)
}
func (t *Tenant) Within(ctx context.Context, scope acl.Scope, ids []string) (_ []string, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Fleet.Within(ctx, scope, ids)
}
func (t *Tenant) SetTrust(ctx context.Context, actor, id string, grains *value.Map) (err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Trust.Set(ctx, actor, id, grains)
}
func (t *Tenant) UnsetTrust(ctx context.Context, actor, id string, keys []string) (err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Trust.Unset(ctx, actor, id, keys)
}
func (t *Tenant) SignGrains(ctx context.Context, actor, id string, grains *value.Map, ttl time.Duration) (_ string, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Trust.Sign(ctx, actor, id, grains, ttl)
}
func (t *Tenant) RevokeTrust(ctx context.Context, actor, id string) (err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Trust.Revoke(ctx, actor, id)
}
func (t *Tenant) Publish(ctx context.Context, call Call, minions []string) (_ jobs.Job, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Publisher.Start(ctx, call, minions)
}
func (t *Tenant) Jobs(ctx context.Context) (_ *jobs.Service, err error) {
	a, err := t.Real().Activate(ctx)
	if err != nil {
		return
	}
	h := a.Handle()
	return h.Jobs, nil
}
func (t *Tenant) Belief(ctx context.Context, id string) (_ *policy.Belief, err error) {
	h, err := t.Real().Acquire(ctx)
	if err != nil {
		return
	}
	return h.Trust.Of(ctx, id)
}
func (t *Tenant) Pillar(ctx context.Context, id string, claimed *value.Map, o PillarOptions) (_ *pillar.Result, err error) {
	h, err := t.Real().Acquire(ctx)
	if err != nil {
		return
	}
	return h.Pillar.Compile(ctx, id, claimed, o)
}
func (t *Tenant) Asker(ctx context.Context, id string) (_ fileserver.Minion, err error) {
	h, err := t.Real().Acquire(ctx)
	if err != nil {
		return
	}
	return h.FileMinionToExplain(ctx, id)
}
func (t *Tenant) Mine(ctx context.Context, s Selector, fun any) (*value.Map, error) {
	h, err := t.Real().Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return h.Mine.Get(ctx, mine.Query{Selector: s, Fun: fun})
}
