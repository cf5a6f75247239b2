package api

import (
	"io"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/value"
)

func downloadBackup(r *route.Request) (route.Download, error) {
	return func(w io.Writer) error { return r.Caller.Backup(r.Ctx, w) }, nil
}

func exportKeys(r *route.Request) (route.Stream, error) {
	return func(send func(*value.Map) error) error {
		return r.Caller.ExportKeys(r.Ctx, func(key client.ExportedKey) error {
			return send(value.MapOf("name", key.Name, "state", key.State, "text", key.Text))
		})
	}, nil
}
