package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
)

func showSettings(r *route.Request) (client.Settings, error) { return r.Caller.Settings(r.Ctx) }

func changeSettings(r *route.Request, change *client.SettingsChange) (client.Settings, error) {
	return r.Caller.ChangeSettings(r.Ctx, *change)
}
