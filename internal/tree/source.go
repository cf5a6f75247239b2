package tree

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	// rootCheckInterval is how often a source in use checks where its roots lead. Swapping a link above a root raises
	// no event.
	rootCheckInterval = 200 * time.Millisecond

	// A source in use also scans unasked, though never more than once in
	// minPoll: rarely if it is watched, and otherwise as often as it can
	// afford. The factors multiply the time that a scan takes.
	minPoll         = 500 * time.Millisecond
	watchedFactor   = 200
	unwatchedFactor = 3

	// settle is how old a file's last change must be before it is read. A
	// second write in one tick of the kernel's clock would leave the same
	// stamp, and an editor may have emptied the file only to fill it.
	settle = 25 * time.Millisecond

	// nodeSize is about what a file costs, with its places in the lists made from it.
	nodeSize = 640
)

// A Source follows folders on disk. It has no goroutine: the work is done in
// Current, so a source that nobody asks costs nothing.
type Source struct {
	roots     map[string][]string
	options   Options
	holdLimit time.Duration
	log       *zap.Logger
	records   records

	last   atomic.Pointer[outcome]
	fault  atomic.Pointer[error]
	size   atomic.Int64
	wrong  atomic.Bool // a read has found the snapshot to be out of date
	closed atomic.Bool
	status statusBox

	mu        sync.Mutex
	latest    *scanResult // the last scan that succeeded, whose nodes the next one shares
	accepted  *scanResult // the last scan of a tree that was quiet
	served    *scanResult // what snapshot was made from
	snapshot  *Snapshot   // the last good one
	change    *change     // under way, or nil
	busyFiles map[string]*node
	nextScan  time.Time
	watches   watchSet
}

// An outcome is the cached result of Current, which is reused until the tree may have changed.
type outcome struct {
	snapshot *Snapshot
	err      error
	calm     time.Time // events wait until then, so that a storm cannot stop the serving
	expires  time.Time
	unsure   bool // it may end with no change on disk, so nothing short of a scan renews it
}

// Watch is [Options.Watch] with no options, for a tree that no minion depends on.
func Watch(roots map[string][]string, log *zap.Logger) *Source { return Options{}.Watch(roots, log) }

// Watch returns a source for roots, which gives each environment's folders, the
// first on top. Nothing is read or watched until Current is called.
func (o Options) Watch(roots map[string][]string, log *zap.Logger) *Source {
	o.Quiet = max(o.Quiet, settle)
	return &Source{roots: roots, options: o, holdLimit: holdLimit, log: log, records: records{memory: o.Memory, log: log}}
}

// Current returns the tree as it was when it was last quiet: the same snapshot
// until something changes. It waits while the tree is changing, for at most
// holdLimit. A root that is missing, cannot be read or has lost its content is
// an error.
//
// A caller may get the old snapshot just after a change has begun. It cannot mix old and new files: the snapshot has
// the old names, and reading a file that has changed since gives ErrChanged.
func (s *Source) Current() (*Snapshot, error) {
	if o := s.last.Load(); s.holds(o) {
		return o.snapshot, o.err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.last.Load()
	if !s.holds(o) {
		o = s.refresh(o)
		s.last.Store(o)
	}
	return o.snapshot, o.err
}

func (s *Source) holds(o *outcome) bool {
	now := time.Now()
	return o != nil && now.Before(o.expires) && !s.wrong.Load() && (!s.watches.event.Load() || now.Before(o.calm))
}

// Fault returns all that was wrong with the tree at the last call of Current, even
// if that gave a snapshot. It never waits.
func (s *Source) Fault() error {
	if fault := s.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// Close stops watching. Snapshots stay usable, and Current falls back on polling.
func (s *Source) Close() {
	s.closed.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextScan = time.Time{}
	s.watches.close()
}

// Rescan has the next call of Current read the folders again.
func (s *Source) Rescan() { s.wrong.Store(true) }

// Size estimates the bytes that Release would free.
func (s *Source) Size() int { return int(s.size.Load()) }

// Release forgets the tree and stops watching it, until Current is next called.
// It leaves alone a tree that is being read or waited for.
func (s *Source) Release() {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	s.last.Store(nil)
	s.size.Store(0)
	s.latest, s.accepted, s.served, s.snapshot, s.change = nil, nil, nil, nil, nil
	s.watches.close()
}

func (s *Source) refresh(old *outcome) *outcome {
	s.last.Store(nil) // others now wait for the answer
	if wrong := s.wrong.Swap(false); !wrong && s.seemsUnchanged(old) {
		now := time.Now()
		same := &outcome{snapshot: old.snapshot, expires: now.Add(rootCheckInterval)}
		if now.Before(s.nextScan) {
			return same
		}
		if s.watches.covered && !s.accepted.network { // nothing is known to be wrong, so others need not wait
			same.expires = now.Add(time.Minute)
			s.last.Store(same)
		}
	}

	r, changing := s.awaitQuiet()
	o := &outcome{unsure: true}
	switch {
	case changing != nil && s.snapshot != nil:
		o.snapshot = s.snapshot
	case changing != nil:
		o.err = changing
	case r.err != nil:
		o.err = r.err
	case r == s.served && old != nil && !old.unsure:
		o.snapshot, o.unsure = s.snapshot, false
	default:
		o = s.publish(r)
	}
	s.report(errors.Join(changing, o.snapshot.fault()), o.err)

	now := time.Now()
	o.calm, o.expires = now.Add(min(r.cost, rootCheckInterval)), now.Add(rootCheckInterval)
	if o.unsure {
		o.expires = now.Add(max(recheckInterval, unwatchedFactor*r.cost))
	}
	if changing != nil || len(s.busyFiles) > 0 {
		o.calm = now.Add(max(rootCheckInterval, unwatchedFactor*r.cost))
	}
	return o
}

// seemsUnchanged reports whether old stands, by all that can be learnt without a scan.
func (s *Source) seemsUnchanged(old *outcome) bool {
	if old == nil || old.unsure || s.watches.event.Load() {
		return false
	}
	layout, err := locate(s.roots, s.options.MayBeMissing)
	return err == nil && layout.equal(s.accepted.layout)
}

// report keeps what is wrong for Fault, and logs each change of it. A failure of the whole tree says it all.
func (s *Source) report(partial, whole error) {
	fault := whole
	if fault == nil {
		fault = partial
	}
	was := s.Fault()
	s.fault.Store(&fault)
	s.noteStatus(fault, whole == nil)
	switch {
	case fmt.Sprint(was) == fmt.Sprint(fault):
	case fault == nil:
		s.log.Info("a tree is served whole again")
	case whole != nil:
		s.log.Error("cannot serve a tree", zap.Error(fault))
	default:
		s.log.Error("cannot serve all of a tree as it is on disk", zap.Error(fault))
	}
}

// publish makes a snapshot of a tree that is quiet, unless a root has lost its content.
func (s *Source) publish(r *scanResult) *outcome {
	recorded, err := s.records.read()
	if err != nil {
		return &outcome{err: err, unsure: true}
	}
	layers, faults := s.layersOf(r)
	lostEnvs, lostTops, err := s.findLosses(r, layers, recorded)
	if err != nil {
		return &outcome{err: err, unsure: true}
	}

	byEnv := map[string][]*layer{}
	for env, dirs := range r.layout.dirs {
		byEnv[env] = nil
		for _, dir := range dirs {
			byEnv[env] = append(byEnv[env], layers[dir])
		}
	}
	for _, env := range slices.Sorted(maps.Keys(lostEnvs)) {
		byEnv[env], faults = []*layer{failedLayer(env, lostEnvs[env])}, append(faults, lostEnvs[env])
	}
	faults = append(faults, lostTops...)
	o := &outcome{unsure: len(lostEnvs)+len(lostTops) > 0 || s.records.pending()}
	if r != s.served || fmt.Sprint(errors.Join(faults...)) != fmt.Sprint(s.snapshot.fault()) {
		snapshot, err := newSnapshot(slices.Sorted(maps.Keys(s.roots)), byEnv, nil)
		if err != nil {
			return &outcome{err: err, unsure: true}
		}
		snapshot.faults = faults
		s.served, s.snapshot = r, snapshot
		s.size.Store(int64(r.count()) * nodeSize)
	}
	o.snapshot = s.snapshot
	return o
}

// findLosses compares the roots with what is recorded of them, and records what they have. A folder that stands for
// AnyEnv fails only its own environment. Any other root fails the whole tree. A lost state top fails nothing.
func (s *Source) findLosses(r *scanResult, layers map[string]*layer, recorded map[string]bool) (lostEnvs map[string]error, lostTops []error, _ error) {
	var errs []error
	var records []string
	check := func(name, top string, l *layer) error {
		records = append(records, recordsOf(name, top, l)...)
		if lost := findLoss(name, top, l, recorded); lost != nil && lost.onlyTop && s.options.ForStates {
			lostTops = append(lostTops, lost)
		} else if lost != nil {
			return lost
		}
		return nil
	}
	for _, root := range slices.Sorted(maps.Keys(r.layout.fixed)) {
		errs = append(errs, check(root, s.options.Top, layers[r.layout.fixed[root]]))
	}
	for _, parent := range r.layout.barren {
		errs = append(errs, check(parent, "", &layer{root: &node{}}))
	}
	for _, dir := range slices.Sorted(maps.Keys(layers)) {
		if l := layers[dir]; l.linked && l.root.isDir() {
			errs = append(errs, check(dir, "", l))
		}
	}

	lostEnvs = map[string]error{}
	names := slices.Concat(slices.Collect(maps.Keys(r.layout.varying)), slices.Collect(maps.Keys(recorded)))
	slices.Sort(names)
	for _, root := range slices.Compact(names) {
		if env, ok := envOfRoot(s.roots, root); ok {
			if err := check(root, s.options.Top, layers[r.layout.varying[root]]); err != nil {
				lostEnvs[env] = errors.Join(lostEnvs[env], err)
			}
		}
	}
	s.records.add(records...)
	return lostEnvs, lostTops, errors.Join(errs...)
}
