package router

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"strait/router/internal/handover"
	"strait/router/internal/relay"
)

// successor returns the command of a new edge, which ends with the test.
func (t lab) successor(config string) *exec.Cmd {
	path := filepath.Join(t.TempDir(), "edge.toml")
	t.must(os.WriteFile(path, []byte(config), 0o600))
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), successorEnv+"="+path)
	stdin, hold, err := os.Pipe()
	t.must(err)
	cmd.Stdin = stdin
	t.Cleanup(func() {
		_, _ = stdin.Close(), hold.Close()
		t.eventually("the new process to end", func() bool { return cmd.Process == nil || cmd.Process.Kill() != nil })
	})
	return cmd
}

func TestUpgradeKeepsStreamsInEveryState(tt *testing.T) {
	tt.Parallel()
	t := lab{T: tt}
	const long = Duration(time.Hour)
	b := t.server()
	hole, refuse := t.blackHole()
	e := t.start(Config{Admin: anyPort[0], ProxyFrom: loopback, Loops: 2, ConnectTimeout: long, HelloTimeout: long, Routes: []Route{
		fallback(b), named("dropped.test", b), {Names: []string{"slow.test"}, Backends: []string{hole}},
		{Names: []string{"a.test"}, Backends: b.addrs, ProxyProtocol: true},
	}})
	reach := func(first []byte) (peer, peer) {
		client, backend := e.from("192.0.2.7", first), b.next()
		backend.expect(first)
		return client, backend
	}
	idle, idleBackend := reach(msgpack)
	orphan, orphanBackend := reach(helloFor("dropped.test"))
	clogged, cloggedBackend := reach(msgpack)
	up, down := clogged.clog(flood()), cloggedBackend.clog(flood()[1:])
	half, halfBackend := reach(msgpack)
	t.must(half.tcp().CloseWrite())
	halfBackend.expectEnd()
	flight, slow := helloFor("a.test"), helloFor("slow.test")
	header := headerFrom(1, "192.0.2.8:1")
	midHeader, midHello := e.open(header[:10]), e.open(header, flight[:100])
	dialing := e.from("192.0.2.7", slow)
	e.holds(7)
	t.eventually("the slow dial", func() bool { return e.Status().Routes[2].Streams == 1 })

	t.must(e.Upgrade(t.Context(), t.successor(fmt.Sprintf(`
		listen = ["127.0.0.1:0"]
		admin = "127.0.0.1:0"
		proxy_from = ["127.0.0.1"]
		route = [
			{default = true, backends = [%[1]q], max_streams_per_source = 3},
			{names = ["slow.test"], backends = [%[1]q]},
			{names = ["a.test"], backends = [%[1]q], proxy_protocol = true},
		]`, b.addrs[0]))))
	t.must(e.Close())

	refuse()
	slowBackend := b.next() // the dial fails in the new process, which tries its own backend
	slowBackend.expect(slow)
	talk(dialing, slowBackend)
	var status Status
	t.must(json.Unmarshal([]byte(t.get(e.port("admin"), "/routes")), &status))
	if status.PID == os.Getpid() || status.Streams != 7 || status.Pending != 2 || status.Routes[0].Streams != 3 || status.Routes[0].Backends[0].Streams != 5 {
		t.Errorf("the new process reports %+v", status)
	}
	e.from("192.0.2.7", msgpack).expectEnd() // the old streams count against its limit

	talk(idle, idleBackend)
	talk(orphan, orphanBackend)
	cloggedBackend.expect(up)
	clogged.expect(down)
	talk(clogged, cloggedBackend)
	halfBackend.send([]byte("answer"))
	t.must(halfBackend.Close())
	half.expect([]byte("answer"))
	half.expectEnd()
	for client, rest := range map[peer][]byte{midHeader: slices.Concat(header[10:], flight), midHello: flight[100:]} {
		client.send(rest)
		backend := b.next()
		backend.expectHeader("192.0.2.8:1", "198.51.100.1:443", "a.test")
		backend.expect(flight)
		talk(client, backend)
	}
}

func TestYoungStreamIsHandedOverWithKeepAliveAndNoDeadline(tt *testing.T) {
	tt.Parallel()
	t := lab{T: tt}
	e, client, backend := t.stream(Config{})
	engine := e.engine.(*relay.Loops)
	_ = engine.Leave(func(frozen []relay.Frozen) error {
		on, err := unix.GetsockoptInt(frozen[0].Sockets[1], unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		if on != 1 || frozen[0].Record.Timeout != 0 {
			t.Errorf("keep-alive is %d (%v), and the deadline %v", on, err, frozen[0].Record.Timeout)
		}
		return errClosed
	})
	talk(client, backend)
}

func TestOldProcessCarriesOnIfTheNewOneFails(tt *testing.T) {
	tt.Parallel()
	t := lab{T: tt}
	b := t.server()
	e := t.start(Config{Routes: []Route{fallback(b)}})
	client, backend := e.reach(b, msgpack)
	for want, next := range map[string]*exec.Cmd{
		"no such file":           exec.Command(filepath.Join(t.TempDir(), "missing")),
		"cannot include":         t.successor("listen = ['127.0.0.1:0']\ninclude = ['gone.toml']\n" + routeFor("a.test")),
		"exit status 1":          t.successor("not toml"),
		"address already in use": t.successor(fmt.Sprintf("listen = [%q]\nroute = [{default = true, backends = [\"127.0.0.1:1\"]}]", b.addrs[0])),
	} {
		if err := e.Upgrade(t.Context(), next); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
		talk(client, backend)
		talk(e.reach(b, msgpack))
	}

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	hung := exec.Command("sleep", "60")
	if err := e.Upgrade(ctx, hung); err == nil || hung.ProcessState == nil {
		t.Errorf("a process that never answers gives %v, and is %v", err, hung.ProcessState)
	}
	talk(client, backend)
}

func TestStreamsThawIfTheNewProcessDiesHoldingThem(tt *testing.T) {
	tt.Parallel()
	t := lab{T: tt}
	b := t.server()
	e := t.start(Config{Routes: []Route{fallback(b)}})
	client, backend := e.reach(b, msgpack)
	sent := client.clog(flood())

	ours, file, err := handover.Pair()
	t.must(err)
	defer ours.Close()
	theirs, err := handover.Open(file)
	t.must(err)
	taken := make(chan int, 1)
	go func() {
		defer theirs.Close()
		listeners, _ := theirs.Receive(&offer{})
		_ = theirs.Send(upgradeMessage{}, nil)
		sockets, _ := theirs.Receive(&[]savedStream{})
		handover.Close(append(listeners, sockets...))
		taken <- len(sockets)
	}()
	killed := false
	if err := e.give(t.Context(), ours, 0, func() { killed = true }); err == nil || !killed || <-taken != 2 {
		t.Fatalf("give returned %v; killed: %v", err, killed)
	}
	backend.expect(sent)
	talk(client, backend)
	talk(e.reach(b, msgpack))
}

func TestTerminatedStreamsDrainAtAPace(tt *testing.T) {
	tt.Parallel()
	t := lab{T: tt}
	const streams, rate = 6, 10
	b := t.server()
	route, roots := t.terminating("old.test", b)
	e := t.start(Config{DrainRate: rate, Routes: []Route{route}})
	var clients, backends []peer
	for range streams {
		clients = append(clients, e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots}))
		backends = append(backends, b.next())
	}
	t.must(e.Upgrade(t.Context(), t.successor(fmt.Sprintf("listen = ['127.0.0.1:0']\nroute = [{default = true, backends = [%q]}]", b.addrs[0]))))
	talk(clients[0], backends[0])
	talk(e.reach(b, msgpack))

	start := time.Now()
	e.Drain(t.Context())
	if took, least := time.Since(start), drainGrace+(streams-1)*time.Second/rate; took < least {
		t.Errorf("the drain took %v, less than %v", took, least)
	}
	for _, client := range clients {
		client.expectEnd()
	}
}
