package api

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"strait/internal/acl"
	"strait/internal/config"
	"strait/internal/jobarg"
	"strait/internal/master"
	"strait/internal/target"
	"strait/internal/value"
)

const (
	maxWait  = 30 * 24 * time.Hour // bounds any time that a request gives
	maxCalls = 256                 // in a compound job
)

// potentFields of a job choose code on the minion, or where it writes, whatever the function is.
var potentFields = []string{"ret_config", "ret_kwargs", "module_executors", "executor_opts"}

var orderFields = append([]string{
	"tgt", "tgt_type", "expr_form", "delimiter", "fun", "arg", "kwarg", "timeout", "gather_job_timeout", "async", "subset",
	"batch", "batch_wait", "failhard", "ret", "metadata", "start_event",
}, potentFields...)

// An order is a job as a caller asks for it.
type order struct {
	master.Call
	calls []acl.Call

	async     bool
	subset    int
	batch     string // a number, or a percentage
	batchWait time.Duration
	failHard  bool
}

// parseOrder reads the fields of Salt's LocalClient. Numbers may be text, as they are in a form.
func parseOrder(fields *value.Map) (*order, error) {
	o := &order{async: isTrue(fields.Get("async")), failHard: isTrue(fields.Get("failhard"))}
	o.Selector, o.Fun, o.Arg, o.Extra = parseSelector(fields), fields.Get("fun"), value.AsList(fields.Get("arg")), fields
	if o.Target == nil {
		return nil, invalid("a job needs a tgt")
	}
	if kwarg := fields.Get("kwarg"); value.Truth(kwarg) {
		if _, compound := o.Fun.([]any); compound || fields.Map("kwarg") == nil {
			return nil, invalid("kwarg must be a map, and is for a job of one function")
		}
		o.Arg = jobarg.Join(o.Arg, fields.Map("kwarg"))
	}
	if batch := fields.Get("batch"); value.Truth(batch) {
		o.batch = value.Str(batch)
	}
	var errs [6]error
	var subset float64
	o.calls, errs[0] = acl.Calls(o.Fun, o.Arg)
	o.Timeout, errs[1] = seconds(fields, "timeout")
	o.Gather, errs[2] = seconds(fields, "gather_job_timeout")
	o.batchWait, errs[3] = seconds(fields, "batch_wait")
	subset, errs[4] = number(fields, "subset", math.MaxInt32)
	_, errs[5] = batchSize(cmp.Or(o.batch, "1"), 1)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, invalid("%v", err)
	}
	if o.subset = int(subset); len(o.calls) > maxCalls {
		return nil, invalid("a compound job may have at most %d functions", maxCalls)
	}
	return o, nil
}

// checkSpelling refuses a slip that would run another job than was meant, such as a state run without its test=True.
func checkSpelling(fields *value.Map) error {
	for key := range fields.All() {
		name := value.Str(key)
		if name == "test" {
			return invalid(`a job has no field "test"; put it in "kwarg"`)
		}
		if near := config.Nearest(name, orderFields); near != "" && near != name {
			return invalid("a job has no field %q; did you mean %q?", name, near)
		}
	}
	return nil
}

var everyMinion = master.Selector{Target: "*", Kind: "glob"}

func parseSelector(fields *value.Map) master.Selector {
	return master.Selector{
		Target: fields.Get("tgt"), Kind: cmp.Or(fields.Text("tgt_type"), fields.Text("expr_form"), "glob"),
		Delimiter: fields.Text("delimiter"),
	}
}

func batchSize(batch string, minions int) (int, error) {
	if !strings.Contains(batch, "%") {
		if n, err := strconv.Atoi(batch); err == nil {
			return max(1, n), nil
		}
	} else if percent, err := strconv.ParseFloat(strings.Trim(batch, "%"), 64); err == nil && !math.IsNaN(percent) {
		return max(1, int(max(0, min(percent, 100))/100*float64(minions))), nil
	}
	return 0, invalid("batch must be a number such as 10 or a share such as 25%%, not %.50q", batch)
}

// compile compiles a caller's target. A caller who may not read pillar can match only its whole values, or it could
// find a secret a letter at a time.
func (r *request) compile(s master.Selector) (*target.Target, error) {
	if rights := r.who.rights; !rights.Holds(acl.Pillar).Or(rights.Where(acl.Call{Fun: "pillar.items"})).All {
		s.Kind = master.ExactPillar(s.Kind)
	}
	return r.tenant.Compile(s)
}

// resolve returns the accepted minions that a target matches.
func (r *request) resolve(s master.Selector) ([]string, error) {
	compiled, err := r.compile(s)
	if err != nil {
		return nil, err
	}
	return r.tenant.Resolve(r.ctx, compiled)
}

// resolveInReach leaves out the minions that the caller may not know of.
func (r *request) resolveInReach(s master.Selector) ([]string, error) {
	ids, err := r.resolve(s)
	if err != nil {
		return nil, err
	}
	return r.tenant.Within(r.ctx, r.who.rights.Reach(), ids)
}

// authorize refuses an order unless each of its functions may run on each of the minions. It names none of them.
func (r *request) authorize(o *order, minions []string) error {
	check := func(what string, scope acl.Scope) error {
		inside, err := r.tenant.Within(r.ctx, scope, minions)
		if err == nil && (scope.Empty() || len(inside) < len(minions)) {
			err = r.forbid("the user %s may not %s on the target %.200s", r.who.name, what, value.Str(o.Target))
		}
		return err
	}
	for _, call := range o.calls {
		if err := check("make this call of "+call.Fun[:min(len(call.Fun), 100)], r.who.rights.Where(call)); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(potentFields, func(f string) bool { return value.Truth(o.Extra.Get(f)) }); i >= 0 {
		return check("give "+potentFields[i], r.who.rights.Unbounded())
	}
	return nil
}
