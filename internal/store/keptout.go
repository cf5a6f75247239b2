package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"strait/internal/value"
)

// withdrawalMargin covers the nodes' clocks, and a transaction that was under way when a backup began. A withdrawal from
// that time counts as later than the backup, unless the backup has it.
const withdrawalMargin = time.Minute

// A KeptOut is something of a backup's that a restore left out, because it had been withdrawn since.
type KeptOut struct {
	Tenant string
	Kind   Access
	Name   string
}

// withdrawn is what a tenant has withdrawn since a backup, as the database had it before the restore.
type withdrawn struct {
	at        map[Access]map[string]int64 // by name
	rows      map[Access]map[string][]row // by name; none if it was deleted
	suspended bool
}

// withdrawnSince returns the times of the tenant's withdrawals of one kind, by name.
func (v View) withdrawnSince(ctx context.Context, kind Access, since time.Time) (map[string]int64, error) {
	type withdrawal struct {
		name string
		at   int64
	}
	list, err := all(ctx, v.sql, func(w *withdrawal) []any { return []any{&w.name, &w.at} },
		`SELECT name, at FROM withdrawals WHERE tenant = $1 AND kind = $2 AND at > $3`, v.tenant, string(kind), micros(since))
	times := make(map[string]int64, len(list))
	for _, w := range list {
		times[w.name] = w.at
	}
	return times, err
}

func (r *restore) since() time.Time { return r.summary.Taken.Add(-withdrawalMargin) }

func (r *restore) readWithdrawn(tx *Tx) (w withdrawn, err error) {
	w = withdrawn{at: map[Access]map[string]int64{}, rows: map[Access]map[string][]row{}}
	for _, a := range accessTables {
		if w.at[a.kind], err = tx.withdrawnSince(tx.ctx, a.kind, r.since()); err == nil && len(w.at[a.kind]) > 0 {
			w.rows[a.kind], err = r.withdrawnRows(tx, a)
		}
		if err != nil {
			return w, err
		}
	}
	w.suspended, err = tx.suspended()
	return w, err
}

func (tx *Tx) suspended() (bool, error) {
	return optional(one(tx.ctx, tx.sql, column[bool], `SELECT suspended FROM tenants WHERE name = $1`, tx.tenant))
}

// withdrawnRows returns the rows that the database has now of what was withdrawn, by name.
func (r *restore) withdrawnRows(tx *Tx, a accessTable) (map[string][]row, error) {
	t, _ := r.table(a.table)
	list, err := all(tx.ctx, tx.sql, func(values *[]any) []any {
		*values = make([]any, 1+len(t.columns))
		return pointersTo(*values)
	}, fmt.Sprintf(`SELECT %[1]s, %[2]s FROM %[3]s WHERE tenant = $1 AND %[1]s IN (
		SELECT w.name FROM withdrawals w WHERE w.tenant = $1 AND kind = $2 AND at > $3)`, a.name, quoted(t.columns), t.name),
		tx.tenant, string(a.kind), micros(r.since()))
	rows := map[string][]row{}
	for _, values := range list {
		name := value.Str(values[0])
		rows[name] = append(rows[name], row{t, values[1:]})
	}
	return rows, err
}

// forget drops a withdrawal that a row of the backup's own withdrawals shows to be older than the backup.
func (w withdrawn) forget(known row) {
	times, name := w.at[Access(value.Str(known.get("kind")))], value.Str(known.get("name"))
	if at, _ := known.get("at").(int64); at >= times[name] {
		delete(times, name)
	}
}

// keepWithdrawn puts back, over the backup's rows, what the database had of all that was withdrawn.
func (r *restore) keepWithdrawn(tx *Tx, w withdrawn) error {
	for _, a := range accessTables {
		if len(w.at[a.kind]) == 0 {
			continue
		}
		restored, err := r.withdrawnRows(tx, a)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(w.at[a.kind])) {
			r.keep(KeptOut{tx.tenant, a.kind, name}, a, w.rows[a.kind][name], restored[name])
		}
	}
	suspended, err := tx.suspended()
	if w.suspended && !suspended {
		r.pending.add(`UPDATE tenants SET suspended = 1 WHERE name = $1`, tx.tenant)
		r.summary.KeptOut = append(r.summary.KeptOut, KeptOut{tx.tenant, ServiceAccess, tx.tenant})
	}
	return err
}

func (r *restore) keep(what KeptOut, a accessTable, present, restored []row) {
	// A row that was added after the backup is dropped, like every other later row. A rejected key stays, since
	// auto_accept might let it in otherwise. So does the overlap of a rotated key.
	rejected := a.kind == KeyAccess && len(present) > 0 && present[0].get("state") == string(Rejected)
	if len(restored) == 0 && !rejected && a.kind != SecretAccess {
		return
	}
	kept := a.comparedColumns(present)
	if slices.Equal(kept, a.comparedColumns(restored)) {
		return
	}
	r.pending.add(fmt.Sprintf(`DELETE FROM %s WHERE tenant = $1 AND %s = $2`, a.table, a.name), what.Tenant, what.Name)
	for _, row := range present {
		if a.kind == KeyAccess {
			row.set("salt", newSalt())
		}
		r.pending.add(row.insert(), row.storable()...)
	}
	if a.kind == KeyAccess && len(restored) > 0 && (len(present) == 0 || present[0].get("public_key") != restored[0].get("public_key")) {
		for _, table := range []string{"grains", "mine", "pillars"} { // what the old key's owner sent
			r.pending.add(`DELETE FROM `+table+` WHERE tenant = $1 AND minion = $2`, what.Tenant, what.Name)
		}
	}
	if slices.ContainsFunc(a.comparedColumns(restored), func(row string) bool { return !slices.Contains(kept, row) }) {
		r.summary.KeptOut = append(r.summary.KeptOut, what)
	}
}

// comparedColumns returns the compared columns of each row as text, sorted.
func (a accessTable) comparedColumns(rows []row) []string {
	texts := make([]string, len(rows))
	for i, row := range rows {
		for _, column := range a.compared {
			texts[i] += fmt.Sprintf("%#v ", row.get(column))
		}
	}
	slices.Sort(texts)
	return texts
}
