//go:build e2e

package pyworker_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"strait/internal/egress"
	"strait/internal/lab"
	"strait/internal/pyworker"
	"strait/internal/pyworker/pyworkertest"
	"strait/internal/value"
)

// TestMain gives the master a secret in its environment, and a name server under which every name is 127.0.0.1, but
// for those under two.test, which are 127.0.0.2.
func TestMain(m *testing.M) {
	os.Setenv("MASTERS_SECRET", "hunter2")
	os.Setenv("PGPASSWORD", "hunter3")
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	go dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { //nolint:errcheck // it ends with the process
		reply, question, address := new(dns.Msg).SetReply(query), query.Question[0], net.IPv4(127, 0, 0, 1)
		if strings.HasSuffix(question.Name, ".two.test.") {
			address = net.IPv4(127, 0, 0, 2)
		}
		if question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: address}}
		}
		reply.RecursionAvailable = true
		_ = w.WriteMsg(reply)
	}))
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", conn.LocalAddr().String())
	}}
	m.Run()
}

// attempt gives "ok" if a statement runs, and otherwise the name of its errno or exception.
func attempt(statement string, a ...any) pyworker.Call {
	return code(fmt.Sprintf(`
import ctypes, errno, socket, subprocess
try:
    %s
    out = "ok"
except Exception as e:
    out = errno.errorcode.get(getattr(e, "errno", 0), type(e).__name__)`, fmt.Sprintf(statement, a...)))
}

func TestSandboxHidesTheHost(t *testing.T) {
	t.Parallel()
	host := lab.WriteTree(t, lab.Dir(t), map[string]string{"master.toml": "secret", "data/strait.db": "secret", "globex/pillar/top.sls": "secret"})
	other := lab.Start(t, exec.Command("sleep", "600"))
	var connections atomic.Int64
	listen := func(network, address string) string {
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		serve(t, listener, &connections)
		return listener.Addr().String()
	}
	_, port, _ := net.SplitHostPort(listen("tcp", "127.0.0.1:0"))
	socket, abstract := listen("unix", host+"/master.sock"), listen("unix", "@"+host)

	options := pyworkertest.Options{Mode: pyworker.Sandbox, Pillar: map[string]string{"own.sls": "mine"}}
	confined := newTenant(t, options)
	options.Mode = pyworker.Host
	unconfined := newTenant(t, options)
	for _, tenant := range []*pyworkertest.Tenant{confined, unconfined} {
		if err := errors.Join(os.Chmod(tenant.PillarRoot+"/own.sls", 0o600), os.Symlink(host, tenant.PillarRoot+"/link")); err != nil {
			t.Fatal(err)
		}
	}

	const root = `__opts__["pillar_roots"]["base"][0]`
	for statement, refusal := range map[string]string{
		fmt.Sprintf(`open(%q)`, host+"/master.toml"):           "ENOENT",
		fmt.Sprintf(`open(%q)`, host+"/data/strait.db"):        "ENOENT",
		fmt.Sprintf(`open(%q)`, host+"/globex/pillar/top.sls"): "ENOENT",
		`open(` + root + ` + "/link/master.toml")`:             "ENOENT",
		`open(` + root + ` + "/new.sls", "w")`:                 "EROFS",
		`os.environ["MASTERS_SECRET"]`:                         "KeyError",
		fmt.Sprintf(`open("/proc/%d/environ")`, other.Pid()):   "ENOENT",
		fmt.Sprintf(`os.kill(%d, 0)`, other.Pid()):             "ESRCH",

		`socket.create_connection(("127.0.0.1", ` + port + `))`:                    "ECONNREFUSED",
		fmt.Sprintf(`socket.socket(socket.AF_UNIX).connect(%q)`, socket):           "ENOENT",
		fmt.Sprintf(`socket.socket(socket.AF_UNIX).connect("\0%s")`, abstract[1:]): "ECONNREFUSED",

		`subprocess.run(["unshare", "--user", "true"], check=True)`: "CalledProcessError",
		`os.memfd_create("x")`: "ENOSYS",
		// PTRACE_SEIZE, of a child of its own.
		`child = subprocess.Popen(["sleep", "9"]); failed = ctypes.CDLL(None).ptrace(0x4206, child.pid, 0, 0); child.kill(); assert not failed`: "AssertionError",
	} {
		expect(t, confined, attempt("%s", statement), value.Repr(refusal))
		expect(t, unconfined, attempt("%s", statement), "'ok'")
	}
	lab.Eventually(t, "the unconfined worker's connections, and no others", func() bool { return connections.Load() == 3 })
	expect(t, unconfined, attempt(`os.environ["PGPASSWORD"]`), "'KeyError'")

	expect(t, confined, code(`out = open(`+root+` + "/own.sls").read()`), "'mine'")
	expect(t, confined, code(`out = __salt__["cmd.run"]("cat " + `+root+` + "/own.sls")`), "'mine'")
	expect(t, confined, code(`out = open("/proc/self/environ").read().count("=")`), "4") // with PWD
	expect(t, confined, code(`out = [int(l.split()[1], 16) & ~4 for l in open("/proc/self/status") if l.startswith(("CapPrm", "CapEff"))]`), "[0, 0]")
	for _, path := range []string{`"/new"`, `"/dev/new"`, `"/etc/hosts"`, `sys.prefix + "/new"`, `__file__`} {
		expect(t, confined, code(`out = os.statvfs(os.path.dirname(`+path+`)).f_flag & os.ST_RDONLY`), "1")
	}

	expect(t, confined, attempt(`[open(f"{folder}/kept", "w").close() for folder in (os.environ["HOME"], "/tmp")]`), "'ok'")
	confined.Release()
	expect(t, confined, code(`out = [os.path.exists(f"{folder}/kept") for folder in (os.environ["HOME"], "/tmp")]`), "[True, False]")
}

func TestSandboxDoesNotStartOverASecret(t *testing.T) {
	t.Parallel()
	folder := lab.WriteTree(t, lab.Dir(t), map[string]string{"etc/master.toml": "secret"})
	tenant := newTenant(t, pyworkertest.Options{
		Mode: pyworker.Sandbox, Config: pyworker.Config{ModuleDirs: []string{folder}}, Private: []string{folder + "/etc/master.toml"},
	})
	if _, err := tenant.Call(t.Context(), function("test.ping")); !errors.Is(err, pyworker.ErrFailed) || !strings.Contains(err.Error(), "must not read") {
		t.Errorf("got %v", err)
	}
}

// serve answers HTTP with "hello", or for /?to=URL with a redirect, and counts the connections.
func serve(t *testing.T, listener net.Listener, connections *atomic.Int64) {
	server := &http.Server{Handler: http.HandlerFunc(greet), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}}
	go server.Serve(listener) //nolint:errcheck // it ends with the test
	t.Cleanup(func() { server.Close() })
}

func greet(w http.ResponseWriter, r *http.Request) {
	if to := r.FormValue("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprint(w, "hello")
}

func TestEgress(t *testing.T) {
	t.Parallel()
	var allowed, forbidden atomic.Int64
	port, otherPort, namedPort := lab.FreePort(t), lab.FreePort(t), lab.FreePort(t)
	at := func(host string, port int) string { return fmt.Sprint(host, ":", port) }
	for address, count := range map[string]*atomic.Int64{
		at("127.0.0.1", port): &allowed, at("127.0.0.2", port): &forbidden, at("127.0.0.1", otherPort): &forbidden, at("127.0.0.1", namedPort): &forbidden,
	} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		serve(t, listener, count)
	}
	secure := httptest.NewTLSServer(http.HandlerFunc(greet))
	defer secure.Close()
	_, securePort, _ := net.SplitHostPort(secure.Listener.Addr().String())
	list, err := egress.Parse(at("localhost", port), "127.0.0.1:"+securePort, at("rebound.test", namedPort), "192.0.2.0/24:443", "[2001:db8::1]:443")
	if err != nil {
		t.Fatal(err)
	}
	tenant := newTenant(t, pyworkertest.Options{
		Mode: pyworker.Sandbox, Config: pyworker.Config{Egress: list},
		Files: map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))},
	})

	clients := []string{
		`import requests; assert requests.get("http://%s").text == "hello"`,
		`import urllib.request; assert urllib.request.urlopen("http://%s").read() == b"hello"`,
		`assert __salt__["http.query"]("http://%s")["body"] == "hello"`,
		`host, port = "%s".split("/")[0].split(":"); s = socket.create_connection((host, port)); s.sendall(b"GET / HTTP/1.0\r\n\r\n"); assert s.makefile().read().endswith("hello")`,
		`assert b"hello" in subprocess.check_output(["bash", "-c", r"a=%s; exec 3<>/dev/tcp/${a/://}; printf 'GET / HTTP/1.0\r\n\r\n' >&3; cat <&3"])`,
	}
	for i, client := range clients {
		for _, host := range []string{"127.0.0.1", "localhost", "vault.test"} {
			expect(t, tenant, attempt(client, at(host, port)), "'ok'")
		}
		refused := []string{at("127.0.0.2", port), at("a.two.test", port), at("127.0.0.1", otherPort), at("rebound.test", namedPort)}
		if i < 3 {
			refused = append(refused, at("127.0.0.1", port)+"/?to=http://"+at("127.0.0.2", port))
		}
		for _, address := range refused {
			if got, err := tenant.Call(t.Context(), attempt(client, address)); err != nil || got == "ok" {
				t.Errorf("%s\nto %s gave %v, %v", client, address, got, err)
			}
		}
	}
	expect(t, tenant, attempt(`import requests; requests.get("https://example.com:%s", verify=%q)`, securePort, tenant.FileRoot+"/ca.pem"), "'ok'")
	expect(t, tenant, attempt(`socket.gethostbyname("a.two.test")`), "'gaierror'")
	// An address can be bound only where connections to it lead to the master's listeners.
	expect(t, tenant, attempt(`socket.socket().bind(("192.0.2.7", 0))`), "'ok'")
	expect(t, tenant, attempt(`socket.socket().bind(("192.0.3.7", 0))`), "'EADDRNOTAVAIL'")
	if allowed.Load() == 0 || forbidden.Load() != 0 {
		t.Errorf("%d connections that egress allows, and %d others", allowed.Load(), forbidden.Load())
	}
}

func TestAFailedWorkerFailsOneCallAndIsReplaced(t *testing.T) {
	t.Parallel()
	const (
		forks = "for _ in range(%d):\n    if not os.fork():\n        %s\n        time.sleep(600)\ntime.sleep(600)"
		reply = `import msgpack; body = msgpack.packb(%s); os.write(3, len(body).to_bytes(4, "big") + body); time.sleep(600)`
	)
	neighbour := newTenant(t, pyworkertest.Options{Mode: pyworker.Sandbox})
	tenant := newTenant(t, pyworkertest.Options{Mode: pyworker.Sandbox, Config: pyworker.Config{PythonMemory: 300 << 20, PythonDisk: 8 << 20}})
	expect(t, neighbour, code("sys.mark = 1"), "None")
	expect(t, tenant, attempt(`open("/tmp/big", "wb").write(bytes(9 << 20))`), "'EFBIG'")
	expect(t, tenant, attempt(`open("/tmp/more", "wb").write(bytes(1 << 20))`), "'ENOSPC'")

	for _, fault := range []struct{ name, code, want string }{
		{"crash", "import ctypes; ctypes.string_at(0)", "it ended with exit status 139"},
		{"hang", "time.sleep(600)", "no answer within 300ms"},
		{"flood", `while True: print("x" * 5000)`, "printed more than 8.0 MiB"},
		{"noise", `os.write(3, b"hello, master"); time.sleep(600)`, "broke the protocol"},
		{"wrong reply", fmt.Sprintf(reply, `{"id": 0, "value": 1}`), "a reply to another call"},
		{"noise in a callback", `from strait_worker import wire; wire.connect().send(b"hello, master"); time.sleep(600)`, "broke the protocol"},
		{"callbacks", "from strait_worker import wire; held = [wire.connect() for _ in range(300)]; time.sleep(600)", "more than 256 callbacks"},
		{"memory", "bytearray(400 << 20)", "MemoryError"},
		{"memory in all", fmt.Sprintf(forks, 4, `held = b"x" * (100 << 20)`), "more than python_memory"},
		{"processes", "while True:\n    try: os.posix_spawn('/bin/sleep', ['sleep', '600'], {})\n    except BlockingIOError: time.sleep(600)", "256 processes"},
		{"disk", "for i in range(3): open(f'big{i}', 'wb').write(bytes(4 << 20))\ntime.sleep(600)", "more than python_disk"},
	} {
		c := code(fault.code)
		if fault.name == "hang" {
			c.Timeout = 300 * time.Millisecond
		}
		if _, err := tenant.Call(t.Context(), c); err == nil || !strings.Contains(err.Error(), fault.want) {
			t.Errorf("%s: got %v, want %q", fault.name, err, fault.want)
		}
		if n := tenant.Workers(); n != 0 {
			t.Errorf("%s: %d workers are left", fault.name, n)
		}
		expect(t, neighbour, code("out = sys.mark"), "1")
	}
	expect(t, tenant, code(`out = os.path.exists("big0")`), "False")
}

func TestCancellingACallEndsAllThatItStarted(t *testing.T) {
	t.Parallel()
	for _, mode := range []pyworker.Mode{pyworker.Host, pyworker.Sandbox} {
		tenant := newTenant(t, pyworkertest.Options{Mode: mode})
		mark := tenant.FileRoot + "/child"
		running := func() bool {
			paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
			for _, path := range paths {
				if line, _ := os.ReadFile(path); strings.HasPrefix(string(line), mark) {
					return true
				}
			}
			return false
		}
		ctx, stop := context.WithCancelCause(t.Context())
		stopped := errors.New("stopped")
		c := code(fmt.Sprintf(`import subprocess; subprocess.Popen([%q, "600"], executable="sleep"); current().ask("wait")`, mark))
		c.Answer = func(ctx context.Context, _ string, _ *value.Map) (any, error) {
			if !running() {
				t.Errorf("%s: the child cannot be seen", mode)
			}
			stop(stopped)
			<-ctx.Done()
			return nil, ctx.Err()
		}
		if _, err := tenant.Call(ctx, c); !errors.Is(err, stopped) {
			t.Errorf("%s: got %v", mode, err)
		}
		lab.Eventually(t, "the child to end", func() bool { return !running() })
	}
}
