package api

import (
	"strait/internal/api/route"
	"strait/internal/client"
)

func listMissingBlobs(r *route.Request, m *client.Manifest) (client.MissingBlobs, error) {
	return r.Caller.Trees().Missing(r.Ctx, *m)
}

func putBlobs(r *route.Request, blobs *client.Blobs) error {
	return r.Caller.Trees().Put(r.Ctx, *blobs)
}

func pushTree(r *route.Request, asked *client.PushRequest) (client.PushResult, error) {
	return r.Caller.Trees().Push(r.Ctx, *asked)
}

func listPushes(r *route.Request) ([]client.Push, error) { return r.Caller.Trees().List(r.Ctx) }

func rollBackTree(r *route.Request, asked *client.RollbackRequest) (client.Push, error) {
	return r.Caller.Trees().Rollback(r.Ctx, *asked)
}

func prunePushes(r *route.Request) (client.Pruned, error) { return r.Caller.Trees().Prune(r.Ctx) }
