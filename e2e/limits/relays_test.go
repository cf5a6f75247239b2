//go:build e2e && linux

package limits

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"strait/internal/lab"
	"strait/internal/value"
)

// listen returns a loopback listener, which serves each connection with serve until the test ends.
func listen(t *testing.T, serve func(net.Conn)) net.Listener {
	l := must(new(net.ListenConfig).Listen(t.Context(), "tcp", lab.FreeAddr(t)))
	t.Cleanup(func() { l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return l
}

// echo sends back a stream that begins with anything but a zero, and otherwise stops reading.
func echo(t *testing.T) func(net.Conn) {
	return func(conn net.Conn) {
		first := make([]byte, 1)
		if _, err := conn.Read(first); err == nil && first[0] == 0 {
			<-t.Context().Done()
		} else if err == nil {
			_, _ = conn.Write(first)
			_, _ = io.Copy(conn, conn)
		}
	}
}

func wantEcho(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	go io.WriteString(conn, text) //nolint:errcheck // the read shows it
	got := make([]byte, len(text))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != text {
		t.Errorf("%d bytes did not come back: %v", len(text), err)
	}
}

// awaitEcho gives a server time to let go of the connections that have been closed.
func awaitEcho(t *testing.T, addr, text string) {
	lab.Eventually(t, "a stream to be carried", func() bool {
		conn := dial(t, "", addr)
		defer conn.Close()
		_, _ = io.WriteString(conn, text)
		_, err := io.ReadFull(conn, make([]byte, len(text)))
		return err == nil
	})
}

// backPressure has a stream carry much to a peer that reads, and offers far more than the cap to peers that do not.
func backPressure(s *server) limit {
	return limit{"a peer that does not read", "", func(t *testing.T) {
		wantEcho(t, dial(t, "", s.addr), strings.Repeat("x", 64*mib))
	}, func(t *testing.T) {
		atOnce(16, func(int) {
			conn := dial(t, "", s.addr)
			_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
			if sent, err := io.CopyN(conn, zeros{}, smallCap); !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("%d bytes were taken: %v", sent, err)
			}
		})
	}}
}

// helloOf returns a TLS hello for salt.test that is padded to about a size.
func helloOf(size int) string {
	ours, theirs := net.Pipe()
	go func() {
		_ = ours.SetReadDeadline(time.Now()) // so that the handshake ends with its first flight
		_ = tls.Client(ours, &tls.Config{ServerName: "salt.test", NextProtos: slices.Repeat([]string{strings.Repeat("p", 255)}, size/256-8)}).Handshake()
		ours.Close()
	}()
	return string(must(io.ReadAll(theirs)))
}

const smallCap = 256 * mib

func TestEdge(t *testing.T) {
	edge := newServer(t, "edge")
	edge.start(t, smallCap, "serve", fmt.Sprintf(`listen = [%q]
admin = %q
max_pending = 300
max_pending_per_source = 100
hello_timeout = "2m"
[[route]]
names = ["salt.test"]
default = true
backends = [%q]`, edge.addr, edge.admin, listen(t, echo(t)).Addr()), "serving")
	hello := helloOf(63 * kib)
	edge.serves = func(t *testing.T) { awaitEcho(t, edge.addr, hello) }
	unfinished := func(t *testing.T, sources, each int) (conns []net.Conn) {
		for i := range sources * each {
			conns = append(conns, dial(t, source(i%sources), edge.addr))
			_, _ = io.WriteString(conns[i], hello[:len(hello)-1])
		}
		return conns
	}
	finished := func(sources, each int) func(*testing.T) {
		return func(t *testing.T) {
			for _, conn := range unfinished(t, sources, each) {
				_, _ = io.WriteString(conn, hello[len(hello)-1:])
				if _, err := io.ReadFull(conn, make([]byte, len(hello))); err != nil {
					t.Fatalf("a slow hello was not served: %v", err)
				}
			}
		}
	}
	edge.try(t,
		limit{"max_hello", "hello_too_large", func(t *testing.T) { wantEcho(t, dial(t, "", edge.addr), hello) }, func(t *testing.T) {
			wantCutOff(t, dial(t, "", edge.addr), "\x16\x03\x01\x40\x00\x01\xff\xff\xff")
		}},
		limit{"max_pending", "max_pending", finished(3, 99), func(t *testing.T) { unfinished(t, 200, 25) }}, // 300 MiB
		limit{"max_pending_per_source", "max_pending_per_source", func(t *testing.T) {
			edge.Until("have no hello pending", func() bool { return strings.Contains(edge.metrics(t), "strait_edge_pending_streams 0\n") })
			finished(1, 100)(t)
		}, func(t *testing.T) { unfinished(t, 1, 1000) }},
		backPressure(edge),
	)
}

func TestRelay(t *testing.T) {
	relay, master := newServer(t, "minion"), listen(t, echo(t))
	relay.start(t, 3*smallCap, "relay", fmt.Sprintf("master: %s\nssl: false\nrelay_listen: %s\nrelay_publish_listen: %s",
		master.Addr(), relay.addr, lab.FreeAddr(t)), "relaying")
	relay.serves = func(t *testing.T) { awaitEcho(t, relay.addr, "ping") }
	var held []net.Conn
	relay.try(t, backPressure(relay), limit{"connections", "", func(t *testing.T) {
		for range 4000 { // the earlier ones are still open
			held = append(held, dial(t, "", relay.addr))
			wantEcho(t, held[len(held)-1], "ping")
		}
	}, func(t *testing.T) {
		for range 1000 {
			held = append(held, dial(t, "", relay.addr))
		}
		wantClosed(t, held[len(held)-1])
		wantEcho(t, held[0], "ping")
		relay.WaitFor("too many are open")
		for _, conn := range held {
			conn.Close()
		}
	}})

	master.Close()
	wantCutOff(t, dial(t, "", relay.addr), "what is held while no master answers")
	if relay.Exited() {
		t.Error("the relay died")
	}
}

func TestAgent(t *testing.T) {
	m, agent := startMaster(t, gib, "", "", nil), newServer(t, "minion")
	// Its first master announces a frame of 2 GiB, and sends it for as long as it is read.
	hostile := listen(t, func(conn net.Conn) {
		_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(opening("aes")+header(0xc6, 2*gib)), zeros{}))
	})
	agent.start(t, 512*mib, "serve", fmt.Sprintf("id: agent\nssl: false\npki_dir: pki\nmaster_type: failover\nmaster: [%q, %q]",
		hostile.Addr(), m.addr), "ready for jobs")
	agent.WaitFor("frame too large")
	run := func(t *testing.T, args ...string) any {
		returns := &value.Map{}
		_ = returns.UnmarshalJSON([]byte(lab.Run(t, m.command(t, append([]string{"run", "--out=json", "--static", "-t", "60", "agent"}, args...)...)).Stdout))
		return returns.Get("agent")
	}
	agent.serves = func(t *testing.T) {
		if got := run(t, "test.ping"); got != true {
			t.Errorf("the ping gave %v", got)
		}
	}
	prints := func(size int, cut bool) func(*testing.T) {
		return func(t *testing.T) {
			got := value.Str(run(t, "cmd.run", fmt.Sprintf("yes xxxxxxx | head -c %d", size), "python_shell=True"))
			if len(got) < 23*mib || len(got) > 24*mib+kib || strings.HasSuffix(got, "xxx") == cut {
				t.Errorf("the output has %d bytes, and ends %q", len(got), got[max(0, len(got)-100):])
			}
		}
	}
	agent.try(t, limit{"a command's output", "", prints(24*mib-8, false), prints(640*mib, true)})
}
