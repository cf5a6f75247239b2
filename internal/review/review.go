// Package review tells an operator what a tenant's trust, policy and trees come to: what is wrong with them, why a
// minion gets what it gets, and what a change would do.
//
//	findings, err := review.Check(ctx, tenant)
//	why, err := review.Explain(ctx, tenant, "web01", pillar.Query{})
//
// It asks the code that serves minions, and decides nothing itself. It changes nothing, and reports no pillar value.
package review

import (
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"strait/internal/fleet"
	"strait/internal/pillar"
	"strait/internal/tenant"
	"strait/internal/tree"
)

// accepted returns the sorted ids of the tenant's minions.
func accepted(ctx context.Context, t *tenant.Handle) ([]string, error) {
	all, err := t.Fleet.Compile(fleet.Selector{Target: "*"})
	if err != nil {
		return nil, err
	}
	return t.Fleet.Resolve(ctx, all)
}

// forEach returns what ask gives for each minion, in order, having asked on every core.
func forEach[T any](ctx context.Context, ids []string, ask func(context.Context, string) (T, error)) ([]T, error) {
	answers := make([]T, len(ids))
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, id := range ids {
		if inner.Err() != nil {
			break
		}
		group.Go(func() (err error) {
			answers[i], err = ask(inner, id)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return answers, ctx.Err()
}

// pillarEnvs returns the environments that pillar_roots names.
func pillarEnvs(t *tenant.Handle) []string {
	envs := slices.Sorted(slices.Values(t.Setup.PillarEnvs()))
	return slices.DeleteFunc(envs, func(env string) bool { return env == tree.AnyEnv })
}

// A reach is a pillar that a minion can have by asking for a pillarenv, or for none.
type reach struct {
	env     string // empty for the minion's own
	options pillar.Query
	*pillar.Result
}

// reachable compiles each pillar that a minion can ask for, its own first. It leaves out those that fail.
func reachable(ctx context.Context, t *tenant.Handle, id string) (pillars []reach, err error) {
	own, err := t.Pillar.Environments(ctx, id)
	if err != nil {
		return nil, err
	}
	choices := []reach{{}}
	if own.SaltEnv != "" || own.PillarEnv != "" {
		choices = append(choices, reach{env: "None", options: pillar.Query{AsGiven: true}})
	}
	if envs := pillarEnvs(t); len(envs) != 1 || t.Config.PillarEnv != "" {
		for _, env := range envs {
			choices = append(choices, reach{env: env, options: pillar.Query{SaltEnv: env, PillarEnv: env}})
		}
	}
	for _, choice := range choices {
		choice.Result, err = t.Pillar.Compile(ctx, id, nil, choice.options)
		if _, inTree := errors.AsType[pillar.Failures](err); err == nil {
			pillars = append(pillars, choice)
		} else if !inTree {
			return nil, err
		}
	}
	return pillars, nil
}

// unjoin returns each error that err joins.
func unjoin(err error) (errs []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			errs = append(errs, unjoin(err)...)
		}
	} else if err != nil {
		errs = []error{err}
	}
	return errs
}

// causes returns the text of each error that err joins.
func causes(err error) (texts []string) {
	for _, cause := range unjoin(err) {
		texts = append(texts, cause.Error())
	}
	return texts
}
