package store

import (
	"context"
	"fmt"
)

// On PostgreSQL, the returns of a large job have a partition of their own, which is dropped when the job has expired. So
// each tenant's retention holds, whatever the others' is. The returns of all other jobs are rows of returns itself.
//
// A partition inherits from returns, so backups and whatever else reads that table see its rows too. Unlike a declared
// partition, it comes and goes without a lock that writers of the parent, or of other partitions, would wait for.
const (
	// maxPartitions bounds the locks that a backup takes.
	maxPartitions = 512
	// shortLockWait gives up on a lock that a vacuum or a backup holds.
	shortLockWait = `SET LOCAL lock_timeout = '200ms'`

	listPartitions = `SELECT relname::text FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'returns'::regclass`
)

// table returns the name of the table that has a job's returns.
func (l layout) table() string {
	if l.partitioned {
		return fmt.Sprint("returns_", l.list)
	}
	return "returns"
}

// returnsOf returns what follows FROM to read a job's returns, and no partition of another's.
func (s *statements) returnsOf(job layout) string {
	if s.postgres {
		return "ONLY " + job.table()
	}
	return job.table()
}

// addPartition reports whether it has made one. A job does without, sooner than wait.
func (tx *Tx) addPartition(job layout) (bool, error) {
	job.partitioned = true
	err := tx.run(fmt.Sprintf(`DO $$ BEGIN
		IF (SELECT COUNT(*) FROM (%s) AS partitions) < %d THEN
			%s;
			CREATE TABLE %s (PRIMARY KEY (tenant, serial, minion)) INHERITS (returns);
			SET LOCAL lock_timeout TO DEFAULT;
		END IF;
	EXCEPTION WHEN lock_not_available OR insufficient_privilege THEN NULL;
	END $$`, listPartitions, maxPartitions, shortLockWait, job.table()))
	if err != nil {
		return false, err
	}
	return one(tx.ctx, tx.sql, column[bool], `SELECT to_regclass($1) IS NOT NULL`, job.table())
}

// partitionedJobs returns the layouts of the tenant's jobs that have partitions, and meet a condition on the second argument.
func (v View) partitionedJobs(ctx context.Context, condition string, arg any) ([]layout, error) {
	if !v.sql.postgres {
		return nil, nil
	}
	return all(ctx, v.sql, layoutFields, layoutColumns+`WHERE tenant = $1 AND partitioned = 1 AND `+condition, v.tenant, arg)
}

func (v View) expiredPartitions(ctx context.Context, upTo int64) ([]layout, error) {
	return v.partitionedJobs(ctx, `serial <= $2 AND serial`+notRunning, upTo)
}

// abandonPartitions takes the returns of expired jobs off the stored bytes, and leaves them for DropPartitions.
func (t *Tenant) abandonPartitions(ctx context.Context, upTo int64) error {
	jobs, err := t.expiredPartitions(ctx, upTo)
	for i := 0; i < len(jobs) && err == nil; i++ {
		err = t.abandonPartition(ctx, jobs[i])
	}
	return err
}

func (t *Tenant) abandonPartition(ctx context.Context, job layout) error {
	bytes, err := one(ctx, t.sql, column[int64], `SELECT COALESCE(SUM(length(result)), 0) FROM `+job.table())
	if err != nil {
		return err
	}
	return t.Update(ctx, func(tx *Tx) error {
		// If a return has come since, the next try measures again.
		rows, err := tx.exec(`UPDATE job_index SET partitioned = 0 WHERE tenant = $1 AND serial = $2 AND partitioned = 1 AND returned = $3`,
			tx.tenant, job.serial, job.returned)
		if err != nil || rows == 0 {
			return err
		}
		tx.grown -= bytes
		return tx.newKeyEpoch() // which turns back the returns that are on their way into it
	})
}

// DropPartitions drops those whose jobs have expired, or were removed with their tenant. One that is in use, as by a
// backup, stays until a later call.
func (s *Store) DropPartitions(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	unused, err := all(ctx, s.pool, column[string], listPartitions+`
		AND relname ~ '^returns_\d+$' AND relname NOT IN (SELECT 'returns_' || list FROM job_index WHERE partitioned = 1)`)
	for i := 0; i < len(unused) && err == nil; i++ {
		_, err = s.pool.exec(ctx, fmt.Sprintf(`DO $$ BEGIN %s; DROP TABLE IF EXISTS %s; EXCEPTION WHEN lock_not_available THEN NULL; END $$`,
			shortLockWait, unused[i]))
	}
	return err
}
