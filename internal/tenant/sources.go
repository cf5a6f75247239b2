package tenant

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tenant/sourcelist"
	"strait/internal/tree"
	"strait/internal/value"
)

func (s *Setup) sourceList() sourcelist.Memory {
	t, dir := s.tenant, filepath.Join(s.host.DataDir, "tenants", s.name)
	return sourcelist.Memory{Context: t.registry.Context, Rows: t.rows, Dir: dir, ReadOnly: t.registry.Scratch, CheckServed: t.checkServed}
}

// makeRoots makes the roots of a tenant that is being added. A master that may not write there leaves it to the operator.
func (reg *Registry) makeRoots(name, settings string) {
	c, err := reg.Routing().host.parseAdded(name, settings)
	if err == nil {
		for _, folders := range c.FileRoots {
			for i := range folders {
				folders[i] = c.Path(folders[i])
			}
		}
		err = tree.MakeRoots(c.FileRoots, c.PillarRoots)
	}
	if err != nil {
		reg.Log.Warn("cannot make the roots of a new tenant, which fail until they exist", zap.String("tenant", name), zap.Error(err))
	}
}

// SourceParts name what sources are for.
var SourceParts = []string{"files", "pillar", "policy"}

// Sources returns the roots and git remotes of one of the SourceParts.
func (s *Setup) Sources(part string) []tree.Follower {
	switch part {
	case "files":
		return s.Files.Sources()
	case "pillar":
		return s.compiler.Sources()
	}
	return s.PolicySource.Sources()
}

// A SourceFault is something that is wrong with a root or a git remote.
type SourceFault struct {
	Tenant string `json:"tenant"`
	Part   string `json:"part"` // files, pillar or policy
	Cause  string `json:"cause"`
	Err    error  `json:"-"`
}

// SourceFaults returns what was wrong with the tenant's sources when this node last read them. It never waits.
func (s *Setup) SourceFaults() (faults []SourceFault) {
	var add func(part string, err error)
	add = func(part string, err error) {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, err := range joined.Unwrap() {
				add(part, err)
			}
		} else if err != nil {
			faults = append(faults, SourceFault{s.name, part, err.Error(), err})
		}
	}
	for _, part := range SourceParts {
		for _, source := range s.Sources(part) {
			add(part, source.Fault())
		}
	}
	return faults
}

// CheckSources is SourceFaults, after reading every source.
func (s *Setup) CheckSources() []SourceFault {
	for _, part := range SourceParts {
		for _, source := range s.Sources(part) {
			_, _ = source.Current() // Fault has the error
		}
	}
	return s.SourceFaults()
}

// AllowEmpty has every node accept that a root, or an environment of a git remote, has lost its content. The name is the
// one in the fault. It refuses one that has lost nothing, which must stay protected.
func (t *Tenant) AllowEmpty(ctx context.Context, actor, name string) error {
	var records, others []string
	path, _ := filepath.Abs(name) // without a working folder, the name must be exact
	for _, fault := range t.Setup().CheckSources() {
		lost, ok := errors.AsType[*tree.LostError](fault.Err)
		if ok && (lost.Name == name || lost.Name == path || lost.Name == t.Config().Path(name)) {
			records, name = append(records, lost.Records...), lost.Name
		} else {
			others = append(others, "\n  "+fault.Cause)
		}
	}
	if len(records) == 0 && len(others) == 0 {
		return refusal.Invalidf("%s has lost nothing, and no source of %s is failing; empty it first", name, t.name)
	} else if len(records) == 0 {
		return refusal.Invalidf("%s is not a source that has lost its content; the faults of %s are:%s", name, t.name, strings.Join(others, ""))
	}
	return t.Setup().sourceList().Forget(ctx, records, store.Record{Actor: actor, Action: "tree.allow-empty", Subject: name})
}

// updateSourcesTag is the event that has the other nodes fetch a tenant's git remotes. Listeners never get it.
const updateSourcesTag = "strait/node/update_sources"

// UpdateSources has every node fetch the tenant's git remotes now: those of the files, the pillar and the policy. It
// waits for this node alone. The text of its refusal.SourceFailed has no credentials and no path of the host's.
func (t *Tenant) UpdateSources(ctx context.Context) error {
	var errAnnounce error
	if reg := t.registry; reg.Store.Shared() {
		errAnnounce = t.rows.Update(ctx, func(tx *store.Tx) error {
			tx.Announce("", updateSourcesTag, value.MapOf("node", reg.NodeID))
			return nil
		})
	}
	if err := t.fetchSources(ctx); err != nil && ctx.Err() == nil {
		return &refusal.Error{Reason: refusal.SourceFailed, Text: tree.SafeText(err), Cause: err}
	}
	return cmp.Or(errAnnounce, ctx.Err())
}

// followUpdate fetches because a node has asked. A remote logs its own faults.
func (t *Tenant) followUpdate(node string) {
	if reg := t.registry; node != reg.NodeID && !reg.Scratch && t.checkServed() == nil {
		reg.Tasks.Go(func() { _ = t.fetchSources(reg.Context) })
	}
}

func (t *Tenant) fetchSources(ctx context.Context) error {
	s := t.Setup()
	return errors.Join(s.PolicySource.Update(ctx), s.Files.Update(ctx), s.compiler.Update(ctx))
}
