package store

import (
	"context"
	"iter"
	"time"
)

// A Highstate is the last one that a minion has reported.
type Highstate struct {
	Minion, Verdict         string
	At                      time.Time
	Serial                  int64 // of its job, which may have expired; 0 if it had none
	DryRun                  bool
	States, Changed, Failed int
	Failures                []byte // packed
}

func (v View) readHighstates(ctx context.Context, where string, args ...any) ([]Highstate, error) {
	rows, err := all(ctx, v.sql, func(h *Highstate) []any {
		return []any{&h.Minion, &h.Verdict, timeIn{&h.At}, &h.Serial, &h.DryRun, &h.States, &h.Changed, &h.Failed, &h.Failures}
	}, `SELECT minion, verdict, at, serial, dry_run, states, changed, failed, failures FROM highstates `+where, args...)
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i].Failures, err = v.openRedacted(ctx, inFailures, rows[i].Failures)
	}
	return rows, err
}

// HighstatesOf returns the last highstates of the given minions. It leaves out those that have reported none.
func (v View) HighstatesOf(ctx context.Context, minions []string) (map[string]Highstate, error) {
	found := make(map[string]Highstate, len(minions))
	for these, args := range v.sql.among(ofTenant, minions, v.tenant) {
		rows, err := v.readHighstates(ctx, `WHERE `+these, args...)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			found[row.Minion] = row
		}
	}
	return found, nil
}

// HighstateFailures yields the Minion and the Failures of each highstate that has a verdict, by minion.
func (v View) HighstateFailures(ctx context.Context, verdict string) iter.Seq2[Highstate, error] {
	return paged(func(after Highstate) ([]Highstate, error) {
		rows, err := all(ctx, v.sql, func(h *Highstate) []any { return []any{&h.Minion, &h.Failures} },
			`SELECT minion, failures FROM highstates`+v.sql.indexedBy("highstates_by_verdict")+`
			WHERE tenant = $1 AND verdict = $2 AND minion > $3 ORDER BY minion LIMIT $4`, v.tenant, verdict, after.Minion, pageSize)
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i].Failures, err = v.openRedacted(ctx, inFailures, rows[i].Failures)
		}
		return rows, err
	})
}

// MinionsWithVerdict returns the minions whose last highstate has a verdict, sorted.
func (v View) MinionsWithVerdict(ctx context.Context, verdict string) ([]string, error) {
	return all(ctx, v.sql, column[string], `SELECT minion FROM highstates WHERE tenant = $1 AND verdict = $2 ORDER BY minion`, v.tenant, verdict)
}

// CountHighstates counts the accepted minions by the verdict of their last highstate.
func (v View) CountHighstates(ctx context.Context) (map[string]int, error) {
	type count struct {
		verdict string
		minions int
	}
	// A key that was rejected after it had been accepted keeps its highstate.
	rows, err := all(ctx, v.sql, func(c *count) []any { return []any{&c.verdict, &c.minions} }, `
		SELECT verdict, COUNT(*) FROM highstates WHERE tenant = $1 GROUP BY verdict
		UNION ALL SELECT verdict, -COUNT(*) FROM minions m CROSS JOIN highstates h
		WHERE m.tenant = $1 AND m.state <> 'accepted' AND h.tenant = $1 AND h.minion = m.id GROUP BY verdict`, v.tenant)
	counts := map[string]int{}
	for _, row := range rows {
		counts[row.verdict] += row.minions
	}
	return counts, err
}

// PutHighstate replaces a minion's last highstate.
func (tx *Tx) PutHighstate(h Highstate) error {
	if err := tx.deleteHighstate(h.Minion); err != nil {
		return err
	}
	failures, err := tx.sealRedacted(inFailures, h.Failures)
	if err != nil {
		return err
	}
	tx.grown += int64(len(failures))
	return tx.run(`INSERT INTO highstates VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		tx.tenant, h.Minion, h.Verdict, micros(h.At), h.Serial, h.DryRun, h.States, h.Changed, h.Failed, blob(failures))
}

func (tx *Tx) deleteHighstate(minion string) error {
	_, err := tx.deleteCounted(`DELETE FROM highstates WHERE tenant = $1 AND minion = $2 RETURNING length(failures)`, tx.tenant, minion)
	return err
}
