package api

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"strait/internal/master"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
	"strait/internal/yaml"
)

// A *value.Map may travel as msgpack, which keeps the bytes, floats and keys that JSON cannot.
const (
	jsonType    = "application/json"
	linesType   = "application/x-ndjson"
	msgpackType = "application/x-msgpack" // in a stream, each value follows its length in four bytes
)

// writeTimeout is how long a client on the network may take over each part of a reply.
const writeTimeout = 5 * time.Minute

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
func (r *request) decode(into any) error {
	body, err := r.body(maxBody)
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
	for key, v := range unpacked.All() {
		m.Set(key, v)
	}
	return err
}

// A stream is a result that is sent a message at a time. If it fails after the first, the last has only "error".
type stream func(send func(*value.Map) error) error

// reply sends a stream, a *value.Map, or anything that encoding/json can write. An http.Handler writes its own reply.
func (r *request) reply(result any) {
	var body []byte
	var err error
	kind := jsonType
	switch result := result.(type) {
	case nil:
		r.w.WriteHeader(http.StatusNoContent)
		return
	case stream:
		r.stream(result)
		return
	case http.Handler:
		result.ServeHTTP(r.w, r.http)
		return
	case *value.Map:
		if r.wantsMsgpack() {
			body, kind = wire.Marshal(result), msgpackType
		} else {
			body = value.JSON(result)
		}
	default:
		if body, err = json.Marshal(result); err != nil {
			r.fail(err)
			return
		}
	}
	r.send(http.StatusOK, kind, body)
}

func (r *request) wantsMsgpack() bool { return r.http.Header.Get("Accept") == msgpackType }

func (r *request) send(status int, kind string, body []byte) {
	r.w.Header().Set("Content-Type", kind)
	r.w.Header().Set("Content-Length", fmt.Sprint(len(body)))
	r.w.WriteHeader(status)
	_ = r.write(body) // there is nobody left to tell
}

// write sends part of a reply now.
func (r *request) write(part []byte) error {
	return r.inTime(func(control *http.ResponseController) error {
		if _, err := r.w.Write(part); err != nil {
			return err
		}
		return control.Flush()
	})
}

// inTime gives up on a remote client that does not read.
func (r *request) inTime(write func(*http.ResponseController) error) error {
	control := http.NewResponseController(r.w)
	if r.ctx.Value(overSocket{}) == nil {
		if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write reports it
	}
	return write(control)
}

func (r *request) stream(produce stream) {
	contentType := linesType
	if r.wantsMsgpack() {
		contentType = msgpackType
	}
	started, out := false, &lateFlusher{request: r}
	defer out.flush()
	send := func(message *value.Map) error {
		if !started {
			started = true
			r.w.Header().Set("Content-Type", contentType)
		}
		if contentType == linesType {
			return out.write(append(value.JSON(message), '\n'))
		}
		packed := wire.Marshal(message)
		return out.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(packed))), packed...))
	}
	switch err := produce(send); {
	case err == nil:
	case started:
		_ = send(value.MapOf("error", r.explain(err).Message)) // the client may be what failed
	default:
		r.fail(err)
	}
}

// An Error is a refusal or a failure, as the caller is told of it.
type Error struct {
	Status  int    `json:"status"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func failure(status int, format string, a ...any) error {
	return &Error{status, fmt.Sprintf(format, a...)}
}

func invalid(format string, a ...any) error { return failure(http.StatusBadRequest, format, a...) }

// forbid refuses a proven caller, and notes that in the audit log of the caller's tenant.
func (r *request) forbid(format string, a ...any) error {
	why := fmt.Sprintf(format, a...)
	r.auditRefusal(r.who.tenant, r.who.name, "api.forbidden", why)
	return failure(http.StatusForbidden, "%s", why)
}

// auditPace is the rate at which minions' refusals are audited too. Without it, any user could fill the disk.
func auditPace(tenant string) limit { return limit{"refusals in " + tenant, 200, time.Second / 20} }

func (r *request) auditRefusal(tenant, actor, action, why string) {
	if r.server.pace.take(auditPace(tenant)) > 0 {
		return
	}
	record := store.Record{Refusal: true, Actor: actor, Action: action, Subject: r.http.Pattern, Detail: why}
	if err := r.server.master.Store().Tenant(tenant).Update(r.ctx, func(tx *store.Tx) error { return tx.Audit(record) }); err != nil {
		r.server.throttle.Warn("audit", "a refusal was not recorded", zap.Error(err))
	}
}

const faultWithheld = "the master failed; its log says why"

// explain says what the caller may know of an error. The master's own faults name its files, so only an operator is told
// of them.
func (r *request) explain(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	switch {
	case errors.Is(err, master.ErrInvalid):
		return &Error{http.StatusBadRequest, err.Error()}
	case errors.Is(err, store.ErrNotFound):
		return &Error{http.StatusNotFound, err.Error()}
	case errors.Is(err, store.ErrBehind):
		return &Error{http.StatusServiceUnavailable, err.Error()}
	case errors.Is(err, context.Canceled), r.ctx.Err() != nil:
		return &Error{http.StatusServiceUnavailable, "the master is stopping"}
	}
	r.server.throttle.Warn("api", "a request failed", zap.String("route", r.http.Pattern), zap.Error(err))
	if r.who != nil && r.who.isOperator() {
		return &Error{http.StatusInternalServerError, err.Error()}
	}
	return &Error{http.StatusInternalServerError, faultWithheld}
}

// limitReasons name, for metrics, the statuses with which a limit refuses.
var limitReasons = map[int]string{
	http.StatusRequestEntityTooLarge: "api_too_large",
	http.StatusTooManyRequests:       "api_too_fast",
	http.StatusServiceUnavailable:    "api_busy",
}

func (r *request) fail(err error) {
	e := *r.explain(err)
	if why := limitReasons[e.Status]; why != "" {
		r.server.master.CountRefusal(why)
	}
	field := "error"
	if r.isSalt() { // salt-api's clients know no 403
		if field = "return"; e.Status == http.StatusForbidden {
			e.Status = http.StatusUnauthorized
		}
	}
	r.send(e.Status, jsonType, value.JSON(value.MapOf("status", e.Status, field, e.Message)))
}
