package cluster

import (
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/tree"
)

// looksBeforeWarning is how many looks in a row must find a difference, since no deployment reaches all nodes at once.
const looksBeforeWarning = 2

// A difference is a part of a tenant that a node does not serve as most do.
type difference struct{ tenant, part string }

// compare stores digests of what this node serves, and reports where they are not the other nodes'.
func (n *Node) compare(ctx context.Context) error {
	db := n.registry.Store
	served, err := servedByAlive(ctx, db)
	if err != nil {
		return err
	}
	stored := map[string]store.ServedDigests{}
	served = slices.DeleteFunc(served, func(d store.ServedDigests) bool {
		if d.Node == n.registry.NodeID {
			stored[d.Tenant] = d
		}
		return d.Node == n.registry.NodeID
	})
	for name, l := range n.registry.Active() {
		h := l.Handle()
		if h.Tenant.Activity.IdleFor() > time.Duration(n.registry.Routing().Host().CacheIdleTime) {
			// Its trees have been dropped, and are not worth reading for this. Empty digests have no vote.
			if _, votes := stored[name]; votes {
				if err := db.PutServedDigests(ctx, store.ServedDigests{Tenant: name, Node: n.registry.NodeID}); err != nil {
					return err
				}
			}
			continue
		}
		d := digests(h.Setup)
		if d.Tenant, d.Node = name, n.registry.NodeID; d != stored[name] {
			if err := db.PutServedDigests(ctx, d); err != nil {
				return err
			}
		}
		served = append(served, d)
	}
	n.reportDifferences(inMinority(served)[n.registry.NodeID])
	return nil
}

func (n *Node) reportDifferences(found []difference) {
	log, looks := n.registry.Log, map[difference]int{}
	for _, d := range found {
		if looks[d] = n.differing[d] + 1; looks[d] == looksBeforeWarning {
			n.Differs.WithLabelValues(d.tenant, d.part).Set(1)
			log.Warn("this node differs from the others, so minions' answers depend on where they land",
				zap.String("tenant", d.tenant), zap.String("part", d.part))
		}
	}
	for d := range n.differing {
		if looks[d] == 0 && n.Differs.DeleteLabelValues(d.tenant, d.part) {
			log.Info("this node agrees with the others again", zap.String("tenant", d.tenant), zap.String("part", d.part))
		}
	}
	n.differing = looks
}

func servedByAlive(ctx context.Context, db *store.Store) ([]store.ServedDigests, error) {
	alive, err := db.AliveNodes(ctx)
	if err != nil {
		return nil, err
	}
	served, err := db.AllServedDigests(ctx)
	return slices.DeleteFunc(served, func(d store.ServedDigests) bool { return alive[d.Node].ID == "" || d.Files == "" }), err
}

// inMinority returns, by node, the parts in which it is not with a majority. Of two nodes that disagree, that is both.
func inMinority(served []store.ServedDigests) map[string][]difference {
	parts := func(d store.ServedDigests) map[string]string {
		return map[string]string{"files": d.Files, "pillar": d.Pillar, "policy": d.Policy}
	}
	voters, votes := map[string]int{}, map[[3]string]int{}
	for _, d := range served {
		voters[d.Tenant]++
		for part, digest := range parts(d) {
			votes[[3]string{d.Tenant, part, digest}]++
		}
	}
	odd := map[string][]difference{}
	for _, d := range served {
		digests := parts(d)
		for _, part := range slices.Sorted(maps.Keys(digests)) {
			if 2*votes[[3]string{d.Tenant, part, digests[part]}] <= voters[d.Tenant] {
				odd[d.Node] = append(odd[d.Node], difference{d.Tenant, part})
			}
		}
	}
	return odd
}

// unreadable stands for the digest of what cannot be served at all.
const unreadable = "unreadable"

func digests(s *tenant.Setup) store.ServedDigests {
	d := store.ServedDigests{Files: digestTree(s.Files.Snapshot()), Pillar: digestTree(s.PillarTree.Current()), Policy: unreadable}
	if inputs, err := s.PolicySource.Inputs(); err == nil {
		d.Policy = digestFiles(inputs)
	}
	return d
}

func digestTree(snapshot *tree.Snapshot, err error) string {
	if err != nil {
		return unreadable
	}
	files := map[string]*tree.File{}
	for _, name := range snapshot.Envs() {
		for _, entry := range snapshot.Env(name).Entries() {
			files[name+"\x00"+entry.Path] = entry.File
		}
	}
	return digestFiles(files)
}

// digestFiles covers names and contents, and not times or modes, which differ between checkouts. A file may be nil.
func digestFiles(files map[string]*tree.File) string {
	digest := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if files[name] == nil {
			continue
		}
		content, err := files[name].Hash(crypto.SHA256)
		if err != nil {
			content = unreadable
		}
		fmt.Fprintf(digest, "%q %s\n", name, content)
	}
	return hex.EncodeToString(digest.Sum(nil))
}
