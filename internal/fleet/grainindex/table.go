package grainindex

import (
	"bytes"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/store"
)

// A minion chooses its grains, so all that the table holds of them is bounded. Sizes are of packed bytes.
const (
	maxColumns = 384
	maxKey     = 160

	// A column shares its first few values among all minions, and more as long as values keep coming again. Once the table
	// has maxSharedBytes, only the first few are shared, if they are small.
	fewShared      = 64
	maxShared      = 8192
	maxSharedValue = 4096
	maxSharedBytes = 8 << 20
	sharedOverhead = 64

	// A minion holds its other values itself.
	maxOwnValue = 256
	maxOwnBytes = 1024
)

// A cell says where one minion's value of one grain is. From 1 to maxShared, it numbers a shared value.
type cell uint16

const (
	absent  cell = 0
	ownAt   cell = 1 << 15 // plus the value's offset in the minion's own bytes
	inStore cell = 1<<16 - 1
)

// A table has a column for each grain, and a place in every column for each minion.
type table struct {
	places  map[string]int32
	minions []minion // by place
	columns map[string]*column
	first   *column // of the last minion that was put

	sharedBytes, cellCount int
	scratch                []byte
}

type minion struct {
	id          string
	own         []byte // packed values, which may overlap
	forgottenAt int64
	state       state
}

type state uint8

const (
	unread  state = iota
	whole         // each of its grains has a column
	partial       // some have none
	unfit         // its grains are cleared, or cannot be read
)

type column struct {
	key     string
	cells   []cell   // by place; absent beyond the end
	shared  []string // packed values, for each cell from 1
	numbers map[string]cell
	repeats int // how often a value was among those already

	// Minions have their grains in much the same order, and mostly the same values. So these are tried first.
	next *column
	last cell
}

func (t *table) placeOf(id string) int32 {
	place, known := t.places[id]
	if !known {
		if t.places == nil {
			t.places, t.columns = map[string]int32{}, map[string]*column{}
		}
		place = int32(len(t.minions))
		t.places[id], t.minions = place, append(t.minions, minion{id: id})
	}
	return place
}

// find tries the place after an earlier one first. Minions are mostly put and read in the same order.
func (t *table) find(id string, after int32) (place int32, known bool) {
	if place = after + 1; int(place) < len(t.minions) && t.minions[place].id == id {
		return place, true
	}
	place, known = t.places[id]
	return place, known
}

func (t *table) size() int {
	const forEachMinion = 512 // a stock minion's own values, and its place
	return t.sharedBytes + 2*t.cellCount + forEachMinion*len(t.minions)
}

// put enters the packed grains of a minion that is unread.
func (t *table) put(place int32, packed []byte) {
	m := &t.minions[place]
	if m.forgottenAt != 0 {
		for _, col := range t.columns {
			if col.at(place) != absent {
				col.cells[place] = absent
			}
		}
	}
	t.scratch = t.scratch[:0]
	m.state = t.putGrains(place, packed)
	m.own = bytes.Clone(t.scratch)
}

func (t *table) putGrains(place int32, packed []byte) state {
	if len(packed) == 0 {
		return whole
	}
	count, rest, err := msgp.ReadMapHeaderBytes(packed)
	if err != nil || store.AreCleared(packed) {
		return unfit
	}
	result, likely := whole, &t.first
	for ; count > 0 && err == nil; count-- {
		key, after, notText := msgp.ReadStringZC(rest)
		if notText != nil { // no target by a key can read it
			if rest, err = msgp.Skip(rest); err == nil {
				rest, err = msgp.Skip(rest)
			}
			continue
		}
		col := t.columnFor(key, *likely)
		if col == nil {
			result = partial
			rest, err = msgp.Skip(after)
			continue
		}
		*likely, likely = col, &col.next
		rest, err = t.putValue(col, place, after)
	}
	if err != nil {
		return unfit
	}
	return result
}

// columnFor returns nil for a grain that can have no column. Such a grain never gets one later.
func (t *table) columnFor(key []byte, likely *column) *column {
	if likely != nil && likely.key == string(key) {
		return likely
	}
	col := t.columns[string(key)]
	if col == nil && len(t.columns) < maxColumns && len(key) <= maxKey {
		col = &column{key: string(key), numbers: map[string]cell{}}
		t.columns[col.key] = col
	}
	return col
}

// putValue enters the value that packed starts with, and returns what follows.
func (t *table) putValue(col *column, place int32, packed []byte) (rest []byte, err error) {
	if lack := int(place) + 1 - len(col.cells); lack > 0 {
		col.cells, t.cellCount = append(col.cells, make([]cell, lack)...), t.cellCount+lack
	}
	if col.last != absent {
		// No packed value is the start of another.
		if last := col.shared[col.last-1]; len(packed) >= len(last) && string(packed[:len(last)]) == last {
			col.cells[place] = col.last
			col.repeats++
			return packed[len(last):], nil
		}
	}
	if rest, err = msgp.Skip(packed); err == nil {
		col.cells[place] = t.keep(col, packed[:len(packed)-len(rest)])
	}
	return rest, err
}

func (t *table) keep(col *column, value []byte) cell {
	number, known := col.numbers[string(value)]
	if known {
		col.repeats++
	} else if t.mayShare(col, len(value)) {
		text := string(value)
		col.shared, t.sharedBytes = append(col.shared, text), t.sharedBytes+sharedOverhead+len(text)
		number, known = cell(len(col.shared)), true
		col.numbers[text] = number
	}
	if known {
		col.last = number
		return number
	}
	if offset := bytes.Index(t.scratch, value); offset >= 0 { // as host, localhost and nodename are
		return ownAt + cell(offset)
	}
	offset := len(t.scratch)
	if len(value) > maxOwnValue || offset+len(value) > maxOwnBytes {
		return inStore
	}
	t.scratch = append(t.scratch, value...)
	return ownAt + cell(offset)
}

func (t *table) mayShare(col *column, size int) bool {
	return len(col.shared) < fewShared && size <= maxOwnValue ||
		len(col.shared) < min(fewShared+col.repeats, maxShared) && size <= maxSharedValue && t.sharedBytes+size <= maxSharedBytes
}

func (col *column) at(place int32) cell {
	if int(place) < len(col.cells) {
		return col.cells[place]
	}
	return absent
}

// columnsOf returns the columns of those keys that have one, and whether all do.
func (t *table) columnsOf(keys []string) (columns []*column, all bool) {
	for _, key := range keys {
		if col := t.columns[key]; col != nil {
			columns = append(columns, col)
		}
	}
	return columns, len(columns) == len(keys)
}

// holds reports whether the table knows all that a minion claims under the keys that columnsOf was given.
func (t *table) holds(place int32, columns []*column, all bool) bool {
	for _, col := range columns {
		if col.at(place) == inStore {
			return false
		}
	}
	state := t.minions[place].state
	return state == whole || state == partial && all
}

// appendGrains appends a packed map of a minion's grains in some columns, which the table holds.
func (t *table) appendGrains(packed []byte, place int32, columns []*column) []byte {
	var count uint32
	for _, col := range columns {
		if col.at(place) != absent {
			count++
		}
	}
	packed = msgp.AppendMapHeader(packed, count)
	for _, col := range columns {
		switch at := col.at(place); {
		case at >= ownAt:
			from := t.minions[place].own[at-ownAt:]
			rest, _ := msgp.Skip(from) // putValue has done the same
			packed = append(msgp.AppendString(packed, col.key), from[:len(from)-len(rest)]...)
		case at != absent:
			packed = append(msgp.AppendString(packed, col.key), col.shared[at-1]...)
		}
	}
	return packed
}
