package tenant

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/policy"
	"strait/internal/store"
)

const (
	tick = 250 * time.Millisecond
	// Certificates and signed grains expire, and CRLs change, with no change in the store. So all trust is checked this often.
	reviewEvery    = 15 * time.Second
	pruneEvery     = time.Minute
	claimsEvery    = time.Minute
	movesEvery     = 5 * time.Second
	lostCallsEvery = 5 * time.Second
	// sweepEvery is how often the old rows of tenants that are not loaded are deleted.
	sweepEvery = time.Hour
	// keepTokens is how long an expired token stays in the list, to explain why a minion was turned away.
	keepTokens = 7 * 24 * time.Hour
	// maxHostAudit is max_audit_records for the host's operators.
	maxHostAudit = 100_000
)

// A periodicTask is work that recurs, and never overlaps itself.
type periodicTask struct {
	last time.Time // belongs to runPeriodicTasks
	busy atomic.Bool
}

// startIfDue runs work on a goroutine of its own.
func (p *periodicTask) startIfDue(tasks *sync.WaitGroup, every time.Duration, work func()) {
	if time.Since(p.last) < every || !p.busy.CompareAndSwap(false, true) {
		return
	}
	p.last = time.Now()
	tasks.Go(func() {
		defer p.busy.Store(false)
		work()
	})
}

// periodicTasks are one tenant's.
type periodicTasks struct {
	beat, liveness, claims, trust, moves, measure, prune, findLost periodicTask

	// These belong to reviewTrust.
	reviewed time.Time
	policy   *policy.Policy
}

// runPeriodicTasks starts each task when it is due. One goroutine serves all tenants, and those not loaded have no tasks.
func (reg *Registry) runPeriodicTasks() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var prune, trim, maintain, lostCalls periodicTask
	sweep := periodicTask{last: time.Now().Add(pruneEvery - sweepEvery)}
	for {
		select {
		case <-reg.Context.Done():
			return
		case <-ticker.C:
		}
		prune.startIfDue(reg.Tasks, pruneEvery, func() {
			_ = reg.Store.PruneChanges(reg.Context, time.Now()) // the feed reports a database that is away
			_ = reg.Store.DropPartitions(reg.Context)
			_ = reg.Store.Tenant(store.Host).PruneAudit(reg.Context, maxHostAudit)
		})
		trim.startIfDue(reg.Tasks, time.Second, reg.TrimCaches)
		maintain.startIfDue(reg.Tasks, time.Second, reg.maintainStore)
		lostCalls.startIfDue(reg.Tasks, lostCallsEvery, func() {
			_ = jobs.FindLostCalls(reg.Context, reg.Store) // the feed reports a database that is away
		})
		sweep.startIfDue(reg.Tasks, sweepEvery, reg.Sweep)
		inUse := 0
		for _, t := range reg.Routing().tenants {
			if a := t.active.Load(); a != nil {
				a.startPeriodicTasks()
				if t.Activity.InUse() {
					inUse++
				}
			}
		}
		reg.Gates.SetTenantsInUse(inUse)
	}
}

// maintainStore expires old rows without delay while the disk is full, since nothing else will free it.
func (reg *Registry) maintainStore() {
	health := reg.Store.Health(reg.Context)
	if errors.Is(health, store.ErrFull) {
		reg.throttle.Warn("disk", "no new job is taken", zap.Error(health))
		_ = reg.Store.PruneChanges(reg.Context, time.Now()) // a failure has the same cause
		for _, t := range reg.Tenants() {
			_ = t.pruneRows(reg.Context)
		}
	}
	if err := reg.Store.Maintain(reg.Context); err != nil && health == nil && reg.Context.Err() == nil {
		reg.throttle.Warn("store", "cannot give unused space back to the disk", zap.Error(err))
	}
}

// Sweep deletes the old rows of tenants that are not loaded, and so have no tasks. Their users can add to the audit log
// without loading them. A suspended one keeps all that it has.
func (reg *Registry) Sweep() {
	for _, t := range reg.Tenants() {
		if t.active.Load() != nil {
			continue
		}
		if err := t.pruneRows(reg.Context); err != nil && reg.Store.Fresh() == nil { // the feed reports a database that is away
			t.warnOfUpkeep(err)
		}
	}
}

func (t *Tenant) pruneRows(ctx context.Context) (err error) {
	c, now := t.Config(), time.Now()
	if keep := time.Duration(*c.KeepJobs); keep > 0 {
		err = t.rows.PruneJobs(ctx, now.Add(-keep))
	}
	return errors.Join(err, t.rows.PruneAudit(ctx, c.MaxAuditRecords), t.rows.PruneTokens(ctx, now.Add(-keepTokens)), t.Pushes.ExpireIfDue(ctx, now))
}

func (t *Tenant) warnOfUpkeep(err error) {
	t.Log.Warn("chore", "upkeep failed, and will be tried again", err)
}

func (a *Active) startPeriodicTasks() {
	h, tasks, sessions := a.Handle(), &a.periodic, a.fleet.Sessions
	start := func(task *periodicTask, every time.Duration, work func(context.Context) error) {
		task.startIfDue(a.tenant.registry.Tasks, every, func() {
			if err := work(a.ctx); err != nil && a.ctx.Err() == nil {
				a.tenant.warnOfUpkeep(err)
			}
		})
	}
	prune := pruneEvery
	if keep := time.Duration(*h.Config.KeepJobs); keep > 0 {
		prune = min(prune, keep/2)
	}
	start(&tasks.prune, prune, func(ctx context.Context) error { return errors.Join(a.tenant.pruneRows(ctx), h.Quota.Measure(ctx)) })
	start(&tasks.findLost, pruneEvery, func(ctx context.Context) error { return a.jobs.FindLost(ctx, time.Duration(h.Config.GatherTimeout)) })
	start(&tasks.moves, movesEvery, h.Fleet.StoreMoves)
	start(&tasks.claims, claimsEvery, h.Fleet.FillClaims)
	start(&tasks.liveness, time.Second, h.Fleet.CheckLiveness)
	if sessions.Empty() {
		return
	}
	start(&tasks.beat, time.Duration(h.Setup.host.Heartbeat)/4, a.beat)
	if len(h.Config.TrustedGrains) > 0 || sessions.AnyChanged() {
		start(&tasks.trust, 0, a.reviewTrust)
	}
	if a.tenant.Activity.Busy() {
		start(&tasks.measure, time.Second, h.Quota.Measure)
	}
}

// beat runs four times in a heartbeat, so no stream stays silent for longer than one.
func (a *Active) beat(context.Context) error {
	since := time.Now().Add(-time.Duration(a.tenant.Setup().host.Heartbeat) * 3 / 4)
	a.fleet.Sessions.EachStream(func(st fleet.Stream) { st.BeatIfIdle(since) })
	return nil
}

func (a *Active) reviewTrust(ctx context.Context) error {
	h, tasks, ids := a.Handle(), &a.periodic, a.fleet.Sessions.TakeChanged()
	if len(h.Config.TrustedGrains) > 0 {
		h = h.Pinned()
		if h.pinned != tasks.policy || time.Since(tasks.reviewed) > a.fleet.Sessions.Pace(reviewEvery) {
			ids, tasks.policy, tasks.reviewed = a.fleet.Sessions.IDs(), h.pinned, time.Now()
		}
	}
	return h.Publisher.RefreshPillars(ctx, ids)
}
