package store

import (
	"context"
	"testing"
)

func TestTheFeedDoesNotWaitBehindOtherReaders(t *testing.T) {
	onEach(t, func(t *testing.T, address string) {
		s, heard := open(t, address), make(chan []Change, 1)
		acme := ensured(t, s, "acme")
		if err := s.Follow(t.Context(), func(_ context.Context, changes []Change) error {
			heard <- changes
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		for range maxQueries {
			s.pool.turns <- struct{}{}
		}
		change(t, acme, func(tx *Tx) error {
			tx.Announce("", "tag", nil)
			return nil
		})
		want(t, "the change", (<-heard)[0].Tag, "tag")
	})
}
