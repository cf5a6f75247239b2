package fileserver

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"strait/internal/policy"
	"strait/internal/tree"
)

// A treeBackend serves snapshots: of file_roots, or of gitfs_remotes.
type treeBackend struct {
	source          tree.Follower
	ignoresSymlinks bool // in lists; as in Salt, a link can still be fetched by its name

	mu       sync.Mutex
	snapshot *tree.Snapshot // what catalogs were made from
	policy   *policy.Policy
	catalogs map[catalogKey]func() (*catalog, error)
}

// A catalogKey holds no name that a minion chose, since under __env__ it may
// choose any number.
type catalogKey struct {
	env   *tree.Env
	rules *policy.Rules
}

func (s *Server) openTrees() error {
	order, err := s.cfg.backendOrder()
	if err != nil {
		return err
	}
	if s.options.Roots != nil {
		b := &treeBackend{source: s.options.Roots, ignoresSymlinks: s.cfg.IgnoreSymlinks}
		s.trees, s.backends = append(s.trees, b), append(s.backends, b)
	}
	for _, name := range order {
		b := &treeBackend{}
		switch {
		case name == "roots" && s.options.Roots == nil && len(s.cfg.FileRoots) > 0:
			roots, err := s.cfg.roots(s.options.Base)
			if err != nil {
				return err
			}
			options := s.options.Trees
			options.Top, options.ForStates = s.options.Top.Path(), true
			options.Ignore = func(path string) bool {
				ignored, err := s.ignores.match(path)
				return ignored && err == nil
			}
			b.source = options.Watch(roots, s.options.Log)
			b.ignoresSymlinks = s.cfg.IgnoreSymlinks
		case name == "gitfs" && len(s.cfg.Remotes) > 0:
			o := tree.GitOptions{Base: s.options.Base, Cache: filepath.Join(s.options.DataDir, "gitfs"), Log: s.options.Log, Memory: s.options.Trees.Memory}
			o.Top, o.ForStates, o.Copies = s.options.Top.Path(), true, s.options.Trees.Copies
			if s.git, err = s.cfg.Open(o); err != nil {
				return err
			}
			b.source = s.git
		default:
			continue
		}
		s.trees, s.backends = append(s.trees, b), append(s.backends, b)
	}
	return nil
}

// Size estimates the bytes that Release would free.
func (s *Server) Size() (bytes int) {
	for _, b := range s.trees {
		if roots, ok := b.source.(*tree.Source); ok {
			bytes += roots.Size()
		}
	}
	return bytes
}

// Release forgets the roots and the lists of files, until they are next needed.
// What git has fetched stays, since it serves while a remote is down.
func (s *Server) Release() {
	for _, b := range s.trees {
		if roots, ok := b.source.(*tree.Source); ok {
			roots.Release()
		}
		b.mu.Lock()
		b.snapshot, b.policy, b.catalogs = nil, nil, nil
		b.mu.Unlock()
	}
	s.overlay.mu.Lock()
	defer s.overlay.mu.Unlock()
	s.overlay.parts, s.overlay.whole = nil, nil
}

func (b *treeBackend) close() { b.source.Close() }

func (b *treeBackend) envs(_ context.Context, r *request) ([]string, error) {
	snapshot, err := r.current(b)
	if err != nil {
		return nil, err
	}
	return snapshot.Envs(), nil
}

func (b *treeBackend) find(_ context.Context, r *request, env, path string) (*found, error) {
	snapshot, err := r.current(b)
	if err != nil {
		return nil, err
	}
	files := snapshot.Env(env)
	if files == nil {
		return nil, r.refuseHash(b, env)
	}
	entry, ok := files.Entry(path)
	if !ok || r.withholds(&entry) {
		return nil, nil
	}
	if path != r.options.Top.Path() { // a highstate reads that of every environment, needed or not
		files.MarkServed()
	}
	return &found{content: stored{entry.File, entry.Aliases}, aliases: entry.Aliases, err: entry.File.Err()}, nil
}

func (b *treeBackend) list(_ context.Context, r *request, env, _ string) (*catalog, error) {
	snapshot, err := r.current(b)
	if err != nil {
		return nil, err
	}
	key := catalogKey{snapshot.Env(env), r.rules(env)}
	if key.env == nil {
		return nil, r.refuseHash(b, env)
	}
	build := func() (*catalog, error) {
		c, err := r.newCatalog(env, key.env.Entries(), func(entry *tree.Entry) bool {
			return b.ignoresSymlinks && entry.Symlink || r.withholds(entry)
		})
		if err == nil {
			c.tree = key.env
		}
		return c, err
	}
	if r.policy == nil { // an operator's list is rare, and must not displace the minions'
		return build()
	}
	b.mu.Lock()
	if b.snapshot != snapshot || b.policy != r.policy {
		b.snapshot, b.policy, b.catalogs = snapshot, r.policy, map[catalogKey]func() (*catalog, error){}
	}
	if b.catalogs[key] == nil {
		b.catalogs[key] = sync.OnceValues(build)
	}
	once := b.catalogs[key]
	b.mu.Unlock()
	return once()
}

// refuseHash fails a request to git for an environment that nothing has, if Salt would take its name for a commit's.
func (s *Server) refuseHash(b *treeBackend, env string) error {
	if _, isGit := b.source.(*tree.Git); !isGit || !tree.LooksLikeHash(env) {
		return nil
	}
	for _, other := range s.trees {
		if snapshot, err := other.source.Current(); err != nil || snapshot.Env(env) != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.cfg.HTTP, func(m Mount) bool { return m.Env == env }) {
		return nil
	}
	return fmt.Errorf("there is no environment %s; to serve the commit with that hash, make it the ref of one in gitfs_saltenv", env)
}

// withholds reports whether an entry is for no minion, whatever the rules say:
// the policy, and a state top reached by a name that would give its whole text.
func (s *Server) withholds(entry *tree.Entry) bool {
	if entry.File == nil || entry.File.Err() != nil {
		return false
	}
	isTop := func(name tree.Name) bool { return s.isTop(name.Path) }
	return s.policies.Conceals(entry.File) || !s.isTop(entry.Path) && slices.ContainsFunc(entry.Aliases, isTop)
}
