package store

import "context"

// StoredFor returns how many of the tenant's stored bytes one minion caused: its mine data and, since its key was
// accepted, its returns and the jobs that it started. The query reads every job of the tenant from that time on.
func (v View) StoredFor(ctx context.Context, minion string) (int64, error) {
	const accepted = `(SELECT changed FROM minions WHERE tenant = $1 AND id = $2)`
	bytes, err := one(ctx, v.sql, column[int64], `SELECT CAST(
		(SELECT COALESCE(SUM(length(entry) + $3), 0) FROM mine WHERE tenant = $1 AND minion = $2) +
		(SELECT COALESCE(SUM(COALESCE(length(r.result), 0) +
				CASE WHEN j.peer = $2 OR j.hold_until = 0 AND r.minion = $2 THEN length(j.load) ELSE 0 END), 0)
			FROM jobs j LEFT JOIN `+v.sql.returnsOf(layout{})+` r ON r.tenant = j.tenant AND r.serial = j.serial AND r.minion = $2
			WHERE j.tenant = $1 AND j.serial >= `+accepted+`)
		AS BIGINT)`, v.tenant, minion, int64(MineOverhead))
	if err != nil {
		return 0, err
	}
	jobs, err := v.partitionedJobs(ctx, `serial >= `+accepted, minion)
	for i := 0; i < len(jobs) && err == nil; i++ {
		var more int64
		more, err = optional(one(ctx, v.sql, column[int64],
			`SELECT length(result) FROM `+jobs[i].table()+` WHERE tenant = $1 AND serial = $2 AND minion = $3`, v.tenant, jobs[i].serial, minion))
		bytes += more
	}
	return bytes, err
}
