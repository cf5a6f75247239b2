package dial

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"time"

	"strait/internal/alpn"
)

// ErrSilent ends a stream on which the master owed us bytes and sent none.
var ErrSilent = fmt.Errorf("nothing came from the master for %v: the flow was dropped on the way", silenceLimit)

// watched is a stream to a master that promised heartbeats. TCP keep-alive
// reaches only as far as the first proxy; this sees the whole path.
//
// The master owes nothing until the minion has spoken. From then on it owes a
// publish stream its heartbeats, and a request stream the start of an answer.
type watched struct {
	*tls.Conn
	stream Stream
	spoken atomic.Bool
}

// watch returns conn as it is, unless its peer has promised heartbeats.
func watch(conn *tls.Conn, s Stream) net.Conn {
	if conn.ConnectionState().NegotiatedProtocol != alpn.Heartbeat {
		return conn
	}
	return &watched{Conn: conn, stream: s}
}

func (w *watched) Write(p []byte) (int, error) {
	w.spoken.Store(true)
	_ = w.SetReadDeadline(time.Now().Add(silenceLimit))
	return w.Conn.Write(p)
}

func (w *watched) Read(p []byte) (int, error) {
	if w.stream == Publish && w.spoken.Load() {
		_ = w.SetReadDeadline(time.Now().Add(silenceLimit))
	}
	n, err := w.Conn.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, ErrSilent
	}
	_ = w.SetReadDeadline(time.Time{})
	return n, err
}
