package cluster

import (
	"context"
	"slices"

	"strait/internal/client"
	"strait/internal/store"
)

// CompareNodes says for each node that is alive whether it served what most did for a tenant, when it last reported. It
// returns nothing for a lone node.
func CompareNodes(ctx context.Context, db *store.Store, tenant, self string) ([]client.NodeTrees, error) {
	if !db.Shared() {
		return nil, nil
	}
	nodes, err := db.Nodes(ctx)
	if nodes = slices.DeleteFunc(nodes, func(n store.Node) bool { return !n.Alive() }); err != nil || len(nodes) < 2 {
		return nil, err
	}
	served, err := servedByAlive(ctx, db)
	served = slices.DeleteFunc(served, func(d store.ServedDigests) bool { return d.Tenant != tenant })
	odd, all := inMinority(served), make([]client.NodeTrees, len(nodes))
	for i, node := range nodes {
		reports := slices.ContainsFunc(served, func(d store.ServedDigests) bool { return d.Node == node.ID })
		all[i] = client.NodeTrees{Name: node.Name, Answered: node.ID == self, Idle: !reports}
		for _, d := range odd[node.ID] {
			all[i].Differs = append(all[i].Differs, d.part)
		}
	}
	return all, err
}
