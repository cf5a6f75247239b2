package value

import (
	"fmt"
	"slices"
)

// A Strategy is a way to merge one map into another, by its name in Salt. The zero value is Recurse.
type Strategy string

// The strategies.
const (
	Smart     Strategy = "smart"     // Recurse, for every renderer that we have
	Recurse   Strategy = "recurse"   // maps are merged, and anything else is replaced
	Overwrite Strategy = "overwrite" // top-level keys are replaced
	Aggregate Strategy = "aggregate" // Overwrite, for every renderer that we have
	None      Strategy = "none"      // Recurse, but lists are never merged
)

// UnmarshalText refuses a name that is not a strategy's.
func (s *Strategy) UnmarshalText(text []byte) error {
	all := []Strategy{Smart, Recurse, Overwrite, Aggregate, None}
	if *s = Strategy(text); !slices.Contains(all, *s) {
		return fmt.Errorf("%q is not a merging strategy; use one of %v", text, all)
	}
	return nil
}

// Merge returns a with b merged into it. It changes neither, and shares with them what it can. With lists, a list
// gains the items of b's that it lacks.
func Merge(a, b *Map, s Strategy, lists bool) *Map {
	m := Merger{Strategy: s, Lists: lists, data: a}
	m.Add(b)
	return m.Data()
}

// A Merger does what a series of calls to [Merge] would, but copies each map at most once, so that the time grows
// only with what is added.
type Merger struct {
	Strategy Strategy
	Lists    bool
	// JoinLists, if set, replaces the usual way in which Lists joins two lists. It must change neither.
	JoinLists func(a, b []any) []any

	data *Map
	// owned holds the maps that the Merger copied, and so may change. Under each, by key, are the items of the lists
	// that it copied.
	owned map[*Map]map[any]itemSet
}

type itemSet map[string]bool

// Add merges b in. It neither changes b nor lets a later call do so.
func (m *Merger) Add(b *Map) {
	if m.data.Len() == 0 {
		m.data = b
	} else {
		m.data = m.merge(m.data, b)
	}
}

// Data returns the result so far, which later calls to Add leave alone. It is never nil.
func (m *Merger) Data() *Map {
	if m.owned = nil; m.data == nil {
		return &Map{}
	}
	return m.data
}

func (m *Merger) merge(a, b *Map) *Map {
	if b.Len() == 0 {
		return a
	}
	if _, ok := m.owned[a]; !ok {
		if m.owned == nil {
			m.owned = map[*Map]map[any]itemSet{}
		}
		a = a.Copy()
		m.owned[a] = nil
	}
	deep := m.Strategy != Overwrite && m.Strategy != Aggregate
	for key, theirs := range b.All() {
		switch theirs := theirs.(type) {
		case *Map:
			if mine := a.Map(key); deep && mine != nil {
				a.Set(key, m.merge(mine, theirs))
				continue
			}
		case []any:
			if deep && m.Lists && m.Strategy != None && len(a.List(key)) > 0 {
				m.extend(a, key, theirs)
				continue
			}
		}
		a.Set(key, theirs)
		if m.Lists {
			delete(m.owned[a], key)
		}
	}
	return a
}

// extend adds to a list in a the items that it lacks. As in Salt, an item that is new and repeated is added twice.
func (m *Merger) extend(a *Map, key any, items []any) {
	list, has := a.List(key), m.owned[a][key]
	if m.JoinLists != nil {
		a.Set(key, m.JoinLists(list, items))
		return
	}
	if has == nil {
		list, has = slices.Clone(list), itemSet{}
		has.add(list)
		if m.owned[a] == nil {
			m.owned[a] = map[any]itemSet{}
		}
		m.owned[a][key] = has
	}
	old := len(list)
	for _, item := range items {
		if !has[itemKey(item)] {
			list = append(list, item)
		}
	}
	has.add(list[old:])
	a.Set(key, list)
}

func (s itemSet) add(items []any) {
	for _, item := range items {
		s[itemKey(item)] = true
	}
}

// itemKey is the same for items that Python finds equal, such as 1, 1.0 and true. The order of a map's keys counts,
// as it does between the ordered maps that Salt's yaml renderer gives.
func itemKey(item any) string {
	switch v := item.(type) {
	case bool:
		if item = int64(0); v {
			item = int64(1)
		}
	case float64:
		if v == float64(int64(v)) {
			item = int64(v)
		}
	}
	return string(AppendCacheKey(nil, item))
}
