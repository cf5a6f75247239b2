package sls

import (
	"cmp"
	"fmt"
	"time"

	"strait/internal/jinja/py"
)

// A Budget bounds the files of one request together, so that many that each stay within the limits cannot add up to
// any amount of time or data. The zero value has spent nothing, and nil has no limit. It is for one goroutine.
type Budget struct {
	time  time.Duration // of rendering; waiting for a turn is free
	bytes int           // of results, remembered or not
	err   error
}

// Err returns the limit that the files have passed, if any.
func (b *Budget) Err() error {
	if b == nil {
		return nil
	}
	return b.err
}

// Reuse charges the budget for one more copy of a result.
func (r *Renderer) Reuse(b *Budget, result *Result) error {
	if b == nil {
		return nil
	}
	limit := cmp.Or(int(r.cfg.MaxBytes), py.DefaultBytes)
	if b.bytes += result.size; b.bytes > limit && b.err == nil {
		b.err = fmt.Errorf("%w: with those before it, this file gives more than %d bytes of data (render_max_bytes)", ErrLimit, limit)
	}
	return b.err
}

// spend charges the budget for a render. All the files together have the same limits as a single file.
func (r *Renderer) spend(b *Budget, took time.Duration) {
	if b == nil {
		return
	}
	if b.time += took; b.time >= r.timeout() {
		b.err = fmt.Errorf("%w: with those before it, this file takes more than %v (render_timeout)", ErrLimit, r.timeout())
	}
}

func (r *Renderer) timeout() time.Duration {
	return cmp.Or(time.Duration(r.cfg.Timeout), defaultTimeout)
}
