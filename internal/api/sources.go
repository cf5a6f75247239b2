package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/review"
)

func showSources(r *route.Request) (client.TreeStatus, error) {
	return r.Caller.Review().Sources(r.Ctx)
}

func checkTenant(r *route.Request) (review.Report, error) { return r.Caller.Review().Check(r.Ctx) }

func allowEmpty(r *route.Request, source *client.EmptySource) error {
	return r.Caller.Review().AllowEmpty(r.Ctx, source.Name)
}
