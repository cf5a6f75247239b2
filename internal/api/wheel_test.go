package api

import (
	"context"
	"errors"
	"testing"
	"time"

	"strait/internal/value"
)

func TestKeysAreMadeInTurn(t *testing.T) {
	f := newFixture(t, "", "")
	generate := func(ctx context.Context) error {
		_, err := (&request{server: f.server, ctx: ctx}).generateKey(value.MapOf("keysize", 2048))
		return err
	}
	f.check(generate(t.Context()))
	if !f.server.keyMakers.TryAcquire(maxKeyMakers) {
		t.Fatal("a key was made, and its place is still taken")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := generate(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while another key is being made: %v", err)
	}
}
