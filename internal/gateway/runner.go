package gateway

import (
	"context"
	"sync/atomic"

	"strait/internal/budget"
	"strait/internal/jobarg"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/runner"
	"strait/internal/value"
	"strait/internal/wire"
)

const (
	// maxPeerRuns is how many runners one minion may have running on this node. Its further ones wait.
	maxPeerRuns      = 4
	maxPeerRunAnswer = 8 << 20

	runnerRefused = "the master refused: peer_run does not allow this call"
)

// runnerError is what publish.runner returns if there is no result. A success of false gives the minion's job an exit code of 1.
func runnerError(text string) *value.Map { return value.MapOf("error", text, "success", false) }

// A followUp is the rest of an action, which is done once the minion's other actions and reports may go on. A runner may
// start a job on the minion that asked for it, and wait for its return.
type followUp struct {
	work atomic.Pointer[func() (any, error)]
}

// finish does the work, unless the request is a repeat.
func (f *followUp) finish() (any, error) {
	if work := f.work.Swap(nil); work != nil {
		return (*work)()
	}
	return nil, refusal.New(refusal.Replayed, "this call of a runner has been made before")
}

// runForPeer answers publish.runner.
func runForPeer(ctx context.Context, r *request) (any, error) {
	caller, err := r.conn.gateway.ops.PeerRunner(ctx, r.tenant, r.minion, r.size)
	if err != nil {
		return nil, err
	}
	noParse, err := publish.NoParse(r.load)
	if err != nil {
		return nil, refusal.Invalidf("%w", err)
	}
	f := &followUp{}
	f.work.Store(new(func() (any, error) {
		limit := budget.Limit{Name: r.tenant.Name + "/" + r.minion.ID, Bytes: maxPeerRuns}
		turn, err := r.conn.gateway.peerRuns.Reserve(ctx, 1, limit)
		if err != nil {
			return nil, err
		}
		defer turn.Release()
		args, kwargs := jobarg.Parse(r.load.List("arg"), noParse)
		report, err := runner.Call(ctx, caller, runner.Request{Table: ops.Runner, Name: r.load.Text("fun"), Args: args, Kwargs: kwargs}, new(wire.Holder))
		if refusal.Is(err, refusal.NotAllowed) {
			return nil, err
		} else if err != nil {
			return runnerError(r.conn.gateway.ops.Explain(caller, caller.Route, err).Text), nil
		}
		packed, err := wire.MarshalLimited(report.Get("return"), maxPeerRunAnswer)
		if err != nil {
			return runnerError("the runner's return cannot be sent: " + err.Error()), nil
		}
		return packed, nil
	}))
	return f, nil
}
