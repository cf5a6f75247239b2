package dial

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"testing"
)

func TestASecondDialResumes(t *testing.T) {
	ca := newAuthority("acme")
	config := ca.server("localhost")
	addr := serve(t, func(conn net.Conn) {
		server := tls.Server(conn, config)
		if server.Handshake() == nil {
			fmt.Fprint(server, server.ConnectionState().DidResume)
			server.Close()
		}
	})
	d := New(Config{Fingerprint: ca.pin})
	for _, want := range []string{"false", "true", "true"} {
		conn := must(d.Dial(t.Context(), Master{Addr: addr, SNI: "localhost"}, Request))
		if got := string(must(io.ReadAll(conn))); got != want {
			t.Errorf("resumed: %s, want %s", got, want)
		}
		conn.Close()
	}
}
