//go:build unix

package minion

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"strait/auth"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/minion/mastertest"
	"strait/internal/value"
)

// A runningCommand is Serve or Relay, running on a file.
type runningCommand struct {
	t    *testing.T
	path string
	logs *observer.ObservedLogs
}

func startService(t *testing.T, run func(context.Context, string, *zap.Logger) error, settings string) runningCommand {
	core, logs := observer.New(zap.InfoLevel)
	s := runningCommand{t, filepath.Join(t.TempDir(), "minion.yaml"), logs}
	write(s.path, settings)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() {
		if err := run(ctx, s.path, zap.New(core)); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		stop()
		wg.Wait()
	})
	return s
}

// logged waits for the nth line that holds text, and returns its fields.
func (s runningCommand) logged(text string, n int) map[string]any {
	s.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if lines := s.logs.FilterMessageSnippet(text).All(); len(lines) >= n {
			return lines[n-1].ContextMap()
		}
	}
	s.t.Fatalf("%q is not logged %d times in %v", text, n, s.logs.All())
	return nil
}

func (s runningCommand) reload(settings string) {
	write(s.path, settings)
	must(0, syscall.Kill(os.Getpid(), syscall.SIGHUP))
}

func TestRelayReloads(t *testing.T) {
	named := func(name string) string {
		m := mastertest.Start(t, mastertest.Options{Answer: func(*value.Map) any { return name }})
		return "ssl: false\nrelay_publish_listen: 127.0.0.1:0\nmaster: " + m.Addr + "\nrelay_listen: "
	}
	one, two := named("one"), named("two")
	s := startService(t, Relay, one+"127.0.0.1:0")
	ask := func(start int) any {
		addr := s.logged("relaying", start)["requests"].(string)
		c := channel.New(channel.Config{
			Minion: auth.Minion{ID: "web01", Key: mastertest.Key(1)},
			Dial:   channel.To(dial.New(dial.Config{Plain: true}), dial.Master{Addr: addr}),
		})
		defer c.Close()
		return must(c.Request(t.Context(), value.MapOf("cmd", "who")))
	}
	wantAll(t, ask(1), "one")

	s.reload(one + "127.0.0.1:0 # no change, so no new port")
	s.logged("reloaded", 1)
	s.reload(two + "nonsense")
	wantAll(t, s.logged("reload failed", 1), "minion.yaml:4: relay_listen")
	wantAll(t, ask(1), "one")

	taken := must(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	s.reload(two + taken.Addr().String())
	wantAll(t, s.logged("reload failed", 2), "address already in use")
	wantAll(t, ask(2), "one")

	s.reload(two + "127.0.0.1:0")
	wantAll(t, ask(3), "two")
}

func TestAgentReloadsAndKeepsItsID(t *testing.T) {
	m := mastertest.Start(t, mastertest.Options{})
	settings := "ssl: false\nmaster: " + m.Addr + "\ngrains: "
	s := startService(t, Serve, settings+"{n: 1}")
	id := s.logged("ready for jobs", 1)["id"]
	wantAll(t, m.Next("_pillar"), "'n': 1")

	s.reload(settings + "[")
	s.logged("reload failed", 1)
	s.reload(settings + "{n: 2}")
	wantAll(t, m.Next("_pillar"), "'n': 2")
	if kept := string(must(os.ReadFile(filepath.Join(filepath.Dir(s.path), "pki", idFile)))); kept != id {
		t.Errorf("kept %q of %q", kept, id)
	}
}
