package ops

import (
	"context"
	"strings"
	"time"
	"unicode"

	"strait/internal/account"
	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/value"
)

const (
	maxHookTag = 1024
	// gitHook is the hook that also fetches the tenant's git remotes.
	gitHook = "git"
)

// A Hook is leave to send one hook. It is got before the body is read, so that a stranger cannot have that done.
type Hook struct {
	caller *Caller
	secret string // that the body must be signed with, if any
}

// Hook returns the hook of a user, who needs the right @hooks.
func (c *Caller) Hook(ctx context.Context) (Hook, error) {
	_, err := c.beginIdle(ctx, holds(acl.Hooks, ""))
	return Hook{caller: c}, err
}

// HookWithoutLogin returns the hook of a git host, which is proven by the tenant's webhook_secret, or of anyone if the
// configuration says so. The tenant may be [client.ImpliedTenant], for the one at the host name.
func (s *Service) HookWithoutLogin(ctx context.Context, from Origin, tenant, host string) (Hook, error) {
	if tenant == client.ImpliedTenant {
		tenant = s.tenantAt(host)
	}
	c := &Caller{Principal: Principal{Kind: Webhook, Tenant: tenant, Name: "signed", rights: acl.Only(acl.Hooks)}, Origin: from, service: s, about: tenant}
	op, err := c.beginIdle(ctx, anyCaller)
	if err != nil {
		return Hook{}, err
	}
	secret := op.tenant.Config().WebhookSecret
	if secret == "" {
		if !s.Config().WebhookDisableAuth {
			return Hook{}, account.ErrNoLogin
		}
		c.Name = "anonymous"
	}
	return Hook{c, secret}, s.limiter.Check(signatureLimit(from))
}

func signatureLimit(from Origin) ratelimit.Limit {
	return ratelimit.Limit{What: "hooks with a wrong signature", Key: "hook from " + from.Source, Burst: 20, Interval: time.Second}
}

// A Post is what was sent to a hook.
type Post struct {
	Tag     string
	Body    []byte
	Headers *value.Map
	// SignedWith reports whether the sender has shown that it knows a secret.
	SignedWith func(secret string) bool
	// Parse reads the body. It is called only once the sender is proven.
	Parse func() (any, error)
}

// Send raises an event with what was posted, and with its sender as user.
func (h Hook) Send(ctx context.Context, post Post) error {
	op, err := h.caller.begin(ctx, holds(acl.Hooks, ""))
	if err != nil {
		return err
	}
	if h.secret != "" && !post.SignedWith(h.secret) {
		op.limiter.Spend(signatureLimit(op.who.Origin))
		return refusal.New(refusal.NoLogin, "the hook has no token, and is not signed with webhook_secret")
	}
	if len(post.Tag) > maxHookTag || strings.ContainsFunc(post.Tag, unicode.IsControl) {
		return refusal.Invalidf("this path cannot be a tag")
	}
	if err := op.limiter.Take(ratelimit.Limit{What: "hooks", Key: "hook " + op.who.about, Burst: 100, Interval: 100 * time.Millisecond}); err != nil {
		return err
	}
	data := value.MapOf("body", "", "post", &value.Map{}, "headers", post.Headers, "user", op.who.Actor())
	if 2*int64(len(post.Body)) <= int64(op.tenant.Config().MaxEventSize) {
		parsed, err := post.Parse()
		if err != nil {
			return err
		}
		data.Set("body", string(post.Body))
		if value.Truth(parsed) {
			data.Set("post", parsed)
		}
	} else if post.Tag != gitHook {
		return refusal.New(refusal.TooLarge, "the body is larger than half of max_event_size")
	}
	op.ctx = op.lifetime // a git host hangs up after a few seconds, and the fetch must go on
	if post.Tag == gitHook {
		err := op.tenant.UpdateSources(op.ctx)
		if err != nil && op.who.Kind == Webhook && h.secret == "" {
			return &refusal.Error{Reason: refusal.SourceFailed, Text: sourceWithheld, Cause: err}
		} else if err != nil {
			return err
		}
	}
	return op.services.Events.Announce(op.ctx, strings.TrimSuffix("salt/netapi/hook/"+post.Tag, "/"), data)
}

const sourceWithheld = "a source cannot be updated; the master's log says why"
