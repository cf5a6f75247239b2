package ops

import (
	"context"
	"time"

	"strait/internal/acl"
	"strait/internal/fleet/roster"
	"strait/internal/ratelimit"
	"strait/internal/tenant"
	"strait/internal/value"
)

// Any minion may have the master ping it, whatever peer says. That is how "minion join --start" sees the machine answer.

// maxPingReturn is far more than "true" takes.
const maxPingReturn = 4 << 10

func (s *Service) pinger(h *tenant.Handle, m *roster.Member) (Peer, error) {
	rights, err := acl.Parse([]any{"test.ping"})
	return Peer{&Caller{Principal: Principal{Kind: Minion, Tenant: h.Name, Name: m.ID, rights: rights}, service: s, about: h.Name}, m}, err
}

// PingSelf sends test.ping to a proven minion, and returns the jid. It returns "" if the minion is not subscribed.
func (s *Service) PingSelf(ctx context.Context, h *tenant.Handle, m *roster.Member, size int) (jid string, err error) {
	peer, err := s.pinger(h, m)
	if err != nil {
		return "", err
	}
	if liveness, err := h.Fleet.Examine(ctx, m, time.Hour, false); err != nil || !liveness.Subscribed {
		return "", err
	}
	limit := ratelimit.Limit{What: "pings of itself", Key: "self-ping " + h.Name + "/" + m.ID, Burst: 60, Interval: time.Minute}
	if err := s.limiter.Take(limit); err != nil {
		return "", err
	}
	started, err := peer.Publish(ctx, value.MapOf("fun", "test.ping", "tgt", []any{m.ID}, "tgt_type", "list"), size)
	return started.Text("jid"), err
}

// PingAnswered reports whether a minion has answered the job of [Service.PingSelf].
func (s *Service) PingAnswered(ctx context.Context, h *tenant.Handle, m *roster.Member, jid string) (bool, error) {
	peer, err := s.pinger(h, m)
	if err != nil {
		return false, err
	}
	returns, err := peer.Returns(ctx, jid, maxPingReturn)
	return returns.Has(m.ID), err
}
