package py

import (
	"iter"
	"math"
	"math/big"
	"slices"
	"strconv"
)

// Dicts up to this size are searched in order, which is quicker than hashing and needs no index.
const smallDict = 8

// A Dict is Python's dict: shared by reference, ordered, and with 1, 1.0 and True as one key.
type Dict struct {
	// Ordered makes it a collections.OrderedDict, which prints differently and compares in order with its own kind.
	Ordered bool

	entries []entry
	index   map[any]int // by hash key; nil while the dict is small
	removed int         // entries that are only gaps
	watch   *Watch      // set while entries holds only the part of the data that has been read
}

type entry struct {
	hash       any // see hashKey; gap{} once removed
	key, value any
}

type gap struct{}

// NewDict returns a dict of the given keys and values, which alternate.
func (t *Thread) NewDict(pairs ...any) *Dict {
	t.Alloc(2 * headerSize)
	d := &Dict{}
	for pair := range slices.Chunk(pairs, 2) {
		d.Set(t, pair[0], pair[1])
	}
	return d
}

// Len returns the number of keys.
func (d *Dict) Len(t *Thread) int {
	d.fill(t)
	return len(d.entries) - d.removed
}

// Get returns the value of key, and whether it is there. It raises if key is of a type that cannot be a key.
func (d *Dict) Get(t *Thread, key any) (any, bool) {
	hash := t.hashKey(key)
	if i := d.find(hash); i >= 0 {
		return d.entries[i].value, true
	}
	if d.watch != nil {
		return d.watch.fetch(t, key, hash)
	}
	return nil, false
}

// Has reports whether key is there.
func (d *Dict) Has(t *Thread, key any) bool {
	_, ok := d.Get(t, key)
	return ok
}

// Set gives key a value. A key that is there already keeps its place.
func (d *Dict) Set(t *Thread, key, v any) {
	d.fill(t)
	hash := t.hashKey(key)
	if i := d.find(hash); i >= 0 {
		d.entries[i].value = v
	} else {
		d.add(t, entry{hash, key, v})
	}
}

// Delete removes key, and returns its value and whether it was there.
func (d *Dict) Delete(t *Thread, key any) (any, bool) {
	d.fill(t)
	i := d.find(t.hashKey(key))
	if i < 0 {
		return nil, false
	}
	v := d.entries[i].value
	delete(d.index, d.entries[i].hash)
	d.entries[i] = entry{hash: gap{}}
	d.removed++
	return v, true
}

// All yields the keys and values in order. It raises if keys are added or removed meanwhile.
func (d *Dict) All(t *Thread) iter.Seq2[any, any] {
	return func(yield func(key, v any) bool) {
		for next := d.cursor(t); ; {
			if e, ok := next(); !ok || !yield(e.key, e.value) {
				return
			}
		}
	}
}

// Copy returns a new dict that shares its values with d.
func (d *Dict) Copy(t *Thread) *Dict {
	c := t.NewDict()
	c.Ordered = d.Ordered
	for key, v := range d.All(t) {
		c.Set(t, key, v)
	}
	return c
}

// Update does what Python's dict.update does with a dict or a sequence of pairs.
func (d *Dict) Update(t *Thread, from any) {
	if other, ok := Defined(from).(*Dict); ok {
		for key, v := range other.All(t) {
			d.Set(t, key, v)
		}
		return
	}
	for item := range t.Each(from) {
		pair := t.Unpack(item, 2)
		d.Set(t, pair[0], pair[1])
	}
}

func (d *Dict) cursor(t *Thread) func() (entry, bool) {
	size, i := d.Len(t), 0
	left := size
	return func() (entry, bool) {
		if d.Len(t) != size {
			Raise("dictionary changed size during iteration")
		}
		for ; i < len(d.entries); i++ {
			t.Step(1)
			if e := d.entries[i]; e.hash != (gap{}) {
				if left--; left < 0 {
					Raise("dictionary keys changed during iteration")
				}
				i++
				return e, true
			}
		}
		return entry{}, false
	}
}

func (d *Dict) find(hash any) int {
	if d.index == nil {
		return slices.IndexFunc(d.entries, func(e entry) bool { return e.hash == hash })
	}
	if i, ok := d.index[hash]; ok {
		return i
	}
	return -1
}

func (d *Dict) add(t *Thread, e entry) {
	t.Alloc(entrySize)
	if d.removed > smallDict && d.removed > len(d.entries)/2 {
		d.entries = slices.DeleteFunc(d.entries, func(e entry) bool { return e.hash == gap{} })
		d.index, d.removed = nil, 0
	}
	d.entries = append(d.entries, e)
	switch {
	case d.index != nil:
		d.index[e.hash] = len(d.entries) - 1
	case len(d.entries) > smallDict:
		d.index = make(map[any]int, 2*len(d.entries))
		for i, e := range d.entries {
			d.index[e.hash] = i
		}
	}
}

// A compound is the hash key of a value that Go cannot compare by itself.
type compound string

// hashKey returns a comparable Go value that two keys share exactly when Python finds them equal.
func (t *Thread) hashKey(key any) any {
	switch k := key.(type) {
	case string:
		t.Scan(len(k))
	case Bytes:
		t.Scan(len(k))
	case Markup:
		return t.hashKey(string(k))
	case bool:
		n, _ := AsInt(k)
		return n
	case float64:
		if k == math.Trunc(k) && !math.IsInf(k, 0) {
			return t.hashKey(floatToInt(k))
		}
	case *big.Int:
		t.Alloc(k.BitLen() / 4)
		return compound(k.Text(16))
	case Tuple:
		t.Enter()
		defer t.Leave()
		b := t.NewBuilder()
		b.Add("(")
		for _, item := range k {
			part := t.hashText(t.hashKey(item))
			b.Add(strconv.Itoa(len(part)) + ":")
			b.Add(part)
		}
		return compound(b.String())
	case *Undefined:
		k.touch()
		return compound("undefined")
	default:
		if !Hashable(key) {
			Raise("unhashable type: '%s'", TypeName(key))
		}
	}
	return key
}

func (t *Thread) hashText(hash any) string {
	switch hash.(type) {
	case nil, int64, float64, string, Bytes, compound, Range:
		return sprintf("%T %v", hash, hash)
	}
	return sprintf("%T %p", hash, hash)
}

// Hashable reports whether v can be a key. A tuple can, though its items may not.
func Hashable(v any) bool {
	switch v.(type) {
	case *List, *Dict, *Set, *View:
		return false
	}
	return true
}
