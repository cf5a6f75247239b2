package main

import (
	"context"
	"crypto/rsa"
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"strait/auth"
	"strait/internal/client"
	"strait/internal/lab"
	"strait/internal/minion/channel"
	"strait/internal/minion/dial"
	"strait/internal/value"
)

const (
	clusterBroadcasts = 10
	clusterSingles    = 100
	// minionsPerNode is what the sizing table allows a node. It is an assumption, not a measurement.
	minionsPerNode = 100_000
)

// clusterWork is what one of something costs.
type clusterWork struct {
	wall, nodes, database float64 // in microseconds; the last two of CPU
	commits, logged       float64 // transactions that wrote, and bytes of write-ahead log
}

type clusterResult struct {
	job, ret clusterWork // a job for one minion, and one minion's part in a job for all
	memory   float64     // bytes of the nodes', for each minion
}

func clusterBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 400, "how many minions connect")
	return func(t lab.T) {
		pg, key := lab.StartPostgres(t), tenantKey(t)
		results := table{{"nodes", "work", "wall, µs", "nodes' CPU, µs", "database's CPU, µs", "commits", "log, bytes"}}
		var last clusterResult
		for _, nodes := range []int{1, 2} {
			scoped(t, func(t lab.T) { last = newCluster(t, pg, nodes).measure(key, *minions) })
			for i, w := range []clusterWork{last.job, last.ret} {
				work := []string{"a job for one minion", fmt.Sprintf("a return, in a job for %d", *minions)}[i]
				results.add(strconv.Itoa(nodes), work, figure(w.wall), figure(w.nodes), figure(w.database), figure(w.commits), figure(w.logged))
			}
		}
		results.print(os.Stdout)
		fmt.Printf("An estimate, scaled in proportion from two nodes, for one job on every minion (%s KiB a minion):\n\n", figure(last.memory/1024))
		last.sizing().print(os.Stdout)
	}
}

func (r clusterResult) sizing() *table {
	sizes := &table{{"minions", "nodes, one of them spare", "GiB a node", "nodes' CPU, s", "database's CPU, s", "log, MiB"}}
	for _, n := range []int{1000, 10_000, 100_000, 1_000_000} {
		needed, all := (n+minionsPerNode-1)/minionsPerNode, float64(n)
		sizes.add(strconv.Itoa(n), strconv.Itoa(needed+1), figure(r.memory*all/float64(needed)/(1<<30)),
			figure(r.ret.nodes*all/1e6), figure(r.ret.database*all/1e6), figure(r.ret.logged*all/(1<<20)))
	}
	return sizes
}

// A cluster is nodes on one new database.
type cluster struct {
	t     lab.T
	pg    *lab.Postgres
	url   string
	nodes []*host
}

func newCluster(t lab.T, pg *lab.Postgres, nodes int) *cluster {
	c := &cluster{t: t, pg: pg, url: pg.NewDatabase(t)}
	for range nodes {
		h := newHost(t)
		lab.WriteTree(t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
		h.start(fmt.Sprintf("store = %q\nstore_key = \"store.key\"\n[tenant.acme]\ndefault = true\nauto_accept = true\n", c.url))
		c.nodes = append(c.nodes, h)
	}
	return c
}

func (c *cluster) measure(key *rsa.PrivateKey, minions int) (r clusterResult) {
	operator := c.nodes[0].operator("acme")
	defer operator.Close()
	var before usage
	for i := range minions {
		if i == 2*len(c.nodes) { // by now each node has made or read its keys
			before = c.usage()
		}
		to := dial.Master{Addr: c.nodes[i%len(c.nodes)].addr}
		minion := channel.New(channel.Config{Minion: auth.Minion{ID: fmt.Sprint("m", i), Key: key}, Dial: channel.To(dial.New(dial.Config{Plain: true}), to)})
		c.t.Cleanup(minion.Close)
		answerPings(c.t, minion)
	}
	ping(c.t, operator, "*", minions) // which opens the request connections
	r.memory = float64(c.usage().minus(before).memory) / float64(minions)
	r.ret = c.cost(clusterBroadcasts*minions, func() {
		for range clusterBroadcasts {
			ping(c.t, operator, "*", minions)
		}
	})
	r.job = c.cost(clusterSingles, func() {
		for i := range clusterSingles {
			ping(c.t, operator, fmt.Sprint("m", i%minions), 1)
		}
	})
	return r
}

func ping(t lab.T, operator *client.Client, target string, want int) {
	returned := 0
	for message, err := range operator.Stream(context.Background(), "POST", "jobs", value.MapOf("tgt", target, "fun", "test.ping", "timeout", 30)) {
		if must(t, err); message.Get("return") == true {
			returned++
		}
	}
	if returned != want {
		t.Fatalf("%d of %d minions answered", returned, want)
	}
}

func (c *cluster) usage() (sum usage) {
	for _, h := range c.nodes {
		u := usageOf(c.t, h.Pid())
		sum.cpu, sum.memory = sum.cpu+u.cpu, sum.memory+u.memory
	}
	return sum
}

// cost measures work, which does n of something.
func (c *cluster) cost(n int, work func()) clusterWork {
	counters := func() (commits, logged float64) {
		row := c.pg.Query(c.t, c.url, `SELECT seq || ' ' || (pg_current_wal_lsn() - '0/0') FROM clock`)
		_, err := fmt.Sscan(row, &commits, &logged)
		must(c.t, err)
		return commits, logged
	}
	commits, logged := counters()
	time.Sleep(200 * time.Millisecond) // for the server's process that answered to end, or its CPU would be taken off
	nodes := c.usage()
	var wall time.Duration
	database := cost(c.t, c.pg.Pid(), func() {
		start := time.Now()
		work()
		wall = time.Since(start)
	})
	nodes = c.usage().minus(nodes)
	commitsAfter, loggedAfter := counters()
	return clusterWork{
		per(wall, time.Microsecond, n), per(nodes.cpu, time.Microsecond, n), per(database.cpu, time.Microsecond, n),
		(commitsAfter - commits) / float64(n), (loggedAfter - logged) / float64(n),
	}
}
