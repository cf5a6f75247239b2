package publish

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/field"
	"strait/internal/fleet"
	"strait/internal/jobarg"
	"strait/internal/refusal"
	"strait/internal/value"
)

// EveryMinion is the target *.
var EveryMinion = fleet.Selector{Target: "*", Kind: "glob"}

// ListOf returns the target that is a list of ids.
func ListOf(minions []string) fleet.Selector {
	return fleet.Selector{Target: value.List(minions), Kind: "list"}
}

// ParseSelector reads Salt's fields tgt, tgt_type and delimiter.
func ParseSelector(fields *value.Map) fleet.Selector {
	return fleet.Selector{
		Target: fields.Get("tgt"), Kind: cmp.Or(fields.Text("tgt_type"), fields.Text("expr_form"), "glob"),
		Delimiter: fields.Text("delimiter"),
	}
}

// maxCalls bounds the functions of a compound job.
const maxCalls = 256

// PrivilegedFields of a job choose code on the minion, or where it writes, whatever the function is.
var PrivilegedFields = []string{"ret_config", "ret_kwargs", "module_executors", "executor_opts"}

var jobFields = append([]string{
	"tgt", "tgt_type", "expr_form", "delimiter", "fun", "arg", "kwarg", "timeout", "gather_job_timeout", "async", "subset",
	"batch", "batch_wait", "failhard", "ret", "metadata", "start_event",
}, PrivilegedFields...)

// IsField reports whether a job has a field of that name.
func IsField(name string) bool { return name == "jid" || slices.Contains(jobFields, name) }

// Parse reads the fields of Salt's LocalClient.
func Parse(fields *value.Map) (Call, error) {
	job := Call{Async: field.IsTrue(fields.Get("async")), FailHard: field.IsTrue(fields.Get("failhard"))}
	job.Selector, job.Fun, job.Arg, job.Extra = ParseSelector(fields), fields.Get("fun"), value.AsList(fields.Get("arg")), fields
	if job.Target == nil {
		return job, refusal.Invalidf("a job needs a tgt")
	}
	if kwarg := fields.Get("kwarg"); value.Truth(kwarg) {
		if _, compound := job.Fun.([]any); compound || fields.Map("kwarg") == nil {
			return job, refusal.Invalidf("kwarg must be a map, and is for a job of one function")
		}
		job.Arg = jobarg.Join(job.Arg, fields.Map("kwarg"))
	}
	if jid := fields.Get("jid"); value.Truth(jid) {
		job.JID = value.Str(jid)
	}
	if batch := fields.Get("batch"); value.Truth(batch) {
		job.Batch = value.Str(batch)
	}
	var errs [5]error
	var subset float64
	job.Timeout, errs[0] = field.Seconds(fields, "timeout")
	job.Gather, errs[1] = field.Seconds(fields, "gather_job_timeout")
	job.BatchWait, errs[2] = field.Seconds(fields, "batch_wait")
	subset, errs[3] = field.Number(fields, "subset", math.MaxInt32)
	_, errs[4] = batchSize(cmp.Or(job.Batch, "1"), 1)
	job.Subset = int(subset)
	return job, errors.Join(errs[:]...)
}

// CheckSpelling refuses a slip that would run another job than was meant, such as a state run without its test=True.
func CheckSpelling(fields *value.Map) error {
	for key := range fields.All() {
		name := value.Str(key)
		if name == "test" {
			return refusal.Invalidf(`a job has no field "test"; put it in "kwarg"`)
		}
		if near := config.Nearest(name, jobFields); near != "" && near != name {
			return refusal.Invalidf("a job has no field %q; did you mean %q?", name, near)
		}
	}
	return nil
}

// batchSize returns how many of some minions a batch runs on at once.
func batchSize(batch string, minions int) (int, error) {
	if !strings.Contains(batch, "%") {
		if n, err := strconv.Atoi(batch); err == nil {
			return max(1, n), nil
		}
	} else if percent, err := strconv.ParseFloat(strings.Trim(batch, "%"), 64); err == nil && !math.IsNaN(percent) {
		return max(1, int(max(0, min(percent, 100))/100*float64(minions))), nil
	}
	return 0, refusal.Invalidf("batch must be a number such as 10 or a share such as 25%%, not %.50q", batch)
}

// Functions returns each function of the job, with its arguments.
func (c Call) Functions() ([]acl.Call, error) {
	calls, err := acl.Calls(c.Fun, c.Arg)
	if err != nil {
		return nil, refusal.Invalidf("%v", err)
	}
	if len(calls) > maxCalls {
		return nil, refusal.Invalidf("a compound job may have at most %d functions", maxCalls)
	}
	return calls, nil
}
