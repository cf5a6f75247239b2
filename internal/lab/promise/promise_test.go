package promise

import (
	"slices"
	"testing"
)

func TestOnlyALossBreaksAPromise(t *testing.T) {
	promised := []string{"key listen", "key admin", "json {id uses}", "json {name state}", "route GET /keys/{id}"}
	have := []string{"key listen", "key admins", "key new", "json {expires id uses}", "json {name}", "json {state}", "route GET /keys"}
	if got, want := broken(promised, have), []string{"key admin", "json {name state}", "route GET /keys/{id}"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
