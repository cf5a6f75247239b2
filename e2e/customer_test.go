//go:build e2e

package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/lab/openid"
	"strait/internal/lab/pebble"
)

// A provider hosts tenants on two nodes, behind one port of an edge. Its Squid stands in for DNS too.
type provider struct {
	t          *testing.T
	nodes      []*strait
	ca         *pebble.CA
	url, proxy string
	browser    *http.Client
}

const providerSquid = `http_port %s
acl salt dstdomain .salt.test
http_access allow CONNECT salt
http_access deny all
hosts_file %s/hosts
access_log none
` + squidBasics

// startProvider lets tenants dial one address, that of a login provider.
func startProvider(t *testing.T, egress string) *provider {
	database, backends := lab.StartPostgres(t, "fsync=off").NewDatabase(t), []string{lab.FreeAddr(t), lab.FreeAddr(t)}
	edge, certificates := startEdgeFor(t, backends...), lab.Dir(t)
	_, port, _ := net.SplitHostPort(edge)
	p := &provider{t: t, ca: pebble.Start(t, edge), url: "https://console.salt.test:" + port, proxy: lab.FreeAddr(t)}
	for i, addr := range backends {
		node := newStrait(t, "", map[string]string{"store.key": strings.Repeat("k", 64)})
		node.Addr = addr
		node.configure(fmt.Sprintf(`store = %q
store_key = "store.key"
node_name = "node%d"
domain = "salt.test"
public_port = %s
proxy_from = ["127.0.0.1"]
salt_python = %q
acme = { directory = %q, ca_certs = %q, storage = %q }
tenant_defaults = { egress = [%q] }
`, database, i, port, lab.Salt(t, lab.Latest, "python").Path, p.ca.Directory, p.ca.CACerts, certificates, egress))
		node.start()
		p.nodes = append(p.nodes, node)
	}

	dir := lab.Dir(t)
	if err := os.Chmod(dir, 0o755); err != nil { // Squid reads its files as another user
		t.Fatal(err)
	}
	lab.WriteTree(t, dir, map[string]string{
		"squid.conf": fmt.Sprintf(providerSquid, p.proxy, dir), "hosts": "127.0.0.1 console.salt.test acme.salt.test\n",
	})
	squid := lab.Start(t, exec.Command(lab.Program(t, "squid", "squid"), "-N", "-d1", "-n", fmt.Sprint("customer", os.Getpid()), "-f", filepath.Join(dir, "squid.conf")))
	t.Cleanup(func() { squid.Stop() }) // killed, it would leave its shared memory behind
	squid.WaitListening(p.proxy)

	p.browser = viaEdge(t, edge, "127.0.0.1", p.ca.Roots)
	for _, node := range p.nodes {
		node.Until("have the console's certificate", func() bool { return p.serves(node) })
	}
	return p
}

// serves asks one node for the console, as the edge would.
func (p *provider) serves(node *strait) bool {
	conn, err := net.Dial("tcp", node.Addr)
	if err != nil {
		return false
	}
	defer conn.Close()
	fmt.Fprint(conn, "PROXY UNKNOWN\r\n")
	return tls.Client(conn, &tls.Config{ServerName: "console.salt.test", RootCAs: p.ca.Roots}).Handshake() == nil
}

// A customer has a folder, the programs, and a proxy. It knows nothing of the host but what the one-time link says.
type customer struct {
	*provider
	dir, tenant, token string
}

const customerPassword = "a horse with a staple"

// welcome is all that the provider does for a customer, and the customer's first command.
func (p *provider) welcome(tenant, admin string) *customer {
	link := regexp.MustCompile(`https://\S+#\S+`).FindString(p.nodes[0].must("tenant", "add", tenant, "--self-service"))
	if !strings.HasPrefix(link, p.url+"/") {
		p.t.Fatalf("the link %q does not lead to %s", link, p.url)
	}
	p.nodes[1].Until("serve "+tenant, func() bool { return p.nodes[1].run("usage", "--tenant", tenant).Code == 0 })
	c := &customer{provider: p, dir: lab.Dir(p.t), tenant: tenant}
	c.token = strings.TrimSpace(c.must("user", "redeem", link, admin))
	if again := c.run("user", "redeem", link, "second"); again.Code == 0 {
		p.t.Error("the one-time link worked twice")
	}
	return c
}

func (c *customer) command(args ...string) *exec.Cmd {
	cmd := exec.Command(lab.Build(c.t, "master"), args...)
	cmd.Dir, cmd.Stdin = c.dir, strings.NewReader(customerPassword+"\n")
	cmd.Env = []string{
		"HOME=" + c.dir, "STRAIT_CONFIG=" + filepath.Join(c.dir, "none.toml"), "HTTPS_PROXY=http://" + c.proxy,
		"STRAIT_URL=" + c.url, "STRAIT_CA_FILE=" + c.ca.RootsFile, "STRAIT_TENANT=" + c.tenant, "STRAIT_TOKEN=" + c.token,
	}
	return cmd
}

func (c *customer) run(args ...string) lab.Result { return lab.Run(c.t, c.command(args...)) }

func (c *customer) must(args ...string) string {
	c.t.Helper()
	return lab.Output(c.t, c.command(args...))
}

// set changes settings, and waits until each node has the one that a word is in.
func (c *customer) set(word string, settings ...string) {
	c.t.Helper()
	c.must(append([]string{"settings", "set"}, settings...)...)
	c.awaitOnNodes(word, "settings", "show")
}

// awaitOnNodes waits until a command prints a text on each node, since the edge may choose either.
func (c *customer) awaitOnNodes(text string, command ...string) {
	c.t.Helper()
	for _, node := range c.nodes {
		node.Until("show "+text, func() bool { return strings.Contains(node.run(append(command, "--tenant", c.tenant)...).Stdout, text) })
	}
}

// useSingleSignOn goes on as a user of the company's own provider.
func (c *customer) useSingleSignOn(company *openid.Provider) {
	company.Allow(c.url + client.SSOPath + c.tenant)
	company.PutUser("4711", acmeAdmin+"-at-work", "salt-admins")
	c.set(company.Issuer, append(company.Settings(), `oidc.rights.salt-admins=["@admin"]`)...)
	c.token = ""
	c.token = company.LogIn(c.command("user", "login", "--sso"), acmeAdmin+"-at-work")
}

// These are acme's own, so no answer to another tenant may have them.
const (
	acmeMinion = "acme-web01"
	acmeSecret = "acme-swordfish"
	acmeState  = "acme-motd"
	acmeAdmin  = "acme-ann"
)

// customerTree has an ext_pillar that tells whether it can see a file of the host's.
func customerTree(hostFile string) map[string]string {
	return map[string]string{
		"salt/top.sls":               "base: {'*': [" + acmeState + "]}",
		"salt/" + acmeState + ".sls": "{{ opts.root_dir }}/motd: {file.managed: [{contents: '{{ pillar.greeting }}, {{ pillar.inventory }}'}]}",
		"salt/_pillar/inventory.py": fmt.Sprintf(`import os
def ext_pillar(minion_id, pillar, key):
    return {key: minion_id + (" unconfined" if os.path.exists(%q) else " sandboxed")}
`, hostFile),
		"pillar/top.sls":    "base: {'*': [common]}",
		"pillar/common.sls": "greeting: hello\npassword: " + acmeSecret,
	}
}

// joinStockMinion joins one whose only way to the master is the proxy.
func (c *customer) joinStockMinion() *lab.Minion {
	t, dir := c.t, lab.Dir(c.t)
	m := lab.NewMinion(t, lab.MinionOptions{ID: acmeMinion, Master: "127.0.0.1:1"})
	lab.Output(t, minionCommand(t, dir, "join", strings.TrimSpace(c.must("token", "create")), "--relay", "--proxy=http://"+c.proxy,
		"--salt-config", m.ConfigDir, "--relay-listen", lab.FreeAddr(t), "--relay-publish-listen", lab.FreeAddr(t)))
	lab.Start(t, minionCommand(t, dir, "relay")).WaitFor("relaying")
	m.Start()
	m.Until("answer", func() bool { return strings.Contains(c.run("run", "-t", "20", acmeMinion, "test.ping").Stdout, "True") })
	return m
}

// wantMotd applies the state, once a greeting is served.
func (c *customer) wantMotd(m *lab.Minion, greeting string) {
	c.t.Helper()
	c.awaitOnNodes(greeting, "pillar", m.ID)
	wantApplied(c.t, parseMap(c.t, c.must("run", "--out=json", "--static", "-t", "60", m.ID, "state.apply"), "").Get(m.ID))
	if got, want := lab.ReadFile(c.t, m.Dir, "motd"), greeting+", "+m.ID+" sandboxed\n"; got != want {
		c.t.Fatalf("the minion has %q, want %q", got, want)
	}
}

func TestACustomerNeedsOnlyAURLAndALink(t *testing.T) {
	t.Parallel()
	company := openid.Start(t)
	p := startProvider(t, company.Addr)
	acme := p.welcome("acme", acmeAdmin)
	acme.useSingleSignOn(company)

	lab.WriteTree(t, acme.dir, customerTree(p.nodes[0].Config))
	acme.must("tree", "push", ".")
	acme.set("inventory", `ext_pillar=[{ inventory = "inventory" }]`)
	m := acme.joinStockMinion()
	minionWants(t, acme.must("pillar", m.ID), "sandboxed")
	acme.wantMotd(m, "hello")

	lab.WriteTree(t, acme.dir, map[string]string{"pillar/common.sls": "greeting: bonjour\npassword: " + acmeSecret})
	preview := acme.run("tree", "push", "--dry-run", ".")
	minionWants(t, preview.Stdout, m.ID, "greeting")
	if said := preview.Stdout + preview.Stderr; strings.Contains(said, "bonjour") || strings.Contains(said, "password") {
		t.Errorf("the preview has a value, or a key that would not change:\n%s", said)
	}
	minionWants(t, acme.must("pillar", m.ID), "hello")
	acme.must("tree", "push", ".")
	acme.wantMotd(m, "bonjour")

	lab.WriteTree(t, acme.dir, map[string]string{"pillar/common.sls": "greeting: hallo\npassword: {{ nowhere.to_be_found }}\n"})
	broken := acme.run("tree", "push", ".")
	if minionWants(t, broken.Stdout+broken.Stderr, "common.sls:2"); broken.Code == 0 {
		t.Errorf("a broken tree was taken: %+v", broken)
	}
	minionWants(t, acme.must("pillar", m.ID), "bonjour")

	acme.must("tree", "rollback")
	acme.wantMotd(m, "hello")

	p.welcome("globex", "gil").tryEveryRoute(acme)
	acme.moveAway()
}

// moveAway restores the customer's own backup on a master with another database and store key.
func (c *customer) moveAway() {
	c.must("backup", "--plain", "acme.backup")
	other := startStrait(c.t, fmt.Sprintf("store_key = \"store.key\"\nsalt_python = %q\n",
		lab.Salt(c.t, lab.Latest, "python").Path), map[string]string{"store.key": strings.Repeat("o", 64)})
	other.must("restore", filepath.Join(c.dir, "acme.backup"))
	other.Until("serve the pushed tree", func() bool {
		pillar := other.run("pillar", "--tenant", c.tenant, acmeMinion).Stdout
		return strings.Contains(pillar, acmeSecret) && strings.Contains(pillar, "sandboxed")
	})
	minionWants(c.t, other.must("settings", "show", "--tenant", c.tenant, "--json"), "oidc lacks its secret")
}
