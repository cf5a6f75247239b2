package jobs

import (
	"time"

	"strait/internal/store"
)

// Release stops holding jobs for minions whose keys are being deleted, or they would go to the ids' next owners.
func Release(tx *store.Tx, minions []string) error {
	if len(minions) == 0 {
		return nil
	}
	now := time.Now()
	held, err := tx.HeldJobs(tx.Context(), now.Add(-maxHold-maxDelay), now.Add(-maxDelay))
	for i := 0; i < len(held) && err == nil; i++ {
		_, err = tx.Move(held[i].Serial, minions, store.Offline, store.Lost)
	}
	return err
}
