package api

import "strait/internal/api/route"

func showOutputDefaults(r *route.Request) (any, error) { return r.Caller.OutputDefaults(r.Ctx) }
