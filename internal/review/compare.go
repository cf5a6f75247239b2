package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"strait/internal/fileserver"
	"strait/internal/tenant"
	"strait/internal/value"
)

// Access is what a minion can get. Each list is sorted.
type Access struct {
	Files  []string `json:"files,omitempty"`  // salt:// URLs
	Pillar []string `json:"pillar,omitempty"` // keys, such as "db:password"
	States []string `json:"states,omitempty"` // that its highstate applies
}

func (a Access) isEmpty() bool { return len(a.Files)+len(a.Pillar)+len(a.States) == 0 }

// A Change is what some minions all gain and lose.
type Change struct {
	Minions []string `json:"minions"`
	Gains   Access   `json:"gains"`
	Loses   Access   `json:"loses"`
}

// Compare returns how the accepted minions' access differs between two versions of a tenant that share a store. A
// minion whose pillar or state top fails has none, as it would get none.
func Compare(ctx context.Context, old, changed *tenant.Tenant) ([]Change, error) {
	before, errBefore := old.Acquire(ctx)
	after, errAfter := changed.Acquire(ctx)
	if err := errors.Join(errBefore, errAfter); err != nil {
		return nil, err
	}
	ids, err := accepted(ctx, before)
	if err != nil {
		return nil, err
	}
	each, err := forEach(ctx, ids, func(ctx context.Context, id string) (Change, error) {
		was, errWas := holdingsOf(ctx, before, id)
		now, errNow := holdingsOf(ctx, after, id)
		return Change{Gains: now.beyond(was), Loses: was.beyond(now)}, errors.Join(errWas, errNow)
	})
	changes, index := []Change{}, map[string]int{}
	for i, change := range each {
		if change.Gains.isEmpty() && change.Loses.isEmpty() {
			continue
		}
		same := fmt.Sprintf("%q", change)
		if _, known := index[same]; !known {
			index[same], changes = len(changes), append(changes, change)
		}
		changes[index[same]].Minions = append(changes[index[same]].Minions, ids[i])
	}
	return changes, err
}

// holdings are sorted lists. Those of files are by environment, and are shared with the fileserver.
type holdings struct {
	files          map[string][]string
	pillar, states []string
}

func holdingsOf(ctx context.Context, t *tenant.Handle, id string) (h holdings, err error) {
	fileMinion, err := t.FileMinionToExplain(ctx, id)
	if err != nil {
		return h, err
	}
	envs, err := t.Files.Envs(ctx, fileMinion)
	if err != nil {
		return h, err
	}
	h.files = map[string][]string{}
	for _, env := range envs {
		if h.files[env], err = t.Files.List(ctx, fileMinion, fileserver.Files, env, ""); err != nil {
			return h, err
		}
	}
	if outcome, err := t.Files.StateTop(ctx, fileMinion, ""); err == nil { // Check tells of a failure
		for _, entry := range outcome.Matches {
			for _, ref := range entry.SLS {
				h.states = append(h.states, ref.Name+inEnv(" in ", ref.Env))
			}
		}
	}
	pillars, err := reachable(ctx, t, id)
	for _, p := range pillars {
		h.pillar = appendKeys(h.pillar, "", p.Data)
	}
	slices.Sort(h.states)
	slices.Sort(h.pillar)
	h.states, h.pillar = slices.Compact(h.states), slices.Compact(h.pillar)
	return h, err
}

// appendKeys appends the path of each value that has no keys beneath it.
func appendKeys(paths []string, prefix string, m *value.Map) []string {
	for key, v := range m.All() {
		if inner, _ := v.(*value.Map); inner.Len() > 0 {
			paths = appendKeys(paths, prefix+value.Str(key)+":", inner)
		} else {
			paths = append(paths, prefix+value.Str(key))
		}
	}
	return paths
}

// beyond returns what h has and other lacks.
func (h holdings) beyond(other holdings) Access {
	a := Access{Pillar: without(h.pillar, other.pillar), States: without(h.states, other.states)}
	for _, env := range slices.Sorted(maps.Keys(h.files)) {
		for _, path := range without(h.files[env], other.files[env]) {
			a.Files = append(a.Files, "salt://"+path+inEnv("?saltenv=", env))
		}
	}
	return a
}

// without takes two sorted lists.
func without(all, some []string) (rest []string) {
	for _, item := range all {
		for len(some) > 0 && some[0] < item {
			some = some[1:]
		}
		if len(some) == 0 || some[0] != item {
			rest = append(rest, item)
		}
	}
	return rest
}

func inEnv(joiner, env string) string {
	if env == "base" {
		return ""
	}
	return joiner + env
}
