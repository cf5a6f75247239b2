package value

import (
	"iter"
	"maps"
	"math"
	"slices"
)

// Maps up to this size are searched in order, which is quicker than hashing and needs no index.
const smallMap = 16

// A Map keeps its keys in the order they were first set, as a Python dict does. A key is nil, a bool, an int64, a
// float64 or a string. The zero Map is empty, and a nil *Map can be read.
type Map struct {
	entries []entry
	index   map[any]int // nil while the map is small
}

type entry struct{ key, value any }

// NewMap returns an empty map with room for n keys.
func NewMap(n int) *Map { return &Map{entries: make([]entry, 0, n)} }

// MapOf returns a map of the given keys and values, which alternate.
func MapOf(pairs ...any) *Map {
	m := NewMap(len(pairs) / 2)
	for pair := range slices.Chunk(pairs, 2) {
		m.Set(pair[0], pair[1])
	}
	return m
}

// IsKey reports whether v can be a key of a Map.
func IsKey(v any) bool {
	switch v.(type) {
	case nil, bool, int64, float64, string:
		return true
	}
	return false
}

// Len returns the number of keys.
func (m *Map) Len() int {
	if m == nil {
		return 0
	}
	return len(m.entries)
}

// Lookup returns the value of key, and whether it is there.
func (m *Map) Lookup(key any) (any, bool) {
	if i := m.find(key); i >= 0 {
		return m.entries[i].value, true
	}
	return nil, false
}

// Get returns the value of key, or nil.
func (m *Map) Get(key any) any {
	v, _ := m.Lookup(key)
	return v
}

// Has reports whether key is there.
func (m *Map) Has(key any) bool { return m.find(key) >= 0 }

// Text returns the value of key if it is a string or bytes, and otherwise "".
func (m *Map) Text(key any) string {
	switch v := m.Get(key).(type) {
	case string:
		return v
	case []byte:
		return string(v)
	}
	return ""
}

// Bytes returns the value of key if it is bytes or a string, and otherwise nil.
func (m *Map) Bytes(key any) []byte {
	switch v := m.Get(key).(type) {
	case string:
		return []byte(v)
	case []byte:
		return v
	}
	return nil
}

// Int returns the value of key if it is an int64, and otherwise 0.
func (m *Map) Int(key any) int64 {
	n, _ := m.Get(key).(int64)
	return n
}

// List returns the value of key if it is a list, and otherwise nil.
func (m *Map) List(key any) []any {
	list, _ := m.Get(key).([]any)
	return list
}

// Map returns the value of key if it is a map, and otherwise nil.
func (m *Map) Map(key any) *Map {
	inner, _ := m.Get(key).(*Map)
	return inner
}

// Set gives key a value. A key that is there already keeps its place.
func (m *Map) Set(key, v any) {
	key, v = plain(key), plain(v)
	if i := m.find(key); i >= 0 {
		m.entries[i].value = v
		return
	}
	m.entries = append(m.entries, entry{key, v})
	if m.index != nil {
		m.index[slot(key)] = len(m.entries) - 1
	} else {
		m.reindex()
	}
}

// Update sets every key that other has, as Python's dict.update does.
func (m *Map) Update(other *Map) {
	for key, v := range other.All() {
		m.Set(key, v)
	}
}

// Delete removes key, if it is there. It takes time in proportion to the keys that follow it.
func (m *Map) Delete(key any) {
	i := m.find(key)
	if i < 0 {
		return
	}
	m.entries = slices.Delete(m.entries, i, i+1)
	if m.index != nil {
		delete(m.index, slot(key))
		for ; i < len(m.entries); i++ {
			m.index[slot(m.entries[i].key)] = i
		}
	}
}

// Clear removes every key, and keeps the room that they took.
func (m *Map) Clear() {
	clear(m.entries)
	m.entries, m.index = m.entries[:0], nil
}

// All yields the keys and values in order.
func (m *Map) All() iter.Seq2[any, any] {
	return func(yield func(any, any) bool) {
		for i := 0; i < m.Len(); i++ { //nolint:intrange // the caller may change the length as it goes
			if !yield(m.entries[i].key, m.entries[i].value) {
				return
			}
		}
	}
}

// Keys returns the keys in order.
func (m *Map) Keys() []any {
	keys := make([]any, m.Len())
	for i := range keys {
		keys[i] = m.entries[i].key
	}
	return keys
}

// Copy returns a new map with the same keys, sharing their values with m.
func (m *Map) Copy() *Map {
	if m == nil {
		return &Map{}
	}
	return &Map{entries: slices.Clone(m.entries), index: maps.Clone(m.index)}
}

// String returns the map as Python prints it.
func (m *Map) String() string { return Repr(m) }

func (m *Map) find(key any) int {
	if m == nil || !IsKey(key) {
		return -1
	}
	if m.index != nil {
		if i, ok := m.index[slot(key)]; ok {
			return i
		}
		return -1
	}
	if name, ok := key.(string); ok { // as most are, and strings compare far quicker than interfaces
		for i := range m.entries {
			if other, ok := m.entries[i].key.(string); ok && other == name {
				return i
			}
		}
		return -1
	}
	return slices.IndexFunc(m.entries, func(e entry) bool { return slot(e.key) == slot(key) })
}

// slot returns what a key is compared by. NaN equals nothing, so its value could otherwise be set and never read.
func slot(key any) any {
	type notANumber struct{}
	if f, ok := key.(float64); ok && math.IsNaN(f) {
		return notANumber{}
	}
	return key
}

func (m *Map) reindex() {
	if len(m.entries) <= smallMap {
		return
	}
	m.index = make(map[any]int, cap(m.entries))
	for i, e := range m.entries {
		m.index[slot(e.key)] = i
	}
}
