package store

import (
	"context"
	"time"
)

// A UsageRow is what one tenant took of the host in one period.
type UsageRow struct {
	Tenant string
	Start  time.Time
	// These are the most that any sample found.
	Minions, Connected, Jobs, StoredBytes int64
	// These are sums over all nodes.
	Requests, Renders int64
	RenderTime        time.Duration
}

const usageColumns = `name, start, minions, connected, jobs, stored_bytes, requests, renders, render_time`

// addUsage takes the larger of each level, so that a period has one value however many nodes sample it.
const addUsage = `INSERT INTO usage (tenant, seconds, ` + usageColumns + `) VALUES ('', $1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
	ON CONFLICT (tenant, seconds, start, name) DO UPDATE SET
	minions = CASE WHEN excluded.minions > usage.minions THEN excluded.minions ELSE usage.minions END,
	connected = CASE WHEN excluded.connected > usage.connected THEN excluded.connected ELSE usage.connected END,
	jobs = CASE WHEN excluded.jobs > usage.jobs THEN excluded.jobs ELSE usage.jobs END,
	stored_bytes = CASE WHEN excluded.stored_bytes > usage.stored_bytes THEN excluded.stored_bytes ELSE usage.stored_bytes END,
	requests = usage.requests + excluded.requests, renders = usage.renders + excluded.renders,
	render_time = usage.render_time + excluded.render_time`

// AddUsage adds samples to the periods, of some length, that they were taken in. It deletes those that began before oldest.
func (tx *Tx) AddUsage(period time.Duration, samples []UsageRow, oldest time.Time) error {
	var b batch
	seconds := int64(period.Seconds())
	for _, s := range samples {
		b.add(addUsage, seconds, s.Tenant, micros(s.Start.Truncate(period)), s.Minions, s.Connected, s.Jobs, s.StoredBytes,
			s.Requests, s.Renders, int64(s.RenderTime))
	}
	b.add(`DELETE FROM usage WHERE tenant = '' AND seconds = $1 AND start < $2`, seconds, micros(oldest))
	return tx.runAll(b)
}

// Usage returns up to limit periods of some length that began in [since, until), of one tenant or, if that is empty, of
// all. They are sorted by time, and then by tenant.
func (s *Store) Usage(ctx context.Context, tenant string, period time.Duration, since, until time.Time, limit int) ([]UsageRow, error) {
	fields := func(u *UsageRow) []any {
		return []any{&u.Tenant, timeIn{&u.Start}, &u.Minions, &u.Connected, &u.Jobs, &u.StoredBytes, &u.Requests, &u.Renders, &u.RenderTime}
	}
	return all(ctx, s.pool, fields, `SELECT `+usageColumns+` FROM usage
		WHERE tenant = '' AND seconds = $1 AND start >= $2 AND start < $3 AND $4 IN ('', name) ORDER BY start, name LIMIT $5`,
		int64(period.Seconds()), micros(since), micros(until), tenant, limit)
}
