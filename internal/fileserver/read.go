package fileserver

import (
	"context"
	"errors"
	"fmt"

	"strait/internal/policy"
	"strait/internal/tree"
)

// A Chunk is part of a file.
type Chunk struct {
	Path string // canonical
	Data []byte // empty at the end; a spare slice, which the caller may return
}

// Read returns the part of a file that starts at offset. Like Hash and Stat, it
// takes env and path as the minion sent them. A download keeps to the version
// that it began with, or fails.
func (s *Server) Read(ctx context.Context, m Minion, env, path string, offset int64) (Chunk, error) {
	r, err := s.begin(m)
	if err != nil {
		return Chunk{}, err
	}
	env, path, ok := policy.Canonical(env, path)
	if !ok || offset < 0 {
		return Chunk{}, ErrAbsent
	}
	var v version
	var underWay bool
	if offset > 0 {
		v, underWay = s.downloads.find(m.ID, env, path, offset)
	}
	var data []byte
	if underWay {
		data, err = r.resume(ctx, env, path, v, offset)
	} else {
		err = retry(func() (err error) {
			v, data, err = r.start(ctx, env, path, offset)
			return err
		})
	}
	if err != nil {
		return Chunk{}, err
	}
	s.downloads.advance(m.ID, env, path, v, offset, int64(len(data)))
	return Chunk{Path: path, Data: data}, nil
}

// start reads from the version that the path has now.
func (r *request) start(ctx context.Context, env, path string, offset int64) (v version, data []byte, err error) {
	c, err := r.open(ctx, env, path)
	if err != nil {
		return v, nil, err
	}
	limit := int64(r.cfg.BufferSize)
	switch c := c.(type) {
	case *made:
		return version{made: c.digest(), madeSize: int64(len(c.data))}, c.read(offset, limit), nil
	case stored:
		v = version{file: c.File, aliases: c.aliases}
	}
	if v.file.MayChange() && v.file.Size()-offset > limit {
		v.copy, err = r.downloads.copyOf(v.file)
	}
	if err == nil {
		data, err = v.read(offset, limit)
	}
	return v, data, err
}

// resume reads on in v. It never says that the file is absent, which a minion would take for its end.
func (r *request) resume(ctx context.Context, env, path string, v version, offset int64) ([]byte, error) {
	limit := int64(r.cfg.BufferSize)
	if v.file != nil {
		for _, name := range append([]tree.Name{{Path: path}}, v.aliases...) {
			step, err := r.decide(envOf(name, env), name.Path)
			if err != nil {
				return nil, err
			}
			if !step.Allowed && !r.policy.Auditing() {
				return nil, fmt.Errorf("salt://%s has been hidden since its download began", path)
			}
		}
		return v.read(offset, limit)
	}
	if c := r.held.resume(r, env, path, v.made, offset); c != nil {
		return c.read(offset, limit), nil
	}
	if offset >= v.madeSize {
		return []byte{}, nil
	}
	again, err := r.open(ctx, env, path)
	if err != nil && !errors.Is(err, ErrAbsent) {
		return nil, err
	}
	if c, ok := again.(*made); ok && c.digest() == v.made {
		return c.read(offset, limit), nil
	}
	return nil, fmt.Errorf("salt://%s has changed since its download began", path)
}
