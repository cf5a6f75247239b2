package tree

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"strait/internal/target"
)

// A mirror is our copy of one remote.
type mirror struct {
	settings
	endpoint    *endpoint
	dir         string
	allow, deny []*target.Target
	objects     *objects
	tried       chan struct{} // closed after the first fetch, however it went

	mu    sync.Mutex
	refs  refs // that view was made from
	view  *view
	fault error // of the last update
}

func newMirror(remote Remote, s settings, o GitOptions) (*mirror, error) {
	if err := s.apply(remote.options); err != nil {
		return nil, err
	}
	s.base = cmp.Or(s.base, defaultBranch)
	for _, kind := range s.refTypes {
		if !slices.Contains([]string{"branch", "tag", "sha"}, kind) {
			return nil, fmt.Errorf("ref_types: %q is not branch, tag or sha", kind)
		}
	}
	e, err := newEndpoint(remote.url, s, o.Base)
	if err != nil {
		return nil, err
	}
	// Two entries for one URL get a folder each, so that they never write to
	// the same one. Credentials are left out: a new password keeps the copy.
	key := sha256.Sum256(fmt.Appendf(nil, "%q", []string{e.url, s.branch, s.env, s.base, s.root, s.mountpoint}))
	dir := filepath.Join(o.Cache, hex.EncodeToString(key[:16]))
	m := &mirror{settings: s, endpoint: e, dir: dir, objects: &objects{dir: dir, remote: e.name}, tried: make(chan struct{})}
	if m.allow, err = envPatterns(s.whitelist); err != nil {
		return nil, fmt.Errorf("saltenv_whitelist: %w", err)
	}
	if m.deny, err = envPatterns(s.blacklist); err != nil {
		return nil, fmt.Errorf("saltenv_blacklist: %w", err)
	}
	return m, nil
}

func (m *mirror) cached() bool {
	_, err := os.Stat(filepath.Join(m.dir, refsFile))
	return err == nil
}

// update fetches, and reads what came. It logs a fault once, and its end.
func (m *mirror) update(ctx context.Context, log *zap.Logger) error {
	err := m.fetch(ctx)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		err = m.load()
	}
	if err != nil {
		err = fmt.Errorf("git remote %s: %s", m.endpoint.url, m.endpoint.scrub(err))
	}
	switch {
	case ctx.Err() != nil:
	case err != nil && m.fault == nil:
		log.Error("cannot update a git remote; what was fetched before keeps serving", zap.Error(err))
	case err == nil && m.fault != nil:
		log.Info("a git remote is up to date again", zap.String("remote", m.endpoint.url))
	}
	m.fault = err
	return err
}

func (m *mirror) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	// A reload or a check may be fetching into the same copy.
	lock := flock.New(filepath.Join(m.dir, "lock"))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer lock.Close()
	dropUnfinishedPacks(m.dir) // of a crash
	defer dropUnfinishedPacks(m.dir)
	known, err := readRefs(m.dir)
	if err != nil {
		return err
	}
	store := newFetchStore(m.dir, known)
	defer store.Close()
	if err := m.endpoint.fetch(ctx, store); err != nil {
		return err
	}
	fetched, err := branchesAndTags(store)
	if err != nil || known != nil && maps.Equal(fetched, known) {
		return err
	}
	return fetched.write(m.dir)
}

// current returns the last good view, which may be from before a restart.
func (m *mirror) current() (*view, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.view != nil {
		return m.view, nil
	}
	if !m.cached() {
		return nil, cmp.Or(m.fault, fmt.Errorf("git remote %s: the first fetch has not finished", m.endpoint.url))
	}
	if err := m.load(); err != nil {
		return nil, fmt.Errorf("git remote %s: %w", m.endpoint.url, err)
	}
	return m.view, nil
}

// load makes a new view if the refs have moved.
func (m *mirror) load() error {
	refs, err := readRefs(m.dir)
	if err != nil || m.view != nil && maps.Equal(refs, m.refs) {
		return err
	}
	commits := m.objects.reopen()
	v, err := m.viewOf(refs, commits)
	if err != nil {
		return err
	}
	commits.keep()
	m.refs, m.view = refs, v
	return nil
}

func (m *mirror) viewOf(refs refs, commits *reader) (*view, error) {
	byName := map[string]plumbing.Hash{}
	for ref, hash := range refs {
		if ref.IsBranch() && m.uses("branch") {
			byName[strings.TrimPrefix(ref.String(), "refs/heads/")] = hash
		}
	}
	for ref, hash := range refs { // a branch wins over a tag
		if name := strings.TrimPrefix(ref.String(), "refs/tags/"); ref.IsTag() && m.uses("tag") && byName[name].IsZero() {
			byName[name] = hash
		}
	}

	v := &view{envs: map[string]*layer{}}
	layerFor := func(env, ref string) (*layer, error) {
		own := m.envs[env]
		ref = cmp.Or(m.allEnvs, ref)
		hash := cmp.Or(byName[ref], byName[m.fallback])
		if hash.IsZero() {
			return nil, nil
		}
		l, warnings, err := commits.layer(ref, hash, cmp.Or(own["root"], m.root), cmp.Or(own["mountpoint"], m.mountpoint))
		if env == "base" { // enough to show a slip, without a line for each tag
			v.warnings = append(v.warnings, warnings...)
		}
		return l, err
	}
	wanted := m.mapping(byName)
	for _, env := range slices.Sorted(maps.Keys(wanted)) {
		l, err := layerFor(env, wanted[env])
		switch {
		case errors.Is(err, errNotCommit):
		case err != nil:
			return nil, fmt.Errorf("%s: %w", wanted[env], err)
		case l != nil:
			v.envs[env] = l
		case m.single():
			return nil, fmt.Errorf("it has no branch or tag %q", m.branch)
		default:
			v.warnings = append(v.warnings, fmt.Sprintf("git remote %s has no branch or tag %q for the environment %s", m.endpoint.url, wanted[env], env))
		}
	}
	if ref := cmp.Or(m.allEnvs, m.fallback); ref != "" && (!m.single() || m.allEnvs != "") {
		var err error
		if v.fallback, err = layerFor(AnyEnv, ref); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		if v.fallback != nil {
			v.fallback.hidesFrom = m.hides
		}
	}
	return v, nil
}

func (m *mirror) uses(kind string) bool {
	return m.refTypes == nil || slices.Contains(m.refTypes, kind)
}

// single reports whether the remote gives one branch, rather than them all.
func (m *mirror) single() bool { return m.branch != "" && m.branch != AnyEnv }

// mapping returns the ref that each environment should be.
func (m *mirror) mapping(refs map[string]plumbing.Hash) map[string]string {
	if m.single() {
		if m.branch == m.base {
			return map[string]string{cmp.Or(m.env, "base"): m.branch}
		}
		return map[string]string{cmp.Or(m.env, m.branch): m.branch}
	}
	wanted := map[string]string{}
	for ref := range refs {
		if ref != m.base && ref != AnyEnv && !m.disableMapping {
			wanted[ref] = ref
		}
	}
	wanted["base"] = m.base
	for env, own := range m.envs {
		if own["ref"] != "" {
			wanted[env] = own["ref"]
		}
	}
	maps.DeleteFunc(wanted, func(env, _ string) bool { return m.hides(env) })
	return wanted
}

// hides applies saltenv_whitelist and saltenv_blacklist.
func (m *mirror) hides(env string) bool {
	matches := func(t *target.Target) bool { return t.Match(target.Minion{ID: env}) }
	return slices.ContainsFunc(m.deny, matches) || len(m.allow) > 0 && !slices.ContainsFunc(m.allow, matches)
}

// envPatterns reads each text as Salt does: as a glob, and also as a regular
// expression for the whole name, if it is one.
func envPatterns(texts []string) ([]*target.Target, error) {
	var patterns []*target.Target
	for _, text := range texts {
		glob, err := target.Compile("glob", text, target.Options{})
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, glob)
		if re, err := target.Compile("pcre", "(?:"+text+")$", target.Options{}); err == nil {
			patterns = append(patterns, re)
		}
	}
	return patterns, nil
}
