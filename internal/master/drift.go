package master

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
	"strait/internal/tree"
)

// patientLooks is how many looks in a row must find a difference, since no deployment reaches all nodes at once.
const patientLooks = 2

// A difference is a part of a tenant that a node does not serve as most do.
type difference struct{ tenant, part string }

// compare stores digests of what this node serves, and reports where they are not the other nodes'.
func (n *node) compare(ctx context.Context) error {
	db := n.server.store
	served, err := servedByAlive(ctx, db)
	if err != nil {
		return err
	}
	stored := map[string]store.ServedDigests{}
	served = slices.DeleteFunc(served, func(d store.ServedDigests) bool {
		if d.Node == n.id {
			stored[d.Tenant] = d
		}
		return d.Node == n.id
	})
	for name, l := range n.awake() {
		if l.idleFor() > time.Duration(n.server.Config().CacheIdleTime) {
			// Its trees have been dropped, and are not worth reading for this. Empty digests have no vote.
			if _, votes := stored[name]; votes {
				if err := db.PutServedDigests(ctx, store.ServedDigests{Tenant: name, Node: n.id}); err != nil {
					return err
				}
			}
			continue
		}
		d := l.setup.Load().digests()
		if d.Tenant, d.Node = name, n.id; d != stored[name] {
			if err := db.PutServedDigests(ctx, d); err != nil {
				return err
			}
		}
		served = append(served, d)
	}
	n.reportDifferences(oddOnesOut(served)[n.id])
	return nil
}

func (n *node) reportDifferences(found []difference) {
	log, looks := n.server.log, map[difference]int{}
	for _, d := range found {
		if looks[d] = n.differing[d] + 1; looks[d] == patientLooks {
			n.differs.WithLabelValues(d.tenant, d.part).Set(1)
			log.Warn("this node differs from the others, so minions' answers depend on where they land",
				zap.String("tenant", d.tenant), zap.String("part", d.part))
		}
	}
	for d := range n.differing {
		if looks[d] == 0 && n.differs.DeleteLabelValues(d.tenant, d.part) {
			log.Info("this node agrees with the others again", zap.String("tenant", d.tenant), zap.String("part", d.part))
		}
	}
	n.differing = looks
}

func servedByAlive(ctx context.Context, db *store.Store) ([]store.ServedDigests, error) {
	alive, err := aliveNodes(ctx, db)
	if err != nil {
		return nil, err
	}
	served, err := db.AllServedDigests(ctx)
	return slices.DeleteFunc(served, func(d store.ServedDigests) bool { return alive[d.Node].ID == "" || d.Files == "" }), err
}

// oddOnesOut returns, by node, the parts in which it is not with a majority. Of two nodes that disagree, that is both.
func oddOnesOut(served []store.ServedDigests) map[string][]difference {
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

func (s *setup) digests() store.ServedDigests {
	d := store.ServedDigests{Files: digestTree(s.files.Snapshot()), Pillar: digestTree(s.pillarRoots.Current()), Policy: unreadable}
	if inputs, err := s.policy.Inputs(); err == nil {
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
