package tree

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

// A view is what one remote adds to a snapshot.
type view struct {
	envs     map[string]*layer
	fallback *layer // for every other environment, if not nil
	warnings []string
	faults   []error

	baseBranch string // that chooseBase picked, or "" if one is configured

	unlisted map[string]bool // environments that fail when they are asked for, and that no highstate should look in
	recorded map[string]bool // what it was compared with, if anything was lost
	good     refs            // the last commit with content, by environment
}

// A viewer makes a view.
type viewer struct {
	*mirror
	*view
	commits  *reader
	byName   map[string]plumbing.Hash
	baseLost bool
	recorded map[string]bool
	lastGood refs
}

// viewOf turns the refs into environments. One that is missing, or has lost its content, keeps its last good commit,
// or else fails.
func (m *mirror) viewOf(fetched, lastGood refs, recorded map[string]bool, commits *reader) (*view, error) {
	v := &view{envs: map[string]*layer{}, unlisted: map[string]bool{}, good: refs{}}
	w := &viewer{mirror: m, view: v, commits: commits, byName: m.namesOf(fetched), recorded: recorded, lastGood: lastGood}
	if m.followsHead && m.uses("branch") && m.envs["base"]["ref"] == "" && !m.hides("base") {
		w.chooseBase(fetched)
	}
	wanted := m.mapping(fetched, w.byName, v.baseBranch)
	found := map[string]*layer{}
	for env, ref := range wanted {
		l, err := w.layerAt(env, ref, w.commitOf(ref))
		if err != nil && !errors.Is(err, errNotCommit) {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		found[env] = l
	}
	if ref := cmp.Or(m.allEnvs, m.fallback); ref != "" && (!m.single() || m.allEnvs != "") {
		var err error
		if v.fallback, err = w.layerAt(AnyEnv, ref, w.commitOf(ref)); err != nil {
			return nil, fmt.Errorf("%s: %w", ref, err)
		}
		if v.fallback != nil {
			v.fallback.hidesFrom = m.hides
		}
	}
	for _, env := range w.vanished(wanted) {
		found[env] = nil
	}
	rootExists := slices.ContainsFunc(slices.Collect(maps.Values(found)), func(l *layer) bool { return l != nil && l.missingRoot == "" })
	for _, env := range slices.Sorted(maps.Keys(found)) {
		w.add(env, wanted[env], found[env], rootExists)
	}
	return v, nil
}

// namesOf returns the commit for each name that ref_types allows. A branch wins over a tag, and a tag over a hash.
func (m *mirror) namesOf(fetched refs) map[string]plumbing.Hash {
	byName := map[string]plumbing.Hash{}
	for _, kind := range [][2]string{{"sha", commitPrefix}, {"tag", "refs/tags/"}, {"branch", "refs/heads/"}} {
		for ref, hash := range fetched {
			if name, ok := strings.CutPrefix(ref.String(), kind[1]); ok && m.uses(kind[0]) {
				byName[name] = hash
			}
		}
	}
	return byName
}

func (w *viewer) commitOf(ref string) plumbing.Hash {
	return cmp.Or(w.byName[cmp.Or(w.allEnvs, ref)], w.byName[w.settings.fallback])
}

// layerAt returns nil for the zero hash.
func (w *viewer) layerAt(env, ref string, hash plumbing.Hash) (*layer, error) {
	if hash.IsZero() {
		return nil, nil
	}
	own := w.settings.envs[env]
	return w.commits.layer(cmp.Or(w.allEnvs, ref), hash, cmp.Or(own["root"], w.root), cmp.Or(own["mountpoint"], w.mountpoint))
}

// vanished returns the environments that have been served, and whose branch or tag is gone with nothing in its place.
func (w *viewer) vanished(wanted map[string]string) (envs []string) {
	if w.single() || w.disableMapping || w.fallback != nil {
		return nil
	}
	for record := range w.recorded {
		env, ours := strings.CutPrefix(record, w.recordPrefix)
		if ours && !strings.Contains(env, topSeparator) && wanted[env] == "" && w.byName[env].IsZero() && !w.hides(env) {
			envs = append(envs, env)
		}
	}
	return envs
}

// add puts env in the view. The layer is nil if ref was not found, and ref is "" if the environment has vanished.
func (w *viewer) add(env, ref string, l *layer, rootExists bool) {
	name := w.recordPrefix + env
	var fault error
	lost := findLoss(name, w.top, l, w.recorded)
	lacksBase := l == nil && w.baseBranch != "" && env == w.baseEnv()
	switch {
	case lacksBase && lost != nil:
		lost.Records, lost.text = append(lost.Records, w.baseRecords()...), w.noBase()
		fault, w.view.recorded = lost, w.recorded
	case lacksBase && w.requires(env):
		fault = fmt.Errorf("git remote %s %s", w.endpoint.url, w.noBase())
	case lacksBase:
		w.warnings = append(w.warnings, fmt.Sprintf("git remote %s %s", w.endpoint.url, w.noBase()))
	case l == nil && w.requires(env):
		fault = w.noRef(env, ref)
	case l != nil && l.missingRoot != "" && !rootExists:
		fault = fmt.Errorf("%s has no folder %s", l.name, l.missingRoot)
	case lost != nil && lost.onlyTop && w.forStates:
		w.faults, w.view.recorded = append(w.faults, lost), w.recorded
	case lost != nil:
		fault, w.view.recorded = lost, w.recorded
	case l == nil && ref != "" && w.commitOf(ref).IsZero():
		w.warnings = append(w.warnings, fmt.Sprintf("git remote %s has no branch or tag %q for the environment %s", w.endpoint.url, ref, env))
	}

	key := plumbing.ReferenceName(env)
	if fault != nil {
		w.faults = append(w.faults, fault)
		var err error
		if l, err = w.layerAt(env, "its last good commit", w.lastGood[key]); l == nil || err != nil || !l.root.hasContent() {
			w.envs[env], w.unlisted[env] = failedLayer(env, fault), ref == ""
			return
		}
	}
	if l == nil {
		return
	}
	w.envs[env] = l
	if records := recordsOf(name, w.top, l); len(records) > 0 {
		memory := w.records
		w.good[key], l.onServe = l.commit, sync.OnceFunc(func() { memory.add(records...) })
	}
	if env == "base" || w.single() {
		w.addMain(l)
	}
}

func (m *mirror) noRef(env, ref string) error {
	return fmt.Errorf("git remote %s has no branch, tag or commit %q for the environment %s", m.endpoint.url, cmp.Or(m.allEnvs, ref), env)
}

// addMain takes the remote's main environment for served, and reports what it leaves out. That is enough to show a slip,
// without a line for each tag.
func (w *viewer) addMain(l *layer) {
	if l.onServe != nil {
		l.onServe()
	}
	if l.missingRoot != "" {
		w.warnings = append(w.warnings, fmt.Sprintf("%s has no folder %s", l.name, l.missingRoot))
	}
	for _, path := range l.submodules {
		w.warnings = append(w.warnings, fmt.Sprintf("%s: %s is a submodule, which is not served; add it as a remote with a mountpoint", l.name, path))
	}
	for _, path := range slices.Sorted(maps.Keys(l.outside)) {
		if file := l.outside[path].File; file != nil {
			w.faults = append(w.faults, file.Err())
		}
	}
}

// requires reports whether the configuration says that this remote has env.
func (w *viewer) requires(env string) bool {
	if w.settings.envs[env]["ref"] != "" {
		return w.ownEnvs
	}
	return w.single() || w.allEnvs != "" || env == "base" && !w.followsHead
}

// mapping returns the ref that each environment should be. If head is set, it stands in for master.
func (m *mirror) mapping(fetched refs, byName map[string]plumbing.Hash, head string) map[string]string {
	if m.single() {
		if m.branch == m.base {
			return map[string]string{cmp.Or(m.env, "base"): cmp.Or(head, m.branch)}
		}
		return map[string]string{cmp.Or(m.env, m.branch): cmp.Or(head, m.branch)}
	}
	wanted := map[string]string{}
	for ref := range byName {
		isHash := fetched[plumbing.ReferenceName(commitPrefix+ref)] == byName[ref]
		if ref != m.base && ref != AnyEnv && !m.disableMapping && !isHash {
			wanted[ref] = ref
		}
	}
	wanted["base"] = cmp.Or(head, m.base)
	for env, own := range m.envs {
		if own["ref"] != "" {
			wanted[env] = own["ref"]
		}
	}
	maps.DeleteFunc(wanted, func(env, _ string) bool { return m.hides(env) })
	return wanted
}
