package ops

import (
	"github.com/prometheus/client_golang/prometheus"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/preview"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

func newPushCounter() *prometheus.CounterVec {
	options := prometheus.CounterOpts{Name: "strait_master_tree_pushes_total", Help: "Pushed trees that were checked, by what became of them."}
	return prometheus.NewCounterVec(options, []string{"tenant", "outcome"})
}

// countPush counts a tree as served, forced, refused or previewed.
func (op *operation) countPush(asked client.PushRequest, result client.PushResult) {
	outcome := "refused"
	switch {
	case asked.DryRun:
		outcome = "previewed"
	case result.Served && result.Push.Forced:
		outcome = "forced"
	case result.Served:
		outcome = "served"
	}
	op.Pushes.WithLabelValues(op.tenant.Name(), outcome).Inc()
}

// checkPush adds to result what would go wrong if after were served and, for a dry run, what would change.
func (op *operation) checkPush(before, after *tenant.Handle, asked client.PushRequest, result *client.PushResult) error {
	if asked.Causes {
		if err := op.require(acl.Pillar, ""); err != nil {
			return err
		}
		if err := op.audit("pillar.read", "*", "in the causes of a tree's failures"); err != nil {
			return err
		}
	}
	found, err := preview.Run(op.ctx, before, after, preview.Options{Changes: asked.DryRun, Causes: asked.Causes})
	if refusal.Is(err, refusal.Busy) && asked.Force && !asked.DryRun {
		result.Problems = append(result.Problems, "the tree was not checked: "+err.Error())
		return nil
	} else if err != nil {
		return err
	}
	result.Preview = &found
	for _, failure := range found.Failures {
		result.Problems = append(result.Problems, failure.String())
	}
	if _, err := after.Policy(); err != nil { // which is among the failures; nothing else of the tree can be read
		return nil
	}
	losses, err := before.Setup.Losses(after.Setup)
	if result.Problems = append(result.Problems, losses...); len(losses) > 0 {
		found.Outcome = client.TreeRefused
	}
	return err
}
