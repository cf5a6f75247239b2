package preview

import (
	"context"
	"crypto"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"

	"strait/internal/fileserver"
	"strait/internal/tree"
)

const (
	// maxFiles bounds the files that are named: those that one minion gains, those that it loses, and those of no state.
	maxFiles = 1000
	// maxRemembered bounds the bytes that are kept so that minions with the same rights are compared once.
	maxRemembered = 16 << 20
)

// fileChanges are the differences between the two sides' files.
type fileChanges struct {
	before, after *side
	edits         map[string][]*edit // by environment, sorted by path
	modules       []*edit            // that a highstate syncs to the minion, whatever its states are
	ofState       sync.Map           // of func() []*edit, by tree.Name

	mu         sync.Mutex
	access     map[[2]string]*accessChange // by the keys of what is visible
	remembered int
}

// An edit is a file that is new, gone, or has other content.
type edit struct {
	tree.Name
	inBoth bool
	shown  atomic.Bool // as some minion's change
}

func urlOf(name tree.Name) string {
	if name.Env == "base" {
		return "salt://" + name.Path
	}
	return "salt://" + name.Path + "?saltenv=" + name.Env
}

func compareFiles(before, after *side) *fileChanges {
	c := &fileChanges{before: before, after: after, edits: map[string][]*edit{}, access: map[[2]string]*accessChange{}}
	for _, env := range after.envs {
		was, now := before.snapshot.Env(env), after.snapshot.Env(env)
		paths := slices.Concat(was.Paths(), now.Paths())
		slices.Sort(paths)
		for _, path := range slices.Compact(paths) {
			old, _ := was.Lookup(path)
			current, _ := now.Lookup(path)
			isOwnTop := path == after.Config.Settings.Path() && after.evaluatesTop() // which shows as states
			if isOwnTop || sameContent(old, current) {
				continue
			}
			e := &edit{Name: tree.Name{Env: env, Path: path}, inBoth: old != nil && current != nil}
			if c.edits[env] = append(c.edits[env], e); strings.HasPrefix(path, "_") && strings.Contains(path, "/") {
				c.modules = append(c.modules, e)
			}
		}
	}
	return c
}

// sameContent takes nil for a file that is absent. One that cannot be read is like no other.
func sameContent(a, b *tree.File) bool {
	if a == nil || b == nil || a == b {
		return a == b
	}
	const executable = 0o100
	if a.Size() != b.Size() || a.Mode()&executable != b.Mode()&executable {
		return false
	}
	sumA, errA := a.Hash(crypto.SHA256)
	sumB, errB := b.Hash(crypto.SHA256)
	return errA == nil && errB == nil && sumA == sumB
}

// usedBy returns the edits that a state reaches in the candidate.
func (c *fileChanges) usedBy(ctx context.Context, st state) []*edit {
	file := tree.Name{Env: st.env, Path: st.path}
	return once(&c.ofState, file, func() (used []*edit) {
		seen := map[*edit]bool{}
		for _, u := range c.after.states.reach(ctx, file).uses {
			edits := c.edits[u.Env]
			first := sort.Search(len(edits), func(i int) bool { return edits[i].Path >= u.Path })
			for _, e := range edits[first:] {
				rest, ok := strings.CutPrefix(e.Path, u.Path)
				if !ok {
					break
				}
				if e.inBoth && !seen[e] && len(used) < maxFiles && (u.isPrefix || rest == "" || rest[0] == '/') {
					seen[e], used = true, append(used, e)
				}
			}
		}
		return used
	})
}

// An accessChange has the URLs of the files that a minion gains and loses.
type accessChange struct {
	gains, loses []string
	cut          bool // there are more
}

func (c *fileChanges) accessOf(was, now fileserver.Visible) *accessChange {
	key := [2]string{was.Key(), now.Key()}
	c.mu.Lock()
	change := c.access[key]
	c.mu.Unlock()
	if change != nil {
		return change
	}

	change = &accessChange{}
	size := len(key[0]) + len(key[1])
	note := func(list *[]string, env, path string) {
		if len(*list) == maxFiles {
			change.cut = true
			return
		}
		url := urlOf(tree.Name{Env: env, Path: path})
		*list, size = append(*list, url), size+len(url)
		if i, found := slices.BinarySearchFunc(c.edits[env], path, func(e *edit, path string) int { return strings.Compare(e.Path, path) }); found {
			c.edits[env][i].shown.Store(true)
		}
	}
	for _, env := range c.after.envs {
		old, current := was.Paths(env), now.Paths(env)
		for len(old)+len(current) > 0 {
			switch {
			case len(old) > 0 && len(current) > 0 && old[0] == current[0]:
				old, current = old[1:], current[1:]
			case len(current) == 0 || len(old) > 0 && old[0] < current[0]:
				note(&change.loses, env, old[0])
				old = old[1:]
			default:
				note(&change.gains, env, current[0])
				current = current[1:]
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remembered += size; c.remembered <= maxRemembered {
		c.access[key] = change
	}
	return change
}

// unused returns the edits that were shown for no minion, and how many more there are.
func (c *fileChanges) unused() (urls []string, more int) {
	for _, env := range c.after.envs {
		for _, e := range c.edits[env] {
			switch {
			case e.shown.Load():
			case len(urls) < maxFiles:
				urls = append(urls, urlOf(e.Name))
			default:
				more++
			}
		}
	}
	return urls, more
}
