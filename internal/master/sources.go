package master

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"strait/internal/store"
	"strait/internal/tree"
)

// sourceMemoryTimeout bounds a tree's wait for the store, since requests wait for the tree.
const sourceMemoryTimeout = 3 * time.Second

// treeOptions returns the safeguards that every source of the tenant's has.
func (t *Tenant) treeOptions(cfg *Config, c *TenantConfig) tree.Options {
	return tree.Options{Memory: sourceMemory{t, cfg.DataDir}, Quiet: tree.QuietTime, LinkRoots: c.LinkRoots}
}

// A sourceMemory is a tenant's [tree.Memory], in the store. An inspection reads it, and adds nothing.
type sourceMemory struct {
	tenant  *Tenant
	dataDir string
}

func (m sourceMemory) Names() ([]string, error) {
	ctx, cancel := context.WithTimeout(m.tenant.server.ctx, sourceMemoryTimeout)
	defer cancel()
	noted, folders, err := m.readNotes()
	if err != nil {
		return nil, err
	}
	if len(folders) > 0 && !m.tenant.server.scratch && m.Add(noted...) == nil {
		err = removeAll(folders)
	}
	names, errStore := m.tenant.rows.Sources(ctx)
	return append(names, noted...), errors.Join(err, errStore)
}

func (m sourceMemory) Add(names ...string) error {
	t := m.tenant
	if t.server.scratch {
		return nil
	}
	if !t.served() { // or a tenant that was just removed would get rows again
		return errTenantClosed
	}
	ctx, cancel := context.WithTimeout(t.server.ctx, sourceMemoryTimeout)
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
func (s *Server) makeRoots(name, settings string) {
	c, err := s.Config().parseAdded(name, settings)
	if err == nil {
		for _, folders := range c.FileRoots {
			for i := range folders {
				folders[i] = c.Path(folders[i])
			}
		}
		err = MakeRoots(c.FileRoots, c.PillarRoots)
	}
	if err != nil {
		s.log.Warn("cannot make the roots of a new tenant, which fail until they exist", zap.String("tenant", name), zap.Error(err))
	}
}

// sourceParts name what sources are for.
var sourceParts = []string{"files", "pillar", "policy"}

func (s *setup) sources(part string) []tree.Follower {
	switch part {
	case "files":
		return s.files.Sources()
	case "pillar":
		return s.pillar.Sources()
	}
	return s.policy.Sources()
}

// A SourceFault is something that is wrong with a root or a git remote.
type SourceFault struct {
	Tenant string `json:"tenant"`
	Part   string `json:"part"` // files, pillar or policy
	Cause  string `json:"cause"`
	err    error
}

// SourceFaults returns what was wrong with the tenant's sources when this node last read them. It never waits.
func (t *Tenant) SourceFaults() (faults []SourceFault) {
	s := t.setup.Load()
	var add func(part string, err error)
	add = func(part string, err error) {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, err := range joined.Unwrap() {
				add(part, err)
			}
		} else if err != nil {
			faults = append(faults, SourceFault{t.name, part, err.Error(), err})
		}
	}
	for _, part := range sourceParts {
		for _, source := range s.sources(part) {
			add(part, source.Fault())
		}
	}
	return faults
}

// CheckSources is SourceFaults, after reading every source.
func (t *Tenant) CheckSources() []SourceFault {
	s := t.setup.Load()
	for _, part := range sourceParts {
		for _, source := range s.sources(part) {
			_, _ = source.Current() // Fault has the error
		}
	}
	return t.SourceFaults()
}

// AllowEmpty has every node accept that a root, or an environment of a git remote, has lost its content. The name is the
// one in the fault. It refuses one that has lost nothing, which must stay protected.
func (t *Tenant) AllowEmpty(ctx context.Context, actor, name string) error {
	var records, others []string
	path, _ := filepath.Abs(name) // without a working folder, the name must be exact
	for _, fault := range t.CheckSources() {
		lost, ok := errors.AsType[*tree.LostError](fault.err)
		if ok && (lost.Name == name || lost.Name == path || lost.Name == t.Config().Path(name)) {
			records, name = append(records, lost.Records...), lost.Name
		} else {
			others = append(others, "\n  "+fault.Cause)
		}
	}
	if len(records) == 0 && len(others) == 0 {
		return invalidf("%s has lost nothing, and no source of %s is failing; empty it first", name, t.name)
	} else if len(records) == 0 {
		return invalidf("%s is not a source that has lost its content; the faults of %s are:%s", name, t.name, strings.Join(others, ""))
	}
	noted, folders, err := sourceMemory{t, t.server.Config().DataDir}.readNotes()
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

var sourceFailing = prometheus.NewDesc("strait_master_source_failing",
	"1 while a root or a git remote cannot be served as it is.", []string{"tenant", "part"}, nil)

// sourceMetrics gives what is known at once. It has the sources that fail read again for the next scrape, so that an
// alert ends even if no minion asks.
type sourceMetrics struct{ server *Server }

func (sourceMetrics) Describe(to chan<- *prometheus.Desc) { to <- sourceFailing }

func (m sourceMetrics) Collect(to chan<- prometheus.Metric) {
	for _, t := range m.server.Tenants() {
		for _, part := range sourceParts {
			failing := 0.0
			for _, source := range t.setup.Load().sources(part) {
				if source.Fault() != nil {
					failing = 1
					go source.Current() //nolint:errcheck // Fault will have it; the call ends within a tree's hold limit
				}
			}
			to <- prometheus.MustNewConstMetric(sourceFailing, prometheus.GaugeValue, failing, t.name, part)
		}
	}
}
