package api

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"strait/internal/value"
	"strait/internal/wire"
)

// A *value.Map may travel as msgpack, which keeps the bytes, floats and keys that JSON cannot.
const (
	jsonType    = "application/json"
	linesType   = "application/x-ndjson"
	msgpackType = "application/x-msgpack" // in a stream, each value follows its length in four bytes
)

// writeTimeout is how long a client on the network may take over each part of a reply.
const writeTimeout = 5 * time.Minute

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
		if value.HoldsDeferred(result) {
			r.replyLarge(result)
			return
		}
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

func (r *request) replyLarge(result *value.Map) {
	kind, write := jsonType, value.WriteJSON
	if r.wantsMsgpack() {
		kind, write = msgpackType, wire.Write
	}
	r.sendLarge(http.StatusOK, kind, func(w io.Writer) error { return write(w, result) })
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
