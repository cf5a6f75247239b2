package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
)

func showOutputDefaults(r *route.Request) (client.OutputDefaults, error) {
	return r.Caller.OutputDefaults(r.Ctx)
}
