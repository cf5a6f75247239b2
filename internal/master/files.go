package master

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"maps"
	"slices"

	"strait/internal/fileserver"
	"strait/internal/value"
)

// asker is a minion as the fileserver sees it. File rules rest on trusted facts alone, so its claims and its pillar
// are fetched only if the state top needs them.
func (t *live) asker(ctx context.Context, id string) (fileserver.Minion, error) {
	belief, err := t.believe(ctx, id, nil)
	if err != nil {
		return fileserver.Minion{}, err
	}
	return fileserver.Minion{
		ID: id, Grains: belief.Grains, Trusted: belief.Trusted, TrustedNames: t.Config().TrustedGrains,
		AllGrains: func(ctx context.Context) (*value.Map, error) {
			belief, err := t.Belief(ctx, id)
			if err != nil {
				return nil, err
			}
			return belief.Grains, nil
		},
		Pillar: func(ctx context.Context) (*value.Map, error) { return t.pillarData(ctx, id) },
		Mine: func(ctx context.Context, tgt, fun any, kind string) (*value.Map, error) {
			// The render has a core, so it must not wait at the gate behind others that wait for one.
			return t.mine(context.WithValue(ctx, rendering{}, 1), id, tgt, fun, kind)
		},
	}, nil
}

// Asker returns a minion as the fileserver sees it, for explaining what it gets.
func (t *Tenant) Asker(ctx context.Context, id string) (fileserver.Minion, error) {
	l, err := t.wake(ctx)
	if err != nil {
		return fileserver.Minion{}, err
	}
	minion, errMinion := l.asker(ctx, id)
	own, errOwn := t.Environments(ctx, id)
	minion.SaltEnv, minion.PillarEnv = own.SaltEnv, own.PillarEnv
	return minion, cmp.Or(errMinion, errOwn)
}

// A fileRequest is what all file commands share.
type fileRequest struct {
	*fileserver.Server
	minion    fileserver.Minion
	env, path string
}

func (t *live) fileRequest(ctx context.Context, r *request) (fileRequest, error) {
	minion, err := t.asker(ctx, r.minion.ID)
	minion.TopFailed = func(err error) { r.conn.report(refuse(stateTopFailed, "%w", err)) }
	// An environment named by a number arrives as one.
	return fileRequest{t.Files(), minion, value.Str(r.load.Get("saltenv")), r.load.Text("path")}, err
}

// orAbsent gives each command's own answer for a file that is not there, or hidden.
func orAbsent(answer any, err error, absent any) (any, error) {
	if errors.Is(err, fileserver.ErrAbsent) {
		return absent, nil
	}
	return answer, err
}

func (t *live) serveFile(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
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

func (t *live) fileHash(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	hash, err := f.Hash(ctx, f.minion, f.env, f.path)
	return orAbsent(value.MapOf("hsum", hash.Sum, "hash_type", hash.Type), err, "")
}

func (t *live) fileFind(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	stat, err := f.Stat(ctx, f.minion, f.env, f.path)
	return orAbsent(value.MapOf("path", stat.Path, "rel", stat.Path, "stat", stat.List()), err, value.MapOf("path", "", "rel", ""))
}

func (t *live) fileHashAndStat(ctx context.Context, r *request) (any, error) {
	hash, errHash := t.fileHash(ctx, r)
	found, errFind := t.fileFind(ctx, r)
	stat, _ := found.(*value.Map)
	return []any{hash, stat.Get("stat")}, errors.Join(errHash, errFind)
}

func lister(kind fileserver.Kind) func(*live, context.Context, *request) (any, error) {
	return func(t *live, ctx context.Context, r *request) (any, error) {
		f, err := t.fileRequest(ctx, r)
		if err != nil {
			return nil, err
		}
		paths, err := f.List(ctx, f.minion, kind, f.env, r.load.Text("prefix"))
		return orAbsent(paths, err, []any{})
	}
}

func (t *live) symlinkList(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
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

func (t *live) fileEnvs(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.Envs(ctx, f.minion)
}

func (t *live) masterOpts(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.MasterOpts(ctx, f.minion)
}

func (t *live) masterTops(ctx context.Context, r *request) (any, error) {
	f, err := t.fileRequest(ctx, r)
	if err != nil {
		return nil, err
	}
	return f.MasterTops(ctx, f.minion, r.load.Map("opts"))
}

func (t *live) receiveFile(_ context.Context, r *request) (any, error) {
	var path []string
	for _, part := range r.load.List("path") {
		path = append(path, value.Str(part))
	}
	if err := t.Files().Receive(r.minion.ID, path, r.load.Int("loc"), r.load.Bytes("data")); err != nil {
		return nil, refuse(notAllowed, "cp.push: %w", err)
	}
	return true, nil
}

func (t *Tenant) reportHidden(r fileserver.Refusal) {
	verb := "is hidden"
	if r.Audit {
		verb = "would be hidden, but files_mode is audit"
	}
	t.server.report(t, Attempt{Minion: r.Minion}, refuse(hiddenFile, "salt://%s?saltenv=%s %s: %v", r.Path, r.Env, verb, r.Decision))
}
