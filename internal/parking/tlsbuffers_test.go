package parking

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"reflect"
	"testing"
	"testing/iotest"

	straittls "strait/tls"
)

// stuttering times out before each of its reads, which are short.
type stuttering struct {
	net.Conn
	on, paused bool
}

func (c *stuttering) Read(p []byte) (int, error) {
	if c.paused = c.on && !c.paused; c.paused {
		return 0, os.ErrDeadlineExceeded
	}
	return c.Conn.Read(p[:min(len(p), 333)])
}

func TestReleasingBuffersLosesNothing(t *testing.T) {
	text, err := straittls.NewCA("test")
	if err != nil {
		t.Fatal(err)
	}
	ca, err := straittls.ParseCA(text)
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	defer near.Close()
	sent := make([]byte, 50_000)
	rand.Read(sent)
	go func() { _, _ = tls.Client(far, &tls.Config{InsecureSkipVerify: true}).Write(sent) }()
	raw := &stuttering{Conn: near}
	server := tls.Server(raw, &tls.Config{GetCertificate: ca.Server([]string{"a.test"}), SessionTicketsDisabled: true})
	if err := server.HandshakeContext(t.Context()); err != nil {
		t.Fatal(err)
	}

	raw.on = true
	var got bytes.Buffer
	for got.Len() < len(sent) {
		ReleaseBuffers(server) // amid a record, amid what it decrypts to, and between records
		LendBuffer(server)
		if _, err := io.CopyN(&got, iotest.OneByteReader(server), 1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(got.Bytes(), sent) {
		t.Error("other bytes arrived than were sent")
	}
	ReleaseBuffers(server)
	for _, field := range []reflect.StructField{recordsField, handshakeField} {
		if buffer := bufferOf[bytes.Buffer](reflect.ValueOf(server).Elem(), field); buffer == nil || buffer.Cap() > 0 {
			t.Errorf("the buffer %q is not freed; see whether tls.Conn has changed", field.Name)
		}
	}
}
