package ops

import (
	"testing"

	"strait/internal/refusal"
)

func TestOnlySoManyBatchesAreDetached(t *testing.T) {
	s := &Service{lifetime: t.Context()}
	if !s.detachedOf("acme").TryAcquire(maxDetached) || !s.detachedOf("globex").TryAcquire(maxDetached) {
		t.Fatal("a tenant lacks slots of its own")
	}
	r := &run{op: &operation{Service: s, who: &Caller{about: "acme"}}}
	if err := r.detachBatch([]string{"web01"}); !refusal.Is(err, refusal.TooFast) {
		t.Errorf("one batch too many gives %v", err)
	}
}
