package tenant

import (
	"cmp"
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/enrol"
	"strait/internal/events"
	"strait/internal/fileserver"
	"strait/internal/fleet"
	"strait/internal/fleet/roster"
	"strait/internal/highstate"
	"strait/internal/jobs"
	"strait/internal/keyring"
	"strait/internal/mine"
	"strait/internal/pillar"
	"strait/internal/policy"
	"strait/internal/publish"
	"strait/internal/pyworker"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/trust"
	"strait/internal/turns"
	"strait/internal/value"
)

// A Handle is a tenant's services, under one version of its settings and, if it is pinned, of its policy. It never
// changes, and all requests share it until one of those does.
type Handle struct {
	Tenant *Tenant
	Setup  *Setup
	Name   string
	Config *Config
	Rows   *store.Tenant
	// Policy returns the tenant's last good policy. It fails only while there has never been one.
	Policy func() (*policy.Policy, error)

	Enrol      *enrol.Service
	Events     *events.Service
	Files      *fileserver.Server
	Fleet      *fleet.Fleet
	Highstates *highstate.Service
	Jobs       *jobs.Service
	Keyring    *keyring.Keyring
	Mine       *mine.Service
	Pillar     *pillar.Service
	Publisher  *publish.Service
	Python     *pyworker.Pool
	Quota      *quota.Service
	Trust      *trust.Service
	Turns      *turns.Tenant

	active *Active
	pinned *policy.Policy // nil unless it is pinned to a good one
}

// newHandle joins the services.
func (a *Active) newHandle(s *Setup, currentPolicy func() (*policy.Policy, error)) *Handle {
	t, c, reg, minions := a.tenant, s.Config, a.tenant.registry, a.fleet.Roster
	h := &Handle{
		Tenant: t, Setup: s, Name: t.name, Config: c, Rows: t.rows, Policy: currentPolicy,
		Files: s.Files, Jobs: a.jobs, Keyring: t.Keyring, Python: s.Python, Turns: s.Turns, active: a,
	}
	h.Quota = &quota.Service{Config: &c.quotaConfig, Rows: t.rows, Stored: &a.stored}
	h.Events = &events.Service{Config: &c.eventsConfig, Rows: t.rows, Bus: a.bus, Log: t.Log, OnStart: pillar.ConfirmEnvironments}
	h.Trust = &trust.Service{
		Config: &c.trustConfig, Grains: c.TrustedGrains, Policy: h.Policy, Source: s.PolicySource, ClientCA: s.ClientAuthority,
		Rows: t.rows, Roster: minions, Keyring: t.Keyring, Commands: &a.commands, Sessions: a.fleet.Sessions,
	}
	h.Enrol = &enrol.Service{
		Config: &s.enrolConfig, Lists: s.enrolLists, Rows: t.rows, Roster: minions, Trust: h.Trust, Log: t.Log,
		InFlight: &a.enrolling, JoinDetails: h.joinDetails, DeletePushedFiles: s.Files.Forget,
	}
	h.Fleet = &fleet.Fleet{
		State: a.fleet, Targets: fleet.Targets{Policy: h.Policy, Switches: s.switches}, Config: &c.fleetConfig,
		PillarEnvs: s.PillarEnvs(), Rows: t.rows, Trust: h.Trust, Log: t.Log, Store: reg.Store, NodeID: reg.NodeID,
	}
	h.Highstates = &highstate.Service{Rows: t.rows, Roster: minions}
	h.Mine = &mine.Service{Config: &c.mineConfig, Rows: t.rows, Fleet: h.Fleet, Quota: h.Quota, MaxWeight: int64(s.host.MaxRequestMemory / 2)}
	h.Pillar = &pillar.Service{
		Compiler: s.compiler, Policy: h.Policy, Rows: t.rows, Roster: minions, Trust: h.Trust, Mine: h.Mine, Turns: s.Turns, Log: t.Log,
		AnswerPython: func(minion string, depth int) pillar.Answer { return reg.AnswerPython(h, minion, depth) },
	}
	h.Fleet.Pillar = h.Pillar.ForMatching // a pillar may read the mine, whose target may rest on pillars
	h.Publisher = &publish.Service{Config: &c.publishConfig, Store: reg.Store, Rows: t.rows, Fleet: h.Fleet, Jobs: a.jobs, Quota: h.Quota}
	return h
}

// Pinned returns the handle with the same settings whose policy stays the one in force now.
func (h *Handle) Pinned() *Handle {
	p, err := h.Policy()
	if last := h.active.pinned.Load(); err == nil && last != nil && last.Setup == h.Setup && last.pinned == p {
		return last
	}
	next := h.active.newHandle(h.Setup, func() (*policy.Policy, error) { return p, err })
	next.pinned = p
	h.active.pinned.Store(next)
	return next
}

// Clock returns what decides which AES keys are a minion's now.
func (h *Handle) Clock() roster.Clock {
	return roster.Clock{Now: time.Now(), Period: time.Duration(*h.Config.KeyPeriod)}
}

// FileMinion returns a minion as the fileserver sees it. File rules rest on trusted facts alone, so its claims and its
// pillar are fetched only if the state top needs them.
func (h *Handle) FileMinion(ctx context.Context, id string) (fileserver.Minion, error) {
	known, err := h.Trust.Evaluate(ctx, id, nil)
	if err != nil {
		return fileserver.Minion{}, err
	}
	return fileserver.Minion{
		ID: id, Grains: known.Grains, Trusted: known.Trusted, TrustedNames: h.Config.TrustedGrains, Policy: h.pinned,
		AllGrains: func(ctx context.Context) (*value.Map, error) {
			known, err := h.Trust.Of(ctx, id)
			if err != nil {
				return nil, err
			}
			return known.Grains, nil
		},
		Pillar: func(ctx context.Context) (*value.Map, error) {
			result, err := h.Pillar.Compile(ctx, id, nil, pillar.Query{})
			if err != nil {
				return nil, err
			}
			return result.Data, nil
		},
		Mine:         h.Mine.ForTemplates(id, 1),
		AnswerPython: func() fileserver.Answer { return h.Pillar.AnswerPython(id, 1) },
	}, nil
}

// FileMinionToExplain is FileMinion with the minion's own environments, which a request of its own would carry.
func (h *Handle) FileMinionToExplain(ctx context.Context, id string) (fileserver.Minion, error) {
	minion, errMinion := h.FileMinion(ctx, id)
	own, errOwn := h.Pillar.Environments(ctx, id)
	minion.SaltEnv, minion.PillarEnv = own.SaltEnv, own.PillarEnv
	return minion, cmp.Or(errMinion, errOwn)
}

// joinDetails returns all of a join token but its secret: where minions like id find the tenant, and how they know it.
func (h *Handle) joinDetails(ctx context.Context, id string) (auth.JoinToken, error) {
	c := h.Config
	token := auth.JoinToken{Address: c.PublicAddress, Tunnel: c.Tunnel}
	if i := slices.IndexFunc(c.Names, func(name string) bool { return !strings.HasPrefix(name, "*") }); i >= 0 {
		token.Name = c.Names[i]
	}
	if host, _, _ := net.SplitHostPort(c.PublicAddress); slices.Contains(c.Names, canonicalName(host)) {
		token.Name = canonicalName(host)
	}
	if token.Address == "" {
		var err error
		if token.Address, err = h.listenerAddress(token.Name); err != nil {
			return token, err
		}
	}
	if c.servesOwnCA() {
		ca, err := h.Keyring.CA(ctx)
		if err != nil {
			return token, err
		}
		token.CAFingerprint = ca.Fingerprint()
	}
	if signed, err := h.Fleet.IsOn(ctx, c.SignMasterKey, id); err != nil || !signed {
		return token, err
	}
	key, err := h.Setup.Signer.PublicKey(ctx)
	if err == nil {
		token.SigningKey = auth.PublicText(key)
	}
	return token, err
}

// listenerAddress stands in for public_address: the tenant's port, at its name or else at the listener's own address.
func (h *Handle) listenerAddress(name string) (string, error) {
	bound, ok := h.Tenant.registry.Addr(h.Name).(*net.TCPAddr)
	if !ok {
		return "", refusal.Invalidf("the tenant has no port; set public_address")
	}
	if h.Config.text != "" && strings.EqualFold(name, h.Name) && !strings.Contains(name, ".") {
		name = "" // an added tenant's default name is for SNI, and is in no DNS
	}
	var err error
	if name == "" && bound.IP.IsUnspecified() {
		name, err = os.Hostname()
	}
	return net.JoinHostPort(cmp.Or(name, bound.IP.String()), strconv.Itoa(bound.Port)), err
}
