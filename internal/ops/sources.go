package ops

import (
	"context"
	"fmt"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/cluster"
	"strait/internal/refusal"
	"strait/internal/review"
	"strait/internal/treestatus"
)

// Sources tells what each of the tenant's sources serves on this node, and whether the other nodes agree.
func (r Review) Sources(ctx context.Context) (client.TreeStatus, error) {
	op, err := r.caller.beginIdle(ctx, holds(acl.Tree, ""))
	if err != nil {
		return client.TreeStatus{}, err
	}
	op.tenant.Activity.Touch() // so that the trees which this reads are dropped again
	isOperator := op.who.Kind == Operator
	status := client.TreeStatus{Sources: treestatus.Read(ctx, op.tenant.Setup(), isOperator)}
	status.Nodes, err = cluster.CompareNodes(ctx, op.registry.Store, op.tenant.Name(), op.registry.NodeID)
	for i := range status.Nodes {
		if !isOperator { // the names are those of the host's machines
			status.Nodes[i].Name = fmt.Sprint("node ", i+1)
		}
	}
	return status, err
}

// Check is "master check" on the running master. The cause of a failure may quote pillar values, so only a caller who may read
// every pillar is given it.
func (r Review) Check(ctx context.Context) (review.Report, error) {
	op, err := r.caller.begin(ctx, holds(acl.Tree, ""))
	if err != nil {
		return review.Report{}, err
	}
	leave, err := op.services.Turns.Check(ctx)
	if err != nil {
		return review.Report{}, err
	}
	defer leave()
	reader := review.Reader{Host: op.who.Kind == Operator, Values: op.who.rights.Holds(acl.Pillar).All}
	report, err := review.CheckFor(ctx, op.tenant, reader)
	if err != nil {
		return review.Report{}, err
	}
	if op.who.rights.Holds(acl.Admin).All { // as for the other operations on reactors
		report.AddAutomation(op.CheckAutomation(ctx, op.tenant))
	}
	if !reader.Host {
		report.Rewrite(op.services.Setup.PathHider())
	}
	return report, nil
}

// AllowEmpty accepts that a root, or an environment of a git remote, has lost its content. The name is the one in the fault.
func (r Review) AllowEmpty(ctx context.Context, name string) error {
	op, err := r.caller.beginIdle(ctx, holds(acl.Tree, ""))
	if err != nil {
		return err
	}
	if op.who.Kind == Operator {
		return op.tenant.AllowEmpty(ctx, op.who.Actor(), name)
	}
	if !treestatus.IsRemoteEnv(name) {
		return op.forbid("only the host may accept that one of its folders is empty")
	}
	if err = op.tenant.AllowEmpty(ctx, op.who.Actor(), name); refusal.Is(err, refusal.Invalid) { // which lists the whole faults
		return refusal.Invalidf("%.200s is not a source that has lost its content; \"master tree status\" has the name", name)
	}
	return err
}
