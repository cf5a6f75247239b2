package route

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/refusal"
	"strait/internal/value"
	"strait/internal/wire"
	"strait/internal/yaml"
)

// These bound what a client can make the server hold.
const (
	MaxBody      = 32 << 20 // accepting 100,000 keys at once takes several requests
	MaxLoginBody = 16 << 10
	maxUnproven  = 16 // bodies larger than a login's, from callers who have shown no token
)

// Body returns the request's body, unless it is larger than limit.
func (r *Request) Body(limit int64) ([]byte, error) {
	tooLarge := refusal.New(refusal.TooLarge, "the body is larger than %d KiB", limit>>10)
	if r.HTTP.ContentLength > limit {
		return nil, tooLarge
	}
	if size := r.HTTP.ContentLength; r.Caller == nil && limit > MaxLoginBody && (size < 0 || size > MaxLoginBody) {
		if !r.unproven.TryAcquire(1) {
			return nil, refusal.New(refusal.Busy, "too many large requests without a token; try again")
		}
		context.AfterFunc(r.Ctx, func() { r.unproven.Release(1) })
	}
	body, err := io.ReadAll(http.MaxBytesReader(r.Writer, r.HTTP.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, refusal.Invalidf("reading the body: %v", err)
	}
	return body, nil
}

// Decode reads a body of JSON into a struct that has all its fields, or either JSON or msgpack into a *value.Map.
func (r *Request) Decode(into any) error {
	limit := int64(MaxBody)
	if r.Caller == nil {
		limit = MaxLoginBody
	}
	body, err := r.Body(limit)
	if err != nil || len(body) == 0 {
		return err
	}
	if m, ok := into.(*value.Map); ok && r.HTTP.Header.Get("Content-Type") == client.MsgpackType {
		var unpacked *value.Map
		unpacked, err = wire.UnmarshalMap(body)
		m.Update(unpacked)
	} else {
		if err := field.CheckCount(yaml.Nodes(body), field.MaxValues); err != nil {
			return err
		}
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return refusal.Invalidf("the body: %v", err)
	}
	return nil
}
