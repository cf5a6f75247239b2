package master

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/store"
)

const (
	heartbeatEvery = 2 * time.Second
	reportEvery    = time.Second
	compareEvery   = 10 * time.Second
	leavePatience  = 2 * time.Second
)

// A node is what a server does to be one of several. Nodes never talk to each other: each writes rows about itself.
type node struct {
	server   *Server
	id, name string
	// joins counts the times that the store did not know the node, and so had none of its reports.
	joins atomic.Int64

	reported map[string]*report // by tenant; it belongs to reportMinions

	// These belong to compare.
	differing map[difference]int // for how many looks
	differs   *prometheus.GaugeVec
}

// A report is what the store has from this node about one tenant's minions.
type report struct {
	joins     int64 // 0 if the store may have anything
	of        *live // whose seats it follows
	sightings map[string]sighting
}

func newNode(s *Server) *node {
	n := &node{
		server: s, id: rand.Text(), reported: map[string]*report{},
		differs: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "strait_master_node_differs", Help: "1 while this node's files, pillar or policy are not those of most nodes.",
		}, []string{"tenant", "part"}),
	}
	s.metrics.registry.MustRegister(n.differs, keyMetrics{s}, sourceMetrics{s}, prometheus.NewGaugeFunc(
		prometheus.GaugeOpts{Name: "strait_master_store_up", Help: "1 while this node can read and write the database."},
		func() float64 {
			if s.store.Health(s.ctx) != nil {
				return 0
			}
			return 1
		}))
	return n
}

// join starts the reports, if there may be other nodes to read them. The caller holds the server's lock.
func (n *node) join(cfg *Config) {
	s := n.server
	if !s.store.Shared() {
		return
	}
	host, _ := os.Hostname() // a name is only for people to read
	if addr := s.addr(""); addr != nil {
		host += addr.String()[strings.LastIndex(addr.String(), ":"):]
	}
	n.name = cmp.Or(cfg.NodeName, host)
	// Each has a goroutine, so that a slow git remote or a flood of minions cannot make the node look dead.
	s.tasks.Go(func() { n.every(heartbeatEvery, n.heartbeat) })
	s.tasks.Go(func() { n.every(reportEvery, n.reportMinions) })
	s.tasks.Go(func() { n.every(compareEvery, n.compare) })
}

func (n *node) every(period time.Duration, work func(context.Context) error) {
	s, ticker := n.server, time.NewTicker(period)
	defer ticker.Stop()
	for s.ctx.Err() == nil {
		// The feed reports a database that is away.
		if err := work(s.ctx); err != nil && s.ctx.Err() == nil && s.store.Fresh() == nil {
			s.throttle.Warn("node", "cannot report to the other nodes, and will try again", zap.Error(err))
		}
		select {
		case <-s.ctx.Done():
		case <-ticker.C:
		}
	}
}

// leave tells the other nodes of a clean stop. If it cannot, they will find the node dead.
func (n *node) leave() {
	if n.joins.Swap(0) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leavePatience)
	defer cancel()
	_ = n.server.store.Leave(ctx, n.id)
}

func (n *node) heartbeat(ctx context.Context) error {
	s := n.server
	var held []string
	if path := s.Config().StoreKey; path != "" {
		keys, _ := store.ReadKeys(path) // a node that cannot read the file holds none
		for _, key := range keys {
			held = append(held, key.ID())
		}
	}
	known, err := s.store.Heartbeat(ctx, store.Node{
		ID: n.id, Name: n.name, Version: daemon.Version(), KeyIDs: strings.Join(held, " "), Started: s.started, Seen: time.Now(),
	})
	if !known && err == nil || n.joins.Load() == 0 {
		n.joins.Add(1)
	}
	return err
}

// awake returns the tenants that are in use, by name.
func (n *node) awake() map[string]*live {
	awake := map[string]*live{}
	for _, t := range n.server.Tenants() {
		if l := t.awake.Load(); l != nil {
			awake[t.name] = l
		}
	}
	return awake
}

// reportMinions stores how the node's connections differ from its last report.
func (n *node) reportMinions(ctx context.Context) error {
	joins, awake := n.joins.Load(), n.awake()
	if joins == 0 {
		return nil
	}
	for name, l := range awake {
		if n.reported[name] == nil {
			n.reported[name] = &report{joins, l, map[string]sighting{}}
		}
	}
	for name, last := range n.reported {
		rows, l := n.server.store.Tenant(name), awake[name]
		if l != last.of || last.joins != joins {
			if err := rows.ForgetNode(ctx, n.id); err != nil {
				return err
			}
			*last = report{joins, l, map[string]sighting{}}
		}
		if l == nil {
			delete(n.reported, name)
			continue
		}
		if err := rows.PutPresence(ctx, l.seats.update(n.id, last.sightings)); err != nil {
			last.joins = 0
			return err
		}
	}
	return nil
}

func aliveNodes(ctx context.Context, db *store.Store) (map[string]store.Node, error) {
	nodes, err := db.Nodes(ctx)
	alive := map[string]store.Node{}
	for _, n := range nodes {
		alive[n.ID] = n
	}
	maps.DeleteFunc(alive, func(_ string, n store.Node) bool { return !n.Alive() })
	return alive, err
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
	odd, list := oddOnesOut(served), []NodeStatus{}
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
