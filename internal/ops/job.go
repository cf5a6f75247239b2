package ops

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/master"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// maxCalls bounds the functions of a compound job.
const maxCalls = 256

// privilegedFields of a job choose code on the minion, or where it writes, whatever the function is.
var privilegedFields = []string{"ret_config", "ret_kwargs", "module_executors", "executor_opts"}

var jobFields = append([]string{
	"tgt", "tgt_type", "expr_form", "delimiter", "fun", "arg", "kwarg", "timeout", "gather_job_timeout", "async", "subset",
	"batch", "batch_wait", "failhard", "ret", "metadata", "start_event",
}, privilegedFields...)

// A Job is a call of functions on minions, as it is asked for and as it is read back.
type Job struct {
	master.Call

	Async     bool
	Subset    int
	Batch     string // a number, or a percentage
	BatchWait time.Duration
	FailHard  bool
}

// ParseJob reads the fields of Salt's LocalClient.
func ParseJob(fields *value.Map) (Job, error) {
	job := Job{Async: field.IsTrue(fields.Get("async")), FailHard: field.IsTrue(fields.Get("failhard"))}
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

// calls returns each function of the job, with its arguments.
func (j Job) calls() ([]acl.Call, error) {
	calls, err := acl.Calls(j.Fun, j.Arg)
	if err != nil {
		return nil, refusal.Invalidf("%v", err)
	}
	if len(calls) > maxCalls {
		return nil, refusal.Invalidf("a compound job may have at most %d functions", maxCalls)
	}
	return calls, nil
}

// An Outcome is how far a job has come on one minion.
type Outcome struct {
	Minion string
	State  client.JobState
	// JID is empty for a minion that the job was not sent to. Reason says why, if it is Missing or Skipped.
	JID, Reason string
	// Result has Salt's fields, such as return, retcode and out. It is nil unless the minion has returned.
	Result *value.Map
	// Failed is set in a stored job, and Withheld by [StoredJob.ForDisplay].
	Failed, Withheld bool

	op *operation
}

// Keep returns the part that pick makes of the result. Once an answer has outgrown what held allows, it returns a
// value.Deferred instead, which reads the result again when the answer is written.
func (o Outcome) Keep(held *wire.Holder, pick func(result *value.Map) any) any {
	if part := pick(o.Result); held.Fits(part) {
		return part
	}
	op, jid, minion := o.op, o.JID, o.Minion // and not o, which holds the result
	return value.Deferred(func() (any, error) {
		result, err := op.result(jid, minion)
		if errors.Is(err, store.ErrNotFound) || err == nil && result == nil {
			return nil, fmt.Errorf("the job %s expired while it was being read, and is %w", jid, store.ErrNotFound)
		}
		return pick(result), err
	})
}

func (op *operation) result(jid, minion string) (*value.Map, error) {
	serial, err := jobs.Serial(jid)
	if err != nil {
		return nil, err
	}
	result, err := op.rows().Result(op.ctx, serial, minion)
	return op.redactPillar(result), err
}
