package ops

import (
	"context"

	"strait/internal/fleet/roster"
	"strait/internal/publish"
	"strait/internal/quota"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/value"
)

// A Peer is a minion that publishes jobs, with the rights that the tenant's peer gives it.
type Peer struct {
	caller *Caller
	member *roster.Member
}

// Peer returns a minion that the gateway has proven, unless peer gives it nothing.
func (s *Service) Peer(h *tenant.Handle, m *roster.Member) (Peer, error) {
	rights := h.Config.Peer.Of(m.ID)
	if rights == nil {
		return Peer{}, refusal.New(refusal.NotAllowed, "peer does not let it publish")
	}
	return Peer{&Caller{Principal: Principal{Kind: Minion, Tenant: h.Name, Name: m.ID, rights: rights}, service: s, about: h.Name}, m}, nil
}

// PeerRunner returns a proven minion as the caller of a runner, unless peer_run gives it nothing or it is over its quota. Its
// request has some size.
func (s *Service) PeerRunner(ctx context.Context, h *tenant.Handle, m *roster.Member, size int) (*Caller, error) {
	rights := h.Config.PeerRun.Of(m.ID, h.Config.Peer)
	if rights == nil {
		return nil, refusal.New(refusal.NotAllowed, "peer_run does not let it call runners")
	}
	if err := h.Quota.CheckMinion(ctx, m, quota.Strict); err != nil {
		return nil, err
	}
	quota.Count(m, size, 0)
	who := Principal{Kind: Minion, Tenant: h.Name, Name: m.ID, rights: rights}
	return &Caller{Principal: who, Origin: Origin{Route: "publish.runner"}, service: s, about: h.Name}, nil
}

// Publish starts the job in a load of some size, and returns its jid and minions, or nothing if the target matches none.
func (p Peer) Publish(ctx context.Context, load *value.Map, size int) (*value.Map, error) {
	op, err := p.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	if err := op.services.Quota.CheckMinion(ctx, p.member, quota.Strict); err != nil {
		return nil, err
	}
	quota.Count(p.member, size, 0)
	job, err := publish.ParsePeer(load)
	if err != nil {
		return nil, op.forbid("publishing: %w", err)
	}
	job.Peer = p.member.ID
	started := &value.Map{}
	err = p.caller.Jobs().Run(ctx, job, Observer{
		Published: func(jid string, minions []string) error {
			started = value.MapOf("jid", jid, "minions", minions)
			return nil
		},
		Finished: func(Outcome) error { return nil },
	})
	if refusal.Is(err, refusal.Invalid) { // a minion knows no other refusal
		err = op.forbid("publishing: %w", err)
	}
	return started, err
}

// Returns packs the returns so far of a job that the minion has published, unless they take more than maxSize bytes.
func (p Peer) Returns(ctx context.Context, jid string, maxSize int) (*value.Map, error) {
	op, err := p.caller.begin(ctx, anyCaller)
	if err != nil {
		return nil, err
	}
	serial, err := op.services.Publisher.PeerJob(ctx, p.member.ID, jid)
	if err != nil {
		return nil, err
	}
	return op.services.Publisher.PackReturns(ctx, serial, maxSize, op.redactPillar)
}
