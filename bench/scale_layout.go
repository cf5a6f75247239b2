package main

import (
	"cmp"
	"fmt"
	"syscall"

	"strait/internal/lab"
)

const (
	// portsPerEdge is under half of Linux's ports for outgoing connections, beyond which it finds a free one slowly.
	portsPerEdge = 12_000
	// spareDescriptors are a master's own reserve, and its connections for the requests under way.
	spareDescriptors = 1000
)

// A layout is a fleet, and the processes that it needs.
type layout struct {
	minions, nodeCount int
	perNode, perEdge   int // connections
	pace               int
	budget             int64

	relays bool // each minion is behind a relay
	keeps  bool // a minion that has connections of its own keeps the one for requests open, as Salt's does
	crowd  bool // all are old and at one address, and answer in no order
}

// layOut fits a fleet of one connection each to the limit on descriptors. Zero asks for the default.
func layOut(t lab.T, minions, nodes int) layout {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	descriptors := int(min(limit.Max, 1<<30))
	if descriptors < 4*spareDescriptors {
		t.Fatalf("a process may have %d descriptors, and this needs %d", descriptors, 4*spareDescriptors)
	}
	// An edge has two descriptors for each connection.
	l := layout{perNode: descriptors - spareDescriptors, perEdge: min(descriptors/2-spareDescriptors, portsPerEdge)}
	if l.minions = cmp.Or(minions, min(l.perNode, scaleGoal)); l.minions < 1000 {
		t.Fatalf("-minions must be at least 1000")
	}
	l.nodeCount = max(nodes, (l.minions+l.perNode-1)/l.perNode)
	return l
}

// behindRelays puts each minion behind a relay. To a master that lacks strait-mux, a relay passes on both of its minion's
// connections. If the nodes have no room for that many, minions open one for each return, as after a short idle_timeout.
func (l layout) behindRelays() layout {
	l.relays, l.keeps = true, 2*l.minions <= l.nodeCount*l.perNode
	return l
}

// withoutRelays leaves as many minions as the nodes can hold with two connections each.
func (l layout) withoutRelays() layout {
	l.minions, l.keeps = min(l.minions, l.nodeCount*l.perNode/2), true
	return l
}

func (l layout) edgeCount() int {
	connections := l.minions
	if l.keeps {
		connections *= 2
	}
	return (connections + l.perEdge - 1) / l.perEdge
}

func (l layout) String() string {
	fleet, nodes := "stock minions", "one node on SQLite"
	if l.relays {
		fleet = "relays"
	}
	if l.nodeCount > 1 {
		nodes = fmt.Sprint(l.nodeCount, " nodes on PostgreSQL")
	}
	return fmt.Sprintf("%d %s, %s, edges: %d", l.minions, fleet, nodes, l.edgeCount())
}
