package tree

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// A Status says what some folders, or one git remote, served when they were last read.
type Status struct {
	Remote  string   // its URL, without credentials; empty for folders
	Folders []string // sorted
	Serving bool
	Commits []Commit  // base first
	Since   time.Time // when what is served last changed
	Fetched time.Time // the last fetch that succeeded in this process
	History
}

// A Commit is what a git remote serves as one environment.
type Commit struct{ Env, Hash string }

// A History is a source's last fault.
type History struct {
	Failing   bool
	LastFault error // it stays once the source has recovered
	FaultAt   time.Time
}

// Note adds the outcome of a reading. A fault that goes on keeps its time.
func (h *History) Note(fault error) {
	if fault != nil && (!h.Failing || h.LastFault.Error() != fault.Error()) {
		h.LastFault, h.FaultAt = fault, time.Now()
	}
	h.Failing = fault != nil
}

// A statusBox has a lock of its own, so that asking never waits for a scan or a fetch.
type statusBox struct {
	mu     sync.Mutex
	status Status
}

func (b *statusBox) get() Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status
}

func (b *statusBox) change(edit func(*Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	edit(&b.status)
}

// Status returns one status for all the folders, or none if there are none. It never waits.
func (s *Source) Status() []Status {
	status := s.status.get()
	for _, folders := range s.roots {
		status.Folders = append(status.Folders, folders...)
	}
	if len(status.Folders) == 0 {
		return nil
	}
	slices.Sort(status.Folders)
	status.Folders = slices.Compact(status.Folders)
	return []Status{status}
}

func (s *Source) noteStatus(fault error, serving bool) {
	s.status.change(func(status *Status) {
		status.Note(fault)
		if status.Serving = serving; s.served != nil && s.served.newest > 0 {
			status.Since = time.Unix(0, s.served.newest)
		}
	})
}

// Status returns the status of each remote. It never waits.
func (g *Git) Status() []Status {
	all := make([]Status, len(g.mirrors))
	for i, m := range g.mirrors {
		all[i] = m.status.get()
		all[i].Remote = m.endpoint.url
	}
	return all
}

// noteView records the commits of the mirror's view. The time is that of the file that lists them, so it outlives the process.
func (m *mirror) noteView() {
	var commits []Commit
	for _, env := range slices.Sorted(maps.Keys(m.view.envs)) {
		if l := m.view.envs[env]; l.failed == nil && env == "base" {
			commits = slices.Insert(commits, 0, Commit{env, l.commit.String()})
		} else if l.failed == nil {
			commits = append(commits, Commit{env, l.commit.String()})
		}
	}
	if l := m.view.fallback; l != nil {
		commits = append(commits, Commit{AnyEnv, l.commit.String()})
	}
	var written time.Time
	if info, err := os.Stat(filepath.Join(m.dir, goodFile)); err == nil {
		written = info.ModTime()
	}
	m.status.change(func(status *Status) {
		status.Serving, status.Commits, status.Since = len(commits) > 0, commits, cmp.Or(written, time.Now())
	})
}
