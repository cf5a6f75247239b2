// Package preview tells what serving another tree would do to a tenant's minions: what would newly fail, and whose states,
// pillar keys and files would change.
//
//	found, err := preview.Run(ctx, served, candidate, preview.Options{Changes: true})
//	if found.Outcome == client.TreeRefused { ... }
//
// It asks the code that serves minions, by the grains that each last claimed. It stores nothing, starts no job, and reports no
// pillar value. Minions render their own states, so of those it knows only what their text shows.
package preview

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/refusal"
	"strait/internal/tenant"
	"strait/internal/value"
)

const (
	// timeout bounds a whole run, so that a slow ext_pillar cannot keep a tenant's turn for hours.
	timeout = 15 * time.Minute

	// maxLimitFailures is how many minions may newly meet a limit before the rest are passed over. Each may have taken as long
	// as the limit allows, and the tree is refused anyway.
	maxLimitFailures = 8
)

// standIn is the id that a tree is tried for while no minion has sent its grains.
const standIn = "no-such-minion.invalid"

var (
	errTimeout = refusal.New(refusal.Busy, "the check of the tree took more than %v; make its pillar faster, or force the push", timeout)
	errEnough  = errors.New("enough minions have failed")
)

// Options say how much to tell.
type Options struct {
	// Changes also compares what each minion gets. Without it, the served tree is compiled only for minions that fail.
	Changes bool
	// Causes gives each failure's own text, which may quote pillar values.
	Causes bool
}

// OfSameTree returns the preview of the tree that is being served.
func OfSameTree() *client.Preview {
	p := newReport(nil).finish()
	p.Outcome, p.OtherFiles = client.TreeUnchanged, []string{}
	return &p
}

// Run compares two versions of one tenant. An error means that it could not look, and says nothing about the candidate.
func Run(ctx context.Context, served, candidate *tenant.Handle, o Options) (client.Preview, error) {
	leave, err := served.Turns.Check(ctx)
	if err != nil {
		return client.Preview{}, err
	}
	defer leave()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	everyMinion, err := served.Fleet.Compile(fleet.Selector{Target: "*"})
	if err != nil {
		return client.Preview{}, err
	}
	ids, err := served.Fleet.Resolve(ctx, everyMinion)
	if err != nil {
		return client.Preview{}, err
	}
	r := &run{Options: o, ids: ids, report: newReport(ids), steady: steadyKeys{counts: map[item]int{}}}
	if err := r.openSides(served, candidate); err != nil {
		return client.Preview{}, err
	}
	if err := r.look(ctx); ctx.Err() != nil {
		return client.Preview{}, context.Cause(ctx)
	} else if err != nil {
		return client.Preview{}, err
	}
	return r.result(), nil
}

type run struct {
	Options
	ids           []string
	before, after *side
	files         *fileChanges // nil without Changes
	report        *report
	steady        steadyKeys

	anyGrains     atomic.Bool // some minion has claimed grains
	limitFailures atomic.Int64
}

func (r *run) look(ctx context.Context) error {
	if faults := r.after.policyFaults(); len(faults) > 0 { // nothing is served without a policy
		r.judge(noMinion, faults, nil)
		return nil
	}
	r.judge(noMinion, r.after.treeFaults(ctx), r.before.treeFaults(ctx))
	if !r.after.evaluatesTop() {
		r.report.add(warnings, finding{"states", "", "state_top_on_master is off, so it is not known which states the minions get"}, noMinion)
	}
	if r.Changes {
		r.files = compareFiles(r.before, r.after)
	}
	if err := r.eachMinion(ctx); errors.Is(err, errEnough) {
		r.report.add(unknowns, finding{"preview", "", "the check ended early, since minions kept meeting limits; more may fail"}, noMinion)
		return nil
	} else if err != nil {
		return err
	}
	return r.lookBeyondMinions(ctx)
}

// eachMinion uses no more cores than the tenant may have. Its pillars queue with those that minions ask for.
func (r *run) eachMinion(ctx context.Context) error {
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range r.before.Turns.Gates.SharedCores() {
		workers.Go(func() error {
			for i := int(next.Add(1) - 1); i < len(r.ids); i = int(next.Add(1) - 1) {
				if err := r.lookAt(ctx, i); err != nil {
					return err
				}
				if r.limitFailures.Load() >= maxLimitFailures {
					return errEnough
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

// lookAt takes one minion, by its place in ids, through both trees.
func (r *run) lookAt(ctx context.Context, i int) error {
	m, err := readMinion(ctx, r.before.Handle, r.ids[i])
	if err != nil {
		return err
	}
	if m.hasGrains() {
		r.anyGrains.Store(true)
	}
	now, err := r.after.outcomeFor(ctx, m)
	if err != nil {
		return err
	}
	for _, doubt := range now.doubts {
		r.report.add(unknowns, doubt, i)
	}
	if !r.Changes && len(now.faults) == 0 {
		return nil
	}
	was, err := r.before.outcomeFor(ctx, m)
	if err != nil {
		return err
	}
	r.judge(i, now.faults, was.faults)
	if !r.Changes {
		return nil
	}
	return r.compare(ctx, i, m, was, now)
}

// lookBeyondMinions looks at the parts of the pillar tree that no minion has reached. What fails there refuses the tree only
// if there is no minion to go by. Then a made-up one is tried, too.
func (r *run) lookBeyondMinions(ctx context.Context) error {
	noMinions := !r.anyGrains.Load()
	faultsOf := func(s *side) ([]fault, error) {
		faults := s.reviewPillar(ctx, noMinions)
		if !noMinions {
			return faults, nil
		}
		made, err := s.outcomeFor(ctx, minion{id: standIn, claimed: &value.Map{}})
		return append(faults, made.faults...), err
	}
	now, err := faultsOf(r.after)
	if err != nil || len(now) == 0 {
		return err
	}
	was, err := faultsOf(r.before)
	r.judge(noMinion, now, was)
	return err
}

// judge files each fault of the candidate as a failure if it is new and certain, and else as a warning.
func (r *run) judge(i int, now, was []fault) {
	old := map[string]bool{}
	for _, f := range was {
		old[f.identity(r.before)] = true
	}
	for _, f := range now {
		found := f.describe(r.after, r.Causes)
		switch {
		case old[f.identity(r.after)]:
			r.report.add(warnings, found.with("the served tree fails in the same way"), i)
		case f.excuse != "":
			r.report.add(warnings, found.with(f.excuse), i)
		default:
			r.report.add(failures, found, i)
			if f.isLimit() {
				r.limitFailures.Add(1)
			}
		}
	}
}

func (r *run) result() client.Preview {
	var otherFiles []string
	if r.files != nil {
		var more int
		if otherFiles, more = r.files.unused(); more > 0 {
			r.report.add(unknowns, finding{"preview", "", fmt.Sprintf("%d more files have changed", more)}, noMinion)
		}
	}
	p := r.report.finish()
	p.OtherFiles = append([]string{}, otherFiles...)
	switch {
	case len(p.Failures) > 0:
		p.Outcome = client.TreeRefused
	case !r.Changes:
	case len(p.Changes)+len(p.OtherFiles)+len(p.Unknown) > 0:
		p.Outcome = client.TreeChanged
	default:
		p.Outcome = client.TreeUnchanged
	}
	return p
}
