package ops

import (
	"context"
	"errors"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"
)

func TestKeysAreMadeInTurn(t *testing.T) {
	s := &Service{keyMakers: semaphore.NewWeighted(maxKeyMakers)}
	generate := func(ctx context.Context) error {
		_, err := KeyTable{&operation{Service: s, ctx: ctx}}.Generate(2048)
		return err
	}
	if err := generate(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !s.keyMakers.TryAcquire(maxKeyMakers) {
		t.Fatal("a key was made, and its place is still taken")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := generate(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while another key is being made: %v", err)
	}
}
