package enrol

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"go.uber.org/zap"

	"strait/internal/pyre"
	"strait/internal/store"
)

func TestASearchFindsWhatReadingEveryKeyWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(parts ...string) (text string) {
		for range 1 + random.IntN(5) {
			text += parts[random.IntN(len(parts))]
		}
		return text
	}
	id := func() string { return word("a", "b", "B", "é", "[", "1") }
	states := []store.KeyState{store.Accepted, store.Pending, store.Rejected, store.Denied}

	db, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "strait.db"), zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	s, own, denied := &Service{Rows: db.Tenant("acme")}, map[string]store.KeyState{}, map[string]store.KeyState{}
	err = s.Rows.Update(t.Context(), func(tx *store.Tx) (err error) {
		for range 1500 { // several pages
			if id, state := id(), states[random.IntN(len(states))]; state == store.Denied {
				denied[id], err = state, errors.Join(err, tx.PutDeniedKey(id, "key"))
			} else {
				own[id], err = state, errors.Join(err, tx.PutMinion(id, state, "key"))
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	total := 0
	for range 200 {
		search := Search{IDs: []string{id(), id(), ""}[:random.IntN(4)], States: states[random.IntN(5):]}
		for range random.IntN(4) {
			search.Globs = append(search.Globs, word("a", "b", "é", "*", "?", "[ab]", "[", "\xff"))
		}
		var got, want []string
		for _, keys := range []map[string]store.KeyState{own, denied} {
			for id, state := range keys {
				matches := slices.ContainsFunc(search.Globs, func(glob string) bool { return pyre.NewGlob(glob).Match(id) })
				if (matches || slices.Contains(search.IDs, id)) && (len(search.States) == 0 || slices.Contains(search.States, state)) {
					want = append(want, fmt.Sprint(id, " ", state))
				}
			}
		}
		err := s.FindKeys(t.Context(), search, func(key Key) { got = append(got, fmt.Sprint(key.ID, " ", key.State)) })
		slices.Sort(got)
		if slices.Sort(want); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q finds %q, %v; want %q", search, got, err, want)
		}
		total += len(got)
	}
	if total < 1000 {
		t.Errorf("the searches found only %d keys", total)
	}
}
