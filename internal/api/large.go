package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"strait/internal/jobs"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// An answer such as a job's returns may be larger than memory. Its first parts are kept as they are read. Each of the rest
// is a value.Deferred, which reads the part again when the reply has come to it.

// keep returns a part of the answer, or what stands for it.
func (r *request) keep(part any, readAgain value.Deferred) any {
	if r.held.Fits(part) {
		return part
	}
	return readAgain
}

// keepReturn is keep for the part that pick makes of a minion's return.
func (r *request) keepReturn(jid string, outcome jobs.Outcome, pick func(result *value.Map) any) any {
	ctx, rows, minion := r.ctx, r.tenant.Rows(), outcome.Minion // a later command may be another tenant's
	return r.keep(pick(outcome.Result), func() (any, error) {
		serial, err := jobs.Serial(jid)
		if err != nil {
			return nil, err
		}
		result, err := rows.Result(ctx, serial, minion)
		if errors.Is(err, store.ErrNotFound) || err == nil && result == nil {
			return nil, fmt.Errorf("the job %s expired while it was being read, and is %w", jid, store.ErrNotFound)
		}
		return pick(result), err
	})
}

// fieldOf returns the value of a key in a map that may be deferred.
func fieldOf(part any, key string) any {
	if m, ok := part.(*value.Map); ok {
		return m.Get(key)
	}
	return value.Deferred(func() (any, error) {
		loaded, err := value.Load(part)
		m, _ := loaded.(*value.Map)
		return m.Get(key), err
	})
}

// sendLarge sends a body of unknown length. After a failure it cuts the connection, so that the body cannot pass for whole.
func (r *request) sendLarge(status int, kind string, write func(io.Writer) error) {
	r.w.Header().Set("Content-Type", kind)
	r.w.WriteHeader(status)
	out := bufio.NewWriterSize(replyWriter{r}, 64<<10)
	if err := errors.Join(write(out), out.Flush()); err != nil {
		r.explain(err) // which logs a fault of the master's
		panic(http.ErrAbortHandler)
	}
}

type replyWriter struct{ *request }

func (w replyWriter) Write(part []byte) (int, error) { return len(part), w.write(part) }

// inParts streams an answer with nil for each deferred value, and then {path, packed} for each of those.
func inParts(answer *value.Map) stream {
	return func(send func(*value.Map) error) error {
		var parts []answerPart
		if err := send(takeParts(answer, nil, &parts)); err != nil {
			return err
		}
		for _, part := range parts {
			v, err := part.load()
			if err == nil {
				err = send(value.MapOf("path", part.path, "packed", wire.Marshal(v)))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

type answerPart struct {
	path []any // of keys
	load value.Deferred
}

func takeParts(m *value.Map, path []any, parts *[]answerPart) *value.Map {
	m = m.Copy()
	for key, item := range m.All() {
		if load, ok := item.(value.Deferred); ok {
			*parts = append(*parts, answerPart{append(slices.Clip(path), key), load})
			m.Set(key, nil)
		} else if inner, ok := item.(*value.Map); ok && value.HoldsDeferred(inner) {
			m.Set(key, takeParts(inner, append(slices.Clip(path), key), parts))
		}
	}
	return m
}

// Runner calls a runner, and returns its report. The parts of a large one are given to put as they arrive, packed, and
// the report has what put returns in their places.
func (c *Client) Runner(ctx context.Context, fun string, args []any, put func(packed []byte) (value.Deferred, error)) (report *value.Map, _ error) {
	for message, err := range c.Stream(ctx, "POST", Path("runners", fun)+"?parts=true", value.MapOf("arg", args)) {
		if err != nil {
			return nil, err
		}
		if report == nil {
			report = message
			continue
		}
		path, parent := message.List("path"), report
		for ; len(path) > 1; path = path[1:] {
			parent = parent.Map(path[0])
		}
		if len(path) == 0 || !parent.Has(path[0]) {
			return nil, errors.New("a part of the answer has no place in it")
		}
		part, err := put(message.Bytes("packed"))
		if err != nil {
			return nil, err
		}
		parent.Set(path[0], part)
	}
	return report, nil
}
