package store

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// A job's minions are stored as a list of pages, so that a million of them are a few thousand rows. The ids of a list
// never change. Their states do, a page at a time.
const (
	pageTargets  = 256
	pagesPerRead = 32
	idSeparator  = "/"
)

// letters has the letter that a page stores for each state. Returned has none, since that is a row of returns.
var letters = map[JobState]byte{Offline: 'o', Sent: 's', Lost: 'l', Waiting: 'w', Cancelled: 'c', Skipped: 'k'}

var stateOf = func() (states [256]JobState) {
	for state, letter := range letters {
		states[letter] = state
	}
	return states
}()

// A layout says where a job's targets and returns are.
type layout struct {
	serial, list int64
	partitioned  bool

	minions, returned, failed int
}

const layoutColumns = `SELECT serial, list, partitioned, minions, returned, failed FROM job_index `

func layoutFields(l *layout) []any {
	return []any{&l.serial, &l.list, &l.partitioned, &l.minions, &l.returned, &l.failed}
}

// layout returns one without minions for a job that is not there.
func (v View) layout(ctx context.Context, serial int64) (layout, error) {
	return optional(one(ctx, v.sql, layoutFields, layoutColumns+`WHERE tenant = $1 AND serial = $2`, v.tenant, serial))
}

// A page is some of a job's minions, sorted, and a letter for each.
type page struct {
	minions []string
	states  []byte
}

func (p page) last() string { return p.minions[len(p.minions)-1] }

func (p page) target(i int) Target { return Target{Minion: p.minions[i], State: stateOf[p.states[i]]} }

func (b *batch) addPage(tenant string, list int64, p page) {
	b.add(`INSERT INTO target_pages VALUES ($1, $2, $3, $4, $5)`, tenant, list, p.last(), strings.Join(p.minions, idSeparator), string(p.states))
}

func (b *batch) putStates(tenant string, list int64, p page) {
	b.add(`UPDATE target_pages SET states = $4 WHERE tenant = $1 AND list = $2 AND last_minion = $3`, tenant, list, p.last(), string(p.states))
}

// readPages returns the first few pages whose last minion compares so to an id.
func (v View) readPages(ctx context.Context, list int64, operator, id string, limit int) ([]page, error) {
	rows, err := all(ctx, v.sql, func(r *[2]string) []any { return []any{&r[0], &r[1]} },
		`SELECT minions, states FROM target_pages WHERE tenant = $1 AND list = $2 AND last_minion `+operator+` $3 ORDER BY last_minion LIMIT $4`,
		v.tenant, list, id, limit)
	pages := make([]page, len(rows))
	for i, row := range rows {
		pages[i] = page{strings.Split(row[0], idSeparator), []byte(row[1])}
		if len(pages[i].minions) != len(pages[i].states) {
			return nil, fmt.Errorf("the targets of a job of the tenant %q were altered in the database", v.tenant)
		}
	}
	return pages, err
}

// allPages yields a job's pages, a few at a time.
func (v View) allPages(ctx context.Context, job layout) iter.Seq2[[]page, error] {
	return func(yield func([]page, error) bool) {
		for after, left := "", job.minions; left > 0; {
			pages, err := v.readPages(ctx, job.list, ">", after, pagesPerRead)
			if err == nil && len(pages) == 0 || !yield(pages, err) || err != nil {
				return
			}
			for _, p := range pages {
				after, left = p.last(), left-len(p.minions)
			}
		}
	}
}

// A match is a page, and the places in it of the minions that were looked for.
type match struct {
	page
	places []int
}

// findPages returns the pages that have any of the minions, in order.
func (v View) findPages(ctx context.Context, job layout, minions []string) (matches []match, err error) {
	minions = sortedSet(minions)
	for len(minions) > 0 && job.minions > 0 {
		// The next page is worth reading ahead only if there are enough minions to fill it.
		pages, err := v.readPages(ctx, job.list, ">=", minions[0], min(1+len(minions)/pageTargets, pagesPerRead))
		if err != nil || len(pages) == 0 {
			return matches, err
		}
		for _, p := range pages {
			m := match{page: p}
			for ; len(minions) > 0 && minions[0] <= p.last(); minions = minions[1:] {
				if i, found := slices.BinarySearch(p.minions, minions[0]); found {
					m.places = append(m.places, i)
				}
			}
			if len(m.places) > 0 {
				matches = append(matches, m)
			}
		}
	}
	return matches, nil
}

// sortedSet returns ids in order, each once. It copies them only if they are not so already.
func sortedSet(ids []string) []string {
	for i := 1; i < len(ids); i++ {
		if ids[i-1] >= ids[i] {
			return slices.Compact(slices.Sorted(slices.Values(ids)))
		}
	}
	return ids
}

func has(sorted []string, id string) bool {
	_, found := slices.BinarySearch(sorted, id)
	return found
}

// pageHas returns the condition that the job i of job_index has a minion, which is an argument's placeholder.
func (s *statements) pageHas(minion string) string {
	find := "instr"
	if s.postgres {
		find = "strpos"
	}
	return fmt.Sprintf(`(SELECT %s('/' || p.minions || '/', '/' || %[2]s || '/') FROM target_pages p
		WHERE p.tenant = i.tenant AND p.list = i.list AND p.last_minion >= %[2]s ORDER BY p.last_minion LIMIT 1) > 0
		AND %[1]s(%[2]s, '/') = 0`, find, minion)
}
