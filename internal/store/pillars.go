package store

import (
	"context"
	"time"
)

// Environments are the two that a minion names when it asks for its pillar. Each is empty if it names none.
type Environments struct{ SaltEnv, PillarEnv string }

// Evidence ranks how sure it is that a request names the environments of the minion's configuration, and not those of
// one job.
type Evidence int

// The kinds of evidence, weakest first.
const (
	NoEvidence   Evidence = iota
	AnyRequest            // it may have come from a job
	FirstRequest          // of a process, such as salt-call
	Daemon                // as it started or refreshed its pillar
)

// A PillarRecord is what a minion's pillar requests have shown. The pillar itself is never stored.
type PillarRecord struct {
	Minion   string
	Own      Environments
	Evidence Evidence // for Own
	Process  int64    // the pid grain in the last request, until the evidence is Daemon

	// Last is what the last request named, at LastAsked, unless that is zero. It becomes Own if the daemon then starts.
	Last      Environments
	LastAsked time.Time

	Schedule []byte // packed: the key "schedule" of the last whole pillar in its own environments
}

// PillarRecord returns a minion's record, which is empty if it has not asked for its pillar.
func (v View) PillarRecord(ctx context.Context, minion string) (PillarRecord, error) {
	fields := func(r *PillarRecord) []any {
		return []any{&r.Own.SaltEnv, &r.Own.PillarEnv, &r.Evidence, &r.Process, &r.Last.SaltEnv, &r.Last.PillarEnv, timeIn{&r.LastAsked}, &r.Schedule}
	}
	r, err := optional(one(ctx, v.sql, fields, `SELECT saltenv, pillarenv, evidence, process, last_saltenv, last_pillarenv, last_asked, schedule
		FROM pillars WHERE tenant = $1 AND minion = $2`, v.tenant, minion))
	if err == nil {
		r.Schedule, err = v.open(ctx, inSchedules, r.Schedule)
	}
	r.Minion = minion
	return r, err
}

// EnvironmentsOf returns the configured environments of the given minions. It leaves out those that never asked for a
// pillar.
func (v View) EnvironmentsOf(ctx context.Context, minions []string) (map[string]Environments, error) {
	own := make(map[string]Environments, len(minions))
	fields := func(r *PillarRecord) []any { return []any{&r.Minion, &r.Own.SaltEnv, &r.Own.PillarEnv} }
	for these, args := range v.sql.among(ofTenant, minions, v.tenant) {
		rows, err := all(ctx, v.sql, fields, `SELECT minion, saltenv, pillarenv FROM pillars WHERE `+these, args...)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			own[row.Minion] = row.Own
		}
	}
	return own, nil
}

// PutPillarRecord replaces a minion's record.
func (tx *Tx) PutPillarRecord(r PillarRecord) error {
	if err := tx.deletePillarRecord(r.Minion); err != nil {
		return err
	}
	schedule, err := tx.seal(inSchedules, r.Schedule)
	if err != nil {
		return err
	}
	return tx.run(`INSERT INTO pillars VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`, tx.tenant, r.Minion,
		r.Own.SaltEnv, r.Own.PillarEnv, int64(r.Evidence), r.Process, r.Last.SaltEnv, r.Last.PillarEnv, micros(r.LastAsked), schedule)
}

func (tx *Tx) deletePillarRecord(minion string) error {
	return tx.run(`DELETE FROM pillars WHERE tenant = $1 AND minion = $2`, tx.tenant, minion)
}
