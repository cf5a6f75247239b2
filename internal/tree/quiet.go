package tree

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"
)

// holdLimit is how long callers wait for a tree that keeps changing. After that the last good snapshot serves.
const holdLimit = 10 * time.Second

// lossFactor multiplies the quiet time for a root that has just vanished or been emptied, before that counts as a fault.
const lossFactor = 10

// A change is what has been seen of a tree since it stopped being the one that was accepted.
type change struct {
	first, previous *scanResult
	sameSince       time.Time // every scan has found the same names and files since then
	stillSince      time.Time // and the same times of folders too, so nothing came and went between the scans
}

// awaitQuiet scans until it finds the tree quiet. If it gives up, it returns the last scan and the reason.
func (s *Source) awaitQuiet() (*scanResult, error) {
	for excused := false; ; {
		r := s.read()
		if s.accepted != nil && r.same(s.accepted) {
			s.change, s.accepted.cost = nil, r.cost
			return s.accepted, nil
		}
		c := s.observe(r)
		wait := s.untilQuiet(c, r)
		if wait <= 0 {
			s.change, s.accepted = nil, r
			return r, nil
		}
		overdue := time.Since(c.first.start) >= s.holdLimit
		if overdue && !excused && s.excludeBusyFiles(c, r) {
			excused = true
			continue
		}
		if overdue || s.closed.Load() && time.Since(c.first.start) >= 2*s.options.Quiet+time.Second {
			return r, r.whyNotQuiet()
		}
		time.Sleep(wait)
	}
}

func (s *Source) observe(r *scanResult) *change {
	c := s.change
	if c == nil || r.start.Sub(c.previous.end()) > s.holdLimit { // nobody has looked meanwhile, so it may be another change
		c = &change{first: r}
	}
	if c.previous == nil || !r.same(c.previous) {
		c.sameSince, c.stillSince = r.end(), r.end()
	} else if r.newest != c.previous.newest {
		c.stillSince = r.end()
	}
	c.previous, s.change = r, c
	return c
}

// untilQuiet returns how much longer the tree must stay as r found it.
func (s *Source) untilQuiet(c *change, r *scanResult) time.Duration {
	quiet := s.options.Quiet
	if r.lock != "" {
		return quiet
	}
	if s.seemsLost(r) { // the deploy that removed it may be busy with another folder, which is not ours to watch
		return min(quiet, lossFactor*quiet-r.start.Sub(c.sameSince))
	}
	// Temporary files that come and go keep changing their folder's time, though the tree stays the same.
	wait := min(quiet-r.start.Sub(c.stillSince), s.holdLimit/2-r.start.Sub(c.sameSince))
	// The times on disk save a second scan, if they are by our clock and none was passed over.
	if age := r.start.Sub(time.Unix(0, r.newest)); r.err == nil && !r.network && len(s.busyFiles) == 0 && age >= 0 {
		wait = min(wait, quiet-age)
	}
	return min(wait, quiet)
}

// seemsLost reports whether r lacks a root, or all the content of one, that the accepted tree has.
func (s *Source) seemsLost(r *scanResult) bool {
	was := s.accepted
	if was == nil || was.err != nil {
		return false
	}
	if r.err != nil {
		return true
	}
	for _, roots := range []map[string]string{was.layout.fixed, was.layout.varying} {
		for root := range roots {
			if was.hasContent(root) && !r.hasContent(root) {
				return true
			}
		}
	}
	return false
}

func (r *scanResult) hasContent(root string) bool {
	n := r.nodes[cmp.Or(r.layout.fixed[root], r.layout.varying[root])]
	return n != nil && n.hasContent()
}

func (r *scanResult) whyNotQuiet() error {
	switch {
	case r.lock != "":
		return temporary{fmt.Errorf("git has changed the tree and still holds %s; if no git is running, repair the checkout and remove that file", r.lock)}
	case r.err != nil:
		return temporary{r.err}
	}
	return temporary{fmt.Errorf("the tree at %s keeps changing, so its changes are not served", r.newestRoot)}
}

// excludeBusyFiles looks for files that are always being written, such as a log. If only such files have changed, no
// deployment is under way: they no longer delay a snapshot, and cannot be read until the writing stops. It reports
// whether it found any.
func (s *Source) excludeBusyFiles(c *change, r *scanResult) bool {
	before := c.first
	if s.accepted != nil && s.accepted.err == nil {
		before = s.accepted
	}
	if r.err != nil || r.lock != "" || before.err != nil || len(r.nodes) != len(before.nodes) {
		return false
	}
	found := map[string]*node{}
	for dir, n := range r.nodes {
		if !onlyWritten(before.nodes[dir], n, r.start.Add(-4*s.options.Quiet), found) {
			return false
		}
	}
	if len(found) == 0 {
		return false
	}
	s.log.Warn("files that are always being written are not served", zap.Strings("files", slices.Sorted(maps.Keys(found))))
	maps.Copy(found, s.busyFiles)
	s.busyFiles, s.change = found, nil
	return true
}

// onlyWritten reports whether now differs from was only by files written after a time. It adds a stand-in for each to found.
func onlyWritten(was, now *node, after time.Time, found map[string]*node) bool {
	switch {
	case was == now:
		return true
	case now.link != "":
		return was != nil && was.link == now.link
	case now.file != nil && was != nil && was.file != nil && was.file.Same(now.file):
		return true
	case now.file != nil:
		origin := now.file.Origin()
		found[origin] = &node{name: filepath.Base(origin), file: failedFile(origin, temporary{errRestless})}
		return now.file.stamp.changed > after.UnixNano()
	case was == nil || !was.isDir() || !now.isDir():
		return false
	}
	removed := slices.ContainsFunc(was.children, func(k *node) bool { return now.child(k.name) == nil })
	return !removed && !slices.ContainsFunc(now.children, func(k *node) bool { return !onlyWritten(was.child(k.name), k, after, found) })
}
