package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"strait/internal/lab"
)

// serverName is the name that every stream asks for.
const serverName = "acme.bench.test"

// cipherSuite is the one that crypto/tls chooses. OpenSSL would prefer a dearer one.
const cipherSuite = "TLS_AES_128_GCM_SHA256"

// A proxySetup is what differs between the runs of one proxy.
type proxySetup struct {
	nonRoot   bool
	terminate bool
	multiplex bool
	include   string // a pattern; only ours is given it
	routes    string // more of them, which no stream uses; only ours is given them
}

// Each proxy gets one thread to relay with, which is its cheapest setting, and
// routes by SNI with no idle timeout and TCP keep-alive on both legs.
var proxies = []struct {
	name  string
	start func(t lab.T, r *rig) *exec.Cmd
}{
	{"Strait", straitCommand},
	{"HAProxy", haproxyCommand},
	{"nginx", nginxCommand},
}

func straitCommand(t lab.T, r *rig) *exec.Cmd {
	r.admin = lab.FreeAddr(t)
	binary := lab.Build(t, "edge")
	if r.nonRoot { // who may not be let into the project's folder
		binary = r.write(t, "edge", lab.ReadFile(t, binary))
	}
	return exec.Command(binary, "serve", "--config", r.writeStraitConfig(t))
}

// writeStraitConfig has metrics and every kind of limit on, none of them reached.
func (r *rig) writeStraitConfig(t lab.T) string {
	const limits = `
allow = ["127.0.0.0/8"]
max_streams_per_source = 1000000
max_pending_per_source = 1000000
max_rate = 1000000
max_rate_per_source = 1000000
`
	var config strings.Builder
	fmt.Fprintf(&config, "listen = [%q]\nadmin = %q\npid_file = 'edge.pid'\nloops = 1%s", r.addr, r.admin, limits)
	if r.include != "" {
		fmt.Fprintf(&config, "include = [%q]\n", r.include)
	}
	fmt.Fprintf(&config, "[[route]]\nnames = [%q]\nbackends = [%q]\nmax_streams = 1000000%s", serverName, r.backend.Addr(), limits)
	if r.terminate {
		config.WriteString("terminate = true\ncert = 'cert.pem'\nkey = 'cert.pem'\n")
	}
	if r.multiplex {
		config.WriteString("multiplex = true\n")
	}
	return r.write(t, "edge.toml", config.String()+r.routes)
}

func haproxyCommand(t lab.T, r *rig) *exec.Cmd {
	front := fmt.Sprintf(`bind %s
  tcp-request inspect-delay 10s
  tcp-request content accept if { req.ssl_hello_type 1 }
  use_backend tenant if { req.ssl_sni -i %s }`, r.addr, serverName)
	if r.terminate {
		front = fmt.Sprintf("bind %s ssl crt %s/cert.pem ciphersuites %s\n  use_backend tenant if { ssl_fc_sni -i %s }", r.addr, r.dir, cipherSuite, serverName)
	}
	config := fmt.Sprintf(`global
  nbthread 1
  maxconn %d
defaults
  mode tcp
  option splice-auto
  option tcpka
  timeout connect 5s
  timeout client 24d
  timeout server 24d
frontend edge
  %s
backend tenant
  server master %s
`, idleStreams+1000, front, r.backend.Addr())
	return exec.Command(lab.Program(t, "haproxy", "haproxy"), "-db", "-f", r.write(t, "haproxy.cfg", config))
}

func nginxCommand(t lab.T, r *rig) *exec.Cmd {
	listen, name, mode := r.addr, "$ssl_preread_server_name", "ssl_preread on;"
	if r.terminate {
		listen, name = r.addr+" ssl", "$ssl_server_name"
		mode = fmt.Sprintf("ssl_protocols TLSv1.2 TLSv1.3; ssl_certificate %[1]s/cert.pem; ssl_certificate_key %[1]s/cert.pem;", r.dir)
		mode += "ssl_conf_command NumTickets 1; ssl_conf_command Ciphersuites " + cipherSuite + ";"
	}
	config := fmt.Sprintf(`load_module /usr/lib/nginx/modules/ngx_stream_module.so;
daemon off;
master_process off;
pid %s/nginx.pid;
events { worker_connections %d; }
stream {
  map %s $tenant { %s tenant; }
  upstream tenant { server %s; }
  server {
    listen %s so_keepalive=on backlog=4096;
    %s
    proxy_pass $tenant;
    proxy_timeout 24d;
    proxy_socket_keepalive on;
  }
}
`, r.dir, 2*idleStreams+2000, name, serverName, r.backend.Addr(), listen, mode)
	return exec.Command(lab.Program(t, "nginx", "nginx-light libnginx-mod-stream"), "-e", "stderr", "-p", r.dir, "-c", r.write(t, "nginx.conf", config))
}

// write makes a file that a proxy can read or run, whoever it runs as.
func (r *rig) write(t lab.T, name, text string) string {
	path := filepath.Join(r.dir, name)
	must(t, os.WriteFile(path, []byte(text), 0o755))
	return path
}

// dropRoot makes cmd run as nobody, who has a quota of pipes where root has none.
func (r *rig) dropRoot(t lab.T, cmd *exec.Cmd) *exec.Cmd {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return cmd
	}
	must(t, os.Chown(r.dir, nobody, nobody))
	drop := []string{fmt.Sprint("--reuid=", nobody), fmt.Sprint("--regid=", nobody), "--clear-groups"}
	return exec.Command(lab.Program(t, "setpriv", "util-linux"), append(drop, cmd.Args...)...)
}
