package ops

import (
	"context"
	"unicode/utf8"

	"strait/internal/acl"
	"strait/internal/client"
	"strait/internal/preview"
	"strait/internal/pushed"
	"strait/internal/pyworker"
	"strait/internal/refusal"
	"strait/internal/tenant"
)

const maxPushMessage = 1000

// Trees are the operations on pushed trees. They need @tree.
type Trees struct{ caller *Caller }

// Trees returns the operations on pushed trees.
func (c *Caller) Trees() Trees { return Trees{c} }

// mayPush also keeps a tenant's users from the host itself: a tree can hold Python, which even a dry run would start.
func mayPush(op *operation) error {
	if err := op.require(acl.Tree, ""); err != nil {
		return err
	}
	if op.tenant.Config().Mode == pyworker.Host && op.who.Kind != Operator {
		return op.forbid(`with python = "host", a pushed tree runs unconfined on the master's host, so only the host's operator may push`)
	}
	return nil
}

// Missing returns what the master lacks of a tree.
func (t Trees) Missing(ctx context.Context, m client.Manifest) (client.MissingBlobs, error) {
	op, err := t.caller.begin(ctx, mayPush)
	if err != nil {
		return client.MissingBlobs{}, err
	}
	missing, err := op.tenant.Pushes.Missing(ctx, op.services.Setup.Push, m, op.services.Config.MaxStoredBytes)
	return client.MissingBlobs{Missing: append([]string{}, missing...)}, err
}

// Put stores blobs for a push.
func (t Trees) Put(ctx context.Context, blobs client.Blobs) error {
	op, err := t.caller.begin(ctx, mayPush)
	if err != nil {
		return err
	}
	if err := op.registry.Store.CheckSpace(ctx); err != nil {
		return err
	}
	return op.tenant.Pushes.Put(ctx, blobs.Blobs, op.services.Config.MaxStoredBytes)
}

// Push checks a tree and then, unless it has problems or is a dry run, has every node serve it.
func (t Trees) Push(ctx context.Context, asked client.PushRequest) (result client.PushResult, err error) {
	op, err := t.caller.beginIdle(ctx, mayPush)
	if err != nil {
		return result, err
	}
	if utf8.RuneCountInString(asked.Message) > maxPushMessage {
		return result, refusal.Invalidf("a push's message has at most %d characters", maxPushMessage)
	}
	done, err := op.tenant.Pushes.Turn(ctx)
	if err != nil {
		return result, err
	}
	defer done()
	if err := op.activate(); err != nil { // only now, so that it has the push that went before
		return result, err
	}
	before := op.pinned()
	next, err := op.tenant.Pushes.Stage(ctx, before.Setup.Push, asked.Manifest)
	if err != nil {
		return result, err
	}
	next.Info.Actor, next.Info.Message = op.who.Actor(), asked.Message
	result = client.PushResult{Push: next.Info, Problems: []string{}}
	if served := before.Setup.Push; served.Same(next) {
		result.Push, result.Unchanged, result.Served, result.Preview = served.Info, true, !asked.DryRun, preview.OfSameTree()
		return result, nil
	}
	open := (*tenant.Handle).Candidate
	if asked.Force && !asked.DryRun {
		open = candidate
	}
	after, closeAfter, err := open(before, next)
	if err != nil {
		return result, err
	}
	defer closeAfter()
	if err := op.checkPush(before, after, asked, &result); err != nil {
		return result, err
	}
	defer func() { op.countPush(asked, result) }()
	switch {
	case asked.DryRun:
		return result, op.audit("tree.dry-run", "", asked.Message)
	case len(result.Problems) > 0 && !asked.Force:
		return result, op.audit("tree.refused", "", asked.Message)
	}
	if _, err := t.caller.beginIdle(ctx, mayPush); err != nil { // the check may have taken long
		return result, err
	}
	next.Info.Forced = len(result.Problems) > 0
	result.Push, err = op.tenant.Pushes.Commit(ctx, before.Setup.Push, next)
	result.Served = err == nil
	return result, err
}

// candidate refuses a push whose policy is bad, even by force: under that, nothing at all could be served.
func candidate(before *tenant.Handle, push *pushed.Tree) (after *tenant.Handle, done func(), err error) {
	if after, done, err = before.Candidate(push); err != nil {
		return nil, nil, err
	}
	if _, err = after.Policy(); err == nil {
		return after, done, nil
	}
	done()
	if push == nil { // the text may name the host's files
		return nil, nil, &refusal.Error{Reason: refusal.Invalid, Text: "the policy in the tenant's folder or git remote cannot be served", Cause: err}
	}
	return nil, nil, refusal.Invalidf("%w", err)
}

// List returns the pushes that are kept, newest first.
func (t Trees) List(ctx context.Context) ([]client.Push, error) {
	op, err := t.caller.beginIdle(ctx, holds(acl.Tree, ""))
	if err != nil {
		return nil, err
	}
	return op.tenant.Pushes.List(ctx)
}

// Rollback has every node serve an earlier push. It compiles nothing, so that it works at once.
func (t Trees) Rollback(ctx context.Context, asked client.RollbackRequest) (client.Push, error) {
	op, err := t.caller.begin(ctx, holds(acl.Tree, ""))
	if err != nil {
		return client.Push{}, err
	}
	before := op.services.Setup
	earlier, err := op.tenant.Pushes.Earlier(ctx, before.Push, asked.Number)
	if err != nil {
		return client.Push{}, err
	}
	after, done, err := candidate(op.services, earlier)
	if err != nil {
		return client.Push{}, err
	}
	defer done()
	if err := before.CheckRollback(after.Setup, asked.Force); err != nil {
		return client.Push{}, err
	}
	return op.tenant.Pushes.Rollback(ctx, before.Push, earlier, op.who.Actor())
}

// Prune deletes every push but the one being served.
func (t Trees) Prune(ctx context.Context) (pruned client.Pruned, err error) {
	op, err := t.caller.beginIdle(ctx, holds(acl.Tree, ""))
	if err == nil {
		pruned.Bytes, err = op.tenant.Pushes.Prune(ctx, op.who.Actor())
	}
	return pruned, err
}
