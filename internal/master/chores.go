package master

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/policy"
	"strait/internal/store"
)

const (
	tick = 250 * time.Millisecond
	// Certificates and signed grains lapse, and CRLs change, without a word; so all trust is looked at this often.
	reviewEvery = 15 * time.Second
	pruneEvery  = time.Minute
	movesEvery  = 5 * time.Second
	// keepTokens is how long an expired token stays in the list, to explain why a minion was turned away.
	keepTokens = 7 * 24 * time.Hour
	// maxHostAudit is max_audit_records for the host's operators.
	maxHostAudit = 100_000
)

// A chore is work that recurs, and never overlaps itself.
type chore struct {
	last time.Time // belongs to keepHouse
	busy atomic.Bool
}

// chores are a tenant's.
type chores struct {
	beat, trust, moves, measure, prune, findLost chore

	// These belong to the trust chore.
	reviewed time.Time
	policy   *policy.Policy
}

// keepHouse starts each chore when it is due. One goroutine serves all tenants, and those not in use have no chores.
func (s *Server) keepHouse() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var changes, trim, maintain chore
	sweep := chore{last: time.Now().Add(pruneEvery - sweepEvery)}
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		if changes.due(pruneEvery) {
			s.tasks.Go(func() {
				defer changes.busy.Store(false)
				_ = s.store.PruneChanges(s.ctx, time.Now()) // the feed reports a database that is away
				_ = s.store.Tenant(store.Host).PruneAudit(s.ctx, maxHostAudit)
			})
		}
		if trim.due(time.Second) {
			s.tasks.Go(func() {
				defer trim.busy.Store(false)
				s.trimCaches()
			})
		}
		if maintain.due(time.Second) {
			s.tasks.Go(func() {
				defer maintain.busy.Store(false)
				s.maintainStore()
			})
		}
		if sweep.due(sweepEvery) {
			s.tasks.Go(func() {
				defer sweep.busy.Store(false)
				s.sweep(s.ctx)
			})
		}
		inUse := 0
		for _, t := range s.routing.Load().tenants {
			if l := t.awake.Load(); l != nil {
				l.doChores()
				if t.inUse() {
					inUse++
				}
			}
		}
		s.shareCores(inUse)
	}
}

// maintainStore expires old rows without delay while the disk is full, since nothing else will free it.
func (s *Server) maintainStore() {
	health := s.store.Health(s.ctx)
	if errors.Is(health, store.ErrFull) {
		s.throttle.Warn("disk", "no new job is taken", zap.Error(health))
		_ = s.store.PruneChanges(s.ctx, time.Now()) // a failure has the same cause
		for _, t := range s.Tenants() {
			_ = t.pruneRows(s.ctx)
		}
	}
	if err := s.store.Maintain(s.ctx); err != nil && health == nil && s.ctx.Err() == nil {
		s.throttle.Warn("store", "cannot give unused space back to the disk", zap.Error(err))
	}
}

func (c *chore) due(every time.Duration) bool {
	if time.Since(c.last) < every || !c.busy.CompareAndSwap(false, true) {
		return false
	}
	c.last = time.Now()
	return true
}

func (t *live) doChores() {
	start := func(c *chore, every time.Duration, work func(context.Context) error) {
		if c.due(every) {
			t.server.tasks.Go(func() {
				defer c.busy.Store(false)
				if err := work(t.ctx); err != nil && t.ctx.Err() == nil {
					t.warn("chore", "upkeep failed, and will be tried again", err)
				}
			})
		}
	}
	c, prune := t.Config(), pruneEvery
	if keep := time.Duration(*c.KeepJobs); keep > 0 {
		prune = min(prune, keep/2)
	}
	start(&t.chores.prune, prune, t.prune)
	start(&t.chores.findLost, pruneEvery, func(ctx context.Context) error {
		return t.jobs.FindLost(ctx, time.Duration(c.GatherTimeout))
	})
	start(&t.chores.moves, movesEvery, t.storeMoves)
	if !t.seats.empty() {
		start(&t.chores.beat, time.Duration(t.server.Config().Heartbeat)/4, t.beat)
		if len(c.TrustedGrains) > 0 || t.seats.anyChanged() {
			start(&t.chores.trust, 0, t.reviewTrust)
		}
		if t.idleFor() < quietAfter {
			start(&t.chores.measure, time.Second, t.measure)
		}
	}
}

// beat runs four times in a heartbeat, so no stream stays silent for longer than one.
func (t *live) beat(context.Context) error {
	since := time.Now().Add(-time.Duration(t.server.Config().Heartbeat) * 3 / 4)
	for _, st := range t.seats.allStreams() {
		st.beatIfIdle(since)
	}
	return nil
}

func (t *live) reviewTrust(ctx context.Context) error {
	ids := t.seats.takeChanged()
	if len(t.Config().TrustedGrains) > 0 {
		if p, _ := t.Policy(); p != t.chores.policy || time.Since(t.chores.reviewed) > reviewEvery {
			ids, t.chores.policy, t.chores.reviewed = t.seats.ids(), p, time.Now()
		}
	}
	return t.refreshPillars(ctx, ids)
}

func (t *live) measure(ctx context.Context) error {
	bytes, err := t.rows.StoredBytes(ctx)
	if err == nil {
		t.stored.Store(bytes)
	}
	return err
}

func (t *live) prune(ctx context.Context) error { return errors.Join(t.pruneRows(ctx), t.measure(ctx)) }

func (t *Tenant) pruneRows(ctx context.Context) (err error) {
	c, now := t.Config(), time.Now()
	if keep := time.Duration(*c.KeepJobs); keep > 0 {
		err = t.rows.PruneJobs(ctx, now.Add(-keep))
	}
	return errors.Join(err, t.rows.PruneAudit(ctx, c.MaxAuditRecords), t.rows.PruneTokens(ctx, now.Add(-keepTokens)))
}
