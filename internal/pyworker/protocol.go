package pyworker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"strait/internal/value"
	"strait/internal/wire"
)

// A message is a msgpack map after its length, which is four bytes, big-endian. A worker inherits two sockets.
//
// The first carries the settings, which are answered as call 0 is, and then one call at a time:
//
//	master: {id, handler, args}
//	worker: {id, value} or {id, error: {type, message, file, line, traceback, serial}}
//
// The second carries descriptors. For each callback the worker sends a byte and gets a new socket, and on that:
//
//	worker: {id, name, args}
//	master: {value} or {error, reason, serial}
const (
	maxMessage = 64 << 20
	maxWeight  = 512 << 20 // of a message once it is unpacked
)

var errNonsense = errors.New("it broke the protocol")

func send(w io.Writer, message *value.Map) error {
	body := wire.Marshal(message)
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// receive reads a message. It calls reserve, which may refuse, before it takes the memory for each step.
func receive(r io.Reader, reserve func(bytes int64) bool) (*value.Map, error) {
	var head [4]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head[:]))
	if size > maxMessage || !reserve(size) {
		return nil, fmt.Errorf("%w with a message of %d bytes", errNonsense, size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	if !reserve(wire.Weigh(body)) {
		return nil, fmt.Errorf("%w with a message of too many values", errNonsense)
	}
	message, err := wire.UnmarshalMap(body)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNonsense, err)
	}
	return message, nil
}

// readReply returns the value that a call gave, or its exception.
func readReply(r io.Reader, id int64) (result any, raised *Error, err error) {
	reply, err := receive(r, func(bytes int64) bool { return bytes <= maxWeight })
	switch {
	case err != nil:
		return nil, nil, err
	case reply.Get("id") != any(id):
		return nil, nil, fmt.Errorf("%w with a reply to another call", errNonsense)
	case reply.Len() == 2 && reply.Has("value"):
		return reply.Get("value"), nil, nil
	case reply.Len() != 2 || reply.Map("error") == nil:
		return nil, nil, fmt.Errorf("%w with a reply that is neither a value nor an error", errNonsense)
	}
	e := reply.Map("error")
	text := func(key string, limit int) string { return fmt.Sprintf("%.*s", limit, e.Text(key)) }
	return nil, &Error{
		Type: text("type", 200), Message: text("message", 16<<10), Traceback: text("traceback", 64<<10), Certain: e.Get("certain") == true,
		File: text("file", 4096), Line: int(max(e.Int("line"), 0)), serial: e.Int("serial"),
	}, nil
}
