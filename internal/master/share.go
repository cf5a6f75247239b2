package master

import (
	"context"
	"runtime"
	"time"

	"strait/internal/fair"
)

// Costly work passes two gates. The first, signIns or renders, holds a tenant to its own limits, and a pillar keeps its
// place there while it waits for a program or a remote. The second, cores, is held only while computing.

// placesPerCore bounds how many tenants can have costly work under way at once, and so the memory that it takes.
const placesPerCore = 16

func newGate() *fair.Gate { return fair.NewGate(placesPerCore * runtime.GOMAXPROCS(0)) }

// enter waits for the tenant's turn at a gate.
func (t *Tenant) enter(ctx context.Context, gate *fair.Gate, running int) (leave func(), err error) {
	return awaitWanted(ctx, gate, fair.Share{Tenant: t.name, Running: running, Waiting: t.Config().MaxWaiting})
}

// awaitWanted is awaitTurn, but passes the turn on if whoever asked has hung up by then.
func awaitWanted(ctx context.Context, gate *fair.Gate, share fair.Share) (leave func(), err error) {
	if leave, err = awaitTurn(ctx, gate, share); err == nil && gaveUp(ctx) {
		leave()
		return nil, errGaveUp
	}
	return leave, err
}

func awaitTurn(ctx context.Context, gate *fair.Gate, share fair.Share) (leave func(), err error) {
	if leave, err = gate.Enter(ctx, share); err != nil {
		return nil, refuse(busy, "no turn came in time: %w", err)
	}
	return leave, nil
}

// computing marks the context of work that has a core, since a render's mine.get may need renders of its own.
type computing struct{}

// compute waits for a core. A tenant can always have one. It gets more while there are enough, and if others are in
// use too, while one would still be free for them.
func (t *Tenant) compute(ctx context.Context) (_ context.Context, leave func(), err error) {
	if ctx.Value(computing{}) != nil {
		return ctx, func() {}, nil
	}
	cores := int(t.server.coresToShare.Load())
	leave, err = awaitTurn(ctx, t.server.cores, fair.Share{Tenant: t.name, Running: cores, Waiting: t.Config().MaxWaiting, Crowd: cores})
	return context.WithValue(ctx, computing{}, true), leave, err
}

// enterToCompute passes both gates.
func (t *Tenant) enterToCompute(ctx context.Context, gate *fair.Gate, running int) (_ context.Context, leave func(), err error) {
	leaveGate, err := t.enter(ctx, gate, running)
	if err != nil {
		return nil, nil, err
	}
	ctx, leaveCore, err := t.compute(ctx)
	if err != nil {
		leaveGate()
		return nil, nil, err
	}
	return ctx, func() { leaveCore(); leaveGate() }, nil
}

// renderTurn is asked before each file that must really be rendered, for pillar or for a state top.
func (t *Tenant) renderTurn(ctx context.Context) (context.Context, func(), error) {
	if ctx.Value(computing{}) != nil {
		return ctx, func() {}, nil // its time is part of another's
	}
	ctx, leave, err := t.compute(ctx)
	start := time.Now()
	return ctx, func() {
		t.meter.renders.Add(1)
		t.meter.renderTime.Add(int64(time.Since(start)))
		leave()
	}, err
}

// shareCores keeps a core back while more than one tenant is in use.
func (s *Server) shareCores(tenantsInUse int) {
	cores := runtime.GOMAXPROCS(0)
	if tenantsInUse > 1 {
		cores = max(1, cores-1)
	}
	s.coresToShare.Store(int64(cores))
}
