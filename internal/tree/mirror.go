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
	"sync/atomic"
	"time"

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

	followsHead  bool // no branch is configured, so chooseBase picks one
	ownEnvs      bool // the refs in envs are meant for this remote, and not for whichever remote has them
	top          string
	forStates    bool
	log          *zap.Logger
	records      *records
	recordPrefix string // before an environment's name
	copies       *Copies

	// These belong to the goroutine that fetches.
	compactAt int // packs
	tooLarge  bool

	fault  atomic.Pointer[mirrorFault]
	status statusBox

	mu         sync.Mutex
	refs       refs // that view was made from
	view       *view
	fetchFault error
}

// A mirrorFault is what was wrong at the last update, and as much of it as tells a new fault from one that has been logged.
type mirrorFault struct {
	err     error
	down    bool
	content string
}

func newMirror(remote Remote, s settings, o GitOptions) (*mirror, error) {
	if err := s.apply(remote.options); err != nil {
		return nil, err
	}
	s.reach = remote.reach
	followsHead := s.base == "" && (s.branch == "" || s.branch == AnyEnv)
	named := s // a record names a branch only if the configuration does
	if s.oneBranch {
		s.branch = cmp.Or(s.branch, defaultBranch)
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
	m := &mirror{settings: s, endpoint: e, dir: dir, tried: make(chan struct{}), followsHead: followsHead, top: o.Top, forStates: o.ForStates, log: o.Log}
	m.objects = &objects{dir: dir, remote: e.name, followsAnyLink: s.oneBranch, copies: o.Copies}
	m.copies, m.compactAt = o.Copies, maxPacks
	m.records, m.recordPrefix = &records{memory: o.Memory, log: o.Log}, named.recordPrefix(e.name)
	m.fault.Store(&mirrorFault{})
	if m.allow, err = envPatterns(s.whitelist); err != nil {
		return nil, fmt.Errorf("saltenv_whitelist: %w", err)
	}
	if m.deny, err = envPatterns(s.blacklist); err != nil {
		return nil, fmt.Errorf("saltenv_blacklist: %w", err)
	}
	return m, nil
}

// recordPrefix tells apart the uses of one repository that have different content.
func (s settings) recordPrefix(repository string) string {
	prefix := "gitfs:" + repository
	if s.oneBranch {
		prefix = strings.TrimSuffix("git:"+repository+"@"+s.branch, "@")
	}
	if root := cleanDir(s.root); root != "" {
		prefix += ":" + root
	}
	return prefix + "#"
}

func (m *mirror) cached() bool {
	_, err := os.Stat(filepath.Join(m.dir, refsFile))
	return err == nil
}

// update fetches the remote, and reads the fetched refs.
func (m *mirror) update(ctx context.Context, log *zap.Logger) error {
	if m.cached() {
		_, _ = m.current() // so that the commits from before the start count as the last good ones
	}
	err := m.fetch(ctx)
	m.tooLarge = isTooLarge(err)
	if err != nil {
		err = m.endpoint.fetchFailed(err)
	} else {
		m.status.change(func(status *Status) { status.Fetched = time.Now() })
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.fetchFault = err
	if ctx.Err() != nil {
		return err
	}
	return m.reload(log)
}

// recheck makes the view again if the Memory has changed.
func (m *mirror) recheck(log *zap.Logger) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_ = m.reload(log) // Fault has it
}

// awaitsMemory reports whether the view may change, or a record be saved, with no change to the remote.
func (m *mirror) awaitsMemory() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view != nil && m.view.recorded != nil || m.view == nil && m.cached() || m.records.pending()
}

// reload is load, and returns all that is wrong with the remote. It logs each new fault, and their end.
func (m *mirror) reload(log *zap.Logger) error {
	var faults []error
	if m.cached() {
		if err := m.load(); err != nil {
			faults = append(faults, fmt.Errorf("git remote %s: %w", m.endpoint.url, err))
		}
	}
	if m.view != nil {
		faults = append(faults, m.view.faults...)
	}
	content := errors.Join(faults...)
	fault := errors.Join(m.fetchFault, content)
	m.status.change(func(status *Status) { status.Note(fault) })
	was := m.fault.Swap(&mirrorFault{fault, m.fetchFault != nil, fmt.Sprint(content)})
	switch {
	case m.fetchFault != nil && !was.down:
		log.Error("cannot update a git remote; what was fetched before keeps serving", zap.Error(fault))
	case content != nil && content.Error() != was.content:
		log.Error("cannot serve a git remote as it is; the last good commit serves, if there is one", zap.Error(content))
	case fault == nil && was.err != nil:
		log.Info("a git remote is up to date again", zap.String("remote", m.endpoint.url))
	}
	return fault
}

func (m *mirror) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if err := os.MkdirAll(m.dir, 0o700); err != nil {
		return err
	}
	// A reload or a check may be fetching into the same copy.
	lock := flock.New(filepath.Join(m.dir, lockFile))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return err
	}
	defer lock.Close()
	dropUnfinishedPacks(m.dir) // of a crash
	defer dropUnfinishedPacks(m.dir)
	known, err := readRefs(m.dir, refsFile)
	if err != nil {
		return err
	}
	if packs := len(packsIn(m.dir)); packs >= m.compactAt {
		if m.compactAt = maxPacks; m.compact(ctx, m.servedCommits(known)) == nil {
			return nil
		}
		m.compactAt = packs + maxPacks
	}
	fetched, err := m.fetchInto(ctx, m.dir, known, m.copies.allow(0))
	switch {
	case errors.Is(err, ErrNoRoom) && known != nil: // what the remote has now may still fit
		dropUnfinishedPacks(m.dir)
		return m.compact(ctx, nil)
	case err != nil || known != nil && maps.Equal(fetched, known):
		return err
	}
	return fetched.write(m.dir, refsFile)
}

// fetchInto brings what a copy with the known refs lacks, and returns the remote's refs.
func (m *mirror) fetchInto(ctx context.Context, dir string, known refs, room allowance) (refs, error) {
	in := &intake{room: room}
	if m.reach != nil {
		in.inspect = packDir(dir)
	}
	store := newFetchStore(dir, known, in)
	defer store.Close()
	head, err := m.endpoint.fetch(ctx, store, m.commitRefs(), m.followsHead)
	if err != nil {
		return nil, err
	}
	fetched, err := branchesAndTags(store)
	if err != nil {
		return nil, err
	}
	fetched.setHead(head)
	for _, pin := range m.commitRefs() {
		if hash := findCommit(store.Storage, pin); !hash.IsZero() {
			fetched[plumbing.ReferenceName(commitPrefix+pin)] = hash
		}
	}
	return fetched, nil
}

// current returns the last good view, which may be from before a restart.
func (m *mirror) current() (*view, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.view != nil {
		return m.view, nil
	}
	if !m.cached() {
		return nil, cmp.Or(m.fetchFault, error(temporary{fmt.Errorf("git remote %s: the first fetch has not finished", m.endpoint.url)}))
	}
	if err := m.load(); m.view == nil {
		return nil, fmt.Errorf("git remote %s: %w", m.endpoint.url, err)
	}
	return m.view, nil
}

// load makes a new view if the refs have moved, or a loss has been allowed.
func (m *mirror) load() error {
	fetched, err := readRefs(m.dir, refsFile)
	unmoved := m.view != nil && maps.Equal(fetched, m.refs)
	if err != nil || unmoved && m.view.recorded == nil && !m.records.pending() {
		return err
	}
	recorded, err := m.records.read()
	if err != nil || unmoved && (m.view.recorded == nil || maps.Equal(recorded, m.view.recorded)) {
		return err
	}
	lastGood, err := readRefs(m.dir, goodFile)
	if err != nil {
		return err
	}
	commits := m.objects.reopen()
	v, err := m.viewOf(fetched, lastGood, recorded, commits)
	if err != nil {
		return err
	}
	commits.keep()
	if m.view != nil && m.view.baseBranch != v.baseBranch {
		m.log.Warn("the base of a git remote is now another branch", zap.String("remote", m.endpoint.url),
			zap.String("was", m.view.baseBranch), zap.String("branch", v.baseBranch))
	}
	m.refs, m.view = fetched, v
	defer m.noteView()
	if maps.Equal(v.good, lastGood) {
		return nil
	}
	return v.good.write(m.dir, goodFile)
}

// commitRefs returns the configured refs that may be the hash of a commit.
func (m *mirror) commitRefs() []string {
	names := []string{m.base, m.branch, m.fallback, m.allEnvs}
	for _, own := range m.envs {
		names = append(names, own["ref"])
	}
	return slices.DeleteFunc(names, func(name string) bool { return !m.uses("sha") || !isHex(name, minHashPrefix) })
}

func (m *mirror) uses(kind string) bool {
	return m.refTypes == nil || slices.Contains(m.refTypes, kind)
}

// single reports whether the remote gives one branch, rather than them all.
func (m *mirror) single() bool { return m.branch != "" && m.branch != AnyEnv }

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
