package reactor

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"strait/internal/store"
	"strait/internal/tenant"
)

// clearUpEvery is how often queues are measured, while any has events.
const clearUpEvery = 5 * time.Second

// clearUp keeps the queues within max_event_queue, and deletes what belongs to settings that are gone. If the tenant then
// has no automation, it gives up the lease.
func (w *worker) clearUp(ctx context.Context) (time.Duration, error) {
	c := w.tenant.Config()
	names := c.AutomationNames()
	backlogs, err := w.rows.Backlogs(ctx)
	if err != nil {
		return 0, err
	}
	var waiting int64
	for _, b := range backlogs {
		if err := w.trim(ctx, b, slices.Contains(names, b.Reader)); err != nil {
			return 0, err
		}
		waiting += b.Events
	}
	w.Backlog.WithLabelValues(w.tenant.Name()).Set(float64(waiting))
	if err := w.deleteRecords(ctx, c); err != nil {
		return 0, err
	}
	if !c.HasAutomation() {
		return pollEvery, w.dropLease(ctx)
	} else if waiting == 0 {
		return pollEvery, nil
	}
	return clearUpEvery, nil
}

// trim drops a reader's oldest events that are beyond the limit, or all of them if the reader is no longer configured.
func (w *worker) trim(ctx context.Context, b store.Backlog, configured bool) (err error) {
	limit := w.tenant.Config().MaxEventQueue
	last, why := int64(math.MaxInt64), strings.TrimSuffix(b.Reader, ":")+" is no longer configured"
	if configured && b.Bytes <= int64(limit) {
		return nil
	} else if configured {
		why = fmt.Sprintf("they were the oldest, and max_event_queue is %v", limit)
		if last, err = w.rows.LastEventBeyond(ctx, b.Reader, int64(limit)); err != nil {
			return err
		}
	}
	failures := []failure{{name: b.Reader}}
	return w.commit(ctx, func(tx *store.Tx) error {
		dropped, err := tx.DropEvents(b.Reader, last)
		failures[0].text = fmt.Sprintf("%d events are dropped: %s", dropped, why)
		return err
	}, failures...)
}

// deleteRecords deletes the records that the settings no longer name.
func (w *worker) deleteRecords(ctx context.Context, c *tenant.Config) error {
	records, err := w.rows.Automations(ctx)
	for _, name := range c.AutomationNames() {
		delete(records, name)
	}
	for name := range records {
		if err == nil && c == w.tenant.Config() {
			err = w.rows.Update(ctx, func(tx *store.Tx) error { return tx.DeleteAutomation(name) })
		}
	}
	return err
}
