// Package cluster makes a master one of several nodes on one database. Nodes never talk to each other: each writes rows
// about itself, with its heartbeat, its connected minions and digests of what it serves.
//
//	node := cluster.NewNode(registry)
//	node.Join(name)
//	defer node.Leave()
package cluster

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/fleet"
	"strait/internal/store"
	"strait/internal/tenant"
)

const (
	heartbeatEvery = 2 * time.Second
	reportEvery    = time.Second
	compareEvery   = 10 * time.Second
	leaveTimeout   = 2 * time.Second
)

// A Node is this master's part in the cluster.
type Node struct {
	// Differs is the metric strait_master_node_differs.
	Differs *prometheus.GaugeVec

	registry *tenant.Registry
	throttle *daemon.Throttle
	name     string
	started  time.Time
	// joins counts the times that the store did not know the node, and so had none of its reports.
	joins atomic.Int64

	reported map[string]*report // by tenant; it belongs to reportMinions

	differing map[difference]int // for how many looks; it belongs to compare
}

// A report is what the store has from this node about one tenant's minions.
type report struct {
	joins     int64          // 0 if the store may have anything
	of        *tenant.Active // whose sessions it follows
	presences map[string]fleet.Presence
}

// NewNode returns a node that has not joined yet.
func NewNode(registry *tenant.Registry) *Node {
	return &Node{
		Differs: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "strait_master_node_differs", Help: "1 while this node's files, pillar or policy are not those of most nodes.",
		}, []string{"tenant", "part"}),
		registry: registry, throttle: daemon.NewThrottle(registry.Log), started: time.Now(), reported: map[string]*report{},
	}
}

// Join starts the reports, if there may be other nodes to read them. An empty name stands for the host and its first port.
func (n *Node) Join(name string) {
	reg := n.registry
	if !reg.Store.Shared() {
		return
	}
	host, _ := os.Hostname() // a name is only for people to read
	if addr := reg.Addr(""); addr != nil {
		host += addr.String()[strings.LastIndex(addr.String(), ":"):]
	}
	n.name = cmp.Or(name, host)
	// Each has a goroutine, so that a slow git remote or a flood of minions cannot make the node look dead.
	reg.Tasks.Go(func() { n.every(heartbeatEvery, n.heartbeat) })
	reg.Tasks.Go(func() { n.every(reportEvery, n.reportMinions) })
	reg.Tasks.Go(func() { n.every(compareEvery, n.compare) })
}

func (n *Node) every(period time.Duration, work func(context.Context) error) {
	reg, ticker := n.registry, time.NewTicker(period)
	defer ticker.Stop()
	for reg.Context.Err() == nil {
		// The feed reports a database that is away.
		if err := work(reg.Context); err != nil && reg.Context.Err() == nil && reg.Store.Fresh() == nil {
			n.throttle.Warn("node", "cannot report to the other nodes, and will try again", zap.Error(err))
		}
		select {
		case <-reg.Context.Done():
		case <-ticker.C:
		}
	}
}

// Leave tells the other nodes of a clean stop. If it cannot, they will find the node dead.
func (n *Node) Leave() {
	if n.joins.Swap(0) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	_ = n.registry.Store.Leave(ctx, n.registry.NodeID)
}

func (n *Node) heartbeat(ctx context.Context) error {
	reg := n.registry
	var held []string
	if path := reg.Routing().Host().StoreKey; path != "" {
		keys, _ := store.ReadKeys(path) // a node that cannot read the file holds none
		for _, key := range keys {
			held = append(held, key.ID())
		}
	}
	known, err := reg.Store.Heartbeat(ctx, store.Node{
		ID: n.registry.NodeID, Name: n.name, Version: daemon.Version(), KeyIDs: strings.Join(held, " "), Started: n.started, Seen: time.Now(),
	})
	if !known && err == nil || n.joins.Load() == 0 {
		n.joins.Add(1)
	}
	return err
}

// reportMinions stores how the node's connections differ from its last report.
func (n *Node) reportMinions(ctx context.Context) error {
	joins, active := n.joins.Load(), n.registry.Active()
	if joins == 0 {
		return nil
	}
	for name, l := range active {
		if n.reported[name] == nil {
			n.reported[name] = &report{joins, l, map[string]fleet.Presence{}}
		}
	}
	for name, last := range n.reported {
		rows, l := n.registry.Store.Tenant(name), active[name]
		if l != last.of || last.joins != joins {
			if err := rows.ForgetNode(ctx, n.registry.NodeID); err != nil {
				return err
			}
			*last = report{joins, l, map[string]fleet.Presence{}}
		}
		if l == nil {
			delete(n.reported, name)
			continue
		}
		if err := rows.PutPresence(ctx, l.Handle().Fleet.Sessions.Report(n.registry.NodeID, last.presences)); err != nil {
			last.joins = 0
			return err
		}
	}
	return nil
}

// A NodeStatus is one node, as the database knows it.
type NodeStatus struct {
	Name    string    `json:"name"`
	Alive   bool      `json:"alive"`
	Version string    `json:"version"`
	Started time.Time `json:"started"`
	Seen    time.Time `json:"seen"`
	Minions int       `json:"minions"` // that are subscribed there
	// Differs has "tenant/part" for the files, pillar or policy that are not those of most nodes.
	Differs []string `json:"differs"`
}

// Nodes returns the nodes that serve from a database, and those that died in the last day.
func Nodes(ctx context.Context, db *store.Store) ([]NodeStatus, error) {
	nodes, err := db.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	minions, err := db.Subscribers(ctx)
	if err != nil {
		return nil, err
	}
	served, err := servedByAlive(ctx, db)
	if err != nil {
		return nil, err
	}
	odd, list := inMinority(served), []NodeStatus{}
	for _, n := range nodes {
		status := NodeStatus{Name: n.Name, Alive: n.Alive(), Version: n.Version, Started: n.Started, Seen: n.Seen, Differs: []string{}}
		if status.Alive {
			status.Minions = minions[n.ID]
		}
		for _, d := range odd[n.ID] {
			status.Differs = append(status.Differs, d.tenant+"/"+d.part)
		}
		list = append(list, status)
	}
	return list, nil
}
