package store

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/value"
)

// A modelJob is what a test knows of a job that it has stored.
type modelJob struct {
	serial           int64
	fun, user        string
	minions          []string
	returned, failed int
}

func (j modelJob) passes(f JobFilter) bool {
	start, open := strings.CutSuffix(f.Fun, "*")
	named := (f.Fun == "" || j.fun == f.Fun || open && strings.HasPrefix(j.fun, start)) && j.fun != f.NotFun && (f.User == "" || j.user == f.User)
	complete := j.returned == len(j.minions)
	return named && j.serial >= f.From && (f.Before == 0 || j.serial < f.Before) && (f.Minion == "" || slices.Contains(j.minions, f.Minion)) &&
		(!f.Failed || j.failed > 0) && (!f.Incomplete || !complete) && (!f.Succeeded || complete && j.failed == 0)
}

func TestJobFiltersAgreeWithAScan(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, random := open(t, address), rand.New(rand.NewPCG(1, 2))
		acme, fleet := ensured(t, s, "acme"), numbered(maxListed+2)
		addJob(t, ensured(t, s, "globex"), fleet[0])
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		var jobs []modelJob
		change(t, acme, func(tx *Tx) error {
			for i := range pageSize + 60 {
				j := modelJob{fun: pick("test.ping", "state.apply", "state.sls", "stats.x"), user: pick("ann", "anna"), minions: fleet[i%3 : 3]}
				if i%20 == 0 {
					j.minions = fleet[1:]
				}
				j.serial = must(tx.AddJob(Job{Load: value.MapOf("fun", j.fun, "user", j.user)}, j.minions, time.Time{}))
				for j.returned = 0; j.returned < len(j.minions) && random.IntN(6) > 0; j.returned++ {
					failed := random.IntN(5) == 0
					j.failed += flag(failed)
					must(tx.PutResult(j.serial, j.minions[j.returned], packed(true), failed))
					must(tx.PutResult(j.serial, j.minions[j.returned], packed(true), true)) // a repeat counts for nothing
				}
				jobs = append(jobs, j)
			}
			return nil
		})
		slices.Reverse(jobs)
		filters := []JobFilter{{}, {Minion: fleet[2]}}
		for range 60 {
			outcome := random.IntN(5)
			filters = append(filters, JobFilter{
				Fun: pick("", "", "state.*", "test.ping", "state"), NotFun: pick("", "state.sls"), User: pick("", "ann"),
				Minion: pick("", fleet[0], fleet[2], fleet[9]), Failed: outcome == 0, Incomplete: outcome == 1, Succeeded: outcome == 2,
				From: jobs[len(jobs)-1-random.IntN(30)].serial, Before: jobs[random.IntN(30)].serial,
			})
		}
		for _, f := range filters {
			var found, wanted []int64
			for _, job := range collect(acme.FindJobs(t.Context(), f)) {
				found = append(found, job.Serial)
			}
			for _, job := range jobs {
				if job.passes(f) {
					wanted = append(wanted, job.serial)
				}
			}
			if !slices.Equal(found, wanted) {
				t.Errorf("%+v finds %d jobs, want %d", f, len(found), len(wanted))
			}
		}
	})
}

func TestJobFiltersUseTheirIndexes(t *testing.T) {
	s := open(t, databases["sqlite"](t))
	for index, f := range map[string]JobFilter{
		"jobs_by_fun": {Fun: "test.ping"}, "jobs_by_actor": {User: "ann"}, "jobs_unnamed": {User: "ann"}, "jobs_failed": {Failed: true},
		"jobs_incomplete": {Incomplete: true}, "targets_by_minion": {Minion: "web01"}, "jobs_unlisted": {Minion: "web01"},
	} {
		query, args := f.query(s.Tenant("acme").View)
		steps := must(all(t.Context(), s.pool, func(step *string) []any { return []any{new(int), new(int), new(int), step} }, "EXPLAIN QUERY PLAN "+query, args...))
		if plan := strings.Join(steps, "\n"); !strings.Contains(plan, "INDEX "+index+" ") {
			t.Errorf("%+v does not use %s:\n%s", f, index, plan)
		}
	}
}
