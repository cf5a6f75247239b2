package gateway

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"maps"
	"slices"

	"strait/internal/fileserver"
	"strait/internal/refusal"
	"strait/internal/value"
)

// A fileRequest is what all file commands share.
type fileRequest struct {
	*fileserver.Server
	minion    fileserver.Minion
	env, path string
}

func newFileRequest(ctx context.Context, r *request) (fileRequest, error) {
	minion, err := r.tenant.FileMinion(ctx, r.minion.ID)
	r.reachedFiles = err == nil
	minion.TopFailed = func(err error) { r.conn.Report(refusal.New(refusal.StateTopFailed, "%w", err)) }
	// An environment named by a number arrives as one.
	return fileRequest{r.tenant.Files, minion, value.Str(r.load.Get("saltenv")), r.load.Text("path")}, err
}

// orAbsent gives each command's own answer for a file that is not there, or hidden.
func orAbsent(answer any, err error, absent any) (any, error) {
	if errors.Is(err, fileserver.ErrAbsent) {
		return absent, nil
	}
	return answer, err
}

func serveFile(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	chunk, err := f.Read(ctx, f.minion, f.env, f.path, r.load.Int("loc"))
	r.lent = chunk.Data
	answer := value.MapOf("data", chunk.Data, "dest", chunk.Path)
	if level := int(r.load.Int("gzip")); err == nil && level > 0 && len(chunk.Data) > 0 {
		var packed bytes.Buffer
		w, _ := gzip.NewWriterLevel(&packed, min(level, gzip.BestCompression)) // the level is within range
		_, err = w.Write(chunk.Data)
		err = errors.Join(err, w.Close())
		answer.Set("data", packed.Bytes())
		answer.Set("gzip", level)
	}
	return orAbsent(answer, err, value.MapOf("data", "", "dest", ""))
}

func fileHash(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	hash, err := f.Hash(ctx, f.minion, f.env, f.path)
	return orAbsent(value.MapOf("hsum", hash.Sum, "hash_type", hash.Type), err, "")
}

func fileFind(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	stat, err := f.Stat(ctx, f.minion, f.env, f.path)
	return orAbsent(value.MapOf("path", stat.Path, "rel", stat.Path, "stat", stat.List()), err, value.MapOf("path", "", "rel", ""))
}

func fileHashAndStat(ctx context.Context, r *request) (any, error) {
	hash, errHash := fileHash(ctx, r)
	found, errFind := fileFind(ctx, r)
	stat, _ := found.(*value.Map)
	return []any{hash, stat.Get("stat")}, errors.Join(errHash, errFind)
}

func lister(kind fileserver.Kind) handler {
	return func(ctx context.Context, r *request) (any, error) {
		f, err := newFileRequest(ctx, r)
		if err != nil {
			return nil, err
		}
		paths, err := f.List(ctx, f.minion, kind, f.env, r.load.Text("prefix"))
		return orAbsent(paths, err, []any{})
	}
}

func symlinkList(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	links, err := f.Links(ctx, f.minion, f.env, r.load.Text("prefix"))
	answer := &value.Map{}
	for _, path := range slices.Sorted(maps.Keys(links)) {
		answer.Set(path, links[path])
	}
	answer.Delete("serial") // a minion would take a key of that name for a job's; it copies that link as a file
	return orAbsent(answer, err, nothing)
}

func fileEnvs(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.Envs(ctx, f.minion)
}

func masterOpts(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.MasterOpts(ctx, f.minion)
}

func masterTops(ctx context.Context, r *request) (any, error) {
	f, err := newFileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.MasterTops(ctx, f.minion, r.load.Map("opts"))
}

func receiveFile(_ context.Context, r *request) (any, error) {
	var path []string
	for _, part := range r.load.List("path") {
		path = append(path, value.Str(part))
	}
	if err := r.tenant.Files.Receive(r.minion.ID, path, r.load.Int("loc"), r.load.Bytes("data")); err != nil {
		return nil, refusal.New(refusal.NotAllowed, "cp.push: %w", err)
	}
	return true, nil
}
