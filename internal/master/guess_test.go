package master

import (
	"io"
	"net"
	"testing"
	"time"

	"strait/internal/wire"
)

func TestASubscriberThatTimedOutIsNotAskedAgain(t *testing.T) {
	r := newRig(t, openTenant, nil)
	r.signedIn("web01", 2)
	other := r.signedIn("web02", 2)
	first := r.claim("web01", "127.0.0.1")
	r.awaitStream("web01", first)
	l := r.acme().awake.Load()
	old := l.seats.streamsOf("web01")[0]
	timeOut := func() {
		l.guesses.ended(&stream{tenant: l, conn: old.conn, minion: old.minion, since: time.Now().Add(-wire.HandshakeTimer)})
	}
	// offered sends the signature of a socket whose name has five bytes, and returns the version that it is offered.
	offered := func(source string, want byte) net.Conn {
		t.Helper()
		conn, greeting := r.dialFrom(source, ""), make([]byte, 11)
		must(io.WriteString(conn, "\xff\x00\x00\x00\x00\x00\x00\x00\x06\x7f"))
		if must(io.ReadFull(conn, greeting)); greeting[10] != want {
			t.Errorf("the version is %d, want %d", greeting[10], want)
		}
		return conn
	}

	offered("127.0.0.1", 1)
	timeOut()
	offered("127.0.0.9", 1)
	guessed := offered("127.0.0.1", 3)
	offered("127.0.0.1", 1)

	other.ask("_master_tops") // so the guess may have been wrong
	wantClosed(t, guessed)
	timeOut()
	offered("127.0.0.1", 1)
}
