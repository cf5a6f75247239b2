package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/runner"
)

func listReactors(r *route.Request) (any, error) { return r.Caller.Reactors().List(r.Ctx) }

func testReactors(r *route.Request, event *client.TestEvent) (any, error) {
	return r.Caller.Reactors().Test(r.Ctx, *event, runner.BindReaction)
}
