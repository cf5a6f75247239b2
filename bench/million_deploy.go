package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"strait/internal/lab"
)

const (
	millionNodes             = 3
	largeTenant, smallTenant = "large", "small"

	// millionPolicy gives a fifth of the minions a trusted grain.
	millionPolicy = "grains:\n  - {target: 'db*', set: {stage: prod}}\n"
)

// A largeCluster is three simulated nodes on one seeded database.
type largeCluster struct {
	t        lab.T
	minions  int
	profiles string // a folder, or empty

	pg    *lab.Postgres
	url   string
	nodes []*largeNode
}

// A largeNode is the bench's end of a simulatedNode. The host's address is the small tenant's.
type largeNode struct {
	*host
	control, largeAddr string
}

func startLargeCluster(t lab.T, minions int, profiles string) *largeCluster {
	c := &largeCluster{t: t, minions: minions, profiles: profiles}
	c.pg = lab.StartPostgres(t, "shared_buffers=512MB", "max_wal_size=4GB")
	c.url = c.pg.NewDatabase(t)
	shared := lab.WriteTree(t, lab.Dir(t), map[string]string{"store.key": strings.Repeat("k", 64), "policy.yaml": millionPolicy})
	keyFile := filepath.Join(shared, "store.key")
	seedMillion(t, c.url, keyFile, minions)
	// A database that has been running has done this long ago. The large values need none of it.
	for _, statement := range []string{"ALTER TABLE grains SET (toast.autovacuum_enabled = false)", "VACUUM (ANALYZE, PROCESS_TOAST false)", "CHECKPOINT"} {
		c.pg.Query(t, c.url, statement)
	}
	log.Printf("  the database has used %.1f s of CPU", familyCPU(t, c.pg.Pid()).Seconds())

	self, err := os.Executable()
	must(t, err)
	for i := range millionNodes {
		n := &largeNode{host: newHost(t), control: lab.FreeAddr(t), largeAddr: lab.FreeAddr(t)}
		lab.WriteTree(t, n.dir, map[string]string{"master.toml": fmt.Sprintf(`listen = [%q]
data_dir = "data"
store = %q
store_key = %q
[tenant.%s]
default = true
auto_accept = true
[tenant.%s]
listen = [%q]
trusted_grains = ["stage"]
policy = %q
`, n.addr, c.url, keyFile, smallTenant, largeTenant, n.largeAddr, filepath.Join(shared, "policy.yaml"))})
		plan, err := json.Marshal(nodePlan{Config: filepath.Join(n.dir, "master.toml"), Control: n.control, Index: i, Minions: minions})
		must(t, err)
		n.Process = lab.Start(t, exec.Command(self, "million", "-node", string(plan)))
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		n.WaitListening(n.control)
	}
	return c
}

// order has the node do one of the things that serveSimulated lists.
func (n *largeNode) order(name, argument string) (int64, error) {
	reply, err := http.Get("http://" + n.control + "/" + name + "?argument=" + url.QueryEscape(argument))
	if err != nil {
		return 0, err
	}
	text, err := io.ReadAll(reply.Body)
	if err := errors.Join(err, reply.Body.Close()); err != nil || reply.StatusCode != http.StatusOK {
		return 0, errors.Join(fmt.Errorf("%s: %s", name, text), err)
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

func (n *largeNode) ask(name string) int64 {
	answer, err := n.order(name, "")
	must(n.t, err)
	return answer
}

// memory returns a field of the node's status in /proc, in bytes.
func (n *largeNode) memory(field string) int64 {
	return kibibytesIn(fmt.Sprintf("/proc/%d/status", n.Pid()), field) << 10
}

// residentAtRest waits until the node has stopped giving memory back. It forces no collection.
func (n *largeNode) residentAtRest() int64 {
	for waited := 0; ; waited++ {
		before := n.memory("RssAnon")
		busy := cost(n.t, n.Pid(), func() { time.Sleep(time.Second) }).cpu > time.Second/5
		if now := n.memory("RssAnon"); now >= before && !busy || waited == 30 {
			return now
		}
	}
}

// resolve returns an error unless a compound target matches so many of the large tenant's minions.
func (n *largeNode) resolve(target string, want int) error {
	operator := n.operator(largeTenant)
	defer operator.Close()
	var preview struct{ Minions []string }
	err := operator.Call(context.Background(), "POST", "targets", map[string]string{"tgt": target, "tgt_type": "compound"}, &preview)
	if err == nil && len(preview.Minions) != want {
		err = fmt.Errorf("%s matches %d minions, not %d", target, len(preview.Minions), want)
	}
	return err
}

// together does something on some nodes at once.
func (c *largeCluster) together(nodes []*largeNode, do func(*largeNode) error) {
	var group errgroup.Group
	for _, n := range nodes {
		group.Go(func() error { return do(n) })
	}
	must(c.t, group.Wait())
}

// A stepCost is what a step took. The CPU of the nodes is added up.
type stepCost struct{ wall, nodes, database time.Duration }

// step measures work and, if that is asked for, profiles the nodes meanwhile.
func (c *largeCluster) step(name string, work func()) stepCost {
	profile := func(order string) {
		for i := 0; i < len(c.nodes) && c.profiles != ""; i++ {
			_, err := c.nodes[i].order(order, filepath.Join(c.profiles, fmt.Sprintf("%d-%s-node%d", c.minions, name, i)))
			must(c.t, err)
		}
	}
	profile("start-profile")
	defer profile("stop-profile")
	before, start := c.cpu(), time.Now()
	work()
	wall, after := time.Since(start), c.cpu()
	return stepCost{wall, after.nodes - before.nodes, after.database - before.database}
}

func (c *largeCluster) cpu() (used stepCost) {
	for _, n := range c.nodes {
		used.nodes += familyCPU(c.t, n.Pid())
	}
	used.database = familyCPU(c.t, c.pg.Pid())
	return used
}

// familyCPU is the CPU time of a process and its children, whether they have ended or not. PostgreSQL's come and go.
func familyCPU(t lab.T, pid int) (used time.Duration) {
	const tick, firstTime = 10 * time.Millisecond, 11 // among the fields after the name: utime, stime, cutime and cstime
	children := lab.ReadFile(t, fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for _, process := range append(strings.Fields(children), strconv.Itoa(pid)) {
		stat, err := os.ReadFile("/proc/" + process + "/stat")
		if err != nil { // it has just ended, and counts among its parent's
			continue
		}
		_, rest, _ := strings.Cut(string(stat), ") ")
		for _, field := range strings.Fields(rest)[firstTime : firstTime+4] {
			ticks, err := strconv.Atoi(field)
			must(t, err)
			used += time.Duration(ticks) * tick
		}
	}
	return used
}

// stored returns the size of the database, and of all the write-ahead log that there has been, in bytes.
func (c *largeCluster) stored() (tables, logged float64) {
	row := c.pg.Query(c.t, c.url, `SELECT pg_database_size(current_database()) || ' ' || (pg_current_wal_lsn() - '0/0')`)
	_, err := fmt.Sscan(row, &tables, &logged)
	must(c.t, err)
	return tables, logged
}
