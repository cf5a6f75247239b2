package store

import (
	"context"
	"errors"
	"iter"
	"slices"

	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// smallBlob is the size up to which jobs and returns are read many at a time.
	smallBlob = 16 << 10
	// resultsPerRead is how many returns that is.
	resultsPerRead = 128
)

// Result returns what a minion returned for a job: nil if nothing yet, and ErrNotFound if it is not a target.
func (v View) Result(ctx context.Context, serial int64, minion string) (*value.Map, error) {
	job, err := v.layout(ctx, serial)
	if err != nil {
		return nil, err
	}
	return v.result(ctx, job, minion)
}

func (v View) result(ctx context.Context, job layout, minion string) (*value.Map, error) {
	stored, err := one(ctx, v.sql, column[[]byte],
		`SELECT result FROM `+v.sql.returnsOf(job)+` WHERE tenant = $1 AND serial = $2 AND minion = $3`, v.tenant, job.serial, minion)
	if errors.Is(err, ErrNotFound) {
		if matches, err := v.findPages(ctx, job, []string{minion}); err != nil || len(matches) > 0 {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	return v.openMap(ctx, inReturns, stored)
}

// Results is Result for many minions, in the order given.
func (v View) Results(ctx context.Context, serial int64, minions []string) iter.Seq2[*value.Map, error] {
	return func(yield func(*value.Map, error) bool) {
		if len(minions) == 0 {
			return
		}
		job, err := v.layout(ctx, serial)
		for some := range slices.Chunk(minions, resultsPerRead) {
			var small map[string][]byte
			if err == nil {
				small, err = v.smallResults(ctx, job, some)
			}
			for _, minion := range some {
				var result *value.Map
				if stored := small[minion]; stored != nil {
					result, err = v.openMap(ctx, inReturns, stored)
				} else if err == nil {
					result, err = v.result(ctx, job, minion)
				}
				if !yield(result, err) || err != nil {
					return
				}
			}
		}
	}
}

func (v View) smallResults(ctx context.Context, job layout, minions []string) (map[string][]byte, error) {
	type row struct {
		minion string
		result []byte
	}
	query, args := v.selectReturns(job, minions, `CASE WHEN length(result) <= $4 THEN result END`)
	rows, err := all(ctx, v.sql, func(r *row) []any { return []any{&r.minion, &r.result} }, query, append(args, smallBlob)...)
	results := make(map[string][]byte, len(rows))
	for _, r := range rows {
		results[r.minion] = r.result
	}
	return results, err
}

// selectReturns returns a query, with three arguments, for the id and one more column of some minions' returns. It looks
// each one up by the primary key, whatever the planner believes of the table's size.
func (v View) selectReturns(job layout, minions []string, column string) (query string, args []any) {
	const wanted = ` WHERE tenant = $1 AND serial = $2 AND minion = wanted.value`
	if v.sql.postgres {
		return `SELECT found.* FROM unnest($3::text[]) AS wanted (value),
			LATERAL (SELECT minion, ` + column + ` FROM ` + v.sql.returnsOf(job) + wanted + ` LIMIT 1) AS found`, []any{v.tenant, job.serial, minions}
	}
	return `SELECT minion, ` + column + ` FROM json_each($3) AS wanted CROSS JOIN returns` + wanted, []any{v.tenant, job.serial, asJSON(minions)}
}

// returned says of each minion that has returned whether it failed.
type returned map[string]bool

// over returns a target as its page has it, unless it has returned.
func (r returned) over(target Target) Target {
	if failed, found := r[target.Minion]; found {
		return Target{target.Minion, Returned, failed}
	}
	return target
}

func (v View) returnedAmong(ctx context.Context, job layout, minions []string) (returned, error) {
	if job.returned == 0 || len(minions) == 0 {
		return nil, nil
	}
	query, args := v.selectReturns(job, minions, `failed`)
	return v.readReturned(ctx, query, args...)
}

func (v View) returnedBetween(ctx context.Context, job layout, first, last string) (returned, error) {
	if job.returned == 0 {
		return nil, nil
	}
	return v.readReturned(ctx, `SELECT minion, failed FROM `+v.sql.returnsOf(job)+` WHERE tenant = $1 AND serial = $2 AND minion BETWEEN $3 AND $4`,
		v.tenant, job.serial, first, last)
}

func (v View) readReturned(ctx context.Context, query string, args ...any) (returned, error) {
	rows, err := all(ctx, v.sql, func(t *Target) []any { return []any{&t.Minion, &t.Failed} }, query, args...)
	found := make(returned, len(rows))
	for _, row := range rows {
		found[row.Minion] = row.Failed
	}
	return found, err
}

// A newReturn is one that is to be stored.
type newReturn struct {
	minion string
	result []byte // by packReturn
	failed bool

	sealed []byte
	stored bool
}

// PutResult stores a minion's return. It reports false, and stores nothing, if the minion is not a target of the job
// or has returned before.
func (tx *Tx) PutResult(serial int64, minion string, result wire.Packed, failed bool) (bool, error) {
	r := &newReturn{minion: minion, result: packReturn(result), failed: failed}
	err := tx.insertReturns(serial, r)
	tx.noteReturn(serial, r)
	return r.stored, err
}

// insertReturns stores those of a job's returns that are a target's first. They are sorted by minion, so that two nodes
// that both have some of them cannot deadlock.
func (tx *Tx) insertReturns(serial int64, returns ...*newReturn) error {
	job, err := tx.layout(tx.ctx, serial)
	if err != nil {
		return err
	}
	minions := make([]string, len(returns))
	for i, r := range returns {
		minions[i], r.stored = r.minion, false
	}
	targets, err := tx.targetsCovering(tx.ctx, job, minions)
	if err != nil {
		return err
	}
	var wanted []*newReturn
	for i, r := range returns {
		if isRepeat := i > 0 && minions[i-1] == r.minion; isRepeat || !has(targets, r.minion) {
			continue
		}
		if r.sealed, err = tx.seal(inReturns, r.result); err != nil {
			return err
		}
		wanted = append(wanted, r)
	}
	if tx.sql.postgres {
		return tx.insertAtOnce(job, wanted)
	}
	for _, r := range wanted {
		rows, err := tx.exec(`INSERT INTO returns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`, tx.tenant, serial, r.minion, r.failed, r.sealed)
		if r.stored = rows > 0; err != nil {
			return err
		}
	}
	return nil
}

func (tx *Tx) insertAtOnce(job layout, returns []*newReturn) error {
	if len(returns) == 0 {
		return nil
	}
	minions, failed, results := make([]string, len(returns)), make([]int32, len(returns)), make([][]byte, len(returns))
	for i, r := range returns {
		minions[i], failed[i], results[i] = r.minion, int32(flag(r.failed)), r.sealed
	}
	inserted, err := all(tx.ctx, tx.sql, column[string], `INSERT INTO `+job.table()+`
		SELECT $1, $2, * FROM unnest($3::text[], $4::integer[], $5::bytea[]) ON CONFLICT DO NOTHING RETURNING minion`,
		tx.tenant, job.serial, minions, failed, results)
	slices.Sort(inserted)
	for _, r := range returns {
		r.stored = has(inserted, r.minion)
	}
	tx.wrote = tx.wrote || len(inserted) > 0
	return err
}

// noteReturn counts a return, and tells every node of it, if it was stored.
func (tx *Tx) noteReturn(serial int64, r *newReturn) {
	if r.stored {
		tx.grown += int64(len(r.sealed))
		tx.note(Change{Kind: ReturnAdded, Serial: serial, Minion: r.minion, failed: r.failed})
	}
}
