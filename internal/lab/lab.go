// Package lab runs real programs for tests and benchmarks: stock Salt, Debian's servers and Strait's own binaries.
//
//	master := lab.StartMaster(t, lab.MasterOptions{Config: map[string]any{"auto_accept": true}})
//	minion := lab.StartMinion(t, lab.MinionOptions{Release: lab.Oldest, ID: "web01", Master: master.Addr})
//	minion.WaitReady()
//	out := master.Salt("web01", "test.ping")
//
// Whatever it starts or creates ends with the test. It installs nothing, and never skips: a missing program fails the
// test with the command that installs it.
package lab

import (
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Timeout bounds every wait. It is long because dozens of Python processes may be sharing two cores.
const Timeout = 2 * time.Minute

// T is the part of [testing.TB] that the lab needs. [Do] supplies one to programs.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
}

// Do runs f outside a test, cleans up, and returns what f passed to Fatalf, if anything.
func Do(f func(T)) error {
	s := &scope{}
	apart(func() { f(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		apart(cleanup)
	}
	return s.err
}

// apart runs f on a goroutine of its own, which Fatalf may end.
func apart(f func()) {
	var wg sync.WaitGroup
	wg.Go(f)
	wg.Wait()
}

type scope struct {
	mu       sync.Mutex
	err      error
	cleanups []func()
}

func (*scope) Helper()                         {}
func (*scope) Logf(format string, args ...any) { log.Printf(format, args...) }

func (s *scope) Fatalf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	runtime.Goexit()
}

func (s *scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err != nil
}

func (s *scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until done reports true, and fails if [Timeout] runs out first. what completes "waiting for".
func Eventually(t T, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Timeout)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v of waiting for %s", Timeout, what)
		}
		time.Sleep(pause)
	}
}

// Dir returns a new folder whose path is short enough to hold Unix sockets.
func Dir(t T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) }) // a killed process may still be writing there
	return dir
}

// WriteTree writes files under dir, by their slash-separated paths, and returns dir. A file that starts with "#!/" is
// made executable, and one that holds a private key is its owner's alone.
func WriteTree(t T, dir string, files map[string]string) string {
	t.Helper()
	check(t, os.MkdirAll(dir, 0o755))
	for name, text := range files {
		path, mode := filepath.Join(dir, filepath.FromSlash(name)), os.FileMode(0o644)
		if strings.HasPrefix(text, "#!/") {
			mode = 0o755
		} else if strings.Contains(text, "PRIVATE KEY-----") {
			mode = 0o600
		}
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(text), mode))
	}
	return dir
}

// ReadFile returns the text of the file at the joined path.
func ReadFile(t T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(text)
}

// Ports come from below the range that the kernel gives to outgoing connections, so none is taken while its server is down.
const firstPort, lastPort = 20000, 32000

// FreePort returns a TCP port that is free on loopback, and that no other lab will be given before the test ends.
func FreePort(t T) int {
	t.Helper()
	for range 1000 {
		port := firstPort + rand.IntN(lastPort-firstPort)
		claim, err := net.ListenPacket("udp", loopback(port)) // the same number in UDP serves as a lock between processes
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if listener, err := net.Listen("tcp", loopback(port)); err == nil {
			check(t, listener.Close())
			return port
		}
	}
	t.Fatalf("found no free port between %d and %d", firstPort, lastPort)
	return 0
}

// FreeAddr is [FreePort] as "127.0.0.1:PORT".
func FreeAddr(t T) string {
	t.Helper()
	return loopback(FreePort(t))
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
