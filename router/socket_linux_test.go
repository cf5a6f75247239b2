package router

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// blackHole returns an address that answers no SYN, as its queue is full, and
// a function that makes it refuse them.
func (t lab) blackHole() (addr string, refuse func()) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	t.must(err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	t.must(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	t.must(unix.Listen(fd, 0))
	name, err := unix.Getsockname(fd)
	t.must(err)
	addr = fmt.Sprintf("127.0.0.1:%d", name.(*unix.SockaddrInet4).Port)
	t.dial(addr)
	return addr, func() { t.must(unix.Shutdown(fd, unix.SHUT_RD)) }
}

func (t lab) descriptors() (fds []int) {
	entries, err := os.ReadDir("/proc/self/fd")
	t.must(err)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		fds = append(fds, fd)
	}
	return fds
}

// other finds the descriptor of the edge's end of p.
func (p peer) other() int {
	text := func(addr unix.Sockaddr, _ error) string {
		if in, ok := addr.(*unix.SockaddrInet4); ok {
			return netip.AddrPortFrom(netip.AddrFrom4(in.Addr), uint16(in.Port)).String()
		}
		return ""
	}
	for _, fd := range p.t.descriptors() {
		if text(unix.Getpeername(fd)) == p.LocalAddr().String() && text(unix.Getsockname(fd)) == p.RemoteAddr().String() {
			return fd
		}
	}
	p.t.Fatalf("no socket is connected to %v", p.LocalAddr())
	return -1
}

func (p peer) awaitKeepAlive() {
	fd := p.other()
	p.t.eventually("keep-alive", func() bool {
		on, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_KEEPALIVE)
		return on == 1
	})
}

// Reported of other proxies: keep-alive (saltstack/salt#66978) and shared source ports (envoyproxy/envoy#44747).
func TestSocketOptionsOnBothLegs(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		e := t.start(Config{KeepAlive: Duration(200 * time.Second), Routes: []Route{{Default: true, Backends: b.addrs, SourceAddresses: []string{"127.0.0.2"}}}})
		client, backend := e.reach(b, msgpack)
		secureClient, secureBackend := t.terminated(Config{KeepAlive: Duration(200 * time.Second)}, false).stream()
		talk(secureClient, secureBackend)
		backend.awaitKeepAlive()
		check := func(p peer, level, option, want int) {
			t.Helper()
			if got, err := unix.GetsockoptInt(p.other(), level, option); got != want || err != nil {
				t.Errorf("option %d is %d (%v), want %d", option, got, err, want)
			}
		}
		for _, p := range []peer{client, backend, secureClient, secureBackend} {
			check(p, unix.SOL_SOCKET, unix.SO_KEEPALIVE, 1)
			check(p, unix.IPPROTO_TCP, unix.TCP_KEEPIDLE, 200)
			check(p, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
			check(p, unix.SOL_SOCKET, unix.SO_PROTOCOL, unix.IPPROTO_TCP) // not Multipath
		}
		check(backend, unix.IPPROTO_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)
	})
}

func TestNextBackendAfterADialThatHangs(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		hole, _ := t.blackHole()
		e := t.start(Config{ConnectTimeout: Duration(500 * time.Millisecond), Routes: []Route{{Default: true, Backends: []string{hole, b.addrs[0]}}}})
		client := e.open(msgpack)
		t.eventually("the dial", func() bool { return e.Status().Routes[0].Streams == 1 })
		client.send([]byte("sent while it hangs"))
		backend := b.nextSpeaking(msgpack)
		backend.expect([]byte("sent while it hangs"))
		talk(client, backend)
	})
}

func TestTerminatedStreamTriesEachBackend(t *testing.T) {
	eachRelay(t, func(t lab) {
		b := t.server()
		hole, _ := t.blackHole()
		route, roots := t.terminating("old.test", b)
		route.Backends = []string{hole, t.deadAddr(), b.addrs[0]}
		e := t.start(Config{ConnectTimeout: Duration(500 * time.Millisecond), Routes: []Route{route}})
		client := e.open().secure(&tls.Config{ServerName: "old.test", RootCAs: roots})
		client.send(msgpack)
		talk(client, b.nextSpeaking(msgpack))
	})
}

func TestUrgentDataStallsNothing(t *testing.T) {
	eachRelay(t, func(t lab) {
		_, client, backend := t.stream(Config{})
		raw, err := client.tcp().SyscallConn()
		t.must(err)
		for _, size := range []int{1, 40 << 10} { // copied, and spliced
			client.send(flood()[:size])
			t.must(raw.Control(func(fd uintptr) { t.must(unix.Sendto(int(fd), []byte{'!'}, unix.MSG_OOB, nil)) }))
			client.send([]byte("after"))
			backend.expect(flood()[:size])
			backend.expect([]byte("after"))
		}
	})
}

// The tests below count or limit what the whole process has, so they are not
// parallel.

// Reported of other proxies: inetaf/tcpproxy#31.
func TestIdleStreamHoldsTwoSocketsAndNoGoroutine(tt *testing.T) {
	t := lab{T: tt}
	const streams = 50
	b := t.server()
	e := t.start(Config{Routes: []Route{fallback(b)}})
	burst := func() {
		client, backend := e.reach(b, msgpack)
		client.send(flood()[:100<<10])
		backend.expect(flood()[:100<<10])
	}
	burst() // may open the pipe that the others borrow
	fds, goroutines := len(t.descriptors()), runtime.NumGoroutine()
	for range streams {
		burst()
	}
	const ours, pipe = 2 * streams, 2
	if grown := len(t.descriptors()) - fds - ours; grown > 2*streams+pipe || runtime.NumGoroutine() > goroutines {
		t.Errorf("%d streams took %d descriptors and %d goroutines", streams, grown, runtime.NumGoroutine()-goroutines)
	}
}

func TestIdleTerminatedStreamHoldsNoGoroutine(tt *testing.T) {
	t := lab{T: tt}
	for _, multiplex := range []bool{false, true} {
		e := t.terminated(Config{}, multiplex)
		var streams [10][2]peer
		for i := range streams {
			client, backend := e.stream()
			go func() { _, _ = client.Write(flood()[:100<<10]) }()
			backend.expect(flood()[:100<<10])
			streams[i] = [2]peer{client, backend}
		}
		ofAStream := regexp.MustCompile(`\(\*(session|carrier|Pair|direction)\)`)
		stacks := make([]byte, 1<<20)
		t.eventually("every stream to park", func() bool { return !ofAStream.Match(stacks[:runtime.Stack(stacks, true)]) })
		if held := e.held.count(); held != len(streams) {
			t.Errorf("%d streams are held", held)
		}
		for _, s := range streams {
			talk(s[0], s[1])
		}
	}
}

// Reported of other proxies: dlundquist/sniproxy#89.
func TestOutOfDescriptors(tt *testing.T) {
	for _, t := range []lab{{tt, false}, {tt, true}} {
		b := t.server()
		e := t.start(Config{Routes: []Route{fallback(b)}})
		client, backend := e.reach(b, msgpack)
		waiting, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		t.must(err)
		defer unix.Close(waiting)

		var limit unix.Rlimit
		t.must(unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
		func() {
			t.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: limit.Max}))
			defer func() { t.must(unix.Setrlimit(unix.RLIMIT_NOFILE, &limit)) }()
			start := time.Now()
			t.must(unix.Connect(waiting, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: e.Addrs()[0].(*net.TCPAddr).Port}))
			t.eventually("accept to fail twice", func() bool { return e.counters.acceptErrors.Load() >= 2 })
			go func() { _, _ = client.Write(flood()[:1<<20]) }() // with no pipe to be had
			backend.expect(flood()[:1<<20])
			if tries, most := e.counters.acceptErrors.Load(), uint64(time.Since(start)/(50*time.Millisecond)+1)*uint64(runtime.NumCPU()); tries > most {
				t.Errorf("accept was tried %d times in %v", tries, time.Since(start))
			}
		}()

		_, err = unix.Write(waiting, msgpack)
		t.must(err)
		b.next().expect(msgpack)
		if most := e.table.Load().limits.MaxStreams; most == 0 || uint64(2*most) >= limit.Cur {
			t.Errorf("max_streams defaults to %d, with %d descriptors", most, limit.Cur)
		}
	}
}
