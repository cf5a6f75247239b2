package store

import (
	"context"
	"time"
)

// Unaccepted keys, false claims and failures each have a partial index, so that finding them does not read the whole fleet.

// UnacceptedKeys returns the pending, rejected and denied keys, by id.
func (v View) UnacceptedKeys(ctx context.Context) ([]Minion, error) {
	return all(ctx, v.sql, func(m *Minion) []any { return []any{&m.ID, &m.State, &m.PublicKey, timeIn{&m.Changed}} }, `
		SELECT id, state, public_key, changed FROM minions WHERE tenant = $1 AND state <> 'accepted'
		UNION ALL SELECT minion, 'denied', public_key, changed FROM denied_keys WHERE tenant = $1
		ORDER BY 1`, v.tenant)
}

// CountPending counts the keys that wait to be accepted.
func (v View) CountPending(ctx context.Context) (int, error) {
	return one(ctx, v.sql, column[int], `SELECT COUNT(*) FROM minions WHERE tenant = $1 AND state = 'pending'`, v.tenant)
}

// FalseClaimants returns the minions whose last grains had a false claim.
func (v View) FalseClaimants(ctx context.Context) ([]string, error) {
	return all(ctx, v.sql, column[string], `SELECT minion FROM grains WHERE tenant = $1 AND false_claims <> ''`, v.tenant)
}

// A TargetCount is how many of a job's minions are in one state.
type TargetCount struct {
	Target // without a minion
	Count  int
}

// CountTargets counts the minions of a job. It does so in one pass, since SQLite would sort them all for a GROUP BY.
func (v View) CountTargets(ctx context.Context, serial int64) ([]TargetCount, error) {
	counts := []TargetCount{
		{Target: Target{State: Offline}}, {Target: Target{State: Sent}}, {Target: Target{State: Lost}},
		{Target: Target{State: Returned}}, {Target: Target{State: Returned, Failed: true}},
	}
	_, err := one(ctx, v.sql, func(*struct{}) []any {
		return []any{&counts[0].Count, &counts[1].Count, &counts[2].Count, &counts[3].Count, &counts[4].Count}
	}, `SELECT COUNT(*) FILTER (WHERE state = 'offline'), COUNT(*) FILTER (WHERE state = 'sent'), COUNT(*) FILTER (WHERE state = 'lost'),
			COUNT(*) FILTER (WHERE state = 'returned' AND failed = 0), COUNT(*) FILTER (WHERE failed = 1)
		FROM targets WHERE tenant = $1 AND serial = $2`, v.tenant, serial)
	return counts, err
}

// A Period counts the jobs that started in a span of time.
type Period struct {
	Start    time.Time `json:"start"`
	Jobs     int       `json:"jobs"`
	Failing  int       `json:"failing"`  // the jobs that failed on any minion
	Failures int       `json:"failures"` // the returns that failed
}

// Activity returns n periods of one length. It leaves out the jobs of the function except.
func (v View) Activity(ctx context.Context, start time.Time, length time.Duration, n int, except string) ([]Period, error) {
	const jobsInSpan = `(SELECT COUNT(*) FROM targets t WHERE t.tenant = j.tenant AND t.serial = j.serial AND t.failed = 1) AS failures
		FROM jobs j WHERE tenant = $1 AND serial >= $2 AND serial < $3`
	type row struct {
		Period
		index int
	}
	first, end := micros(start), micros(start.Add(time.Duration(n)*length))
	rows, err := all(ctx, v.sql, func(r *row) []any { return []any{&r.index, &r.Jobs, &r.Failing, &r.Failures} }, `
		SELECT slot, COUNT(*), COUNT(NULLIF(failures, 0)), CAST(SUM(failures) AS BIGINT) FROM (
			SELECT (serial - $2) / $4 AS slot, `+jobsInSpan+` AND fun NOT IN ($5, '')
		) AS counted GROUP BY slot`, v.tenant, first, end, length.Microseconds(), except)
	periods := make([]Period, n)
	for _, r := range rows {
		periods[r.index] = r.Period
	}
	for i := range periods {
		periods[i].Start = start.Add(time.Duration(i) * length)
	}
	if err != nil {
		return periods, err
	}

	// A job from an earlier release has its function only in its load, until it is sealed. Loads may be large.
	const loadsPerPage = 16
	type oldJob struct {
		serial   int64
		load     []byte
		failures int
	}
	for job, err := range paged(func(after oldJob) ([]oldJob, error) {
		return all(ctx, v.sql, func(j *oldJob) []any { return []any{&j.serial, &j.load, &j.failures} },
			`SELECT serial, load, `+jobsInSpan+` AND fun = '' ORDER BY serial LIMIT $4`, v.tenant, max(first, after.serial+1), end, loadsPerPage)
	}) {
		if err != nil {
			return periods, err
		}
		if funOfPacked(job.load) != except {
			p := &periods[(job.serial-first)/length.Microseconds()]
			p.Jobs++
			p.Failing += min(job.failures, 1)
			p.Failures += job.failures
		}
	}
	return periods, nil
}
