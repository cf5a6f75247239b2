package ops

import (
	"context"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/jobs"
	"strait/internal/ratelimit"
	"strait/internal/refusal"
	"strait/internal/store"
)

// maxAuditLimit bounds the records in one answer.
const maxAuditLimit = 1_000_000

// Audit returns records from the tenant's audit log, or the host's, newest first.
func (c *Caller) Audit(ctx context.Context, filter client.AuditFilter) ([]client.AuditRecord, error) {
	op, err := c.beginEither(ctx, holds(acl.Audit, ""))
	if err != nil {
		return nil, err
	}
	if filter.Limit < 1 || filter.Limit > maxAuditLimit {
		return nil, refusal.Invalidf("limit is a number from 1 to %d", maxAuditLimit)
	}
	rows, err := op.rows().Audit(ctx, store.AuditFilter(filter))
	records := make([]client.AuditRecord, len(rows))
	for i, row := range rows {
		records[i] = client.AuditRecord(row)
		if err := op.redactRecord(&records[i]); err != nil {
			return nil, err
		}
	}
	return records, err
}

// AuditWithJobs is Audit for a tenant, with the job that each record is about. A job is nil unless it is still stored and
// the caller may see it. The log itself has no job's arguments, since they may be secrets.
func (c *Caller) AuditWithJobs(ctx context.Context, filter client.AuditFilter) ([]client.AuditRecord, []*StoredJob, error) {
	records, err := c.Audit(ctx, filter)
	if err != nil {
		return nil, nil, err
	}
	history, err := c.Jobs().Visible(ctx)
	if err != nil {
		return nil, nil, err
	}
	found := make([]*StoredJob, len(records))
	for i, record := range records {
		if _, err := jobs.Serial(record.Subject); err != nil || !strings.HasPrefix(record.Action, "job.") {
			continue
		}
		row, err := history.row(record.Subject)
		if err == nil {
			found[i], err = history.narrow(row, false)
		}
		if ignoreNotFound(err) != nil {
			return nil, nil, err
		}
	}
	return records, found, nil
}

// auditLimit is the rate at which minions' refusals are audited too. Without it, any user could fill the disk.
func auditLimit(tenant string) ratelimit.Limit {
	return ratelimit.Limit{Key: "refusals in " + tenant, Burst: 200, Interval: time.Second / 20}
}

func (s *Service) auditRefusal(ctx context.Context, tenant string, record store.Record) {
	if s.limiter.Take(auditLimit(tenant)) != nil {
		return
	}
	record.Refusal = true
	if err := s.registry.Store.Tenant(tenant).Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
		s.throttle.Warn("audit", "a refusal was not recorded", zap.Error(err))
	}
}
