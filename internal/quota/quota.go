// Package quota bounds what a tenant, and each of its minions, may store.
//
//	err := q.Check(ctx, member, quota.Strict)
//	quota.Count(member, len(load), 0)
package quota

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"strait/internal/config"
	"strait/internal/fleet/roster"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/wire"
)

const (
	// Adding up a minion's rows is costly, so it is done once the minion has sent this part of what it may store, and
	// sooner the first time. That part is how far it can overshoot on each node.
	recountPart, firstCountPart = 16, 1024
	// recountFull is how soon the rows of a minion that is over its limit are added up again.
	recountFull = 5 * time.Second
)

// A Slack is how many times its limit a tenant or a minion may have stored.
type Slack int64

// Returns get more slack than anything else, so that jobs that have started can finish.
const (
	Strict     Slack = 1
	ForReturns Slack = 2
)

// EntryOverhead is what one minion's part of an answer from the store takes, beyond its id and its bytes.
const EntryOverhead = 64

// ErrAnswerTooLarge is what a builder of an answer returns when it has passed the size that it was given.
var ErrAnswerTooLarge = refusal.Invalidf("the answer would be larger than %d MiB, or than max_request_memory allows", wire.DefaultBoxed>>20)

// Config is a tenant's limits on stored data.
type Config struct {
	MaxStoredBytes     config.Size `toml:"max_stored_bytes"`
	MaxStoredPerMinion config.Size `toml:"max_stored_bytes_per_minion"`
}

// SetDefaults fills in what is not set.
func (c *Config) SetDefaults() {
	c.MaxStoredBytes = cmp.Or(c.MaxStoredBytes, 64<<30)
	c.MaxStoredPerMinion = cmp.Or(c.MaxStoredPerMinion, max(c.MaxStoredBytes/8, 256<<20))
}

// A Service checks one tenant's quotas.
type Service struct {
	Config *Config
	Rows   *store.Tenant
	Stored *atomic.Int64 // the tenant's bytes, at the last Measure
}

// Measure reads how much the tenant has stored.
func (s *Service) Measure(ctx context.Context) error {
	bytes, err := s.Rows.StoredBytes(ctx)
	if err == nil {
		s.Stored.Store(bytes)
	}
	return err
}

// Check is CheckTenant and CheckMinion.
func (s *Service) Check(ctx context.Context, m *roster.Member, slack Slack) error {
	if err := s.CheckTenant(slack); err != nil {
		return err
	}
	return s.CheckMinion(ctx, m, slack)
}

// CheckTenant refuses to store more once the tenant has its max_stored_bytes, times slack.
func (s *Service) CheckTenant(slack Slack) error {
	if limit := s.Config.MaxStoredBytes; s.Stored.Load() > int64(limit)*int64(slack) {
		return refusal.New(refusal.OverQuota, "the tenant's jobs, grains and mine hold max_stored_bytes, %v; wait for old jobs to expire, or have the host raise it", limit)
	}
	return nil
}

// CheckMinion refuses to store more for a minion that has its max_stored_bytes_per_minion, times slack. It is for
// reports and actions, of which a minion has one under way at a time.
func (s *Service) CheckMinion(ctx context.Context, m *roster.Member, slack Slack) error {
	stored, limit := &m.Stored, s.Config.MaxStoredPerMinion
	step := int64(limit / recountPart)
	if stored.Counted == 0 {
		step = int64(limit / firstCountPart)
	}
	if stored.Since > step || stored.Bytes > int64(limit) && time.Since(time.UnixMicro(stored.Counted)) > recountFull {
		bytes, err := s.Rows.StoredFor(ctx, m.ID)
		if err != nil {
			return err
		}
		stored.Bytes, stored.Since, stored.Counted = bytes, 0, time.Now().UnixMicro()
	}
	if stored.Bytes > int64(limit)*int64(slack) {
		return refusal.New(refusal.OverQuota, "the minion's returns, jobs and mine hold max_stored_bytes_per_minion, %v", limit)
	}
	return nil
}

// Count notes that a request may add to its minion's rows: twice its size, since a job repeats its return's arguments,
// and an overhead.
func Count(m *roster.Member, size, overhead int) { m.Stored.Since += int64(2*size + overhead) }
