package api

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
)

// jobsPerPage is how many jobs are listed, unless the request says.
const jobsPerPage = 100

func historyRoutes() []route {
	return []route{
		{"GET /v1/tenants/{tenant}/jobs", anyUser, listJobs},
		{"GET /v1/tenants/{tenant}/jobs/{jid}", anyUser, showJob},
	}
}

// jobScopes returns the scopes that a minion must be in, every one, for the caller to see its part in a job. A user sees
// what it could have run itself. An observer sees all in its reach, but pillar only with that right.
func (r *request) jobScopes(load *value.Map) []acl.Scope {
	rights := r.who.rights
	calls, err := acl.Calls(load.Get("fun"), load.List("arg"))
	if err != nil || load.Text("fun") == jobs.LeftOut || load.Text("arg") == jobs.LeftOut { // a minion's own job may have any shape
		return []acl.Scope{rights.Unbounded()}
	}
	scopes := make([]acl.Scope, len(calls))
	for i, call := range calls {
		switch {
		case !rights.Observer():
			scopes[i] = rights.Where(call)
		case !rights.Allows(acl.Runner, acl.Call{Fun: "jobs.list_jobs"}) && !rights.Holds(acl.Events).All:
		case strings.HasPrefix(call.Fun, "pillar."), strings.HasPrefix(call.Fun, "config."):
			scopes[i] = rights.Holds(acl.Pillar)
		default:
			scopes[i] = rights.Reach()
		}
	}
	return scopes
}

// visible returns those of a job's minions whose part in it the caller may see.
func (r *request) visible(load *value.Map, minions []string) (_ []string, err error) {
	for _, scope := range r.jobScopes(load) {
		if minions, err = r.tenant.Within(r.ctx, scope, minions); err != nil {
			return nil, err
		}
	}
	return minions, nil
}

// A seenJob is as much of a job as the caller may see.
type seenJob struct {
	jid     string
	serial  int64
	load    *value.Map
	targets []store.Target
}

func (j *seenJob) minions() []string {
	ids := make([]string, len(j.targets))
	for i, target := range j.targets {
		ids[i] = target.Minion
	}
	return ids
}

// see narrows a job to the caller's rights, and returns nil if nothing is left. Unless withTargets, it may leave those out.
func (r *request) see(job store.Job, withTargets bool) (*seenJob, error) {
	seen, scopes := &seenJob{jid: jobs.JID(job.Serial), serial: job.Serial, load: job.Load}, r.jobScopes(job.Load)
	if slices.ContainsFunc(scopes, acl.Scope.Empty) {
		return nil, nil
	}
	if !withTargets && !slices.ContainsFunc(scopes, func(s acl.Scope) bool { return !s.All }) {
		return seen, nil
	}
	for target, err := range r.tenant.Rows().Targets(r.ctx, job.Serial) {
		if err != nil {
			return nil, err
		}
		seen.targets = append(seen.targets, target)
	}
	ids, err := r.visible(job.Load, seen.minions())
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if len(ids) < len(seen.targets) { // the target itself may name the others
		slices.Sort(ids)
		seen.targets = slices.DeleteFunc(seen.targets, func(t store.Target) bool {
			_, found := slices.BinarySearch(ids, t.Minion)
			return !found
		})
		seen.load = job.Load.Copy()
		seen.load.Set("tgt", value.List(ids))
		seen.load.Set("tgt_type", "list")
	}
	return seen, nil
}

// findJob returns ErrNotFound also for a job that the caller may not see.
func (r *request) findJob(jid string) (*seenJob, error) {
	var job store.Job
	var seen *seenJob
	serial, err := jobs.Serial(jid)
	if err == nil {
		job, err = r.tenant.Rows().Job(r.ctx, serial)
	}
	if err == nil {
		seen, err = r.see(job, true)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && seen == nil {
		return nil, fmt.Errorf("the job %.40q is %w", jid, store.ErrNotFound)
	}
	return seen, err
}

// seenJobs yields the jobs that are wanted and that the caller may see, newest first. If before is a jid, or the start of
// one, it yields only older jobs.
func (r *request) seenJobs(before string, wanted func(store.Job) bool, withTargets bool) iter.Seq2[*seenJob, error] {
	end, err := jobs.Serial(before)
	if err != nil {
		end = math.MaxInt64
	}
	return func(yield func(*seenJob, error) bool) {
		for job, err := range r.tenant.Rows().Jobs(r.ctx, end) {
			var seen *seenJob
			if err == nil && (before == "" || jobs.JID(job.Serial) < before) && wanted(job) {
				seen, err = r.see(job, withTargets)
			}
			if (err != nil || seen != nil) && !yield(seen, err) || err != nil {
				return
			}
		}
	}
}

// outcomes yields how far the job has come on each minion that the caller may see.
func (r *request) outcomes(job *seenJob) iter.Seq2[jobs.Outcome, error] {
	return func(yield func(jobs.Outcome, error) bool) {
		for _, target := range job.targets {
			var err error
			outcome := jobs.Outcome{Minion: target.Minion, State: target.State}
			if target.State == store.Returned {
				outcome.Result, err = r.tenant.Rows().Result(r.ctx, job.serial, target.Minion)
			}
			if !yield(outcome, err) || err != nil {
				return
			}
		}
	}
}

func (j *seenJob) describe() *value.Map {
	states, failed := value.MapOf("offline", 0, "sent", 0, "returned", 0, "lost", 0), 0
	counts := map[store.JobState]int{}
	for _, target := range j.targets {
		counts[target.State]++
		if states.Set(string(target.State), counts[target.State]); target.Failed {
			failed++
		}
	}
	described := value.MapOf("jid", j.jid, "time", time.UnixMicro(j.serial).UTC().Format(time.RFC3339Nano),
		"count", len(j.targets), "states", states, "failed", failed)
	return copyFields(described, j.load, "fun", "arg", "tgt", "tgt_type", "user", "metadata")
}

// listJobs streams the newest jobs. It takes limit, and before, which is a jid.
func listJobs(r *request) (any, error) {
	if err := r.requireCall(runners(), "jobs.list_jobs", nil); err != nil {
		return nil, err
	}
	query := r.http.URL.Query()
	left, err := number(value.MapOf("limit", query.Get("limit")), "limit", 1e9)
	if left == 0 {
		left = jobsPerPage
	}
	return stream(func(send func(*value.Map) error) error {
		for job, err := range r.seenJobs(query.Get("before"), func(store.Job) bool { return true }, true) {
			if err == nil {
				err = send(job.describe())
			}
			if left--; err != nil || left < 1 {
				return err
			}
		}
		return nil
	}), err
}

// showJob streams the job, and then each minion's part in it.
func showJob(r *request) (any, error) {
	jid := r.http.PathValue("jid")
	if err := r.requireCall(runners(), "jobs.list_job", value.MapOf("jid", jid)); err != nil {
		return nil, err
	}
	job, err := r.findJob(jid)
	return stream(func(send func(*value.Map) error) error {
		if err := send(job.describe()); err != nil {
			return err
		}
		for outcome, err := range r.outcomes(job) {
			if err == nil {
				err = send(describeOutcome(jid, outcome))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}), err
}
