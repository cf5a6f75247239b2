package jobs

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"strait/internal/store"
	"strait/internal/value"
)

func (n *twoNodes) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

// startCall starts a call on node a, with one step that is running.
func (n *twoNodes) startCall() (*Call, context.Context) {
	call, work, err := n.a.StartCall(n.t.Context(), n.t.Context(), Request{Load: value.MapOf("fun", "runner.state.orchestrate")})
	n.check(err)
	_, err = call.BeginStep(work, Step{ID: "first"})
	n.check(err)
	return call, work
}

// wantCall reads a call on node b.
func (n *twoNodes) wantCall(call *Call, want store.JobState, wantSteps ...StepState) {
	n.t.Helper()
	state, err := n.db.Tenant("acme").JobState(n.t.Context(), call.Serial, MasterID)
	n.check(err)
	var steps []StepState
	for step, err := range n.b.Steps(n.t.Context(), call.Serial) {
		n.check(err)
		steps = append(steps, StepState(step.Text("state")))
	}
	if state != want || !slices.Equal(steps, wantSteps) {
		n.t.Errorf("the call is %s with the steps %v, want %s with %v", state, steps, want, wantSteps)
	}
}

func TestACallIsLostOnlyWhenItsNodeIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTwoNodes(t)
		alive, _ := n.startCall()
		silent, _ := n.startCall()
		silent.Cancel(nil) // which ends its renewals
		time.Sleep(3 * callLease)
		n.check(FindLostCalls(t.Context(), n.db))
		n.wantCall(alive, store.Sent, StepRunning)
		n.wantCall(silent, store.Lost, StepInterrupted)
		if _, err := silent.BeginStep(t.Context(), Step{ID: "second"}); !errors.Is(err, ErrLost) {
			t.Errorf("a call that is lost began a step: %v", err)
		}
		_, err := alive.EndStep(t.Context(), 1, Step{State: StepSucceeded})
		n.check(err)
		n.check(alive.End(ReturnOfCall(value.MapOf("success", true))))
		time.Sleep(3 * callLease)
		n.check(FindLostCalls(t.Context(), n.db))
		n.wantCall(alive, store.Returned, StepSucceeded)
	})
}

func TestACallIsStoppedFromAnotherNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTwoNodes(t)
		busy, busyWork := n.startCall()
		waiting, waitingWork := n.startCall()
		other, otherWork := n.startCall()
		for _, call := range []*Call{busy, waiting} {
			n.check(n.b.StopCall(t.Context(), call.Serial, store.Record{Actor: "acme/ann", Action: "job.stop"}))
		}
		if _, err := busy.BeginStep(busyWork, Step{ID: "second"}); err == nil {
			t.Error("a step began after the stop")
		}
		time.Sleep(2 * checkCallEvery)
		if cause := context.Cause(waitingWork); cause == nil || cause.Error() != "the job was stopped by acme/ann" || otherWork.Err() != nil {
			t.Errorf("the stopped call ended with %v, and the other with %v", cause, otherWork.Err())
		}
		for _, call := range []*Call{busy, waiting, other} {
			n.check(call.End(ReturnOfCall(value.MapOf("success", false))))
		}
		n.wantCall(busy, store.Returned, StepInterrupted)
	})
}

func TestAMinionWithTheMastersIDNeitherGetsNorAnswersACall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newTwoNodes(t)
		stream := n.connect(n.a, MasterID)
		call, _ := n.startCall()
		n.tell(n.a, store.JobAdded, call.Serial)
		n.want("the minion's jobs", stream)
		if _, err := n.a.Return(t.Context(), MasterID, value.MapOf("jid", JID(call.Serial), "return", true), nil); !errors.Is(err, ErrNotTarget) {
			t.Errorf("its return gave %v", err)
		}
		n.wantCall(call, store.Sent, StepRunning)
		n.check(call.End(nil))
	})
}

func TestNoCallIsStoredIfWhatGoesAlongsideFails(t *testing.T) {
	n, refused := newTwoNodes(t), errors.New("the lease is gone")
	request := Request{Load: value.MapOf("fun", "runner.manage.up"), Alongside: func(*store.Tx) error { return refused }}
	_, _, err := n.a.StartCall(t.Context(), t.Context(), request)
	last, _ := n.db.Tenant("acme").LastSerial(t.Context())
	if !errors.Is(err, refused) || last != 0 || n.a.Busy() {
		t.Errorf("got %v, the job %d, and busy = %v", err, last, n.a.Busy())
	}
}
