package wire

import (
	"io"

	"strait/internal/spare"
)

// maxJoined is the size up to which copying a message's data costs less than a second write.
const maxJoined = 64 << 10

// send writes a message's start, which is a spare slice and is given up, and then its data.
func send(w io.Writer, start, data []byte) error {
	if len(data) <= maxJoined {
		start, data = append(start, data...), nil
	}
	defer spare.Return(start)
	_, err := w.Write(start)
	if err == nil && data != nil {
		_, err = w.Write(data)
	}
	return err
}
