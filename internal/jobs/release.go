package jobs

import (
	"fmt"
	"strings"
	"time"

	"strait/internal/store"
)

// Release stops holding jobs for minions whose keys are being deleted, or they would go to the ids' next owners.
func Release(tx *store.Tx, minions []string) error {
	if len(minions) == 0 {
		return nil
	}
	if err := skipWaiting(tx, minions); err != nil {
		return err
	}
	held, err := heldDeliveries(tx.Context(), tx.View, time.Now().Add(-maxDelay))
	for i := 0; i < len(held) && err == nil; i++ {
		_, err = tx.Move(held[i].job.Serial, minions, store.Offline, store.Lost)
	}
	return err
}

// KeysChanged refuses a job. It lists the ids that no longer have the keys that they were chosen with, in the request's order.
type KeysChanged []string

func (k KeysChanged) Error() string {
	return fmt.Sprintf("these minions' keys have just been deleted or replaced: %.500s", strings.Join(k, ", "))
}

// checkKeys runs in the transaction that adds the job, so a key either changed before, or Release will find the job.
func checkKeys(tx *store.Tx, check *store.KeyCheck) error {
	if check == nil {
		return nil
	}
	changed, err := check.Changed(tx)
	if len(changed) > 0 {
		return KeysChanged(changed)
	}
	return err
}
