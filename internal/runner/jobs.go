package runner

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
)

// startLayout is how Salt shows when a job started.
const startLayout = "2006, Jan 02 15:04:05.000000"

// The parameters ext_source and display_progress are taken for their places, and do nothing.
func jobRunners() map[string]function {
	return map[string]function{
		"jobs.list_jobs": {
			"ext_source= outputter= search_metadata= search_function= search_target= start_time= end_time= display_progress=",
			"List the jobs that are kept.", jobsList,
		},
		"jobs.list_jobs_filter": {"count filter_find_job=True ext_source= outputter= display_progress=", "List the newest jobs.", jobsListNewest},
		"jobs.list_job":         {"jid ext_source= display_progress=", "Show a job, with its returns.", jobsShow},
		"jobs.print_job":        {"jid ext_source=", "Show a job, with its returns, under its id.", jobsPrint},
		"jobs.lookup_jid":       {"jid ext_source= returned=True missing=False display_progress=", "Show what a job returned.", jobsLookUp},
		"jobs.exit_success":     {"jid ext_source=", "Show which minions returned something true.", jobsExitSuccess},
		"jobs.last_run":         {"ext_source= outputter= metadata= function= target= display_progress=", "Show the newest job that matches, with its returns.", jobsLastRun},
		"jobs.active":           {"display_progress=", "Ask the minions what they are running.", jobsActive},
		"jobs.status":           {"jid", "Show how far a job has come on each minion: offline, sent, returned or lost.", jobsStatus},
	}
}

// describe returns a job as Salt's job cache shows it.
func describe(job *ops.StoredJob, withMinions bool) *value.Map {
	shown := value.MapOf("Function", job.Fun, "Arguments", job.Arg, "Target", job.Target, "Target-type", job.Kind, "User", job.User)
	if _, kwargs := jobarg.Split(job.Arg); job.Extra.Has("metadata") || kwargs.Has("metadata") {
		shown.Set("Metadata", field.Copy(kwargs.Copy(), job.Extra, "metadata").Get("metadata"))
	}
	if withMinions {
		shown.Set("Minions", value.List(slices.Sorted(slices.Values(job.IDs()))))
	}
	shown.Set("StartTime", job.Started.Format(startLayout))
	return shown
}

// suggest names an outputter for a result, as runners do.
func suggest(outputter, data any) any {
	if !value.Truth(outputter) {
		return data
	}
	return value.MapOf("outputter", outputter, "data", data)
}

// maxListWeight is room for about half a million plain jobs.
const maxListWeight = 1 << 30

// A jobList is jobs that a runner must answer with all at once.
type jobList struct {
	jobs   []*ops.StoredJob
	weight int64
}

func (l *jobList) add(job *ops.StoredJob) error {
	if l.weight += wire.Weigh(wire.Marshal([]any{job.Fun, job.Arg, job.Target, job.Extra})); l.weight > maxListWeight {
		return refusal.Invalidf("more than %d jobs are too much for one answer; ask for fewer, or page through them at the API's jobs route", len(l.jobs))
	}
	l.jobs = append(l.jobs, job)
	return nil
}

func jobsList(c call) (any, error) {
	start, errStart := parseTime(c.args, "start_time")
	end, errEnd := parseTime(c.args, "end_time")
	matches, errSearch := jobSearch(c.args, "search_")
	if err := errors.Join(errStart, errEnd, errSearch); err != nil {
		return nil, err
	}
	var found jobList
	for job, err := range c.History().Jobs(ops.JobQuery{From: start, To: end}) {
		if err == nil && matches(job) {
			err = found.add(job)
		}
		if err != nil {
			return nil, err
		}
	}
	listed := &value.Map{}
	for _, job := range slices.Backward(found.jobs) {
		var shown any = describe(job, false)
		if !c.held.Fits(shown) {
			shown = value.Deferred(func() (any, error) { return describe(job, false), nil })
		}
		listed.Set(job.JID, shown)
	}
	return suggest(c.args.Get("outputter"), listed), nil
}

// jobSearch reads the arguments function, target and metadata, whose names may have a prefix.
func jobSearch(args *value.Map, prefix string) (func(*ops.StoredJob) bool, error) {
	hasFunction, errFunction := searchGlobs(args.Get(prefix + "function"))
	hasTarget, errTarget := searchGlobs(args.Get(prefix + "target"))
	metadata := args.Map(prefix + "metadata")
	if metadata == nil && value.Truth(args.Get(prefix+"metadata")) {
		return nil, refusal.Invalidf("%smetadata must be a map, such as {ticket: 42}", prefix)
	}
	return func(job *ops.StoredJob) bool {
		return hasFunction(job.Fun) && hasTarget(job.Target) && searchMetadata(metadata, describe(job, false).Map("Metadata"))
	}, errors.Join(errFunction, errTarget)
}

// jobsLastRun returns False if no job matches, as Salt does. It passes over itself, if it is a stored job.
func jobsLastRun(c call) (any, error) {
	matches, err := jobSearch(c.args, "")
	if err != nil {
		return nil, err
	}
	for job, err := range c.History().Jobs(ops.JobQuery{}) {
		if err != nil {
			return nil, err
		}
		if job.Fun != "runner.jobs.last_run" && matches(job) {
			shown, err := jobWithReturns(c, job.JID)
			return value.MapOf(job.JID, shown), err
		}
	}
	return false, nil
}

func searchGlobs(globs any) (func(in any) bool, error) {
	matches, err := field.MatchGlobs(field.Words(globs))
	return func(in any) bool {
		return !value.Truth(globs) || slices.ContainsFunc(value.AsList(in), func(item any) bool { return matches(value.Str(item)) })
	}, err
}

func searchMetadata(wanted, in *value.Map) bool {
	return wanted.Len() == 0 || slices.ContainsFunc(in.Keys(), func(key any) bool { return wanted.Has(key) && value.Equal(in.Get(key), wanted.Get(key)) })
}

// parseTime returns the zero time for an argument that is not given.
func parseTime(args *value.Map, name string) (time.Time, error) {
	if !value.Truth(args.Get(name)) {
		return time.Time{}, nil
	}
	for _, layout := range []string{
		time.RFC3339, time.DateTime, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02 15:04",
		"2006, Jan 2 15:04:05", "2006, Jan 2 15:04", "2006, Jan 2",
	} {
		if t, err := time.Parse(layout, value.Str(args.Get(name))); err == nil {
			return t, nil
		}
	}
	return time.Time{}, refusal.Invalidf("%s must be a time in UTC such as '2026-03-16 19:00' or '2026, Mar 16 19:00'", name)
}

func jobsListNewest(c call) (any, error) {
	count, err := field.Number(c.args, "count", math.MaxInt32)
	if err != nil {
		return nil, err
	}
	var found jobList
	for job, err := range c.History().Jobs(ops.JobQuery{SkipProbes: field.IsTrue(c.args.Get("filter_find_job"))}) {
		if len(found.jobs) >= int(count) {
			break
		} else if err == nil {
			err = found.add(job)
		}
		if err != nil {
			return nil, err
		}
	}
	listed := []any{}
	for _, job := range slices.Backward(found.jobs) {
		shown := describe(job, false)
		shown.Set("JID", job.JID)
		listed = append(listed, shown)
	}
	return suggest(c.args.Get("outputter"), listed), nil
}

// jobWithReturns does not fail for an unknown job, since Salt does not.
func jobWithReturns(c call, jid string) (*value.Map, error) {
	job, err := c.History().Job(jid)
	if refusal.Is(err, refusal.NotFound) {
		started := ""
		if serial, err := jobs.Serial(jid); err == nil {
			started = time.UnixMicro(serial).UTC().Format(startLayout)
		}
		return value.MapOf("Error", "Cannot contact returner or no job with this jid", "StartTime", started, "Result", &value.Map{}), nil
	} else if err != nil {
		return nil, err
	}
	shown, returns := describe(job, true), &value.Map{}
	for outcome, err := range job.Outcomes() {
		if err != nil {
			return nil, err
		} else if outcome.Result != nil {
			returns.Set(outcome.Minion, outcome.Keep(c.held, cachedReturn))
		}
	}
	shown.Set("Result", returns)
	return shown, nil
}

func cachedReturn(result *value.Map) any {
	return field.Copy(&value.Map{}, result, "return", "retcode", "success", "out")
}

func bareReturn(result *value.Map) any { return result.Get("return") }

// eachOutcome calls f for the minions of a job, in the order of their ids. An unknown job has none.
func eachOutcome(c call, jid string, f func(ops.Outcome)) error {
	job, err := c.History().Job(jid)
	if refusal.Is(err, refusal.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	slices.SortFunc(job.Minions, func(a, b ops.Outcome) int { return cmp.Compare(a.Minion, b.Minion) })
	for outcome, err := range job.Outcomes() {
		if err != nil {
			return err
		}
		f(outcome)
	}
	return nil
}

func jobsShow(c call) (any, error) {
	jid := value.Str(c.args.Get("jid"))
	job, err := jobWithReturns(c, jid)
	shown := value.MapOf("jid", jid)
	shown.Update(job)
	return shown, err
}

func jobsPrint(c call) (any, error) {
	jid := value.Str(c.args.Get("jid"))
	job, err := jobWithReturns(c, jid)
	return value.MapOf(jid, job), err
}

func jobsLookUp(c call) (any, error) {
	jid, returns, outputter := value.Str(c.args.Get("jid")), &value.Map{}, ""
	err := eachOutcome(c, jid, func(outcome ops.Outcome) {
		outputter = cmp.Or(outputter, outcome.Result.Text("out"))
		if outcome.Result != nil && field.IsTrue(c.args.Get("returned")) {
			returns.Set(outcome.Minion, outcome.Keep(c.held, bareReturn))
		} else if outcome.Result == nil && field.IsTrue(c.args.Get("missing")) {
			returns.Set(outcome.Minion, "Minion did not return")
		}
	})
	return suggest(outputter, returns), err
}

func jobsExitSuccess(c call) (any, error) {
	success := &value.Map{}
	err := eachOutcome(c, value.Str(c.args.Get("jid")), func(outcome ops.Outcome) {
		success.Set(outcome.Minion, value.Truth(outcome.Result.Get("return")))
	})
	return success, err
}

func jobsStatus(c call) (any, error) {
	job, err := c.History().Job(value.Str(c.args.Get("jid")))
	if err != nil {
		return nil, err
	}
	states := &value.Map{}
	for _, target := range job.Minions {
		states.Set(target.Minion, string(target.State))
	}
	return states, nil
}

func jobsActive(c call) (any, error) {
	var answers []ops.Outcome
	err := c.AskAll("saltutil.running", func(answer ops.Outcome) {
		if len(answer.Result.List("return")) > 0 {
			answers = append(answers, answer)
		}
	})
	active := &value.Map{}
	for _, answer := range answers {
		for _, item := range answer.Result.List("return") {
			if process, ok := item.(*value.Map); ok && err == nil {
				err = addActive(c, active, answer.Minion, process)
			}
		}
	}
	return active, err
}

// addActive notes that a minion says it is at work on a job.
func addActive(c call, active *value.Map, minion string, process *value.Map) error {
	jid := process.Text("jid")
	job, err := c.History().Running(minion, process)
	if job == nil {
		return err
	}
	if !active.Has(jid) {
		shown, returned := describe(job, false), []any{}
		for _, target := range job.Minions {
			if target.State == client.Returned {
				returned = append(returned, target.Minion)
			}
		}
		shown.Set("Running", []any{})
		shown.Set("Returned", returned)
		active.Set(jid, shown)
	}
	shown := active.Map(jid)
	shown.Set("Running", append(shown.List("Running"), value.MapOf(minion, process.Get("pid"))))
	return nil
}
