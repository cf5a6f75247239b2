package gateway

import (
	"context"
	"sync"
	"time"

	"strait/internal/turns"
)

// A requestContext ends at a request's deadline, or with its tenant. Most requests wait for nothing and never look at
// their context, so it starts its timer only when one does.
type requestContext struct {
	parent   context.Context
	caller   turns.Caller
	deadline time.Time

	once   sync.Once
	inner  context.Context
	cancel context.CancelFunc
}

// endedContext stands in for a context that was first looked at after its request.
var endedContext = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func newRequestContext(c *conn) *requestContext {
	return &requestContext{parent: c.active.Context(), caller: c, deadline: time.Now().Add(requestTimeout)}
}

func (r *requestContext) started() context.Context {
	r.once.Do(func() {
		r.inner, r.cancel = context.WithDeadline(turns.WithCaller(r.parent, r.caller), r.deadline)
	})
	return r.inner
}

func (r *requestContext) Deadline() (time.Time, bool) { return r.started().Deadline() }
func (r *requestContext) Done() <-chan struct{}       { return r.started().Done() }
func (r *requestContext) Err() error                  { return r.started().Err() }
func (r *requestContext) Value(key any) any           { return r.started().Value(key) }

// end cancels the context.
func (r *requestContext) end() {
	r.once.Do(func() { r.inner = endedContext })
	if r.cancel != nil {
		r.cancel()
	}
}
