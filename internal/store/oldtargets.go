package store

import (
	"cmp"

	"strait/internal/value"
)

// oldTargets is the table in which a backup of format 16 or earlier has a row for each target, with its return.
var oldTargets = table{name: "targets", owner: "tenant", columns: []string{"tenant", "serial", "minion", "state", "failed", "result", "listed"}}

// addOldTarget restores a row of oldTargets. Those come in any order, so each becomes a page of its own.
func (b *batch) addOldTarget(tx *Tx, r row) error {
	serial, _ := r.get("serial").(int64)
	minion, state := value.Str(r.get("minion")), JobState(value.Str(r.get("state")))
	if state == Waiting {
		state = Cancelled // see endRestoredBatch
	}
	b.addPage(tx.tenant, serial, page{[]string{minion}, []byte{cmp.Or(letters[state], letters[Sent])}})
	if value.Truth(r.get("listed")) {
		b.add(insertListed, tx.tenant, serial, minion)
	}
	if state != Returned {
		return nil
	}
	result, _ := r.get("result").([]byte)
	sealed, err := tx.seal(inReturns, result)
	b.add(`INSERT INTO returns VALUES ($1, $2, $3, $4, $5)`, tx.tenant, serial, minion, value.Truth(r.get("failed")), sealed)
	return err
}

// indexOldJobs is for the jobs of a backup that has no job_index, or one without lists.
func (b *batch) indexOldJobs(tenant string) {
	const returnsOfJob = `(SELECT COUNT(*) FROM returns r WHERE r.tenant = j.tenant AND r.serial = j.serial`
	b.add(`INSERT INTO job_index (tenant, serial, fun, actor, named, listed, minions, returned, failed)
		SELECT tenant, serial, fun, '', 0, 0, (SELECT COUNT(*) FROM target_pages p WHERE p.tenant = j.tenant AND p.list = j.serial),
			`+returnsOfJob+`), `+returnsOfJob+` AND r.failed = 1)
		FROM jobs j WHERE tenant = $1 AND NOT EXISTS (SELECT 1 FROM job_index WHERE tenant = $1)`, tenant)
	b.add(`UPDATE job_index SET list = serial WHERE tenant = $1 AND list = 0`, tenant)
}
