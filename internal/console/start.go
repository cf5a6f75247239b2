package console

import (
	"strait/internal/api/route"
	"strait/internal/daemon"
)

func showFirstSteps(r *route.Request) (any, error) {
	remaining, err := r.Caller.Tenants().FirstSteps(r.Ctx)
	return map[string]any{"remaining": remaining, "program": daemon.Command("master")}, err
}
