package jobs

import (
	"context"

	"strait/internal/store"
)

// AwaitsReturn reports whether a job is known to be sent to a minion, and neither returned nor lost.
func (s *Service) AwaitsReturn(ctx context.Context, serial int64, minion string) bool {
	state, err := s.store.JobState(ctx, serial, minion)
	return err == nil && state == store.Sent
}
