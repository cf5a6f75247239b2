package store

import (
	"context"
	"errors"
	"time"
)

// notRunning follows a column that holds a job's serial, in a query whose first argument is the tenant.
const notRunning = ` NOT IN (SELECT serial FROM batches WHERE lease_until IS NOT NULL AND tenant = $1
	UNION ALL SELECT serial FROM calls WHERE tenant = $1)`

// expired picks the rows of the jobs up to the serial $2. A batch or a call stays until it has ended.
const expired = ` WHERE tenant = $1 AND serial <= $2 AND serial` + notRunning

// PruneJobs deletes the jobs from before a time, a little per transaction.
func (t *Tenant) PruneJobs(ctx context.Context, before time.Time) error {
	for {
		old, err := all(ctx, t.sql, column[int64], `SELECT serial FROM jobs`+expired+` ORDER BY serial LIMIT $3`, t.tenant, micros(before)-1, pageSize)
		if err != nil || len(old) == 0 {
			return err
		}
		last := old[len(old)-1]
		if err := t.abandonPartitions(ctx, last); err != nil {
			return err
		}
		if err := t.expire(ctx, func(tx *Tx) error { return tx.pruneUpTo(last) }); err != nil {
			return err
		}
	}
}

// pruneUpTo deletes some targets or returns of the jobs up to a serial and, once they have none, the jobs. Targets and jobs
// never go in one transaction, since [Tenant.Move] locks them in the other order.
func (tx *Tx) pruneUpTo(serial int64) error {
	pages, err := tx.exec(`DELETE FROM target_pages WHERE (tenant, list, last_minion) IN (
			SELECT tenant, list, last_minion FROM target_pages WHERE tenant = $1 AND list IN (SELECT list FROM job_index`+expired+`) LIMIT $3
		)`, tx.tenant, serial, pageSize)
	if err != nil || pages > 0 {
		return err
	}
	shared := tx.sql.returnsOf(layout{})
	returns, err := tx.deleteCounted(`DELETE FROM `+shared+` WHERE (tenant, serial, minion) IN (
			SELECT tenant, serial, minion FROM `+shared+expired+` LIMIT $3
		) RETURNING COALESCE(length(result), 0)`, tx.tenant, serial, 4*pageSize)
	if err != nil || returns == 4*pageSize {
		return err
	}
	if left, err := tx.expiredPartitions(tx.ctx, serial); err != nil || len(left) > 0 {
		return err
	}
	return tx.pruneHeaders(serial)
}

func (tx *Tx) pruneHeaders(serial int64) error {
	if err := errors.Join(tx.pruneSteps(serial), tx.pruneBatches(serial)); err != nil {
		return err
	}
	var b batch
	b.add(`DELETE FROM listed_targets`+expired, tx.tenant, serial)
	b.add(`DELETE FROM job_index`+expired, tx.tenant, serial)
	if err := tx.runAll(b); err != nil {
		return err
	}
	_, err := tx.deleteCounted(`DELETE FROM jobs`+expired+` RETURNING length(load)`, tx.tenant, serial)
	return err
}
