package store

import (
	"cmp"
	"context"
	"iter"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Job is one call on a set of minions.
type Job struct {
	// Serial is the time at which the job was stored, in microseconds, moved on where needed so that it always rises.
	// Being a time, it keeps rising after a restore too.
	Serial int64
	// Load has Salt's fields: fun, arg, tgt, tgt_type, user and so on. It is redacted when it is read; see WholeLoad.
	Load *value.Map
	// Peer is the minion that published the job, if one did.
	Peer string
	// HoldUntil is how long a minion that was offline may still get the job.
	HoldUntil time.Time

	wholeBox, unredacted []byte // nil unless the job holds a token or a signed grain
}

// maxFun bounds the name of a function or a user, where it is stored beside its job.
const maxFun = 256

func funOf(load *value.Map) string { return indexed(load.Text("fun")) }

// nameJob fills in the function of a job that an earlier release stored.
func (b *batch) nameJob(tenant string, serial any, packed []byte) {
	fun := funOfPacked(packed)
	b.add(`UPDATE jobs SET fun = $3 WHERE tenant = $1 AND serial = $2`, tenant, serial, fun)
	b.add(`UPDATE job_index SET fun = $3 WHERE tenant = $1 AND serial = $2`, tenant, serial, fun)
}

func funOfPacked(packed []byte) string {
	load, _ := wire.UnmarshalMap(packed) // a load that cannot be read has no function
	return funOf(load)
}

// A jobRow is a job whose load has not been opened.
type jobRow struct {
	Job
	load []byte
}

const jobColumns = `SELECT serial, load, peer, hold_until FROM jobs `

func jobFields(j *jobRow) []any { return []any{&j.Serial, &j.load, &j.Peer, timeIn{&j.HoldUntil}} }

func (v View) openJob(ctx context.Context, row jobRow) (_ Job, err error) {
	err = v.openLoad(ctx, &row.Job, row.load)
	return row.Job, err
}

// AddJob stores a job whose minions are all Offline, and returns its serial. If checkAt is not zero, the job will be
// among JobsToCheck from then. A job that has a serial keeps it, which must be free and in the past.
func (tx *Tx) AddJob(job Job, minions []string, checkAt time.Time) (int64, error) {
	return tx.AddJobFor(job, &NewTargets{Minions: minions}, checkAt)
}

// AddJobFor is AddJob for a change that [Tenant.UpdateWithTargets] runs.
func (tx *Tx) AddJobFor(job Job, targets *NewTargets, checkAt time.Time) (int64, error) {
	next, err := tx.nextSerial()
	if err != nil {
		return 0, err
	}
	tx.wrote = true
	serial, where := cmp.Or(job.Serial, next), layout{list: next}
	if targets.written != nil {
		where = *targets.written
	} else if where.minions, err = tx.writeTargets(where.list, targets); err != nil {
		return 0, err
	}
	where.serial = serial
	load, err := tx.sealLoad(job)
	if err != nil {
		return 0, err
	}
	var b batch
	b.add(`INSERT INTO jobs (tenant, serial, load, peer, hold_until, check_at, fun)
		VALUES ($1, $2, $3, $4, $5, NULLIF(CAST($6 AS BIGINT), 0), $7)`,
		tx.tenant, serial, load, job.Peer, micros(job.HoldUntil), micros(checkAt), funOf(job.Load))
	b.indexJob(tx.tenant, job, where, targets.Minions)
	if err := tx.runAll(b); err != nil {
		return 0, err
	}
	tx.grown += int64(len(load))
	tx.note(Change{Kind: JobAdded, Serial: serial})
	return serial, nil
}

func (tx *Tx) nextSerial() (int64, error) {
	return one(tx.ctx, tx.sql, column[int64], `
		UPDATE tenants SET last_serial = CASE WHEN last_serial < $2 THEN $2 ELSE last_serial + 1 END
		WHERE name = $1 RETURNING last_serial`, tx.tenant, micros(time.Now()))
}

// LastSerial returns the serial of the tenant's newest job, or 0.
func (v View) LastSerial(ctx context.Context) (int64, error) {
	return optional(one(ctx, v.sql, column[int64], `SELECT last_serial FROM tenants WHERE name = $1`, v.tenant))
}

// Job returns a job, or ErrNotFound.
func (v View) Job(ctx context.Context, serial int64) (Job, error) {
	row, err := one(ctx, v.sql, jobFields, jobColumns+`WHERE tenant = $1 AND serial = $2`, v.tenant, serial)
	if err != nil {
		return Job{}, err
	}
	return v.openJob(ctx, row)
}

// Jobs yields the jobs before a serial, newest first.
func (v View) Jobs(ctx context.Context, before int64) iter.Seq2[Job, error] {
	return v.FindJobs(ctx, JobFilter{Before: before})
}

// HeldJobs returns the jobs since a time that are still held for offline minions, oldest first.
func (v View) HeldJobs(ctx context.Context, since, now time.Time) ([]Job, error) {
	rows, err := all(ctx, v.sql, jobFields, jobColumns+`WHERE tenant = $1 AND serial >= $2 AND hold_until > $3 ORDER BY serial`,
		v.tenant, micros(since), micros(now))
	jobs := make([]Job, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		jobs[i], err = v.openJob(ctx, rows[i])
	}
	return jobs, err
}

// JobsToCheck returns the serials of jobs whose time to be checked has come.
func (v View) JobsToCheck(ctx context.Context, now time.Time) ([]int64, error) {
	return all(ctx, v.sql, column[int64],
		`SELECT serial FROM jobs WHERE check_at < $2 AND tenant = $1 ORDER BY check_at LIMIT $3`,
		v.tenant, micros(now), pageSize)
}

// PostponeCheck moves a job's check that is due to next, or with a zero time to never. It reports whether the check was
// due, so that of nodes that race for it one wins.
func (tx *Tx) PostponeCheck(serial int64, now, next time.Time) (bool, error) {
	rows, err := tx.exec(`UPDATE jobs SET check_at = NULLIF(CAST($4 AS BIGINT), 0)
		WHERE tenant = $1 AND serial = $2 AND check_at < $3`, tx.tenant, serial, micros(now), micros(next))
	return rows > 0, err
}
