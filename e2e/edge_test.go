//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/pires/go-proxyproto"

	"strait/internal/lab"
	"strait/internal/lab/pebble"
)

// edgeServe runs the real binary on a configuration, and returns its folder too.
func edgeServe(t *testing.T, config string, env ...string) (*lab.Process, string) {
	t.Helper()
	dir := lab.WriteTree(t, lab.Dir(t), map[string]string{"edge.toml": config})
	edgeCheck(t, os.Symlink(lab.Build(t, "edge"), filepath.Join(dir, "edge")))
	cmd := exec.Command(filepath.Join(dir, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml"))
	cmd.Env = append(os.Environ(), env...)
	edge := lab.Start(t, cmd)
	edge.WaitFor("serving")
	return edge, dir
}

func edgeCheck(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// edgeBackend serves each connection with handle until the test ends.
func edgeBackend(t *testing.T, handle func(net.Conn)) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	edgeCheck(t, err)
	edgeAccept(t, l, handle)
	return l.Addr().String()
}

func edgeAccept(t *testing.T, l net.Listener, handle func(net.Conn)) {
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

// edgeSays is a backend that answers with one line.
func edgeSays(t *testing.T, line string) string { return edgeBackend(t, edgeSay(line)) }

func edgeSay(line string) func(net.Conn) {
	return func(conn net.Conn) {
		fmt.Fprintln(conn, line)
		_, _ = io.Copy(io.Discard, conn)
	}
}

// edgeTellsClient is a backend that answers with what its PROXY header said.
func edgeTellsClient(t *testing.T) string {
	return edgeBackend(t, func(conn net.Conn) {
		if header, err := proxyproto.Read(bufio.NewReader(conn)); err == nil {
			fmt.Fprintln(conn, header.SourceAddr, header.DestinationAddr)
			_, _ = io.Copy(io.Discard, conn)
		}
	})
}

// edgeDial connects from 127.0.0.9, which is no proxy's address.
func edgeDial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 9)}}).Dial("tcp", addr)
	edgeCheck(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	edgeCheck(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
	return conn
}

// edgeAsk sends first, and returns the line that comes back, if any does.
func edgeAsk(conn net.Conn, first string) string {
	_, _ = io.WriteString(conn, first)
	line, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(line)
}

func TestEdgeBehindHAProxy(t *testing.T) {
	t.Parallel()
	addr, v1, v2, bare := lab.FreeAddr(t), lab.FreeAddr(t), lab.FreeAddr(t), lab.FreeAddr(t)
	edge, dir := edgeServe(t, fmt.Sprintf(`
		listen = [%q]
		proxy_from = ["127.0.0.1"]
		route = [{default = true, backends = [%q], proxy_protocol = true}]`, addr, edgeTellsClient(t)))
	lab.WriteTree(t, dir, map[string]string{"haproxy.cfg": fmt.Sprintf(`
global
  maxconn 100
defaults
  mode tcp
  timeout connect 1m
  timeout client 1m
  timeout server 1m
listen v1
  bind %[2]s
  server edge %[1]s send-proxy check inter 50ms
listen v2
  bind %[3]s
  server edge %[1]s send-proxy-v2 proxy-v2-options crc32c check inter 50ms
listen bare
  bind %[4]s
  server edge %[1]s
`, addr, v1, v2, bare)})
	lab.Start(t, exec.Command(lab.Program(t, "haproxy", "haproxy"), "-db", "-f", filepath.Join(dir, "haproxy.cfg"))).WaitListening(bare)

	for _, front := range []string{v1, v2} {
		conn := edgeDial(t, front)
		if got, want := edgeAsk(conn, "\x82"), conn.LocalAddr().String()+" "+front; got != want {
			t.Errorf("the backend was told %q, want %q", got, want)
		}
	}
	time.Sleep(300 * time.Millisecond) // a few health checks
	if strings.Contains(edge.Log(), "refused") {
		t.Error("HAProxy's health checks were logged as faults")
	}
	const forged = "PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n\x82"
	for _, c := range [][2]string{{bare, "\x82"}, {addr, forged}, {v2, forged}} {
		if got := edgeAsk(edgeDial(t, c[0]), c[1]); got != "" {
			t.Errorf("%q at %s reached the backend, as %s", c[1], c[0], got)
		}
	}
	edge.WaitFor("proxy_header_missing")
	edge.WaitFor("proxy_header_forbidden")
}

func edgeTunnel(t *testing.T, addr string, config *tls.Config) (net.Conn, error) {
	conn := edgeDial(t, addr)
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }, TLSClientConfig: config}
	socket, _, err := websocket.Dial(t.Context(), "wss://gate.example.test/tunnel", //nolint:bodyclose // the library owns it
		&websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(t.Context(), socket, websocket.MessageBinary), nil
}

func TestEdgeTunnelBehindNginx(t *testing.T) {
	t.Parallel()
	plain, front := lab.FreeAddr(t), lab.FreeAddr(t)
	_, dir := edgeServe(t, fmt.Sprintf(`
		tunnel = {listen = [%q], forwarded_from = ["127.0.0.1"]}
		route = [{default = true, backends = [%q], proxy_protocol = true}]`, plain, edgeTellsClient(t)))
	cert := filepath.Join(dir, "cert.pem")
	lab.Output(t, exec.Command(lab.Program(t, "openssl", "openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
		"-nodes", "-subj", "/CN=gate.example.test", "-keyout", cert+".key", "-out", cert))
	lab.WriteTree(t, dir, map[string]string{"nginx.conf": fmt.Sprintf(`
daemon off; master_process off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {
    listen %s ssl; ssl_certificate %[2]s; ssl_certificate_key %[2]s.key;
    location = /tunnel {
      proxy_pass http://%s;
      proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection upgrade;
      proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    }
  }
}`, front, cert, plain)})
	lab.Start(t, exec.Command(lab.Program(t, "nginx", "nginx-light"), "-e", "stderr", "-p", dir, "-c", "nginx.conf")).WaitListening(front)

	conn, err := edgeTunnel(t, front, &tls.Config{InsecureSkipVerify: true})
	edgeCheck(t, err)
	if got, want := edgeAsk(conn, "\x82"), "127.0.0.9:0 "+plain; got != want {
		t.Errorf("the backend was told %q, want %q", got, want)
	}
}

func TestEdgeGetsCertificatesThroughACME(t *testing.T) {
	t.Parallel()
	addr, admin := lab.FreeAddr(t), lab.FreeAddr(t)
	ca := pebble.Start(t, addr)
	// The CA is not in the routes' allow, and must get through all the same.
	const route = "[[route]]\nnames = [%q]\nbackends = [%q]\nterminate = true\nallow = ['127.0.0.9']\n"
	config := fmt.Sprintf(`
		listen = [%q]
		admin = %q
		data_dir = "data"
		acme = {email = "ops@example.com", directory = %q, ca_certs = %q}
		tunnel = {names = ["gate.example.test"]}
		[[route]]
		names = ["passed.example.test"]
		default = true
		backends = [%q]
		`+route, addr, admin, ca.Directory, ca.CACerts, edgeSays(t, "passed"), "old.example.test", edgeSays(t, "old"))
	edge, dir := edgeServe(t, config)
	reaches := func(name, want string) func() bool {
		return func() bool {
			conn := tls.Client(edgeDial(t, addr), &tls.Config{ServerName: name, RootCAs: ca.Roots, NextProtos: []string{"salt-request"}})
			return edgeAsk(conn, "hello") == want
		}
	}
	edge.Until("serve a route's certificate", reaches("old.example.test", "old"))
	edge.Until("serve the tunnel's certificate", func() bool {
		conn, err := edgeTunnel(t, addr, &tls.Config{RootCAs: ca.Roots})
		return err == nil && edgeAsk(conn, "\x82") == "passed"
	})

	challenge := &edgeEavesdropper{Conn: edgeDial(t, addr)}
	_ = tls.Client(challenge, &tls.Config{ServerName: "passed.example.test", NextProtos: []string{"acme-tls/1"}}).Handshake()
	if got := challenge.heard.String(); got != "passed\n" {
		t.Errorf("a challenge for a name that is passed through was answered with %q", got)
	}

	lab.WriteTree(t, dir, map[string]string{"edge.toml": config + fmt.Sprintf(route, "new.example.test", edgeSays(t, "new"))})
	edge.Signal(syscall.SIGHUP)
	edge.Until("serve the certificate of a route added by a reload", reaches("new.example.test", "new"))

	request := edgeDial(t, admin)
	fmt.Fprint(request, "GET /metrics HTTP/1.0\r\n\r\n")
	metrics, _ := io.ReadAll(request)
	var expiry float64
	_, value, _ := strings.Cut(string(metrics), `strait_edge_certificate_expiry_timestamp_seconds{name="old.example.test"}`)
	if _, err := fmt.Sscan(value, &expiry); err != nil || int64(expiry) < time.Now().Unix() {
		t.Errorf("the expiry in the metrics is %v (%v)", expiry, err)
	}

	edge.Signal(syscall.SIGUSR2)
	edge.WaitFor("handed over")
	edge.Until("serve the stored certificate after an upgrade", reaches("old.example.test", "old"))
}

type edgeEavesdropper struct {
	net.Conn
	heard strings.Builder
}

func (e *edgeEavesdropper) Read(b []byte) (int, error) { return io.TeeReader(e.Conn, &e.heard).Read(b) }

func TestEdgeSignalsAndSystemd(t *testing.T) {
	t.Parallel()
	systemd, err := net.ListenPacket("unixgram", filepath.Join(lab.Dir(t), "notify"))
	edgeCheck(t, err)
	defer systemd.Close()
	edgeCheck(t, systemd.SetDeadline(time.Now().Add(lab.Timeout)))
	addr := lab.FreeAddr(t)
	config := func(answer string) string {
		return fmt.Sprintf("listen = [%q]\npid_file = 'run/edge.pid'\n[[route]]\ndefault = true\nbackends = [%q]\n", addr, edgeSays(t, answer))
	}
	edge, dir := edgeServe(t, config("first"), "NOTIFY_SOCKET="+systemd.LocalAddr().String())
	ready := func() (pid int) {
		t.Helper()
		message := make([]byte, 100)
		n, _, err := systemd.ReadFrom(message)
		edgeCheck(t, err)
		text := lab.ReadFile(t, dir, "run/edge.pid")
		if got := string(message[:n]) + "\n"; !strings.Contains(got, "READY=1\n") || !strings.Contains(got, "MAINPID="+text) {
			t.Fatalf("systemd was told %q, and the pid file says %q", got, text)
		}
		_, _ = fmt.Sscan(text, &pid)
		return pid
	}
	answers := func(want string) {
		t.Helper()
		if got := edgeAsk(edgeDial(t, addr), "\x82"); got != want {
			t.Fatalf("the edge answers %q, want %q", got, want)
		}
	}
	if pid := ready(); pid != edge.Pid() {
		t.Fatalf("the pid file says %d, want %d", pid, edge.Pid())
	}

	lab.WriteTree(t, dir, map[string]string{"edge.toml": config("never") + "backend = 1\n"})
	edge.Signal(syscall.SIGHUP)
	edge.WaitFor("edge.toml:6:")
	edge.Signal(syscall.SIGUSR2)
	edge.WaitFor("upgrade failed")
	answers("first")

	lab.WriteTree(t, dir, map[string]string{"edge.toml": config("second")})
	edge.Signal(syscall.SIGHUP)
	edge.WaitFor("reloaded")
	answers("second")

	edge.Signal(syscall.SIGUSR2)
	if code := edge.Wait(); code != 0 {
		t.Fatalf("the old process exited with %d", code)
	}
	next := ready()
	answers("second")
	edgeCheck(t, syscall.Kill(next, syscall.SIGTERM))
	lab.Eventually(t, "the pid file to be removed", func() bool {
		_, err := os.Stat(filepath.Join(dir, "run/edge.pid"))
		return os.IsNotExist(err)
	})
}

// A stock minion sends no SNI, so it needs a route's own port or the default.
func TestEdgeCarriesStockMinions(t *testing.T) {
	t.Parallel()
	for transport, requests := range map[string]string{
		"tcp":    "[[route]]\nlisten = [%q]\n",
		"zeromq": "listen = [%q]\n[[route]]\ndefault = true\n",
	} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			master := lab.StartMaster(t, lab.MasterOptions{Release: lab.Oldest, Transport: transport, Config: map[string]any{"auto_accept": true}})
			addr, publishPort := lab.FreeAddr(t), lab.FreePort(t)
			edge, _ := edgeServe(t, fmt.Sprintf(requests+"backends = [%q]\n[[route]]\nlisten = ['127.0.0.1:%d']\nbackends = [%q]\n",
				addr, master.Addr, publishPort, master.PublishAddr))
			minion := lab.StartMinion(t, lab.MinionOptions{
				Release: lab.Oldest, ID: "web01", Master: addr, Transport: transport, Config: map[string]any{"publish_port": publishPort},
			})
			minion.WaitReady()
			edge.Signal(syscall.SIGUSR2)
			edge.Wait()
			minion.Until("answer a job", func() bool { return strings.Contains(master.Salt("web01", "test.ping").Stdout, "True") })
			if strings.Contains(edge.Log(), "refused") {
				t.Error("the minion's probes or silence were logged as faults")
			}
		})
	}
}
