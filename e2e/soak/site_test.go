//go:build e2e

package soak

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"strait/internal/lab"
)

// Both tenants have the same ids, with the same keys. The first is behind a relay, and the last is the agent.
var (
	tenants = []string{"acme", "globex"}
	ids     = []string{"web1", "web2", "web3", "web4", "web5"}
)

// A name is one minion's, in one tenant.
type name struct{ tenant, id string }

func (n name) String() string { return n.tenant + "/" + n.id }

func everyone() (all []name) {
	for _, tenant := range tenants {
		for _, id := range ids {
			all = append(all, name{tenant, id})
		}
	}
	return all
}

// diskSize is a few times what the run will store. It takes memory only as it is used.
func diskSize() int64 { return int64(256+16*length.Minutes()) << 20 }

const policy = `files:
  - {path: 'hosts/{id}/**', allow: '*'}
  - {path: 'hosts/**', allow: []}
  - {path: '**', allow: '*'}
`

// secret is the text of what only one minion may have, of a kind such as "pillar".
func (n name) secret(kind string) string { return fmt.Sprintf("the %s of %s", kind, n) }

// archive is a file that all of a tenant's minions share, and that takes more than one request.
func archive(tenant string) string { return strings.Repeat(tenant+"'s archive\n", 20_000) }

// A site is the servers, their files and their links.
type site struct {
	t            *testing.T
	dir, disk    string
	edge, master *server
	front, back  *link

	// edition counts the master's good reloads. Each gives the pillar another root, which holds that number.
	edition atomic.Int64
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: lab.Dir(t), disk: lab.Dir(t)}
	s.check(syscall.Mount("soak", s.disk, "tmpfs", 0, fmt.Sprint("mode=700,size=", diskSize())))
	t.Cleanup(func() { s.check(syscall.Unmount(s.disk, syscall.MNT_DETACH)) })
	s.edge, s.master = newServer(t, s.dir, "edge"), newServer(t, s.dir, "master")
	s.front, s.back = newLink(t, s.edge.addr), newLink(t, s.master.addr)

	for _, tenant := range tenants {
		files := map[string]string{
			"policy.yaml":     policy,
			"pillar/top.sls":  "base: {'*': [edition, turn, 'hosts.{{ opts.id }}']}",
			"pillar/turn.sls": "turn: {{ grains.get('turn', 0) }}",
			"salt/archive":    archive(tenant),
			"salt/page":       strings.Repeat("x", 12<<10),
		}
		for _, id := range ids {
			files["pillar/hosts/"+id+".sls"] = "secret: " + name{tenant, id}.secret("pillar")
			files["salt/hosts/"+id+"/key"] = name{tenant, id}.secret("key")
		}
		lab.WriteTree(t, filepath.Join(s.dir, tenant), files)
	}
	s.edge.configure(s.edgeConfig(0))
	s.master.configure(s.masterConfig(0))
	s.edge.start()
	s.master.start()
	return s
}

// edgeConfig has a route that is named for the edition. Minions that never read go round the links, whose own buffers
// would stand between them and the servers.
func (s *site) edgeConfig(edition int64) string {
	return fmt.Sprintf(`listen = [%q]
admin = %q
[[route]]
names = ["%s", "*.salt.test"]
backends = [%q]
proxy_protocol = true
[[route]]
names = ["*.direct.test"]
backends = [%q]
proxy_protocol = true
`, s.edge.addr, s.edge.admin, editionRoute(edition), s.back.Listen, s.master.addr)
}

func editionRoute(edition int64) string { return fmt.Sprintf("edition%d.test", edition) }

// masterConfig also writes the edition's pillar root.
func (s *site) masterConfig(edition int64) string {
	root := fmt.Sprint("editions/", edition)
	lab.WriteTree(s.t, s.dir, map[string]string{root + "/edition.sls": fmt.Sprint("edition: ", edition)})
	config := fmt.Sprintf(`listen = [%q]
admin = %q
data_dir = %q
proxy_from = ["127.0.0.1/32"]
frame_timeout = "1s"
heartbeat = "1s"
`, s.master.addr, s.master.admin, s.disk)
	for _, tenant := range tenants {
		config += fmt.Sprintf(`[tenant.%[1]s]
names = ["%[1]s.salt.test", "%[1]s.direct.test"]
auto_accept = true
policy = "%[1]s/policy.yaml"
file_roots = { base = ["%[1]s/salt"] }
pillar_roots = { base = ["%[1]s/pillar", %[2]q] }
gather_job_timeout = "1s"
`, tenant, root)
	}
	return config
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
