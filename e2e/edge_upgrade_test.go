//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"strait/internal/lab"
)

// edgeTraffic writes random bytes through an echo until ctx ends, half-closes,
// and checks that what came back has the same length and checksum.
func edgeTraffic(ctx context.Context, conn *net.TCPConn, seed, most int, rest time.Duration, total *atomic.Int64) error {
	sent, echoed := crc32.NewIEEE(), crc32.NewIEEE()
	var wrote int64
	var stopping atomic.Bool
	written := make(chan error, 1)
	go func() {
		source := rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)})
		data, random := make([]byte, most), rand.New(source)
		_, _ = source.Read(data)
		var err error
		for err == nil && ctx.Err() == nil {
			var n int
			n, err = io.MultiWriter(conn, sent).Write(data[random.IntN(most):])
			wrote += int64(n)
			time.Sleep(time.Duration(random.Int64N(int64(rest))))
		}
		stopping.Store(true)
		written <- errors.Join(err, conn.CloseWrite())
	}()
	read, err := io.CopyBuffer(echoed, struct{ io.Reader }{conn}, make([]byte, min(most, 8<<10)))
	if !stopping.Load() {
		return errors.Join(errors.New("the stream was closed"), err)
	}
	if err = errors.Join(err, <-written); err == nil && (read != wrote || echoed.Sum32() != sent.Sum32()) {
		err = fmt.Errorf("sent %d bytes with checksum %x, and got back %d with %x", wrote, sent.Sum32(), read, echoed.Sum32())
	}
	total.Add(read)
	return err
}

// edgeGreet opens a stream with a hello in two parts, and reads its echo.
func edgeGreet(addr string, pause time.Duration) (*net.TCPConn, error) {
	// The smallest hello that names a.test.
	hello := []byte("\x16\x03\x01\x00\x3e\x01\x00\x00\x3a\x03\x03" + strings.Repeat("r", 32) +
		"\x00\x00\x02\x13\x01\x01\x00\x00\x0f\x00\x00\x00\x0b\x00\x09\x00\x00\x06a.test")
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(3 * lab.Timeout))
	_, _ = conn.Write(hello[:20])
	time.Sleep(pause)
	_, _ = conn.Write(hello[20:])
	echo := make([]byte, len(hello))
	if _, err := io.ReadFull(conn, echo); err != nil || !bytes.Equal(echo, hello) {
		return nil, errors.Join(fmt.Errorf("the hello came back as %q", echo), err, conn.Close())
	}
	return conn.(*net.TCPConn), nil
}

// It is not parallel, as it takes 10,000 of this process's descriptors.
func TestEdgeUpgradesLoseNothing(t *testing.T) {
	const streams, bulk, upgrades = 5000, 20, 20
	addr := lab.FreeAddr(t)
	echo := edgeBackend(t, func(conn net.Conn) {
		// Hiding what conn is keeps io.Copy from taking a pipe for each stream.
		_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 4096))
	})
	edge, dir := edgeServe(t, fmt.Sprintf(`
		listen = [%q]
		pid_file = "edge.pid"
		loops = 2
		route = [{names = ["a.test"], backends = [%q]}]`, addr, echo))

	ctx, stop := context.WithCancel(t.Context())
	var work sync.WaitGroup
	defer work.Wait()
	defer stop()
	var total, newcomers, failures atomic.Int64
	report := func(what string, err error) {
		if err != nil && failures.Add(1) <= 5 {
			t.Errorf("%s: %v", what, err)
		}
	}
	conns := make([]*net.TCPConn, streams)
	for i := range conns {
		var err error
		conns[i], err = edgeGreet(addr, 0)
		edgeCheck(t, err)
	}
	for i, conn := range conns {
		most, rest := 2000, 2*time.Second
		if i < bulk { // enough to keep bytes in pipes and buffers at every upgrade
			most, rest = 1<<20, 500*time.Millisecond
		}
		work.Go(func() {
			defer conn.Close()
			report(fmt.Sprint("stream ", i), edgeTraffic(ctx, conn, i, most, rest, &total))
		})
	}
	for range 4 {
		work.Go(func() {
			for ; ctx.Err() == nil; newcomers.Add(1) {
				conn, err := edgeGreet(addr, 20*time.Millisecond)
				if report("a new stream", err); err == nil {
					_ = conn.Close()
				}
			}
		})
	}

	// As a package manager would, put another file in the place of the binary.
	binary := filepath.Join(dir, "edge")
	edgeCheck(t, os.WriteFile(binary+".new", []byte(lab.ReadFile(t, binary)), 0o755))
	edgeCheck(t, os.Rename(binary+".new", binary))
	pid := edge.Pid()
	for i := range upgrades {
		time.Sleep(100 * time.Millisecond)
		edgeCheck(t, syscall.Kill(pid, syscall.SIGUSR2))
		edge.WaitForCount("handed over", i+1)
		lab.Eventually(t, "the old process to exit", func() bool {
			_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
			return err != nil
		})
		_, _ = fmt.Sscan(lab.ReadFile(t, dir, "edge.pid"), &pid)
		if running, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)); running != binary {
			t.Fatalf("process %d runs %s (%v), not the new binary", pid, running, err)
		}
	}
	stop()
	work.Wait()
	lab.Eventually(t, "the last process to hold no stream", func() bool {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return err == nil && len(fds) < 60 // its own, and its pipes
	})
	t.Logf("%d MiB echoed and %d streams opened during %d upgrades", total.Load()>>20, newcomers.Load(), upgrades)
}
