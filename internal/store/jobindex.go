package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"strings"
	"time"

	"strait/internal/redact"
)

// The table job_index has a small row for each job, by which jobs are found and counted without reading their loads or
// their targets.

// maxListed is how many minions a job may have for its targets to be indexed by minion. A job for a whole fleet would
// write to every page of that index. A search by minion looks into one page of each larger job.
const maxListed = 64

// indexed returns a function's or a user's name as job_index has it.
func indexed(name string) string {
	name = redact.Text(name)
	return name[:min(len(name), maxFun)]
}

const insertListed = `INSERT INTO listed_targets VALUES ($1, $2, $3)`

func (b *batch) indexJob(tenant string, job Job, where layout, minions []string) {
	fun, listed := funOf(job.Load), where.minions <= maxListed // fun is empty for a compound job
	b.add(`INSERT INTO job_index VALUES ($1, $2, $3, $4, $5, $6, $7, 0, 0, $8, $9)`,
		tenant, where.serial, fun, indexed(job.Load.Text("user")), fun != "", listed, int64(where.minions), where.list, where.partitioned)
	if listed {
		for _, minion := range sortedSet(minions) {
			b.add(insertListed, tenant, where.serial, minion)
		}
	}
}

const addReturns = `UPDATE job_index SET returned = returned + $3, failed = failed + $4 WHERE tenant = $1 AND serial = $2`

// countReturns adds the returns of a transaction to their jobs' counts, with one statement for each job.
func (b *batch) countReturns(changes []Change) {
	type job struct {
		tenant string
		serial int64
	}
	type count struct{ returned, failed int64 }
	counts := map[job]count{}
	for _, c := range changes {
		if j := (job{c.Tenant, c.Serial}); c.Kind == ReturnAdded {
			counts[j] = count{counts[j].returned + 1, counts[j].failed + int64(flag(c.failed))}
		}
	}
	for j, n := range counts {
		b.add(addReturns, j.tenant, j.serial, n.returned, n.failed)
	}
}

// A JobFilter picks jobs. Its zero value picks all.
//
// The index lacks the functions of a compound job, and the user of a job that an earlier release stored. Such a job passes
// Fun, NotFun and User, so the caller must look at its load.
type JobFilter struct {
	From, Before int64  // serials
	Fun          string // a name, or the start of one and a *
	NotFun       string
	User, Minion string

	Failed     bool // on any minion
	Incomplete bool // some minion has not returned
	Succeeded  bool // on every minion
}

// FindJobs yields the jobs that pass a filter, newest first. A page brings only the small loads, and each is unpacked in
// its turn.
func (v View) FindJobs(ctx context.Context, f JobFilter) iter.Seq2[Job, error] {
	rows := paged(func(after jobRow) ([]jobRow, error) {
		f.Before = cmp.Or(after.Serial, f.Before)
		query, args := f.query(v)
		return all(ctx, v.sql, jobFields, query, args...)
	})
	return func(yield func(Job, error) bool) {
		for r, err := range rows {
			if r.load != nil && err == nil {
				r.Job, err = v.openJob(ctx, r)
			} else if err == nil {
				r.Job, err = v.Job(ctx, r.Serial)
			}
			if pruned := errors.Is(err, ErrNotFound); pruned || !yield(r.Job, err) || err != nil { // the oldest go first
				return
			}
		}
	}
}

// query returns the statement for one page. It is a union of searches that each read one index in the order of serials.
func (f JobFilter) query(v View) (query string, args []any) {
	arg := func(v any) string {
		args = append(args, v)
		return fmt.Sprintf("$%d", len(args))
	}
	ofTenant, from, before := arg(v.tenant), arg(f.From), arg(cmp.Or(f.Before, math.MaxInt64))
	search := func(tables, ordered, condition string) string {
		return fmt.Sprintf(`SELECT serial FROM (SELECT i.serial FROM %[1]s
			WHERE %[2]s.tenant = %[3]s AND %[2]s.serial >= %[4]s AND %[2]s.serial < %[5]s AND %[6]s%[7]s
			ORDER BY %[2]s.serial DESC LIMIT %[8]d) AS page`, tables, ordered, ofTenant, from, before, condition, f.counts(), pageSize)
	}
	by := v.sql.indexedBy
	var serials string
	if names := f.names(arg); f.Minion == "" {
		serials = search(`job_index i`+by(f.index()), `i`, names) + ` UNION ALL ` + search(`job_index i`+by("jobs_unnamed"), `i`, `i.named = 0`)
	} else {
		minion, named := arg(f.Minion), `(i.named = 0 OR `+names+`)`
		// SQLite keeps the tables of a CROSS JOIN in their order.
		joined := `t.tenant = i.tenant AND t.serial = i.serial AND t.minion = ` + minion + ` AND ` + named
		serials = search(`listed_targets t`+by("targets_by_minion")+` CROSS JOIN job_index i`, `t`, joined) + ` UNION ALL ` +
			search(`job_index i`+by("jobs_unlisted"), `i`, `i.listed = 0 AND `+named+` AND `+v.sql.pageHas(minion))
	}
	return fmt.Sprintf(`SELECT serial, CASE WHEN length(load) <= %d THEN load END, peer, hold_until FROM jobs
		WHERE tenant = %s AND serial IN (%s ORDER BY serial DESC LIMIT %d) ORDER BY serial DESC`,
		smallBlob, ofTenant, serials, pageSize), args
}

// index returns the index that is likely to leave the fewest jobs, or nothing for the primary key.
func (f JobFilter) index() string {
	switch {
	case f.Failed:
		return "jobs_failed"
	case f.Incomplete:
		return "jobs_incomplete"
	case f.User != "":
		return "jobs_by_actor"
	case f.Fun != "":
		return "jobs_by_fun"
	}
	return ""
}

// indexedBy returns what follows a table's name to make SQLite use an index. SQLite has no statistics here, and would
// take the primary key. PostgreSQL chooses by itself.
func (s *statements) indexedBy(index string) string {
	if s.postgres || index == "" {
		return ""
	}
	return ` INDEXED BY ` + index
}

// names returns the condition on the function and the user of a job whose names are in the index.
func (f JobFilter) names(arg func(any) string) string {
	condition := `i.named <> 0`
	if start, ok := strings.CutSuffix(f.Fun, "*"); ok {
		condition += ` AND i.fun >= ` + arg(indexed(start)) + ` AND i.fun < ` + arg(indexed(start)+"\U0010ffff")
	} else if f.Fun != "" {
		condition += ` AND i.fun = ` + arg(indexed(f.Fun))
	}
	if f.NotFun != "" {
		condition += ` AND i.fun <> ` + arg(f.NotFun)
	}
	if f.User != "" {
		condition += ` AND i.actor = ` + arg(indexed(f.User))
	}
	return condition
}

// counts returns the conditions on a job's returns, in the words of the partial indexes.
func (f JobFilter) counts() (conditions string) {
	if f.Failed {
		conditions += ` AND i.failed > 0`
	}
	if f.Incomplete {
		conditions += ` AND i.returned < i.minions`
	}
	if f.Succeeded {
		conditions += ` AND i.returned = i.minions AND i.failed = 0`
	}
	return conditions
}

// JobSize returns how many minions a job has, or 0 if it has expired.
func (v View) JobSize(ctx context.Context, serial int64) (int, error) {
	return optional(one(ctx, v.sql, column[int], `SELECT minions FROM job_index WHERE tenant = $1 AND serial = $2`, v.tenant, serial))
}

// A Period counts the jobs that started in a span of time.
type Period struct {
	Start      time.Time `json:"start"`
	Jobs       int       `json:"jobs"`
	Failing    int       `json:"failing"`    // the jobs that failed on any minion
	Unanswered int       `json:"unanswered"` // the other jobs that some minion has not returned
	Failures   int       `json:"failures"`   // the returns that failed
}

// Activity returns n periods of one length. It leaves out the jobs of the function except.
func (v View) Activity(ctx context.Context, start time.Time, length time.Duration, n int, except string) ([]Period, error) {
	periods := make([]Period, n)
	for i := range periods {
		periods[i].Start = start.Add(time.Duration(i) * length)
	}
	type counted struct {
		Period
		serial int64 // of one of the jobs
		load   []byte
	}
	first, end := micros(start), micros(start.Add(time.Duration(n)*length))
	add := func(c counted) {
		p := &periods[(c.serial-first)/length.Microseconds()]
		p.Jobs, p.Failing, p.Unanswered, p.Failures = p.Jobs+c.Jobs, p.Failing+c.Failing, p.Unanswered+c.Unanswered, p.Failures+c.Failures
	}
	fields := func(c *counted) []any {
		return []any{&c.serial, &c.load, &c.Jobs, &c.Failing, &c.Unanswered, &c.Failures}
	}
	const (
		failing    = `CASE WHEN failed > 0 THEN 1 ELSE 0 END`
		unanswered = `CASE WHEN failed = 0 AND returned < minions THEN 1 ELSE 0 END`
		inSpan     = ` FROM job_index i WHERE tenant = $1 AND serial >= $2 AND serial < $3`
	)
	rows, err := all(ctx, v.sql, fields, `SELECT MIN(serial), NULL, COUNT(*), SUM(`+failing+`), SUM(`+unanswered+`), CAST(SUM(failed) AS BIGINT)`+
		inSpan+` AND fun NOT IN ($5, '') GROUP BY (serial - $2) / $4`, v.tenant, first, end, length.Microseconds(), except)
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		add(row)
	}

	// A job from an earlier release may have its function only in its load. Loads may be large.
	const loadsPerPage = 16
	for job, err := range paged(func(after counted) ([]counted, error) {
		return all(ctx, v.sql, fields, `SELECT serial, (SELECT load FROM jobs j WHERE j.tenant = i.tenant AND j.serial = i.serial), 1, `+
			failing+`, `+unanswered+`, failed`+inSpan+` AND fun = '' ORDER BY serial LIMIT $4`, v.tenant, max(first, after.serial+1), end, loadsPerPage)
	}) {
		if err != nil {
			return nil, err
		}
		if funOfPacked(job.load) != except {
			add(job)
		}
	}
	return periods, nil
}
