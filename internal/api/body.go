package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"strait/internal/value"
	"strait/internal/wire"
	"strait/internal/yaml"
)

// body returns the request's body, unless it is larger than limit.
func (r *request) body(limit int64) ([]byte, error) {
	tooLarge := failure(http.StatusRequestEntityTooLarge, "the body is larger than %d KiB", limit>>10)
	if r.http.ContentLength > limit {
		return nil, tooLarge
	}
	if size := r.http.ContentLength; r.who == nil && limit > maxLoginBody && (size < 0 || size > maxLoginBody) {
		if !r.server.unproven.TryAcquire(1) {
			return nil, failure(http.StatusServiceUnavailable, "too many large requests without a token; try again")
		}
		context.AfterFunc(r.ctx, func() { r.server.unproven.Release(1) })
	}
	body, err := io.ReadAll(http.MaxBytesReader(r.w, r.http.Body, limit))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	} else if err != nil {
		return nil, invalid("reading the body: %v", err)
	}
	return body, nil
}

// decode reads a body of JSON into a struct that has all its fields, or either JSON or msgpack into a *value.Map.
func (r *request) decode(into any) error { return r.decodeUpTo(maxBody, into) }

func (r *request) decodeUpTo(limit int64, into any) error {
	body, err := r.body(limit)
	if err == nil {
		err = r.readmit()
	}
	if err != nil || len(body) == 0 {
		return err
	}
	if m, ok := into.(*value.Map); ok && r.http.Header.Get("Content-Type") == msgpackType {
		err = unpackInto(m, body)
	} else {
		if err := checkValues(yaml.Nodes(body), maxValues); err != nil {
			return err
		}
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(into)
	}
	if err != nil {
		return invalid("the body: %v", err)
	}
	return nil
}

func unpackInto(m *value.Map, packed []byte) error {
	unpacked, err := wire.UnmarshalMap(packed)
	m.Update(unpacked)
	return err
}
