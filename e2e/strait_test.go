//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// A strait is our master, as a program with a folder of its own.
type strait struct {
	*lab.Process
	t      *testing.T
	Dir    string
	Config string
	Addr   string
}

// newStrait lays out a master that listens on loopback, and starts nothing. settings is the rest of its configuration,
// and files are written beside that.
func newStrait(t *testing.T, settings string, files map[string]string) *strait {
	t.Helper()
	s := &strait{t: t, Dir: lab.WriteTree(t, lab.Dir(t), files), Addr: lab.FreeAddr(t)}
	s.Config = filepath.Join(s.Dir, "master.toml")
	s.configure(settings)
	return s
}

func startStrait(t *testing.T, settings string, files map[string]string) *strait {
	t.Helper()
	s := newStrait(t, settings, files)
	s.start()
	return s
}

func (s *strait) configure(settings string) {
	s.write(map[string]string{"master.toml": fmt.Sprintf("listen = [%q]\ndata_dir = \"data\"\n%s", s.Addr, settings)})
}

func (s *strait) write(files map[string]string) { lab.WriteTree(s.t, s.Dir, files) }

// start starts the master, or starts it again after Stop or Kill.
func (s *strait) start() {
	s.t.Helper()
	s.Process = lab.Start(s.t, s.command("serve"))
	s.WaitFor("serving")
}

func (s *strait) command(args ...string) *exec.Cmd {
	return exec.Command(lab.Build(s.t, "master"), append([]string{"--config", s.Config}, args...)...)
}

func (s *strait) run(args ...string) lab.Result { return lab.Run(s.t, s.command(args...)) }

// must runs a command that has to succeed, and returns its stdout.
func (s *strait) must(args ...string) string {
	s.t.Helper()
	return lab.Output(s.t, s.command(args...))
}

// job runs a job and returns what each minion returned. One that did not has Salt's words for that.
func (s *strait) job(tenant string, args ...string) *value.Map {
	s.t.Helper()
	result := s.run(append([]string{"run", "--tenant", tenant, "--out=json", "--static", "-t", "60"}, args...)...)
	return parseMap(s.t, result.Stdout, result.Stderr)
}

// awaitPing waits until a minion answers.
func (s *strait) awaitPing(tenant, id string) {
	s.t.Helper()
	s.Until("hear from "+id, func() bool {
		result := s.run("run", "--tenant", tenant, "--out=json", "--static", "-t", "20", id, "test.ping")
		answered := result.Code == 0 && strings.Contains(result.Stdout, "true")
		if !answered {
			s.t.Logf("%s missed a ping: %s%s", id, result.Stdout, result.Stderr)
		}
		return answered
	})
}

func parseMap(t *testing.T, text, context string) *value.Map {
	t.Helper()
	m := &value.Map{}
	if err := m.UnmarshalJSON([]byte(text)); err != nil {
		t.Fatalf("%v in:\n%s\n%s", err, text, context)
	}
	return m
}

// wantValue compares a value with the JSON for it.
func wantValue(t *testing.T, what string, got any, want string) {
	t.Helper()
	parsed, err := value.ParseJSON([]byte(want))
	if err != nil {
		t.Fatal(err)
	}
	if !value.Equal(got, parsed) {
		t.Errorf("%s = %s, want %s", what, value.JSON(got), want)
	}
}

// wantApplied fails unless a state run had states, and all succeeded.
func wantApplied(t *testing.T, returned any) {
	t.Helper()
	states, _ := returned.(*value.Map)
	ok := states.Len() > 0
	for name := range states.All() {
		ok = ok && states.Map(name).Get("result") == true
	}
	if !ok {
		t.Fatalf("the states did not apply: %s", value.JSON(returned))
	}
}

// startEdgeFor starts an edge that sends *.salt.test to the backends with a PROXY header, and returns its address.
func startEdgeFor(t *testing.T, backends ...string) string {
	t.Helper()
	addr := lab.FreeAddr(t)
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{"edge.toml": fmt.Sprintf(
		"listen = [%q]\n[[route]]\nnames = [\"*.salt.test\"]\nbackends = %s\nproxy_protocol = true\n", addr, value.JSON(backends))})
	lab.Start(t, exec.Command(lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml"))).WaitFor("serving")
	return addr
}

// behindRelay starts a relay with the given YAML and files, and returns o changed to dial it.
func behindRelay(t *testing.T, settings string, files map[string]string, o lab.MinionOptions) lab.MinionOptions {
	t.Helper()
	requests, publishPort := lab.FreeAddr(t), lab.FreePort(t)
	dir := lab.WriteTree(t, lab.WriteTree(t, lab.Dir(t), files), map[string]string{"relay.yaml": fmt.Sprintf(
		"relay_listen: %s\nrelay_publish_listen: %s\n%s", requests, net.JoinHostPort("127.0.0.1", strconv.Itoa(publishPort)), settings)})
	lab.Start(t, exec.Command(lab.Build(t, "minion"), "relay", "--config", filepath.Join(dir, "relay.yaml"))).WaitFor("relaying")
	o.Master, o.Config = requests, with(o.Config, map[string]any{"publish_port": publishPort})
	return o
}

// with returns a map that has the keys of both, the second winning.
func with[V any](a, b map[string]V) map[string]V {
	both := map[string]V{}
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}
