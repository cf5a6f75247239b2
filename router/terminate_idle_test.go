package router

import (
	"crypto/tls"
	"io"
	"net"
	"testing"
	"time"

	"strait/internal/mux"
)

// A terminated is an edge whose one route ends TLS.
type terminated struct {
	*edge
	b *server
	// stream opens one, in a connection of its own.
	stream func() (client, backend peer)
}

func (t lab) terminated(cfg Config, multiplex bool) terminated {
	b := t.server()
	route, roots := t.terminating("old.test", b)
	route.Multiplex = &multiplex
	cfg.Routes = []Route{route}
	e := t.start(cfg)
	return terminated{e, b, func() (client, backend peer) {
		if multiplex {
			return t.machine(e.open(), roots).open(mux.Request), b.next()
		}
		return e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots}), b.next()
	}}
}

// eachTerminated runs a test on a bare TLS stream, and on one of strait-mux.
func eachTerminated(t *testing.T, cfg Config, test func(lab, terminated)) {
	eachRelay(t, func(t lab) {
		for name, multiplex := range map[string]bool{"bare": false, "mux": true} {
			t.Run(name, func(tt *testing.T) {
				tt.Parallel()
				t := lab{tt, t.plain}
				test(t, t.terminated(cfg, multiplex))
			})
		}
	})
}

func (p peer) closeWrite() {
	p.t.Helper()
	p.t.must(p.Conn.(interface{ CloseWrite() error }).CloseWrite())
}

func (e terminated) backendIsFree() {
	e.t.Helper()
	e.t.eventually("the stream to end", func() bool { return e.Status().Routes[0].Backends[0].Streams == 0 })
}

func TestTerminatedMessagesOfEverySizeAreDeliveredAndCounted(t *testing.T) {
	eachTerminated(t, Config{}, func(t lab, e terminated) {
		client, backend := e.stream()
		var total uint64
		for _, size := range []int{1, 490, 512, 554, 576, 15 << 10, 1, 16 << 10, 32 << 10, 32<<10 + 1, 300 << 10, 1} {
			data := noise(1, size)
			go func() { _, _ = client.Write(data) }()
			backend.expect(data)
			go func() { _, _ = backend.Write(data) }()
			client.expect(data)
			total += uint64(size)
		}
		if r := e.Status().Routes[0]; r.BytesIn != total || r.BytesOut != total {
			t.Errorf("counted %d bytes in and %d out, of %d", r.BytesIn, r.BytesOut, total)
		}
	})
}

func TestTerminatedHalfCloseIsPassedOn(t *testing.T) {
	eachTerminated(t, Config{}, func(_ lab, e terminated) {
		for _, swap := range []bool{false, true} {
			first, second := e.stream()
			if swap {
				first, second = second, first
			}
			first.send([]byte("question"))
			first.closeWrite()
			second.expect([]byte("question"))
			second.expectEnd()
			second.send([]byte("answer"))
			second.closeWrite()
			first.expect([]byte("answer"))
			first.expectEnd()
			e.backendIsFree()
		}
	})
}

func TestTerminatedHalfClosedStreamTimesOut(t *testing.T) {
	eachTerminated(t, Config{HalfCloseTimeout: Duration(50 * time.Millisecond)}, func(_ lab, e terminated) {
		client, backend := e.stream()
		time.Sleep(100 * time.Millisecond)
		talk(client, backend)
		client.closeWrite()
		client.expectEnd()
		e.backendIsFree()
	})
}

func TestTerminatedBackPressure(t *testing.T) {
	eachTerminated(t, Config{}, func(_ lab, e terminated) {
		client, backend := e.stream()
		down := backend.clog(flood())
		client.send([]byte("up"))
		backend.expect([]byte("up"))
		talk(e.stream())
		client.expect(down)
		talk(client, backend)
	})
}

func TestTerminatedStreamEndsWithEitherLeg(t *testing.T) {
	eachTerminated(t, Config{}, func(t lab, e terminated) {
		client, backend := e.stream()
		talk(client, backend)
		backend.reset()
		client.expectEnd()
		e.backendIsFree()

		client, backend = e.stream()
		talk(client, backend)
		t.must(e.Close())
		backend.expectEnd()
		if n, _ := io.Copy(io.Discard, client); n > 0 || e.held.count() > 0 {
			t.Errorf("after Close the client got %d bytes, and %d streams are held", n, e.held.count())
		}
	})
}

// A dribble sends a byte at a time, once it is on.
type dribble struct {
	net.Conn
	on bool
}

func (d *dribble) Write(b []byte) (int, error) {
	if !d.on {
		return d.Conn.Write(b)
	}
	for i := range b {
		if _, err := d.Conn.Write(b[i : i+1]); err != nil {
			return i, err
		}
		time.Sleep(time.Millisecond)
	}
	return len(b), nil
}

func TestTerminatedStreamParksAmidARecord(t *testing.T) {
	eachRelay(t, func(t lab) {
		e := t.terminated(Config{}, false)
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			raw := &dribble{Conn: e.open()}
			client := peer{raw, t}.secure(&tls.Config{ServerName: "old.test", InsecureSkipVerify: true, MaxVersion: version})
			raw.on = true
			backend := e.b.next()
			talk(client, backend)
			raw.Conn.(peer).reset()
			backend.expectEnd()
		}
		e.holds(0)
	})
}
