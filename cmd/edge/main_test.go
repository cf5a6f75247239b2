package main

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/router"
)

// expect runs edge with a configuration, and matches what it prints.
func expect(t *testing.T, config string, args []string, code int, stdout, stderr string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "edge.toml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, errs bytes.Buffer
	root := rootCommand()
	root.SetArgs(append(args, "--config", path))
	root.SetOut(&out)
	root.SetErr(&errs)
	got := daemon.Run(t.Context(), root)
	if got != code || !regexp.MustCompile(stdout).Match(out.Bytes()) || !regexp.MustCompile(stderr).Match(errs.Bytes()) {
		t.Errorf("edge %v exited with %d\nstdout: %s\nstderr: %s", args, got, &out, &errs)
	}
}

func listen(t *testing.T) net.Listener {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	return l
}

const route = "[[route]]\nnames = ['a.test']\nbackends = ['127.0.0.1:1']\n"

func TestCheckAndServe(t *testing.T) {
	taken := fmt.Sprintf("listen = [%q]\n", listen(t).Addr())
	expect(t, taken+route, []string{"check"}, 0, `edge\.toml: ok, 1 route\n$`, `^$`)
	expect(t, taken+route, []string{"serve"}, 1, `^$`, `edge\.toml:1: cannot listen on 127\.0\.0\.1:\d+: `)
	for _, command := range []string{"check", "serve"} {
		expect(t, taken+route+"proxy_protocl = true", []string{command}, 1, `^$`, `edge\.toml:5: .*"proxy_protocol"`)
	}
	expect(t, "listen = ['127.0.0.1:0']\npid_file = 'edge.toml/pid'\n"+route, []string{"serve"}, 1, `^$`, `cannot write pid_file`)
}

func TestCheckCoversIncludedFiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.toml"), []byte(route), 0o600); err != nil {
		t.Fatal(err)
	}
	config := fmt.Sprintf("listen = [':443']\ninclude = [%q]\n", dir)
	expect(t, config, []string{"check"}, 0, `edge\.toml: ok, 1 route, 1 included file\n$`, `^$`)
	expect(t, config+route, []string{"check"}, 1, `^$`, `a\.toml:2: .*duplicate of one at .*edge\.toml:4\n$`)
}

func TestRoutes(t *testing.T) {
	backend := listen(t)
	r, err := router.Start(&router.Config{
		Listen: []string{"127.0.0.1:0"},
		Admin:  "127.0.0.1:0",
		Routes: []router.Route{{
			Names: []string{"a.test", "b.test"}, Default: true,
			Backends: []string{backend.Addr().String()}, PublishBackends: []string{"127.0.0.1:1"},
		}},
	}, zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	client, err := net.Dial("tcp", r.Addrs()[0].String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, _ = client.Write([]byte("hello"))
	server, err := backend.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	_, _ = server.Write([]byte("hi"))
	_, _ = io.ReadFull(client, make([]byte, 2))

	admin := r.Status().Listeners[1].Address
	config := fmt.Sprintf("admin = %q", admin)
	expect(t, config, []string{"routes"}, 0,
		`^ROUTE .*\na\.test,b\.test,default +1 +0 +5 B +2 B +127\.0\.0\.1:\d+ +up +1\n +127\.0\.0\.1:1 \(publish\) +up +0\n$`, `^$`)
	expect(t, "", []string{"routes", "--json", "--admin", admin}, 0, `"bytes_in": 5,`, `^$`)
	expect(t, "", []string{"routes"}, 1, `^$`, `add admin = `)
	if r.Reload(&router.Config{}) == nil {
		t.Fatal("a reload with no listener succeeds")
	}
	expect(t, config, []string{"routes"}, 0, `^ROUTE `, `^warning: these routes are not all`)
	_ = r.Close()
	expect(t, config, []string{"routes"}, 1, `^$`, `is it running`)
}
