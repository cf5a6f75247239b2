//go:build e2e

package console

import (
	"encoding/json"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"

	"strait/auth"
	"strait/internal/lab"
	"strait/internal/value"
)

// consoleHost is the name at which the browser finds every site. Only the browser maps it to loopback.
const consoleHost = "console.salt.test"

// A site is a master in the suite's setup.
type site struct {
	t     lab.T
	URL   string // as the browser knows it, without a path
	Dir   string // of the configuration and the trees
	nodes []*node
	turn  *int // counts the minions, which go to each node in turn
}

// A node is one of a site's processes.
type node struct {
	*lab.Process
	Addr, APIAddr string
	config        string
}

// startSite starts a master with the default tenant acme, and the [operator]. settings go on from the table
// [tenant.acme], and files are written beside them.
func startSite(t lab.T, settings string, files map[string]string) *site {
	t.Helper()
	s := &site{t: t, Dir: lab.WriteTree(t, lab.Dir(t), files), turn: new(int)}
	if shared.setup == cluster {
		s.startCluster(settings)
	} else {
		s.URL = urlAt("http", s.startNode("a", "[api]", settings).APIAddr)
	}
	s.master("user", "add", operator, "--operator", "--password", password)
	return s
}

func urlAt(scheme, addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return scheme + "://" + net.JoinHostPort(consoleHost, port)
}

func (s *site) startCluster(settings string) {
	if shared.postgres == nil {
		shared.postgres = lab.StartPostgres(shared, "fsync=off")
	}
	s.write(map[string]string{"store.key": strings.Repeat("k", 64)})
	database := shared.postgres.NewDatabase(s.t)
	var backends []string
	for _, name := range []string{"a", "b"} {
		host := fmt.Sprintf("store = %q\nstore_key = \"store.key\"\nnode_name = %q\n[api]\ntls = true", database, name)
		backends = append(backends, s.startNode(name, host, settings).APIAddr)
	}
	addr := lab.FreeAddr(s.t)
	s.write(map[string]string{"edge.toml": fmt.Sprintf("listen = [%q]\n[[route]]\nnames = [%q]\nbackends = %s\n", addr, consoleHost, value.JSON(backends))})
	lab.Start(s.t, exec.Command(lab.Build(s.t, "edge"), "serve", "--config", filepath.Join(s.Dir, "edge.toml"))).WaitFor("serving")
	s.URL = urlAt("https", addr)
}

// startNode takes the host's settings, which end within the table [api], and the tenant's.
func (s *site) startNode(name, host, tenant string) *node {
	n := &node{Addr: lab.FreeAddr(s.t), APIAddr: lab.FreeAddr(s.t), config: filepath.Join(s.Dir, name+".toml")}
	s.write(map[string]string{name + ".toml": fmt.Sprintf(
		"listen = [%q]\ndata_dir = \"data-%s\"\n%s\nlisten = %q\n[tenant.acme]\ndefault = true\n%s", n.Addr, name, host, n.APIAddr, tenant)})
	n.Process = lab.Start(s.t, exec.Command(lab.Build(s.t, "master"), "--config", n.config, "serve"))
	n.WaitFor("serving")
	n.WaitListening(n.APIAddr)
	s.nodes = append(s.nodes, n)
	return n
}

func (s *site) write(files map[string]string) { lab.WriteTree(s.t, s.Dir, files) }

// command returns a command of the master's, on the first node.
func (s *site) command(args ...string) *exec.Cmd {
	return exec.Command(lab.Build(s.t, "master"), append([]string{"--config", s.nodes[0].config}, args...)...)
}

// master runs a command that has to succeed, and returns its stdout.
func (s *site) master(args ...string) string {
	s.t.Helper()
	return lab.Output(s.t, s.command(args...))
}

// nextAddr returns the address for one more minion.
func (s *site) nextAddr() string {
	*s.turn++
	return s.nodes[*s.turn%len(s.nodes)].Addr
}

// awaitPing waits until the minions of acme that a glob matches answer.
func (s *site) awaitPing(glob string) {
	s.t.Helper()
	lab.Eventually(s.t, "an answer from "+glob, func() bool {
		result := lab.Run(s.t, s.command("run", "--tenant", "acme", "--out=json", "--static", "-t", "5", glob, "test.ping"))
		return result.Code == 0 && strings.Contains(result.Stdout, "true")
	})
}

// An agent is a running `minion serve`. SIGSTOP freezes it.
type agent struct {
	*lab.Process
	Fingerprint string

	t   lab.T
	dir string
}

// startAgent starts an agent of acme with a new key, and does not wait for it.
func (s *site) startAgent(id string, grains map[string]any) *agent {
	s.t.Helper()
	claims, err := json.Marshal(grains)
	if err != nil {
		s.t.Fatalf("%v", err)
	}
	return s.startAgentWith(fmt.Sprintf("id: %s\ngrains: %s\nssl: false", value.JSON(id), claims))
}

// startAgentIn is startAgent for a tenant that has the name TENANT.salt.test.
func (s *site) startAgentIn(tenant, id string) *agent {
	s.t.Helper()
	pin := strings.TrimSpace(s.master("pki", "ca_fingerprint", "--tenant", tenant))
	return s.startAgentWith(fmt.Sprintf("id: %s\nmaster_sni: %s.salt.test\nssl: {ca_fingerprint: %q}", value.JSON(id), tenant, pin))
}

func (s *site) startAgentWith(settings string) *agent {
	s.t.Helper()
	private, public := lab.KeyPair(s.t)
	a := &agent{Fingerprint: auth.Fingerprint(strings.TrimSpace(public)), t: s.t, dir: lab.WriteTree(s.t, lab.Dir(s.t), map[string]string{
		"pki/minion.pem": private,
		"minion.yaml":    fmt.Sprintf("master: %s\nacceptance_wait_time: 0.3\nrecon_default: 100\nrecon_max: 500\n%s\n", s.nextAddr(), settings),
	})}
	a.start()
	return a
}

// start starts the agent again after Stop or Kill.
func (a *agent) start() { a.Process = lab.Start(a.t, a.command("serve")) }

func (a *agent) command(args ...string) *exec.Cmd {
	return exec.Command(lab.Build(a.t, "minion"), append([]string{"--config", filepath.Join(a.dir, "minion.yaml")}, args...)...)
}
