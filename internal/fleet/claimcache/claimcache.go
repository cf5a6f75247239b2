// Package claimcache keeps in memory those claimed grains that many minions have in common, such as os or rack, so that
// the console can search and count a large fleet without reading and opening every minion's grains.
//
//	claims, err := cache.Read(ctx, ids, func(key string) bool { return key == "os" })
//
// Each grain is a column with two bytes for each minion, which number one of its values. Whatever does not fit is read
// from the store, so the limits affect only speed. The cache follows the store a moment behind, so no job's target
// rests on it.
package claimcache

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/store"
)

// These bound the grains, the different values of one, the bytes of a grain's name and value, and the bytes of all values.
const (
	maxColumns    = 384
	maxValues     = 4096
	maxEntry      = 160
	maxValueBytes = 8 << 20
)

// These cells number no value.
const (
	absent   = 0
	uncached = 1<<16 - 1
)

// A Cache is one tenant's, on one node. It is safe for concurrent use.
type Cache struct {
	rows    *store.Tenant
	filling chan struct{} // has an item during Fill

	mu         sync.RWMutex
	minions    map[string]*minion
	columns    map[string]*column
	valueBytes int
	clock      int64 // counts the calls of Forget and Reset
	resetAt    int64
}

type minion struct {
	place       int32 // in each column
	state       state
	forgottenAt int64
}

type state uint8

const (
	unread state = iota
	cached
	unfit // it has a grain that has no column, or its grains are cleared
)

type column struct {
	cells   []uint16          // by place; absent beyond the end
	entries []string          // the packed name and value, for each cell from 1
	numbers map[string]uint16 // by entry
}

// New returns an empty cache.
func New(rows *store.Tenant) *Cache {
	return &Cache{rows: rows, filling: make(chan struct{}, 1), minions: map[string]*minion{}, columns: map[string]*column{}}
}

// Forget follows a change of a minion's grains. It does nothing to a cache that is not in use.
func (c *Cache) Forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	if m := c.minions[id]; m != nil {
		m.state, m.forgottenAt = unread, c.clock
	} else if len(c.minions) == 0 {
		c.resetAt = c.clock
	} else {
		c.minions[id] = &minion{place: int32(len(c.minions)), forgottenAt: c.clock}
	}
}

// Reset empties the cache.
func (c *Cache) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reset()
}

func (c *Cache) reset() {
	c.clock++
	c.minions, c.columns, c.valueBytes, c.resetAt = map[string]*minion{}, map[string]*column{}, 0, c.clock
}

// Fill reads the grains of those of a whole fleet that the cache lacks. It starts afresh if most of its minions have gone.
// Calls take turns, so that no grains are read twice.
func (c *Cache) Fill(ctx context.Context, fleet []string) error {
	select {
	case c.filling <- struct{}{}:
		defer func() { <-c.filling }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.mu.Lock()
	if len(c.minions) > 2*len(fleet) {
		c.reset()
	}
	var lacking []string
	for _, id := range fleet {
		if m := c.minions[id]; m == nil || m.state == unread {
			lacking = append(lacking, id)
		}
	}
	c.mu.Unlock()
	const atOnce = 64
	for some := range slices.Chunk(lacking, atOnce) {
		if _, err := c.load(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// Read is [store.View.ClaimsOf], but a minion's packed grains may have only those that are wanted.
func (c *Cache) Read(ctx context.Context, ids []string, wanted func(key string) bool) (map[string][]byte, error) {
	claims, lacking := c.lookUp(ids, wanted)
	whole, err := c.load(ctx, lacking)
	maps.Copy(claims, whole)
	return claims, err
}

func (c *Cache) lookUp(ids []string, wanted func(key string) bool) (claims map[string][]byte, lacking []string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var columns []*column
	for key, col := range c.columns {
		if wanted(key) {
			columns = append(columns, col)
		}
	}
	claims = make(map[string][]byte, len(ids))
	for _, id := range ids {
		if packed := c.minions[id].pack(columns); packed != nil {
			claims[id] = packed
		} else {
			lacking = append(lacking, id)
		}
	}
	return claims, lacking
}

// pack returns nil unless the columns have all that the minion claims in them. The minion may be nil.
func (m *minion) pack(columns []*column) []byte {
	if m == nil || m.state != cached {
		return nil
	}
	var count, size int
	for _, col := range columns {
		if cell := col.cell(m.place); cell == uncached {
			return nil
		} else if cell != absent {
			count, size = count+1, size+len(col.entries[cell-1])
		}
	}
	packed := msgp.AppendMapHeader(make([]byte, 0, msgp.MapHeaderSize+size), uint32(count))
	for _, col := range columns {
		if cell := col.cell(m.place); cell != absent {
			packed = append(packed, col.entries[cell-1]...)
		}
	}
	return packed
}

func (col *column) cell(place int32) uint16 {
	if int(place) < len(col.cells) {
		return col.cells[place]
	}
	return absent
}

// load reads from the store, and keeps what has not changed meanwhile.
func (c *Cache) load(ctx context.Context, ids []string) (map[string][]byte, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	c.mu.RLock()
	began := c.clock
	c.mu.RUnlock()
	claims, err := c.rows.ClaimsOf(ctx, ids)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resetAt > began {
		return claims, nil
	}
	for _, id := range ids {
		if c.minions[id] == nil {
			c.minions[id] = &minion{place: int32(len(c.minions))}
		}
		if m := c.minions[id]; m.state == unread && m.forgottenAt <= began {
			m.state = c.keep(m, claims[id])
		}
	}
	return claims, nil
}

// keep puts a minion's packed grains in the columns, and returns its new state.
func (c *Cache) keep(m *minion, packed []byte) state {
	if m.forgottenAt != 0 {
		for _, col := range c.columns {
			if col.cell(m.place) != absent {
				col.cells[m.place] = absent
			}
		}
	}
	if len(packed) == 0 {
		return cached
	}
	count, rest, err := msgp.ReadMapHeaderBytes(packed)
	if err != nil || store.AreCleared(packed) {
		return unfit
	}
	for range count {
		key, after, err := msgp.ReadStringZC(rest)
		if err == nil {
			after, err = msgp.Skip(after)
		}
		if err != nil || !c.keepEntry(m.place, key, rest[:len(rest)-len(after)]) {
			return unfit
		}
		rest = after
	}
	return cached
}

// keepEntry reports false if the grain can have no column.
func (c *Cache) keepEntry(place int32, key, entry []byte) bool {
	col := c.columns[string(key)]
	if col == nil {
		if len(c.columns) == maxColumns || len(key) > maxEntry {
			return false
		}
		col = &column{numbers: map[string]uint16{}}
		c.columns[string(key)] = col
	}
	if lack := int(place) + 1 - len(col.cells); lack > 0 {
		col.cells = append(col.cells, make([]uint16, lack)...)
	}
	col.cells[place] = uncached
	if len(entry) > maxEntry {
		return true
	}
	if number, known := col.numbers[string(entry)]; known {
		col.cells[place] = number
	} else if c.hasRoom(col, len(entry)) {
		text := string(entry)
		col.entries, c.valueBytes = append(col.entries, text), c.valueBytes+len(text)
		col.cells[place], col.numbers[text] = uint16(len(col.entries)), uint16(len(col.entries))
	}
	return true
}

// hasRoom lets every grain have a few values, even after those that differ on every minion have taken maxValueBytes.
func (c *Cache) hasRoom(col *column, size int) bool {
	const few = 128
	return len(col.entries) < few || len(col.entries) < maxValues && c.valueBytes+size <= maxValueBytes
}
