package api

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/store"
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
		"jobs.active":           {"display_progress=", "Ask the minions what they are running.", jobsActive},
		"jobs.status":           {"jid", "Show how far a job has come on each minion: offline, sent, returned or lost.", jobsStatus},
	}
}

// instance returns a job as Salt's job cache shows it.
func (j *seenJob) instance(withMinions bool) *value.Map {
	shown := value.MapOf("Function", j.load.Get("fun"), "Arguments", value.AsList(j.load.Get("arg")),
		"Target", j.load.Get("tgt"), "Target-type", j.load.Get("tgt_type"), "User", j.load.Get("user"))
	if _, kwargs := jobarg.Split(j.load.List("arg")); j.load.Has("metadata") || kwargs.Has("metadata") {
		shown.Set("Metadata", copyFields(kwargs.Copy(), j.load, "metadata").Get("metadata"))
	}
	if withMinions {
		shown.Set("Minions", value.List(slices.Sorted(slices.Values(j.minions()))))
	}
	shown.Set("StartTime", time.UnixMicro(j.serial).UTC().Format(startLayout))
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
	jobs   []*seenJob
	weight int64
}

func (l *jobList) add(job *seenJob) error {
	if l.weight += wire.Weigh(wire.Marshal(job.load)); l.weight > maxListWeight {
		return invalid("more than %d jobs are too much for one answer; ask for fewer, or page through them at the API's jobs route", len(l.jobs))
	}
	l.jobs = append(l.jobs, job)
	return nil
}

func jobsList(r *request, args *value.Map) (any, error) {
	start, errStart := parseTime(args, "start_time", 0)
	end, errEnd := parseTime(args, "end_time", math.MaxInt64)
	hasFunction, errFunction := searchGlobs(args.Get("search_function"))
	hasTarget, errTarget := searchGlobs(args.Get("search_target"))
	if err := errors.Join(errStart, errEnd, errFunction, errTarget); err != nil {
		return nil, err
	}
	var found jobList
	for job, err := range r.seenJobs("", func(job store.Job) bool { return start <= job.Serial && job.Serial <= end }, false) {
		if err == nil && hasFunction(job.load.Get("fun")) && hasTarget(job.load.Get("tgt")) &&
			searchMetadata(args.Map("search_metadata"), job.instance(false).Map("Metadata")) {
			err = found.add(job)
		}
		if err != nil {
			return nil, err
		}
	}
	listed := &value.Map{}
	for _, job := range slices.Backward(found.jobs) {
		listed.Set(job.jid, r.keep(job.instance(false), func() (any, error) { return job.instance(false), nil }))
	}
	return suggest(args.Get("outputter"), listed), nil
}

func searchGlobs(globs any) (func(in any) bool, error) {
	matches, err := matchGlobs(words(globs))
	return func(in any) bool {
		return !value.Truth(globs) || slices.ContainsFunc(value.AsList(in), func(item any) bool { return matches(value.Str(item)) })
	}, err
}

func searchMetadata(wanted, in *value.Map) bool {
	return wanted.Len() == 0 || slices.ContainsFunc(in.Keys(), func(key any) bool { return wanted.Has(key) && value.Equal(in.Get(key), wanted.Get(key)) })
}

// parseTime returns a time in microseconds, which is what a job's serial is.
func parseTime(args *value.Map, name string, otherwise int64) (int64, error) {
	if !value.Truth(args.Get(name)) {
		return otherwise, nil
	}
	for _, layout := range []string{
		time.RFC3339, time.DateTime, time.DateOnly, "2006-01-02T15:04:05", "2006-01-02 15:04",
		"2006, Jan 2 15:04:05", "2006, Jan 2 15:04", "2006, Jan 2",
	} {
		if t, err := time.Parse(layout, value.Str(args.Get(name))); err == nil {
			return t.UnixMicro(), nil
		}
	}
	return 0, invalid("%s must be a time in UTC such as '2026-03-16 19:00' or '2026, Mar 16 19:00'", name)
}

func jobsListNewest(r *request, args *value.Map) (any, error) {
	count, err := number(args, "count", math.MaxInt32)
	if err != nil {
		return nil, err
	}
	var found jobList
	skipProbes := isTrue(args.Get("filter_find_job"))
	for job, err := range r.seenJobs("", func(job store.Job) bool { return !skipProbes || job.Load.Text("fun") != probeFun }, false) {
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
		shown := job.instance(false)
		shown.Set("JID", job.jid)
		listed = append(listed, shown)
	}
	return suggest(args.Get("outputter"), listed), nil
}

// jobWithReturns does not fail for an unknown job, since Salt does not.
func (r *request) jobWithReturns(jid string) (*value.Map, error) {
	job, err := r.findJob(jid)
	if errors.Is(err, store.ErrNotFound) {
		started := ""
		if serial, err := jobs.Serial(jid); err == nil {
			started = time.UnixMicro(serial).UTC().Format(startLayout)
		}
		return value.MapOf("Error", "Cannot contact returner or no job with this jid", "StartTime", started, "Result", &value.Map{}), nil
	} else if err != nil {
		return nil, err
	}
	shown, returns := job.instance(true), &value.Map{}
	for outcome, err := range r.outcomes(job) {
		if err != nil {
			return nil, err
		} else if outcome.Result != nil {
			returns.Set(outcome.Minion, r.keepReturn(job.jid, outcome, cachedReturn))
		}
	}
	shown.Set("Result", returns)
	return shown, nil
}

func cachedReturn(result *value.Map) any {
	return copyFields(&value.Map{}, result, "return", "retcode", "success", "out")
}

func bareReturn(result *value.Map) any { return result.Get("return") }

// eachOutcome calls f for the minions of a job, in the order of their ids. An unknown job has none.
func (r *request) eachOutcome(jid string, f func(jobs.Outcome)) error {
	job, err := r.findJob(jid)
	if err != nil {
		return ignoreNotFound(err)
	}
	slices.SortFunc(job.targets, func(a, b store.Target) int { return cmp.Compare(a.Minion, b.Minion) })
	for outcome, err := range r.outcomes(job) {
		if err != nil {
			return err
		}
		f(outcome)
	}
	return nil
}

func jobsShow(r *request, args *value.Map) (any, error) {
	jid := value.Str(args.Get("jid"))
	job, err := r.jobWithReturns(jid)
	shown := value.MapOf("jid", jid)
	shown.Update(job)
	return shown, err
}

func jobsPrint(r *request, args *value.Map) (any, error) {
	jid := value.Str(args.Get("jid"))
	job, err := r.jobWithReturns(jid)
	return value.MapOf(jid, job), err
}

func jobsLookUp(r *request, args *value.Map) (any, error) {
	jid, returns, outputter := value.Str(args.Get("jid")), &value.Map{}, ""
	err := r.eachOutcome(jid, func(outcome jobs.Outcome) {
		outputter = cmp.Or(outputter, outcome.Result.Text("out"))
		if outcome.Result != nil && isTrue(args.Get("returned")) {
			returns.Set(outcome.Minion, r.keepReturn(jid, outcome, bareReturn))
		} else if outcome.Result == nil && isTrue(args.Get("missing")) {
			returns.Set(outcome.Minion, "Minion did not return")
		}
	})
	return suggest(outputter, returns), err
}

func jobsExitSuccess(r *request, args *value.Map) (any, error) {
	success := &value.Map{}
	err := r.eachOutcome(value.Str(args.Get("jid")), func(outcome jobs.Outcome) {
		success.Set(outcome.Minion, value.Truth(outcome.Result.Get("return")))
	})
	return success, err
}

func jobsStatus(r *request, args *value.Map) (any, error) {
	job, err := r.findJob(value.Str(args.Get("jid")))
	if err != nil {
		return nil, err
	}
	states := &value.Map{}
	for _, target := range job.targets {
		states.Set(target.Minion, string(target.State))
	}
	return states, nil
}

func jobsActive(r *request, _ *value.Map) (any, error) {
	var answers []jobs.Outcome
	err := r.askAll("saltutil.running", func(answer jobs.Outcome) {
		if len(answer.Result.List("return")) > 0 {
			answers = append(answers, answer)
		}
	})
	active := &value.Map{}
	for _, answer := range answers {
		for _, item := range answer.Result.List("return") {
			if process, ok := item.(*value.Map); ok && err == nil {
				err = r.addActive(active, answer.Minion, process)
			}
		}
	}
	return active, err
}

// addActive notes that a minion says it is at work on a job. One that the master never had, from a schedule, is shown by
// the minion's word.
func (r *request) addActive(active *value.Map, minion string, process *value.Map) error {
	jid := process.Text("jid")
	if visible, err := r.visible(process, []string{minion}); len(visible) == 0 {
		return err
	}
	if !active.Has(jid) {
		job, err := r.findJob(jid)
		if errors.Is(err, store.ErrNotFound) {
			job = &seenJob{load: process}
			job.serial, _ = jobs.Serial(jid)
		} else if err != nil {
			return err
		}
		shown, returned := job.instance(false), []any{}
		for _, target := range job.targets {
			if target.State == store.Returned {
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
