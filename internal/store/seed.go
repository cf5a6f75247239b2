package store

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Seed is an accepted minion that has been running.
type Seed struct {
	ID, PublicKey, Address string
	Version                int // of its envelopes
	Claimed                []byte
}

// Seed adds minions that have no rows yet, many in each statement. It fills a store for a benchmark.
func (tx *Tx) Seed(minions []Seed) error {
	const rowsAtOnce = 100
	tx.note(Change{Kind: Everything})
	var b batch
	for some := range slices.Chunk(minions, rowsAtOnce) {
		var keys, grains [][]any
		for _, m := range some {
			claimed, err := tx.sealRedacted(inGrains, m.Claimed)
			if err != nil {
				return err
			}
			tx.grown += int64(len(claimed))
			keys = append(keys, []any{tx.tenant, m.ID, string(Accepted), m.PublicKey, newSalt(), m.Version, 0, micros(time.Now()), m.Address})
			grains = append(grains, []any{tx.tenant, m.ID, claimed, ""})
		}
		b.addRows("minions", keys)
		b.addRows("grains", grains)
	}
	return tx.runAll(b)
}

// addRows adds one statement that inserts all the rows.
func (b *batch) addRows(table string, rows [][]any) {
	lists, n := make([]string, len(rows)), 0
	for i, row := range rows {
		places := make([]string, len(row))
		for j := range places {
			n++
			places[j] = fmt.Sprint("$", n)
		}
		lists[i] = "(" + strings.Join(places, ", ") + ")"
	}
	b.add(`INSERT INTO `+table+` VALUES `+strings.Join(lists, ", "), slices.Concat(rows...)...)
}
