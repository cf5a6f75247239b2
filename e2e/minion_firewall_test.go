//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/lab"
)

// A firewallNet is a network namespace. Nothing in one can reach the machine's own network.
type firewallNet struct {
	t    *testing.T
	name string
}

func newFirewallNet(t *testing.T, role string) firewallNet {
	n := firewallNet{t, fmt.Sprintf("strait-%s-%d", role, os.Getpid())}
	ip := lab.Program(t, "ip", "iproute2")
	lab.Output(t, exec.Command(ip, "netns", "add", n.name))
	t.Cleanup(func() { lab.Output(t, exec.Command(ip, "netns", "delete", n.name)) })
	n.must("ip link set lo up")
	return n
}

func (n firewallNet) prefix() []string {
	return []string{lab.Program(n.t, "ip", "iproute2"), "netns", "exec", n.name}
}

func (n firewallNet) command(args ...string) *exec.Cmd {
	prefix := n.prefix()
	return exec.Command(prefix[0], append(prefix[1:], args...)...)
}

func (n firewallNet) must(script string) string {
	n.t.Helper()
	return lab.Output(n.t, n.command("sh", "-ec", "PATH=$PATH:/usr/sbin; "+script))
}

func (n firewallNet) listen(addr string, args ...string) *lab.Process {
	p := lab.Start(n.t, n.command(args...))
	p.Until("listen on "+addr, func() bool { return n.must("ss -Htln src "+addr) != "" })
	return p
}

// The minions' network has no DNS and no route, and its firewall lets out only the proxy's port.
// The proxy lets the user "direct" reach the edge, and the user "gated" only nginx.
const (
	firewallRules = `nft -f - <<END
table inet closed {
	chain out {
		type filter hook output priority 0; policy drop;
		oifname lo accept
		ip daddr 198.51.100.1 tcp dport 3128 accept
		reject
	}
}
END`
	firewallSquid = `http_port 198.51.100.1:3128
auth_param basic program /usr/lib/squid/basic_ncsa_auth DIR/passwords
acl direct proxy_auth direct
acl gated proxy_auth gated
acl salt dstdomain .salt.test
acl gate dstdomain gate.test
acl https port 443
http_access allow CONNECT https direct salt
http_access allow CONNECT https gated gate
http_access deny CONNECT
hosts_file DIR/hosts
access_log none
` + squidBasics
	firewallNginx = `daemon off; pid DIR/nginx.pid; error_log stderr;
events {}
http {
	access_log off;
	server {
		listen 127.0.0.3:443 ssl;
		ssl_certificate DIR/server.crt;
		ssl_certificate_key DIR/server.key;
		location = /tunnel {
			proxy_pass http://127.0.0.1:8080;
			proxy_http_version 1.1;
			proxy_set_header Upgrade $http_upgrade;
			proxy_set_header Connection upgrade;
			proxy_set_header X-Forwarded-For $remote_addr;
		}
	}
}
`
	firewallEdge = `listen = ["198.51.100.1:443"]
[[route]]
names = ["*.salt.test"]
backends = ["MASTER"]
proxy_protocol = true
[tunnel]
listen = ["127.0.0.1:8080"]
forwarded_from = ["127.0.0.1"]
`
	firewallMaster = `proxy_from = ["127.0.0.1"]
[tenant.acme]
names = ["acme.salt.test"]
public_address = "acme.salt.test:443"
master_sign_pubkey = true
trusted_grains = ["roles"]
file_roots = { base = ["salt"] }
pillar_roots = { base = ["pillar"] }
`
)

// startFirewall lays out both networks, starts all that is outside, and returns the file of the gate's CA.
func startFirewall(t *testing.T) (inside, outside firewallNet, master *strait, gateCA string) {
	lab.Program(t, "nft", "nftables")
	inside, outside = newFirewallNet(t, "inside"), newFirewallNet(t, "outside")
	outside.must("ip link add out type veth peer name in0 netns " + inside.name + "; ip addr add 198.51.100.1/24 dev out; ip link set out up")
	inside.must("ip addr add 198.51.100.2/24 dev in0; ip link set in0 up; " + firewallRules)

	master = newStrait(t, firewallMaster, map[string]string{
		"pillar/top.sls": "base: {'G@roles:web': [web]}",
		"pillar/web.sls": "greeting: hello",
		"salt/top.sls":   "base: {'*': [motd]}",
		"salt/motd.sls":  "{{ opts.root_dir }}/motd: {file.managed: [{source: 'salt://motd.j2'}, {template: jinja}]}",
		"salt/motd.j2":   "{{ pillar.greeting }}, {{ grains.id }}",
	})
	master.Process = outside.listen(master.Addr, master.command("serve").Args...)

	dir := lab.Dir(t)
	if err := os.Chmod(dir, 0o755); err != nil { // Squid reads its files as another user
		t.Fatal(err)
	}
	hash := lab.Output(t, exec.Command(lab.Program(t, "openssl", "openssl"), "passwd", "-apr1", "s3cr@t"))
	fill := strings.NewReplacer("DIR", dir, "MASTER", master.Addr).Replace
	lab.WriteTree(t, dir, with(minionCertificate(t, "gate.test"), map[string]string{
		"squid.conf": fill(firewallSquid), "nginx.conf": fill(firewallNginx), "edge.toml": fill(firewallEdge),
		"passwords": "direct:" + hash + "gated:" + hash,
		"hosts":     "198.51.100.1 acme.salt.test\n127.0.0.3 gate.test\n",
	}))
	outside.listen("198.51.100.1:443", lab.Build(t, "edge"), "serve", "--config", filepath.Join(dir, "edge.toml"))
	outside.listen("127.0.0.3:443", lab.Program(t, "nginx", "nginx-light"), "-e", "stderr", "-c", filepath.Join(dir, "nginx.conf"))
	squid := outside.listen("198.51.100.1:3128", lab.Program(t, "squid", "squid"), "-N", "-d1", "-n", fmt.Sprint("strait", os.Getpid()), "-f", filepath.Join(dir, "squid.conf"))
	t.Cleanup(func() { squid.Stop() }) // killed, it would leave its shared memory behind
	return inside, outside, master, filepath.Join(dir, "ca.crt")
}

func TestMinionsJoinFromAClosedNetwork(t *testing.T) {
	t.Parallel()
	inside, outside, master, gateCA := startFirewall(t)
	minion := func(dir string, args ...string) *exec.Cmd {
		return inside.command(minionCommand(t, dir, args...).Args...)
	}
	token := strings.TrimSpace(master.must("token", "create", "--uses", "3", "--grain", "roles=[web]"))
	const direct, gated = "--proxy=http://direct:s3cr%40t@198.51.100.1:3128", "--proxy=http://gated:s3cr%40t@198.51.100.1:3128"
	const tunnel = "--tunnel=wss://gate.test/tunnel"

	for want, args := range map[string][]string{
		"DNS acme.salt.test: ":              {},
		"got 407":                           {"--proxy=http://direct:s3cr-wrong@198.51.100.1:3128"},
		"got 403":                           {gated},
		"tunnel gate.test:443: the certifi": {gated, tunnel},
		"proxy 198.51.100.1:443: ":          {"--proxy=198.51.100.1:443"}, // the edge listens there, behind the firewall
	} {
		got := lab.Run(t, minion(lab.Dir(t), append([]string{"join", token}, args...)...))
		if minionWants(t, got.Stderr, want); got.Code != 1 || strings.Count(got.Stderr, "\n") != 1 || strings.Contains(got.Stderr, "s3cr") {
			t.Errorf("%v: status %d, %q", args, got.Code, got.Stderr)
		}
	}

	agentDir := lab.Dir(t)
	lab.Output(t, minion(agentDir, "join", token, "--id=agent", direct))
	lab.Start(t, minion(agentDir, "serve"))
	var stock []*lab.Minion
	doctors := map[string]func(){}
	for _, c := range []struct {
		id, release string
		args        []string
	}{
		{"proxied", lab.Latest, []string{direct}},
		// Its key must not be committed to an envelope that it cannot send, by join or by doctor.
		{"tunnelled", lab.Oldest, []string{gated, tunnel, "--proxy-ca", gateCA, "--relay-listen=127.0.0.1:5506", "--relay-publish-listen=127.0.0.1:5505"}},
	} {
		m, dir := lab.NewMinion(t, lab.MinionOptions{ID: c.id, Release: c.release, Master: "127.0.0.1:1", Prefix: inside.prefix()}), lab.Dir(t)
		minionWants(t, lab.Output(t, minion(dir, append([]string{"join", token, "--relay", "--salt-config", m.ConfigDir}, c.args...)...)), c.id)
		doctors[c.id] = func() {
			minionWants(t, lab.Output(t, minion(dir, "doctor")), "ok    proxy", "accepted as "+c.id, "ok    publish")
		}
		doctors[c.id]()
		lab.Start(t, minion(dir, "relay")).WaitFor("relaying")
		m.Start()
		stock = append(stock, m)
	}
	for _, m := range stock {
		master.awaitPing("acme", m.ID)
		wantApplied(t, master.job("acme", m.ID, "state.apply").Get(m.ID))
		minionWants(t, lab.ReadFile(t, m.Dir, "motd"), "hello, "+m.ID)
		doctors[m.ID]() // now that the key has spoken its own envelope
	}
	master.awaitPing("acme", "agent")
	spent := lab.Run(t, minion(lab.Dir(t), "join", token, "--id=fourth", "--timeout=5s", direct))
	minionWants(t, spent.Stderr, "the token did not enrol fourth", "not accepted yet")

	// Beyond the proxy, where no keep-alive of the minions' reaches, every open flow now vanishes.
	var ports []string
	for _, flow := range regexp.MustCompile(`:(\d+) +\S+:443`).FindAllStringSubmatch(outside.must("ss -Htn state established dport 443"), -1) {
		ports = append(ports, flow[1])
	}
	if len(ports) < 3 {
		t.Fatalf("three minions have only the flows %v", ports)
	}
	outside.must(fmt.Sprintf(`nft 'add table inet lossy; add chain inet lossy in { type filter hook input priority 0; }
		add rule inet lossy in tcp sport {%[1]s} drop; add rule inet lossy in tcp dport {%[1]s} drop'`, strings.Join(ports, ",")))
	if got := master.run("run", "-t", "2", "--static", "--out=json", "agent", "test.ping"); strings.Contains(got.Stdout, "true") {
		t.Fatalf("the agent answered over a dropped flow: %s", got.Stdout)
	}
	for _, id := range []string{"tunnelled", "proxied", "agent"} {
		master.awaitPing("acme", id)
	}
}
