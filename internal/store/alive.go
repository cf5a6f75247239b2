package store

import (
	"context"
	"maps"
)

// AliveNodes returns the nodes that are alive, by id.
func (s *Store) AliveNodes(ctx context.Context) (map[string]Node, error) {
	nodes, err := s.Nodes(ctx)
	alive := map[string]Node{}
	for _, n := range nodes {
		alive[n.ID] = n
	}
	maps.DeleteFunc(alive, func(_ string, n Node) bool { return !n.Alive() })
	return alive, err
}
