// Package ops has each thing that can be asked of a master, once, for every front end.
//
//	caller, err := service.ByToken(ctx, origin, token)
//	caller, err = caller.In(ctx, "acme", "")
//	keys, err := caller.Keys().List(ctx, ops.KeySearch{Globs: []string{"web*"}})
//
// Every operation starts with begin, in caller.go. That checks that the node is fresh, proves the caller again, finds the
// tenant unless it is suspended, and checks a right. The operation then does its work, audits it, and returns only what
// the caller may see; redact.go has the rules for that. Nothing here knows HTTP or a connection.
package ops

import (
	"context"
	"errors"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"strait/internal/account"
	"strait/internal/config"
	"strait/internal/daemon"
	"strait/internal/fleet"
	"strait/internal/installer"
	"strait/internal/pushed"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/sso"
	"strait/internal/store"
	"strait/internal/takeout"
	"strait/internal/tenant"
	"strait/internal/tree"
	"strait/internal/usage"
)

// A Service carries out the operations of one node.
type Service struct {
	Options
	Pushes *prometheus.CounterVec

	registry *tenant.Registry
	accounts *account.Service
	log      *zap.Logger
	throttle *daemon.Throttle

	limiter      *ratelimit.Limiter
	pillarAudits *ratelimit.Limiter
	keyMakers    *semaphore.Weighted
	driven       sync.Map // the batches that this node is driving, by batchKey
	takeouts     takeout.Gate
	usage        *usage.History
	searches     fleet.SearchCache

	lifetime context.Context // of work that outlives its request; ends with Close
	stop     context.CancelFunc
	tasks    sync.WaitGroup
}

// AccessConfig is the part of the [api] table that decides who is let in.
type AccessConfig struct {
	TokenExpire        config.Duration `toml:"token_expire"`
	WebhookDisableAuth bool            `toml:"webhook_disable_auth"`
	OIDC               *sso.Config     `toml:"oidc"` // for the host's operators

	Provider *sso.Provider `toml:"-"` // of OIDC
}

// Options are what a Service needs beside the tenants.
type Options struct {
	Config    func() AccessConfig // the one in force
	Functions []string            // the names of the runners and the wheel's functions, which rights such as @manage refer to
	// CheckAutomation returns what is wrong with a tenant's reactors, schedule and returners.
	CheckAutomation func(context.Context, *tenant.Tenant) (faults, warnings []string)
	// Installer has the programs for new machines.
	Installer *installer.Installer
}

// New returns the operations on a node's tenants.
func New(registry *tenant.Registry, o Options) *Service {
	s := &Service{
		Options: o, Pushes: newPushCounter(), registry: registry, log: registry.Log, throttle: daemon.NewThrottle(registry.Log),
		limiter: ratelimit.New(), pillarAudits: ratelimit.New(), keyMakers: semaphore.NewWeighted(maxKeyMakers),
	}
	s.accounts = account.New(registry.Store, s.limiter, registry.ExternalAuth, s.provider)
	s.usage = usage.NewHistory(registry)
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the work that has outlived its requests, and waits for it.
func (s *Service) Close() {
	s.stop()
	s.tasks.Wait()
}

// Failed is the reason that [Service.Explain] gives for a failure of the master's own.
const Failed refusal.Reason = "failed"

const faultWithheld = "the master failed; its log says why"

// Explain returns an error with the Text that a caller, who may be nil, is to be told. The master's own failures name its
// files, so they are logged, and only an operator is told of them.
func (s *Service) Explain(c *Caller, route string, err error) *refusal.Error {
	told := &refusal.Error{Reason: Failed, Text: err.Error(), Cause: err}
	withheld := ""
	switch known := refusal.Of(err); {
	case known != nil:
		told.Reason, told.RetryAfter = known.Reason, known.RetryAfter
		if known.Text != known.Error() {
			withheld = known.Text
		} else if tree.IsFetchError(err) { // as when Python cannot start for want of the tenant's modules
			withheld = tree.SafeText(err)
		}
	case errors.Is(err, store.ErrNotFound):
		told.Reason = refusal.NotFound
	case errors.Is(err, pushed.ErrNothing):
		told.Reason, withheld = refusal.NotFound, pushed.ErrNothing.Error()
	case errors.Is(err, store.ErrBehind):
		told.Reason = refusal.Unavailable
	case errors.Is(err, store.ErrFull):
		told.Reason = refusal.DiskFull
	case errors.Is(err, context.Canceled):
		told.Reason, told.Text = refusal.Unavailable, "the master is stopping"
	case tree.IsFetchError(err):
		told.Reason, withheld = refusal.SourceFailed, tree.SafeText(err)
	default:
		s.throttle.Warn("api", "a request failed", zap.String("route", route), zap.Error(err))
		withheld = faultWithheld
	}
	if withheld != "" && (c == nil || c.Kind != Operator) {
		told.Text = withheld
	}
	return told
}

// CountRefusal counts, for metrics, a request that a front end has refused at a limit.
func (s *Service) CountRefusal(label string) { s.registry.Refusals.WithLabelValues("", label).Inc() }

func ignoreNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}
