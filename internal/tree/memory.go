package tree

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

// recheckInterval is how often a source with a fault asks its Memory again, to learn that the loss has been allowed.
const recheckInterval = time.Second

// A LostError says that a root or a git environment has lost what its Memory says it had.
type LostError struct {
	Name    string   // of the root, or of the remote's environment
	Records []string // what the Memory must drop for the loss to be allowed
	text    string
	onlyTop bool
}

func (e *LostError) Error() string { return e.Name + " " + e.text }

// recordsOf returns the names under which a Memory records what l holds: name for any content, and one more for its
// top file. The layer may be nil.
func recordsOf(name, top string, l *layer) (records []string) {
	if l == nil {
		return nil
	}
	if l.root.hasContent() {
		records = append(records, name)
	}
	if top != "" && l.holds(top) {
		records = append(records, topRecord(name, top))
	}
	return records
}

// topSeparator is in no name of a branch, and in hardly any of a folder.
const topSeparator = "^"

func topRecord(name, top string) string { return name + topSeparator + top }

// findLoss compares l, which is nil if it is gone, with what was recorded of it.
func findLoss(name, top string, l *layer, recorded map[string]bool) *LostError {
	now := recordsOf(name, top, l)
	lost := slices.DeleteFunc([]string{name, topRecord(name, top)}, func(record string) bool {
		return !recorded[record] || slices.Contains(now, record)
	})
	advice := "; restore it or, if that is meant, run: master tree allow-empty " + name
	switch {
	case len(lost) == 0:
		return nil
	case l == nil:
		return &LostError{Name: name, Records: lost, text: "had files and has vanished" + advice}
	case lost[0] == name:
		return &LostError{Name: name, Records: lost, text: "had files and is empty" + advice}
	}
	return &LostError{Name: name, Records: lost, text: "has lost its " + top + ", which is missing or blank" + advice, onlyTop: true}
}

// hasContent passes over names with a dot, such as the .keep in a folder that a volume is mounted on.
func (n *node) hasContent() bool {
	return slices.ContainsFunc(n.children, func(k *node) bool {
		return !strings.HasPrefix(k.name, ".") && (!k.isDir() || k.hasContent())
	})
}

// records is a source's use of a Memory. It carries on with what it last read while the Memory fails.
type records struct {
	memory Memory // may be nil
	log    *zap.Logger

	mu      sync.Mutex
	known   map[string]bool // nil until the Memory has been read
	unsaved []string
}

// read returns all that is recorded, in a map of the caller's own.
func (r *records) read() (map[string]bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.memory == nil {
		return maps.Clone(r.known), nil
	}
	_ = r.save() // what is not saved stays in unsaved
	names, err := r.memory.Names()
	if err != nil && r.known == nil {
		return nil, temporary{fmt.Errorf("cannot learn which roots have had files: %w", err)}
	}
	if err == nil {
		r.known = map[string]bool{}
		for _, name := range slices.Concat(names, r.unsaved) {
			r.known[name] = true
		}
	}
	return maps.Clone(r.known), nil
}

func (r *records) add(names ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.known[name] })
	if len(names) == 0 {
		return
	}
	if r.known == nil {
		r.known = map[string]bool{}
	}
	for _, name := range names {
		r.known[name] = true
	}
	if r.memory == nil {
		return
	}
	r.unsaved = append(r.unsaved, names...)
	if err := r.save(); err != nil {
		r.log.Warn("cannot record that a root has files, and will try again", zap.Strings("roots", names), zap.Error(err))
	}
}

func (r *records) save() error {
	if len(r.unsaved) == 0 {
		return nil
	}
	err := r.memory.Add(r.unsaved...)
	if err == nil {
		r.unsaved = nil
	}
	return err
}

// pending reports whether read has something to write again.
func (r *records) pending() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.unsaved) > 0
}
