//go:build e2e

package store

import (
	"strings"
	"testing"
)

func TestAFewOfManyMinionsAreFoundWithoutReadingTheRest(t *testing.T) {
	const fleet, few = 20_000, 64 + 8 + 1
	s := open(t, databases["postgres"](t))
	tenant, ids := ensured(t, s, "acme"), numbered(fleet)
	addJob(t, ensured(t, s, "globex"), ids[:100]...)
	change(t, tenant, func(tx *Tx) error { return tx.run(`ANALYZE`) })
	serial := addJob(t, tenant, ids...)
	change(t, tenant, func(tx *Tx) error {
		return tx.run(`INSERT INTO grains SELECT $1, unnest($2::text[]), repeat('x', 1000)::BYTEA, ''`, "acme", ids)
	})
	for _, id := range ids[fleet-few:] {
		must(tenant.PutResult(t.Context(), serial, id, packed(id), false))
	}

	for name, find := range map[string]func(*Tx) int{
		"Move": func(tx *Tx) int { return len(must(tx.Move(serial, ids[:few], Offline, Sent))) },
		"Results": func(tx *Tx) (n int) {
			for result, err := range tx.Results(tx.ctx, serial, ids[fleet-few:]) {
				n += must(result, err).Len()
			}
			return n
		},
		"ClaimsOf": func(tx *Tx) int { return len(must(tx.ClaimsOf(tx.ctx, ids[:few]))) },
	} {
		change(t, tenant, func(tx *Tx) error {
			read := func() int {
				return must(one(tx.ctx, tx.sql, column[int], `SELECT SUM(seq_tup_read + idx_tup_fetch)::BIGINT FROM pg_stat_xact_user_tables`))
			}
			before, found := read(), find(tx)
			if rows := read() - before; found != few || rows == 0 || rows > 2*few {
				t.Errorf("%s found %d of %d, and read %d rows", name, found, few, rows)
			}
			return nil
		})
	}
}

func TestAScanOfTheClockStartsNoWorkers(t *testing.T) {
	s := open(t, databases["postgres"](t))
	plan := strings.Join(must(all(t.Context(), s.pool, column[string], `EXPLAIN SELECT seq FROM changes WHERE seq > 1
		UNION ALL SELECT pruned FROM clock WHERE pruned > 1 UNION ALL SELECT seq FROM clock WHERE seq < 1 ORDER BY 1 LIMIT 16`)), "\n")
	if strings.Contains(plan, "Gather") || strings.Contains(plan, "JIT") {
		t.Error(plan)
	}
}
