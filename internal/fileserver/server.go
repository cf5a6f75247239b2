// Package fileserver answers the file commands of a minion whose identity is
// proven, under the policy's file rules.
//
//	files, err := fileserver.New(cfg, policies, fileserver.Options{Base: dir, Log: log})
//	...
//	chunk, err := files.Read(ctx, minion, "base", "nginx/init.sls", 0)
//	if errors.Is(err, fileserver.ErrAbsent) { ... }
//
// What is hidden is absent: nothing here tells the two apart, but Explain. Any
// other error is a failure, and must get no answer, since a minion that is told
// a file is gone may delete its copy. Envelopes, signatures and compression are
// left to the caller.
package fileserver

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/policy"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/top"
	"strait/internal/tree"
	"strait/internal/value"
)

// ErrAbsent means that there is no such file for this minion.
var ErrAbsent = errors.New("no such file")

// attempts bounds the tries at a file that keeps changing meanwhile.
const attempts = 3

// Options are what a Server needs from its tenant.
type Options struct {
	Tenant  string
	Base    string // relative paths in the configuration start here
	DataDir string // a folder of its own, for git's copies and pushed files; made when needed
	Log     *zap.Logger
	Trees   tree.Options // for the roots and git
	// Roots, if set, is served in place of file_roots, and before gitfs_remotes.
	Roots tree.Follower

	// The state top is rendered by Renderer, which was made from Rendering.
	Top       top.Settings
	Renderer  *sls.Renderer
	Rendering sls.Config
	Python    *pyworker.Pool // for master_tops

	// Refused, if set, is told each time a rule hides a file that a minion asks
	// for. It must not block.
	Refused func(Refusal)
}

// A Minion is who is asking.
type Minion struct {
	ID      string     // proven
	Grains  *value.Map // for the rules, which need only the id and the trusted ones
	Trusted *value.Map // the trusted ones alone, for mounts
	// Policy is the one that gave those grains. If it is nil, the one in force is used.
	Policy *policy.Policy

	// These are costly, and are called only for the state top and for groups.
	// AllGrains gives all that the master believes; if it is nil, Grains do.
	AllGrains func(context.Context) (*value.Map, error)
	Pillar    func(context.Context) (*value.Map, error)
	Mine      sls.MineFunc // for a state top that calls mine.get; may be nil
	// AnswerPython returns what serves one call of the modules of master_tops. It may be nil.
	AnswerPython func() Answer

	TrustedNames       []string    // of all the trusted grains, whether it has them or not
	SaltEnv, PillarEnv string      // its own, for StateTop
	TopFailed          func(error) // if not nil, it is given the cause when the minion is told that its top failed
}

// An Answer serves what Python asks of the master.
type Answer = func(ctx context.Context, name string, args *value.Map) (any, error)

// A Server serves one tenant's files. It is safe for concurrent use.
type Server struct {
	cfg      Config
	options  Options
	policies *policy.Source
	hash     crypto.Hash
	ignores  ignores

	backends []backend // the first that has a file serves it
	trees    []*treeBackend
	git      *tree.Git

	overlay   overlay
	held      held
	downloads *downloads
	reported  reported
	inbox     inbox
}

// New checks the configuration. Nothing is read until it is asked for.
func New(cfg Config, policies *policy.Source, o Options) (*Server, error) {
	cfg.HashType = cmp.Or(cfg.HashType, "sha256")
	cfg.BufferSize = cmp.Or(cfg.BufferSize, defaultBufferSize)
	s := &Server{cfg: cfg, options: o, policies: policies, hash: hashes[cfg.HashType]}
	switch {
	case s.hash == 0:
		return nil, config.KeyErrorf("hash_type", "hash_type: %q is not md5, sha1, sha224, sha256, sha384 or sha512", cfg.HashType)
	case cfg.BufferSize > maxBufferSize:
		return nil, config.KeyErrorf("file_buffer_size", "file_buffer_size: at most %d bytes fit in a reply", maxBufferSize)
	case cfg.RecvMaxSize < 0 || cfg.RecvMaxSize > 1<<30:
		return nil, config.KeyErrorf("file_recv_max_size", "file_recv_max_size: give it in MiB")
	case len(cfg.MasterTops) > 0 && !o.Python.Enabled():
		return nil, config.KeyErrorf("master_tops", "master_tops: %w", pyworker.ErrOff)
	}
	s.downloads = &downloads{dir: o.DataDir, log: o.Log, byMinion: map[string][]*download{}, copies: map[*tree.File]*fileCopy{}}
	var err error
	if s.ignores, err = cfg.ignores(); err != nil {
		return nil, err
	}
	for i, mount := range cfg.HTTP {
		b, err := newHTTPBackend(mount, o)
		if err != nil {
			return nil, config.KeyErrorf("fileserver_http", "fileserver_http %d: %w", i+1, err)
		}
		s.backends = append(s.backends, b)
	}
	if err := s.openTrees(); err != nil {
		return nil, err
	}
	return s, nil
}

// TakeOver has s go on with the downloads that began under old, which it replaces. It must come before any use of s.
func (s *Server) TakeOver(old *Server) { s.downloads = old.downloads }

// Close stops watching and fetching.
func (s *Server) Close() {
	for _, b := range s.backends {
		b.close()
	}
}

// Envs returns the sorted names of the environments in which m can see anything.
func (s *Server) Envs(ctx context.Context, m Minion) ([]string, error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	return r.envs(ctx, s.backends)
}

// A Hash is the hash of a file.
type Hash struct {
	Sum  string // in hex
	Type string // as hash_type names it
}

// Hash returns the hash of what Read would give.
func (s *Server) Hash(ctx context.Context, m Minion, env, path string) (Hash, error) {
	hash := Hash{Type: s.cfg.HashType}
	err := s.with(ctx, m, env, path, func(_ string, c content) (err error) {
		hash.Sum, err = c.sum(s.hash)
		return err
	})
	return hash, err
}

// A Stat describes a file.
type Stat struct {
	Path    string // canonical
	Mode    int64  // as st_mode
	Size    int64
	ModTime time.Time
}

// List returns the ten numbers of Python's os.stat. Those that describe the
// master, rather than the file, are blank.
func (s Stat) List() []any {
	when := s.ModTime.Unix()
	return value.List([]int64{s.Mode, 0, 0, 1, 0, 0, s.Size, when, when, when})
}

// Stat describes what Read would give.
func (s *Server) Stat(ctx context.Context, m Minion, env, path string) (Stat, error) {
	var stat Stat
	err := s.with(ctx, m, env, path, func(path string, c content) error {
		stat = c.stat()
		stat.Path = path
		return nil
	})
	return stat, err
}

// with finds a file that m may read, and lends it to use.
func (s *Server) with(ctx context.Context, m Minion, env, path string, use func(string, content) error) error {
	r, err := s.begin(m)
	if err != nil {
		return err
	}
	env, path, ok := policy.Canonical(env, path)
	if !ok {
		return ErrAbsent
	}
	return retry(func() error {
		c, err := r.open(ctx, env, path)
		if err != nil {
			return err
		}
		return use(path, c)
	})
}

// retry does work again if a file changed under it.
func retry(work func() error) error {
	for attempt := 1; ; attempt++ {
		if err := work(); !errors.Is(err, tree.ErrChanged) || attempt == attempts {
			return err
		}
	}
}

// A Kind is one of Salt's lists of paths.
type Kind int

// The kinds.
const (
	Files Kind = iota
	Dirs
	EmptyDirs
)

// List returns the sorted paths that m can see and that start with prefix. As in
// Salt, the prefix loses its outer slashes, and need not end where a name does.
func (s *Server) List(ctx context.Context, m Minion, kind Kind, env, prefix string) ([]string, error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	return r.list(ctx, s.backends, kind, env, prefix)
}

// Links returns the symlinks that m can see, and the text of each.
func (s *Server) Links(ctx context.Context, m Minion, env, prefix string) (map[string]string, error) {
	r, err := s.begin(m)
	if err != nil {
		return nil, err
	}
	return r.links(ctx, s.backends, env, prefix)
}

func (r *request) links(ctx context.Context, backends []backend, env, prefix string) (map[string]string, error) {
	links := map[string]string{}
	taken := map[string]bool{}
	err := r.eachListing(ctx, backends, env, prefix, func(v *sight, prefix string) {
		for entry := range v.entries(prefix) {
			if entry.Link != "" && !taken[entry.Path] {
				links[entry.Path] = entry.Link
			}
			if len(backends) > 1 || entry.Dir || entry.Link != "" {
				taken[entry.Path] = true
			}
		}
	})
	return links, err
}

// AllEnvs returns the environments of the roots and git, for an operator.
func (s *Server) AllEnvs(ctx context.Context) ([]string, error) {
	return s.unruled().envs(ctx, s.treeBackends())
}

// ListAll is List for an operator: the roots and git, under no file rules.
func (s *Server) ListAll(ctx context.Context, kind Kind, env, prefix string) ([]string, error) {
	return s.unruled().list(ctx, s.treeBackends(), kind, env, prefix)
}

// AllLinks is Links for an operator.
func (s *Server) AllLinks(ctx context.Context, env string) (map[string]string, error) {
	return s.unruled().links(ctx, s.treeBackends(), env, "")
}

// EnvsByBackend returns the environments of the roots and of git, under Salt's names for those backends.
func (s *Server) EnvsByBackend() (map[string][]string, error) {
	envs := map[string][]string{}
	for _, b := range s.trees {
		snapshot, err := b.source.Current()
		if err != nil {
			return nil, err
		}
		name := "roots"
		if _, isGit := b.source.(*tree.Git); isGit {
			name = "gitfs"
		}
		envs[name] = snapshot.Envs()
	}
	return envs, nil
}

func (s *Server) treeBackends() []backend { return s.backends[len(s.cfg.HTTP):] }

// Update fetches the git remotes now. The roots are read again at their next use, since a network file system tells of
// no changes.
func (s *Server) Update(ctx context.Context) error {
	for _, b := range s.trees {
		if roots, ok := b.source.(*tree.Source); ok {
			roots.Rescan()
		}
	}
	if s.git == nil {
		return nil
	}
	return s.git.Update(ctx)
}

// Check reads the roots and git, and describes what they leave out.
func (s *Server) Check() (warnings []string, err error) {
	for _, b := range s.trees {
		snapshot, err := b.source.Current()
		if err != nil {
			return nil, err
		}
		warnings = slices.Concat(warnings, snapshot.Warnings())
	}
	return warnings, nil
}

// Sources returns the roots and git, as far as they are in use.
func (s *Server) Sources() (sources []tree.Follower) {
	for _, b := range s.trees {
		sources = append(sources, b.source)
	}
	return sources
}
