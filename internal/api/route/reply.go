package route

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"

	"strait/internal/client"
	"strait/internal/value"
	"strait/internal/wire"
)

// LinesType is that of a [Stream] in JSON.
const LinesType = "application/x-ndjson"

// writeTimeout is how long a client on the network may take over each part of a reply.
const writeTimeout = 5 * time.Minute

// A Stream is a result that is sent a message at a time. If it fails after the first, the last has only "error".
type Stream func(send func(*value.Map) error) error

func (r *Request) reply(result any) {
	var body []byte
	var err error
	kind := client.JSONType
	switch result := result.(type) {
	case nil:
		r.Writer.WriteHeader(http.StatusNoContent)
		return
	case Stream:
		r.stream(result)
		return
	case Download:
		r.download(result)
		return
	case http.Handler:
		result.ServeHTTP(r.Writer, r.HTTP)
		return
	case *value.Map:
		if value.HoldsDeferred(result) {
			r.replyLarge(result)
			return
		}
		if r.wantsMsgpack() {
			body, kind = wire.Marshal(result), client.MsgpackType
		} else {
			body = value.JSON(result)
		}
	default:
		if body, err = json.Marshal(result); err != nil {
			r.Fail(err)
			return
		}
	}
	r.Send(http.StatusOK, kind, body)
}

func (r *Request) replyLarge(result *value.Map) {
	kind, write := client.JSONType, value.WriteJSON
	if r.wantsMsgpack() {
		kind, write = client.MsgpackType, wire.Write
	}
	r.SendLarge(http.StatusOK, kind, func(w io.Writer) error { return write(w, result) })
}

func (r *Request) wantsMsgpack() bool { return r.HTTP.Header.Get("Accept") == client.MsgpackType }

// Send writes a whole reply.
func (r *Request) Send(status int, kind string, body []byte) {
	r.Writer.Header().Set("Content-Type", kind)
	r.Writer.Header().Set("Content-Length", fmt.Sprint(len(body)))
	r.Writer.WriteHeader(status)
	_ = r.Write(body) // there is nobody left to tell
}

// Write sends part of a reply now.
func (r *Request) Write(part []byte) error {
	return r.inTime(func(control *http.ResponseController) error {
		if _, err := r.Writer.Write(part); err != nil {
			return err
		}
		return control.Flush()
	})
}

// inTime gives up on a client that does not read, unless it is the socket's owner.
func (r *Request) inTime(write func(*http.ResponseController) error) error {
	control := http.NewResponseController(r.Writer)
	if peer, _ := r.peer(); !peer.Owner {
		if err := control.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
			return err
		}
		defer control.SetWriteDeadline(time.Time{}) //nolint:errcheck // the next write reports it
	}
	return write(control)
}

func (r *Request) stream(produce Stream) {
	contentType := LinesType
	if r.wantsMsgpack() {
		contentType = client.MsgpackType
	}
	started, out := false, &lateFlusher{request: r}
	defer out.flush()
	send := func(message *value.Map) error {
		if !started {
			started = true
			r.Writer.Header().Set("Content-Type", contentType)
		}
		if contentType == LinesType {
			return out.write(append(value.JSON(message), '\n'))
		}
		packed := wire.Marshal(message)
		return out.write(append(binary.BigEndian.AppendUint32(nil, uint32(len(packed))), packed...))
	}
	switch err := produce(send); {
	case err == nil:
	case started:
		told := r.explain(err)
		_ = send(value.MapOf("error", told.Text)) // the client may be what failed
		out.flush()                               // which leaves the headers to this goroutine
		r.Writer.Header().Set(http.TrailerPrefix+client.StatusTrailer, strconv.Itoa(statusOf(told)))
	default:
		r.Fail(err)
	}
}

// SendLarge sends a body of unknown length. After a failure it cuts the connection, so that the body cannot pass for whole.
func (r *Request) SendLarge(status int, kind string, write func(io.Writer) error) {
	r.Writer.Header().Set("Content-Type", kind)
	r.Writer.WriteHeader(status)
	out := bufio.NewWriterSize(replyWriter{r}, 64<<10)
	if err := errors.Join(write(out), out.Flush()); err != nil {
		_ = r.explain(err) // which logs a fault of the master's
		panic(http.ErrAbortHandler)
	}
}

type replyWriter struct{ request *Request }

func (w replyWriter) Write(part []byte) (int, error) { return len(part), w.request.Write(part) }
