package store

import (
	"context"
	"strings"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// maxFailureText bounds the text of a failure, which may quote an event.
const maxFailureText = 2048

// An Automation is the record of one reactor file, schedule or returner.
type Automation struct {
	Name string
	// Due is when a schedule is next to run, or zero for never. Timing is the text of the settings that gave that time.
	Timing string
	Due    time.Time
	// Running has the jids of a schedule's jobs that may not have ended.
	Running []string

	Runs   int64
	Ran    time.Time
	Serial int64 // of the last job that it started, or 0

	Failures int64
	Failed   time.Time
	Failure  string
}

// Automations returns the tenant's records, by name.
func (v View) Automations(ctx context.Context) (map[string]Automation, error) {
	type row struct {
		Automation
		running string
		failure []byte
	}
	rows, err := all(ctx, v.sql, func(r *row) []any {
		return []any{&r.Name, &r.Timing, timeIn{&r.Due}, &r.running, &r.Runs, timeIn{&r.Ran}, &r.Serial, &r.Failures, timeIn{&r.Failed}, &r.failure}
	}, `SELECT name, timing, due, running, runs, ran, serial, failures, failed, failure FROM automations WHERE tenant = $1`, v.tenant)
	records := map[string]Automation{}
	for _, r := range rows {
		failure, err := v.openMap(ctx, inAutomations, r.failure)
		if err != nil {
			return nil, err
		}
		r.Failure, r.Running = failure.Text("text"), strings.Fields(r.running)
		records[r.Name] = r.Automation
	}
	return records, err
}

// RecordRun counts a run, with the serial of its job or 0.
func (tx *Tx) RecordRun(name string, serial int64) error {
	return tx.run(`INSERT INTO automations (tenant, name, runs, ran, serial) VALUES ($1, $2, 1, $3, $4)
		ON CONFLICT (tenant, name) DO UPDATE SET runs = automations.runs + 1, ran = excluded.ran, serial = excluded.serial`,
		tx.tenant, name, micros(time.Now()), serial)
}

// RecordFailure counts a failure, and keeps its text until the next.
func (tx *Tx) RecordFailure(name, failure string) error {
	failure = text(failure[:min(len(failure), maxFailureText)])
	sealed, err := tx.sealRedacted(inAutomations, wire.Marshal(value.MapOf("text", failure)))
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO automations (tenant, name, failures, failed, failure) VALUES ($1, $2, 1, $3, $4)
		ON CONFLICT (tenant, name) DO UPDATE SET failures = automations.failures + 1, failed = excluded.failed, failure = excluded.failure`,
		tx.tenant, name, micros(time.Now()), sealed)
}

// MoveSchedule stores a schedule's Timing, Due and Running. It fails with ErrCursorMoved unless the first two were as in
// from, which is the zero value for a new schedule.
func (tx *Tx) MoveSchedule(from, to Automation) error {
	return expectRow(tx.exec(`INSERT INTO automations (tenant, name, timing, due, running) VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (tenant, name) DO UPDATE SET timing = excluded.timing, due = excluded.due, running = excluded.running
		WHERE automations.timing = $6 AND automations.due = $7`,
		tx.tenant, to.Name, to.Timing, micros(to.Due), strings.Join(to.Running, " "), from.Timing, micros(from.Due)))
}

// DeleteAutomation deletes a record.
func (tx *Tx) DeleteAutomation(name string) error {
	return tx.run(`DELETE FROM automations WHERE tenant = $1 AND name = $2`, tx.tenant, name)
}

// NewestJob returns the serial of the tenant's newest job. In a transaction that has added one, it is that.
func (v View) NewestJob(ctx context.Context) (int64, error) {
	return one(ctx, v.sql, column[int64], `SELECT serial FROM jobs WHERE tenant = $1 ORDER BY serial DESC LIMIT 1`, v.tenant)
}
