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
)

// clusterWork is what one of something costs.
type clusterWork struct {
	wall, nodes, database float64 // in microseconds; the last two of CPU
	locks, logged         float64 // transactions that took the lock, and bytes of write-ahead log
}

type clusterResult struct {
	job, ret clusterWork // a job for one minion, and one minion's part in a job for all
}

func clusterBench(flags *flag.FlagSet) func(lab.T) {
	minions := flags.Int("minions", 400, "how many minions connect")
	against := flags.String("against", "", "also measure this `program`, another build of the master")
	return func(t lab.T) {
		pg, key := lab.StartPostgres(t), tenantKey(t)
		builds := []struct{ name, program string }{{"this", lab.Build(t, "master")}, {"the other", *against}}
		if *against == "" {
			builds = builds[:1]
		}
		results := table{{"nodes", "work", "build", "wall, µs", "nodes' CPU, µs", "database's CPU, µs", "turns at the lock", "log, bytes"}}
		add := func(nodes int, work, build string, w clusterWork) {
			results.add(strconv.Itoa(nodes), work, build, figure(w.wall), figure(w.nodes), figure(w.database), figure(w.locks), figure(w.logged))
		}
		for _, nodes := range []int{1, 2} {
			measured := make([]clusterResult, len(builds))
			for i, build := range builds {
				scoped(t, func(t lab.T) { measured[i] = newCluster(t, pg, build.program, nodes).measure(key, *minions) })
				add(nodes, "a job for one minion", build.name, measured[i].job)
			}
			for i, build := range builds {
				add(nodes, fmt.Sprintf("a return, in a job for %d", *minions), build.name, measured[i].ret)
			}
		}
		results.print(os.Stdout)
	}
}

// A cluster is nodes on one new database.
type cluster struct {
	t     lab.T
	pg    *lab.Postgres
	url   string
	nodes []*host
}

func newCluster(t lab.T, pg *lab.Postgres, program string, nodes int) *cluster {
	c := &cluster{t: t, pg: pg, url: pg.NewDatabase(t)}
	for range nodes {
		h := newHost(t)
		h.program = program
		lab.WriteTree(t, h.dir, map[string]string{"store.key": strings.Repeat("k", 64)})
		h.start(fmt.Sprintf("store = %q\nstore_key = \"store.key\"\n[tenant.acme]\ndefault = true\nauto_accept = true\n", c.url))
		c.nodes = append(c.nodes, h)
	}
	return c
}

func (c *cluster) measure(key *rsa.PrivateKey, minions int) (r clusterResult) {
	operator := c.nodes[0].operator("acme")
	defer operator.Close()
	for i := range minions {
		to := dial.Master{Addr: c.nodes[i%len(c.nodes)].addr}
		minion := channel.New(channel.Config{Minion: auth.Minion{ID: fmt.Sprint("m", i), Key: key}, Dial: channel.To(dial.New(dial.Config{Plain: true}), to)})
		c.t.Cleanup(minion.Close)
		answerPings(c.t, minion)
	}
	ping(c.t, operator, "*", minions) // which opens the request connections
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
		sum.cpu += usageOf(c.t, h.Pid()).cpu
	}
	return sum
}

// cost measures work, which does n of something.
func (c *cluster) cost(n int, work func()) clusterWork {
	counters := func() (locks, logged float64) {
		row := c.pg.Query(c.t, c.url, `SELECT seq || ' ' || (pg_current_wal_lsn() - '0/0') FROM clock`)
		_, err := fmt.Sscan(row, &locks, &logged)
		must(c.t, err)
		return locks, logged
	}
	locks, logged := counters()
	time.Sleep(200 * time.Millisecond) // for the server's process that answered to end, or its CPU would be taken off
	nodes := c.usage()
	var wall time.Duration
	database := cost(c.t, c.pg.Pid(), func() {
		start := time.Now()
		work()
		wall = time.Since(start)
	})
	nodes = c.usage().minus(nodes)
	locksAfter, loggedAfter := counters()
	return clusterWork{
		per(wall, time.Microsecond, n), per(nodes.cpu, time.Microsecond, n), per(database.cpu, time.Microsecond, n),
		(locksAfter - locks) / float64(n), (loggedAfter - logged) / float64(n),
	}
}
