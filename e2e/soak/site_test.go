//go:build e2e

package soak

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"strait/internal/lab"
	"strait/internal/value"
)

// Both tenants have the same ids, with the same keys. The first is behind a relay, the second shares one connection
// among its streams, and the last is the agent.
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
func diskSize() int64 { return int64(256+48*length.Minutes()) << 20 }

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
	t         *testing.T
	dir, disk string
	edge      *server
	front     *link
	nodes     []node
	database  *lab.Postgres // nil on SQLite
	store     string        // the database's URL or file

	// edition counts the master's good reloads. Each gives the pillar another root, which holds that number.
	edition atomic.Int64
}

// A node is a master, and its link from the edge.
type node struct {
	*server
	link    *link
	dataDir string
}

func newSite(t *testing.T, postgres bool) *site {
	s := &site{t: t, dir: lab.WriteTree(t, lab.Dir(t), map[string]string{"store.key": strings.Repeat("5a", 32)}), disk: lab.Dir(t)}
	s.check(syscall.Mount("soak", s.disk, "tmpfs", 0, fmt.Sprint("mode=700,size=", diskSize())))
	t.Cleanup(func() { s.check(syscall.Unmount(s.disk, syscall.MNT_DETACH)) })
	s.edge = newServer(t, s.dir, "edge", "edge")
	s.front = newLink(t, s.edge.addr)
	s.addNode("master1")
	s.store = filepath.Join(s.nodes[0].dataDir, "strait.db")
	if postgres {
		s.addNode("master2")
		s.database = lab.StartPostgres(t)
		s.store = s.database.NewDatabase(t)
		for _, n := range s.nodes {
			_, n.databasePort, _ = strings.Cut(s.database.Addr, ":")
		}
	}
	s.writeTrees()
	s.edge.configure(s.edgeConfig(0))
	s.edge.start()
	for _, n := range s.nodes {
		n.configure(s.masterConfig(n, 0))
		n.start()
	}
	return s
}

func (s *site) addNode(title string) {
	master := newServer(s.t, s.dir, "master", title)
	s.nodes = append(s.nodes, node{master, newLink(s.t, master.addr), filepath.Join(s.disk, title)})
}

func (s *site) servers() []*server {
	servers := []*server{s.edge}
	for _, n := range s.nodes {
		servers = append(servers, n.server)
	}
	return servers
}

// sum adds up a tenant's series of a metric on all nodes.
func (s *site) sum(metric, tenant string) (total int) {
	for _, n := range s.nodes {
		total += n.scrape().sum(metric, tenant)
	}
	return total
}

// edgeConfig has a route that is named for the edition, and one to each node. Minions that never read take the latter,
// round the links, whose own buffers would stand between them and the servers.
func (s *site) edgeConfig(edition int64) string {
	const route = "[[route]]\nnames = %s\nbackends = %s\nproxy_protocol = true\n"
	config := fmt.Sprintf("listen = [%q]\nadmin = %q\n", s.edge.addr, s.edge.admin)
	var links []string
	for i, n := range s.nodes {
		config += fmt.Sprintf(route, value.JSON([]string{"*." + nodeDomain(i)}), value.JSON([]string{n.addr}))
		links = append(links, n.link.Listen)
	}
	return config + fmt.Sprintf(route, value.JSON([]string{editionRoute(edition), "*.salt.test"}), value.JSON(links))
}

func nodeDomain(node int) string { return fmt.Sprintf("node%d.test", node) }

func editionRoute(edition int64) string { return fmt.Sprintf("edition%d.test", edition) }

// masterConfig also writes the edition's pillar root.
func (s *site) masterConfig(n node, edition int64) string {
	root := fmt.Sprint("editions/", edition)
	if _, err := os.Stat(filepath.Join(s.dir, root)); err != nil { // another node may be serving it already
		lab.WriteTree(s.t, s.dir, map[string]string{root + "/edition.sls": fmt.Sprint("edition: ", edition)})
	}
	config := fmt.Sprintf(`listen = [%q]
admin = %q
data_dir = %q
proxy_from = ["127.0.0.1/32"]
frame_timeout = "1s"
heartbeat = "1s"
store_key = "store.key"
`, n.addr, n.admin, n.dataDir)
	if s.database != nil {
		config += fmt.Sprintf("store = %q\n", s.store)
	}
	for _, tenant := range tenants {
		config += fmt.Sprintf(`[tenant.%[1]s]
names = ["%[1]s.salt.test", "%[1]s.%[3]s", "%[1]s.%[4]s"]
auto_accept = true
policy = "%[1]s/policy.yaml"
file_roots = { base = ["%[1]s/salt"] }
pillar_roots = { base = ["%[1]s/pillar", %[2]q] }
gitfs_remotes = ["%[1]s/formulas"]
gitfs_base = "master"
gather_job_timeout = "1s"
`, tenant, root, nodeDomain(0), nodeDomain(1))
	}
	return config
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}
