package store

import "context"

// StoredFor returns how many of the tenant's stored bytes one minion caused: its mine data and, since its key was
// accepted, its returns and the jobs that it started. The query reads every job of the tenant from that time on.
func (v View) StoredFor(ctx context.Context, minion string) (int64, error) {
	return one(ctx, v.sql, column[int64], `SELECT CAST(
		(SELECT COALESCE(SUM(length(entry) + $3), 0) FROM mine WHERE tenant = $1 AND minion = $2) +
		(SELECT COALESCE(SUM(COALESCE(length(t.result), 0) +
				CASE WHEN j.peer = $2 OR j.hold_until = 0 AND t.minion = $2 THEN length(j.load) ELSE 0 END), 0)
			FROM jobs j LEFT JOIN targets t ON t.tenant = j.tenant AND t.serial = j.serial AND t.minion = $2
			WHERE j.tenant = $1 AND j.serial >= (SELECT changed FROM minions WHERE tenant = $1 AND id = $2))
		AS BIGINT)`, v.tenant, minion, int64(MineOverhead))
}
