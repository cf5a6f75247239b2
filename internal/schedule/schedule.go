// Package schedule reads a tenant's schedule, and says when each of its jobs is due. It starts nothing: package reactor does.
//
//	due := job.First(time.Now())
//	start, next := job.StartTime(due), job.Next(due)
package schedule

import (
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zones

	"strait/internal/config"
	"strait/internal/value"
)

const (
	defaultCatchUp = time.Hour
	// maxSeconds bounds an interval and a splay, at about ten years.
	maxSeconds = 10 * 366 * 86400
)

// Config is a tenant's schedule.
type Config struct {
	Schedule Jobs `toml:"schedule"`
}

// Jobs are Salt's option schedule, sorted by name.
type Jobs []*Job

// UnmarshalTOML reads a table of jobs.
func (j *Jobs) UnmarshalTOML(data any) error {
	table, isTable := value.FromTOML(data).(*value.Map)
	if !isTable {
		return errors.New(`expected a table such as { nightly = { function = "state.orchestrate", args = ["orch.nightly"], cron = "0 3 * * *" } }`)
	}
	*j = nil
	for name, fields := range table.All() {
		job, err := Parse(value.Str(name), fields)
		if err != nil {
			return fmt.Errorf("%s: %w", value.Str(name), err)
		}
		*j = append(*j, job)
	}
	return nil
}

// A Job is a runner that is started at set times.
type Job struct {
	Name       string
	Function   string
	Args       []any
	Kwargs     *value.Map
	Enabled    bool
	MaxRunning int
	// Timing says when it runs, for people. It differs whenever the times do.
	Timing string

	interval           time.Duration
	times              []times // if there is no interval
	runOnStart         bool
	minSplay, maxSplay int64 // seconds
	catchUp            time.Duration
}

// Keys are those that a job may have.
var Keys = []string{
	"function", "args", "kwargs", "seconds", "minutes", "hours", "days", "cron", "when", "once", "timezone", "splay",
	"maxrunning", "run_on_start", "catch_up", "enabled",
}

// Parse reads one job.
func Parse(name string, table any) (*Job, error) {
	fields, isTable := table.(*value.Map)
	if !isTable {
		return nil, errors.New("expected a table with a function, and a time to run it")
	}
	for key := range fields.All() {
		if !slices.Contains(Keys, value.Str(key)) {
			return nil, fmt.Errorf("unknown key %q; a job has %s", value.Str(key), strings.Join(Keys, ", "))
		}
	}
	r := &reader{fields: fields}
	job := &Job{
		Name: name, Function: read(r, "function", "a runner's name", ""), Enabled: read(r, "enabled", "true or false", true),
		Args: read(r, "args", "a list", []any{}), Kwargs: read(r, "kwargs", "a table", &value.Map{}),
		MaxRunning: int(r.number(fields, "maxrunning", 1)),
	}
	if job.Function == "" || job.MaxRunning == 0 {
		r.fail("a job needs a function, such as state.orchestrate, and a maxrunning of at least 1")
	}
	r.checkPlain(job.Args, job.Kwargs)
	job.readTimes(r)
	job.readSplay(r)
	job.runOnStart = read(r, "run_on_start", "true or false", job.interval > 0)
	catchUp := config.Duration(defaultCatchUp)
	if fields.Has("catch_up") {
		if err := catchUp.UnmarshalTOML(fields.Get("catch_up")); err != nil {
			r.fail("catch_up: %w", err)
		}
	}
	job.catchUp = time.Duration(catchUp)
	return job, r.err
}

// A reader reads the fields of a job, and keeps the first fault.
type reader struct {
	fields *value.Map
	err    error
}

func (r *reader) fail(format string, a ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, a...)
	}
}

func read[T any](r *reader, key, kind string, fallback T) T {
	v, given := r.fields.Lookup(key)
	typed, fits := v.(T)
	if given && !fits {
		r.fail("%s must be %s", key, kind)
	}
	if !fits {
		return fallback
	}
	return typed
}

func (r *reader) number(fields *value.Map, key string, fallback int64) int64 {
	v, given := fields.Lookup(key)
	n, whole := v.(int64)
	if given && (!whole || n < 0 || n > maxSeconds) {
		r.fail("%s must be a whole number from 0 to %d", key, maxSeconds)
	} else if given {
		return n
	}
	return fallback
}

// checkPlain refuses TOML's dates, which a job cannot carry.
func (r *reader) checkPlain(values ...any) {
	value.MapScalars(values, func(v any, _ []any) any {
		if _, isTime := v.(time.Time); isTime {
			r.fail("put a date or a time in args or kwargs in quotes")
		}
		return v
	})
}

func (j *Job) readTimes(r *reader) {
	fields := r.fields
	seconds := r.number(fields, "seconds", 0) + 60*r.number(fields, "minutes", 0) + 3600*r.number(fields, "hours", 0) + 86400*r.number(fields, "days", 0)
	kinds := slices.DeleteFunc([]string{"cron", "when", "once"}, func(key string) bool { return !fields.Has(key) })
	switch {
	case seconds > maxSeconds:
		r.fail("the interval is more than ten years")
	case seconds > 0 && len(kinds) == 0:
		j.interval = time.Duration(seconds) * time.Second
		j.Timing = "every " + j.interval.String()
	case seconds > 0 || len(kinds) != 1:
		r.fail("a job needs one of: seconds, minutes, hours or days; cron; when; once")
	default:
		j.readCalendar(r, kinds[0])
	}
}

func (j *Job) readCalendar(r *reader, kind string) {
	zone, err := time.LoadLocation(read(r, "timezone", "a name such as Europe/Berlin", "Local"))
	if err != nil {
		r.fail("timezone: %w", err)
		return
	}
	parse := parseWhen
	if kind == "cron" {
		parse = parseCron
	}
	var texts []string
	for _, item := range value.AsList(r.fields.Get(kind)) {
		text, isText := item.(string)
		if !isText {
			r.fail("%s must be text, in quotes", kind)
		}
		t, err := parse(text, zone)
		if err != nil {
			r.fail("%s: %w", kind, err)
		}
		j.times, texts = append(j.times, t), append(texts, text)
	}
	if len(texts) == 0 {
		r.fail("%s is empty", kind)
	}
	if j.Timing = kind + " " + strings.Join(texts, "; "); zone != time.Local {
		j.Timing += " (" + zone.String() + ")"
	}
}

func (j *Job) readSplay(r *reader) {
	if bounds := r.fields.Map("splay"); bounds != nil {
		j.minSplay, j.maxSplay = r.number(bounds, "start", 0), r.number(bounds, "end", -1)
	} else if j.maxSplay = r.number(r.fields, "splay", 0); j.maxSplay > 0 {
		j.minSplay = 1
	}
	if j.maxSplay < j.minSplay {
		r.fail("splay needs an end that is not before its start")
	}
}

// First returns when a job that is new, or whose Timing has changed, is first due. The zero time is never.
func (j *Job) First(now time.Time) time.Time {
	if j.runOnStart {
		return now.Truncate(time.Second)
	}
	return j.Next(now.Truncate(time.Second))
}

// Next returns the first time after another at which the job is due. The zero time is never.
func (j *Job) Next(after time.Time) (first time.Time) {
	if j.interval > 0 {
		return after.Add(j.interval)
	}
	for _, t := range j.times {
		if next := t.Next(after); !next.IsZero() && (first.IsZero() || next.Before(first)) {
			first = next
		}
	}
	return first
}

// StartTime returns a due time with its splay, which is the same on every node.
func (j *Job) StartTime(tenant string, due time.Time) time.Time {
	hash := fnv.New64a()
	fmt.Fprint(hash, due.Unix(), tenant, j.Name)
	seconds := j.minSplay + int64(hash.Sum64()%uint64(j.maxSplay-j.minSplay+1))
	return due.Add(time.Duration(seconds) * time.Second)
}

// A Decision is what to do about a job whose start time has come.
type Decision struct {
	Run    bool
	Missed bool      // one or more of its times have passed without a run, and get none
	Next   time.Time // when it is next due
}

// grace is how late a start may be and still count as on time.
const grace = 10 * time.Second

// Decide says what becomes of a due time, and of those that have passed since. They all share one run, if the job has an
// interval or the last of them is at most catch_up ago.
func (j *Job) Decide(tenant string, due, now time.Time) Decision {
	now = now.Add(-j.StartTime(tenant, due).Sub(due)) // the splay is no lateness
	if j.interval > 0 {
		late := now.Sub(due)
		return Decision{Run: true, Missed: late >= j.interval && late > grace, Next: due.Add(late.Truncate(j.interval) + j.interval)}
	}
	oldest := now.Add(-max(j.catchUp, grace))
	passed := func(t time.Time) bool { return !t.IsZero() && !t.After(now) }
	return Decision{Run: due.After(oldest) || passed(j.Next(oldest)), Missed: !due.After(oldest) || passed(j.Next(due)), Next: j.Next(now)}
}
