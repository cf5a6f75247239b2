package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/runner"
)

func listReactors(r *route.Request) ([]client.Automation, error) {
	return r.Caller.Reactors().List(r.Ctx)
}

func testReactors(r *route.Request, event *client.TestEvent) ([]client.TestedReaction, error) {
	return r.Caller.Reactors().Test(r.Ctx, *event, runner.BindReaction)
}
