package api

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"

	"strait/internal/jobs"
	"strait/internal/master"
	"strait/internal/value"
)

func jobRoutes() []route {
	return []route{
		{"POST /v1/tenants/{tenant}/targets", anyUser, previewTarget},
		{"POST /v1/tenants/{tenant}/jobs", anyUser, startJob},
	}
}

func previewTarget(r *request) (any, error) {
	fields := &value.Map{}
	if err := r.decode(fields); err != nil {
		return nil, err
	}
	ids, omitted, err := r.resolveAll(parseSelector(fields))
	if err != nil {
		return nil, err
	}
	ids, err = r.tenant.Within(r.ctx, r.who.rights.Reach(), ids)
	preview := value.MapOf("minions", ids)
	for _, o := range omitted {
		preview.Set("omitted", append(preview.List("omitted"), o.describe()))
	}
	return preview, err
}

// An observer hears how an order goes. Any function may end it with an error.
type observer struct {
	// published is called once, or in a batch for each group of minions.
	published func(jid string, minions []string) error
	// finished is called once for each minion. One that a batch left out has no jid.
	finished func(jid string, outcome jobs.Outcome) error
	// omitted is called, instead of finished, for each minion that the job is not sent to although it may have been meant.
	omitted func(omission) error
}

// startJob streams {jid, count} when the job is published, and then each minion's outcome. With no match, it sends
// only the minions that it had to skip.
func startJob(r *request) (any, error) {
	fields := &value.Map{}
	if err := r.decode(fields); err != nil {
		return nil, err
	}
	if err := checkSpelling(fields); err != nil {
		return nil, err
	}
	o, err := parseOrder(fields)
	return stream(func(send func(*value.Map) error) error {
		return r.run(o, observer{
			published: func(jid string, minions []string) error {
				message := value.MapOf("jid", jid, "count", len(minions))
				if o.async || o.batch != "" {
					message.Set("minions", minions)
				}
				return send(message)
			},
			finished: func(jid string, outcome jobs.Outcome) error { return send(describeOutcome(jid, outcome)) },
			omitted:  func(o omission) error { return send(o.describe()) },
		})
	}), err
}

func describeOutcome(jid string, o jobs.Outcome) *value.Map {
	message := value.MapOf("id", o.Minion, "state", string(o.State))
	if jid != "" {
		message.Set("jid", jid)
	}
	copyFields(message, o.Result, "return", "retcode", "success", "out")
	return message
}

// run resolves and authorises an order, and carries it out. It is the only way from a caller's function to a minion.
func (r *request) run(o *order, watch observer) error {
	o.User = r.who.name
	minions, omitted, err := r.resolveAll(o.Selector)
	if err == nil {
		err = r.authorize(o, minions)
	}
	if err == nil && (o.subset > 0 || o.batch != "") { // the job follows only after a while
		o.Keys, err = r.tenant.AcceptedKeys(r.ctx, minions)
	}
	if err == nil && o.subset > 0 {
		minions, err = r.pickSubset(o, minions)
		o.Selector, omitted = listOf(minions), nil
	}
	if err == nil && (o.batch != "" || len(minions) == 0) {
		err = watch.tellOf(omitted)
	}
	switch {
	case err != nil || len(minions) == 0:
		return err
	case o.batch != "" && o.async:
		return r.detachBatch(o, minions, watch)
	case o.batch != "":
		return r.runBatch(o, minions, watch)
	}
	jid, outcomes, err := r.publish(o.Call, minions)
	if err == nil {
		err = watch.published(jid, minions)
	}
	if err == nil {
		err = watch.tellOf(omitted)
	}
	if err != nil || o.async {
		return err
	}
	for outcome, err := range outcomes {
		if err == nil {
			err = watch.finished(jid, outcome)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listOf(minions []string) master.Selector {
	return master.Selector{Target: value.List(minions), Kind: "list"}
}

func (r *request) publish(call master.Call, minions []string) (jid string, outcomes iter.Seq2[jobs.Outcome, error], err error) {
	service, err := r.tenant.Jobs(r.ctx)
	if err != nil {
		return "", nil, err
	}
	job, err := r.tenant.Publish(r.ctx, call, minions)
	return jobs.JID(job.Serial), service.Collect(r.ctx, job), err
}

// ask runs a harmless function of the master's choosing, such as test.ping, with the target and the times of like.
func (r *request) ask(fun string, like master.Call, minions []string, each func(jobs.Outcome)) error {
	if len(minions) == 0 {
		return nil
	}
	_, outcomes, err := r.publish(master.Call{
		Selector: like.Selector, Fun: fun, Arg: []any{}, User: r.who.name, Timeout: like.Timeout, Gather: like.Gather,
	}, minions)
	if err != nil {
		return err
	}
	for outcome, err := range outcomes {
		if err != nil {
			return err
		}
		each(outcome)
	}
	return nil
}

// pickSubset returns random minions that answer and have the order's functions. Salt asks the whole target for its
// functions; we ask as few as may do, the connected ones first.
func (r *request) pickSubset(o *order, minions []string) (picked []string, err error) {
	present, err := r.tenant.Present(r.ctx)
	if err != nil {
		return nil, err
	}
	absent := func(id string) int {
		if _, ok := present[id]; ok {
			return 0
		}
		return 1
	}
	rand.Shuffle(len(minions), func(i, j int) { minions[i], minions[j] = minions[j], minions[i] })
	slices.SortStableFunc(minions, func(a, b string) int { return cmp.Compare(absent(a), absent(b)) })
	for size := o.subset; err == nil && len(minions) > 0 && len(picked) < o.subset; size *= 2 {
		some := minions[:min(size, len(minions))]
		minions = minions[len(some):]
		like := master.Call{Selector: listOf(some), Timeout: o.Timeout, Gather: o.Gather}
		err = r.ask("sys.list_functions", like, some, func(answer jobs.Outcome) {
			able := len(picked) < o.subset
			for _, call := range o.calls {
				able = able && slices.ContainsFunc(answer.Result.List("return"), func(fun any) bool { return value.Equal(fun, call.Fun) })
			}
			if able {
				picked = append(picked, answer.Minion)
			}
		})
	}
	return picked, err
}

// Retcode returns the exit code in a return.
func Retcode(result *value.Map) int64 { return jobs.Retcode(result) }

// ping sorts minions into those that answer and those that do not.
func (r *request) ping(like master.Call, minions []string) (up, down []string, err error) {
	err = r.ask("test.ping", like, minions, func(answer jobs.Outcome) {
		if answer.Result != nil {
			up = append(up, answer.Minion)
		} else {
			down = append(down, answer.Minion)
		}
	})
	slices.Sort(up)
	slices.Sort(down)
	return up, down, err
}
