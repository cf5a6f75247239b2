package ops

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/store"
	"strait/internal/value"
)

// These are the ways in which a job can stand on a minion.
const (
	EndingFailed    = "failed"
	EndingSilent    = "silent" // it has not returned, and is not waited for
	EndingWaiting   = "waiting"
	EndingSucceeded = "succeeded"
	EndingCancelled = "cancelled" // a batch has halted before it, or left it out
)

// A JobQuery picks jobs. Its zero value picks all.
type JobQuery struct {
	Before   string    // a jid, or the start of one: only older jobs
	From, To time.Time // when they started
	Fun      string    // a glob; one function of a compound job is enough
	User     string
	Minion   string
	// Ending is how the job stands on Minion or, without that, on any minion that the caller may see. For EndingSucceeded
	// it must be on all of them.
	Ending     string
	SkipProbes bool // leave out the master's questions after running jobs
}

// Jobs yields the jobs that the caller may see, newest first.
func (h History) Jobs(q JobQuery) iter.Seq2[*StoredJob, error] {
	return func(yield func(*StoredJob, error) bool) {
		picks, err := q.loadMatcher()
		if err != nil {
			yield(nil, err)
			return
		}
		l := jobLister{History: h, query: q, visibleIDs: map[string][]string{}}
		for row, err := range h.op.rows().FindJobs(h.op.ctx, h.filter(q)) {
			var job *StoredJob
			if err == nil && picks(row) {
				job, err = l.pick(row)
			}
			if (err != nil || job != nil) && !yield(job, err) || err != nil {
				return
			}
		}
	}
}

// filter returns what the store's indexes can decide of a query. It passes at least the jobs that the query picks.
func (h History) filter(q JobQuery) store.JobFilter {
	f := store.JobFilter{
		Fun: q.Fun, User: q.User, Minion: q.Minion,
		Failed: q.Ending == EndingFailed, Incomplete: q.Ending == EndingSilent || q.Ending == EndingWaiting || q.Ending == EndingCancelled,
		// A job may have succeeded on the minions in question, and failed on others.
		Succeeded: q.Ending == EndingSucceeded && q.Minion == "" && seesActivity(h.op.who.Principal),
	}
	if wildcard := strings.IndexAny(q.Fun, "*?["); wildcard >= 0 {
		f.Fun = q.Fun[:wildcard] + "*"
	}
	if q.SkipProbes {
		f.NotFun = probeFun
	}
	if !q.From.IsZero() {
		f.From = q.From.UnixMicro()
	}
	f.Before, _ = jobs.Serial(q.Before) // 0 for the start of a jid
	if end := max(1, q.To.UnixMicro()+1); !q.To.IsZero() && (f.Before == 0 || end < f.Before) {
		f.Before = end
	}
	return f
}

// loadMatcher returns the test of what a query says about a job's load and its jid.
func (q JobQuery) loadMatcher() (func(store.Job) bool, error) {
	matches, err := field.MatchGlobs([]string{q.Fun})
	hasFun := func(fun any) bool { return matches(value.Str(fun)) }
	return func(row store.Job) bool {
		return (q.Before == "" || jobs.JID(row.Serial) < q.Before) &&
			(!q.SkipProbes || row.Load.Text("fun") != probeFun) &&
			(q.Fun == "" || slices.ContainsFunc(value.AsList(row.Load.Get("fun")), hasFun)) &&
			(q.User == "" || row.Load.Text("user") == q.User)
	}, err
}

// A jobLister serves one query.
type jobLister struct {
	History
	query      JobQuery
	visibleIDs map[string][]string // the accepted minions within some scopes, by the text of those
}

// pick returns a job if what the caller may see of it has the query's minion and ending, and otherwise nil. A minion
// that the caller may not see never decides that.
func (l jobLister) pick(row store.Job) (*StoredJob, error) {
	if l.query.Minion != "" {
		return l.pickForMinion(row)
	}
	job, err := l.narrowListed(row)
	if job == nil || l.query.Ending == "" {
		return job, err
	}
	var with, without int
	err = job.Tally(func(like Outcome, count int) {
		if job.Ending(like) == l.query.Ending {
			with += count
		} else {
			without += count
		}
	})
	if err != nil || with == 0 || l.query.Ending == EndingSucceeded && without > 0 {
		return nil, err
	}
	return job, nil
}

func (l jobLister) pickForMinion(row store.Job) (*StoredJob, error) {
	if !jobs.IsCall(row.Load) {
		if visible, err := l.visible(row.Load, []string{l.query.Minion}); len(visible) == 0 {
			return nil, err
		}
	}
	target, err := l.op.rows().Target(l.op.ctx, row.Serial, l.query.Minion)
	if errors.Is(err, store.ErrNotFound) { // the job is expiring
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	job, err := l.narrowListed(row)
	if job == nil {
		return nil, err
	}
	job.Part = job.outcome(target)
	if l.query.Ending != "" && job.Ending(job.Part) != l.query.Ending {
		return nil, nil
	}
	return job, nil
}

// wideJob is the number of minions from which a list does not read them all for a caller who may see few.
const wideJob = 5000

// narrowListed is [History.narrow] for a list. Of a wide job, it may leave out the minions whose keys have been deleted.
func (l jobLister) narrowListed(row store.Job) (*StoredJob, error) {
	scopes := l.jobScopes(row.Load)
	if l.onlyOwn && row.Load.Text("user") != l.op.who.Actor() || !slices.ContainsFunc(scopes, func(s acl.Scope) bool { return len(s.Targets) > 0 }) {
		return l.narrow(row, false)
	}
	size, err := l.op.rows().JobSize(l.op.ctx, row.Serial)
	if err != nil {
		return nil, err
	} else if size < wideJob {
		return l.narrow(row, false)
	}
	key := fmt.Sprintf("%#v", scopes)
	if _, known := l.visibleIDs[key]; !known {
		if l.visibleIDs[key], err = l.visible(row.Load, l.op.services.Fleet.Roster.Accepted()); err != nil {
			return nil, err
		}
	}
	if len(l.visibleIDs[key]) > size/4 {
		return l.narrow(row, false)
	}
	targets, err := l.op.rows().TargetsAmong(l.op.ctx, row.Serial, l.visibleIDs[key])
	if len(targets) == 0 {
		return nil, err
	}
	slices.SortFunc(targets, func(a, b store.Target) int { return strings.Compare(a.Minion, b.Minion) })
	job := l.stored(row)
	for _, target := range targets {
		job.Minions = append(job.Minions, job.outcome(target))
	}
	job.Selector, job.narrowed = publish.ListOf(job.IDs()), true
	return job, nil
}
