package tenant

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.uber.org/zap"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tree"
	"strait/internal/value"
)

// sourceMemoryTimeout bounds a tree's wait for the store, since requests wait for the tree.
const sourceMemoryTimeout = 3 * time.Second

// A sourceMemory is a tenant's [tree.Memory], in the store. An inspection reads it, and adds nothing.
type sourceMemory struct {
	tenant  *Tenant
	dataDir string
}

func (m sourceMemory) Names() ([]string, error) {
	ctx, cancel := context.WithTimeout(m.tenant.registry.Context, sourceMemoryTimeout)
	defer cancel()
	noted, folders, err := m.readNotes()
	if err != nil {
		return nil, err
	}
	if len(folders) > 0 && !m.tenant.registry.Scratch && m.Add(noted...) == nil {
		err = removeAll(folders)
	}
	names, errStore := m.tenant.rows.Sources(ctx)
	return append(names, noted...), errors.Join(err, errStore)
}

func (m sourceMemory) Add(names ...string) error {
	t := m.tenant
	if t.registry.Scratch {
		return nil
	}
	if !t.served() { // or a tenant that was just removed would get rows again
		return ErrNotServed
	}
	ctx, cancel := context.WithTimeout(t.registry.Context, sourceMemoryTimeout)
	defer cancel()
	return t.rows.Update(ctx, func(tx *store.Tx) error { return tx.AddSources(names...) })
}

// readNotes returns the roots that a data folder has from before the store kept them, a file for each, and the folders
// that hold those files.
func (m sourceMemory) readNotes() (roots, folders []string, err error) {
	for _, use := range []string{"files", "pillar"} {
		folder := filepath.Join(m.dataDir, "tenants", m.tenant.name, use, "roots")
		entries, err := os.ReadDir(folder)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		folders = append(folders, folder)
		for _, entry := range entries {
			text, err := os.ReadFile(filepath.Join(folder, entry.Name()))
			if err == nil {
				roots = append(roots, strings.TrimSuffix(string(text), "\n"))
			} else if !errors.Is(err, fs.ErrNotExist) { // else another source has just moved it to the store
				return nil, nil, err
			}
		}
	}
	return roots, folders, nil
}

func removeAll(folders []string) (err error) {
	for _, folder := range folders {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	return err
}

// MakeRoots makes those of a new tenant's roots that are missing.
func MakeRoots(byEnv ...map[string][]string) (err error) {
	for _, roots := range byEnv {
		for env, folders := range roots {
			for _, folder := range folders {
				err = errors.Join(err, os.MkdirAll(tree.FixedPart(env, folder), 0o755))
			}
		}
	}
	return err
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
		err = MakeRoots(c.FileRoots, c.PillarRoots)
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
	err    error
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
		lost, ok := errors.AsType[*tree.LostError](fault.err)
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
	noted, folders, err := sourceMemory{t, t.Setup().host.DataDir}.readNotes()
	if err != nil {
		return err
	}
	err = t.rows.Update(ctx, func(tx *store.Tx) error {
		return errors.Join(tx.AddSources(noted...), tx.DeleteSources(records...),
			tx.Audit(store.Record{Actor: actor, Action: "tree.allow-empty", Subject: name}))
	})
	if err != nil {
		return err
	}
	return removeAll(folders)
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
	if reg := t.registry; node != reg.NodeID && !reg.Scratch && t.served() {
		reg.Tasks.Go(func() { _ = t.fetchSources(reg.Context) })
	}
}

func (t *Tenant) fetchSources(ctx context.Context) error {
	s := t.Setup()
	return errors.Join(s.PolicySource.Update(ctx), s.Files.Update(ctx), s.compiler.Update(ctx))
}
