package jobs

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// MasterID is the one target of a job that runs on the master.
const MasterID = "strait_master"

const (
	// callField marks the load of such a job. Neither a caller nor a minion can set it.
	callField = "on_master"
	// maxCalls bounds the calls that one tenant has running on one node.
	maxCalls = 256

	// A call that has not been renewed for callLease is lost.
	callLease      = 20 * time.Second
	renewCallEvery = 4 * time.Second
	// checkCallEvery is how soon a call learns that it was stopped, unless it begins a step or a job before that.
	checkCallEvery = 500 * time.Millisecond
	endCallTimeout = 10 * time.Second
)

// ErrLost ends a call whose node cannot go on with it.
var ErrLost = errors.New("the job is lost")

func lost(why string) error { return refusal.New(refusal.Unavailable, "%w: %s", ErrLost, why) }

// IsCall reports whether a job runs on the master: it is a runner, or a function of the wheel.
func IsCall(load *value.Map) bool { return load.Get(callField) == true }

// A Call is a job that is running on this node. If the node dies, the job is lost: no node ever runs it again.
type Call struct {
	Serial int64

	service *Service
	cancel  context.CancelCauseFunc
	watcher sync.WaitGroup
	steps   steps
}

// StartCall stores a job that runs on the master. Of the request it reads Load, Audit and Alongside. The caller does the
// work under the context that is returned, which ends with parent or when the job is stopped, and must then call End.
func (s *Service) StartCall(ctx, parent context.Context, r Request) (*Call, context.Context, error) {
	if s.calls.Add(1) > maxCalls {
		s.calls.Add(-1)
		return nil, nil, refusal.New(refusal.TooFast, "the tenant has %d runners running on this node", maxCalls)
	}
	load := r.Load.Copy()
	load.Update(value.MapOf("tgt", MasterID, "tgt_type", "glob", callField, true))
	c := &Call{service: s}
	err := s.store.Update(ctx, func(tx *store.Tx) (err error) {
		c.Serial, err = addCall(tx, load, r)
		return err
	})
	if err != nil {
		s.calls.Add(-1)
		return nil, nil, err
	}
	work, cancel := context.WithCancelCause(parent)
	c.cancel = cancel
	c.watcher.Go(func() { c.watch(work) })
	return c, work, nil
}

func addCall(tx *store.Tx, load *value.Map, r Request) (int64, error) {
	serial, err := tx.AddJob(store.Job{Load: load}, []string{MasterID}, time.Time{}) // without a hold, it is never sent
	if err != nil {
		return 0, err
	}
	if _, err := tx.Move(serial, []string{MasterID}, store.Offline, store.Sent); err != nil {
		return 0, err
	}
	if err := tx.AddCall(serial, time.Now().Add(callLease)); err != nil {
		return 0, err
	}
	return serial, r.finish(tx, serial)
}

// watch renews the call, and ends its work once it is stopped or lost.
func (c *Call) watch(work context.Context) {
	ticker, renewed := time.NewTicker(checkCallEvery), time.Now()
	defer ticker.Stop()
	for {
		select {
		case <-work.Done():
			return
		case <-c.service.sender.ctx.Done():
			c.cancel(lost("its node has stopped serving the tenant"))
			return
		case <-ticker.C:
		}
		if c.Check(work) != nil || time.Since(renewed) < renewCallEvery { // a database that is away is tried again
			continue
		}
		now := time.Now()
		if c.service.store.Update(work, func(tx *store.Tx) error { return tx.RenewCall(c.Serial, now.Add(callLease)) }) == nil {
			renewed = now
		}
	}
}

// Check fails, and ends the call's work, if the call has been stopped or given up. Call it before starting anything.
func (c *Call) Check(ctx context.Context) error {
	row, err := c.service.store.Call(ctx, c.Serial)
	switch {
	case errors.Is(err, store.ErrNotFound):
		err = lost("its node was out of touch with the database")
	case err == nil && row.StoppedBy != "":
		err = refusal.New(refusal.Conflict, "the job was stopped by %s", row.StoppedBy)
	default:
		return err
	}
	c.cancel(err)
	return err
}

// Cancel ends the call's work.
func (c *Call) Cancel(cause error) { c.cancel(cause) }

// End stores the call's result, which has the fields of a minion's return. With nil, the call is lost.
func (c *Call) End(result *value.Map) error {
	defer c.service.calls.Add(-1)
	c.cancel(nil)
	c.watcher.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), endCallTimeout) // also while the node stops
	defer cancel()
	if result != nil {
		result = ResultOf(MasterID, result)
	}
	return c.service.store.Update(ctx, func(tx *store.Tx) error { return tx.EndCall(c.Serial, result, hasFailed(result)) })
}

// StopCall asks a call to stop, whichever node it runs on. The record is stored with that, and names who asks.
func (s *Service) StopCall(ctx context.Context, serial int64, record store.Record) error {
	var running bool
	err := s.store.Update(ctx, func(tx *store.Tx) (err error) {
		if running, err = tx.StopCall(serial, record.Actor); !running {
			return err
		}
		return tx.Audit(record)
	})
	if err == nil && !running {
		return ErrEnded
	}
	return err
}

// FindLostCalls marks as lost the calls, of all tenants, whose nodes have died.
func FindLostCalls(ctx context.Context, db *store.Store) error {
	expired, err := db.ExpiredCalls(ctx, time.Now())
	for i := 0; i < len(expired) && err == nil; i++ {
		call := expired[i]
		err = db.Tenant(call.Tenant).Update(ctx, func(tx *store.Tx) error { return tx.EndCall(call.Serial, nil, false) })
	}
	return err
}

// refuseCallReturn keeps a minion that has the master's id from answering a job that runs on the master.
func (s *Service) refuseCallReturn(ctx context.Context, serial int64, minion string) error {
	if minion != MasterID {
		return nil
	}
	job, err := s.store.Job(ctx, serial)
	if err == nil && IsCall(job.Load) {
		return fmt.Errorf("%w: it runs on the master", ErrNotTarget)
	}
	return err
}

// maxCallResult bounds the stored result of a call, in bytes.
const maxCallResult = 256 << 20

// ReturnOfCall returns the result that Salt's job cache has for a runner, whose return is the whole report of the call.
func ReturnOfCall(report *value.Map) *value.Map {
	packed, err := wire.MarshalLimited(report, maxCallResult)
	if err == nil {
		_, err = wire.Unmarshal(packed) // it may be nested too deeply to be read back
	}
	var stored any = packed
	if err != nil {
		short := report.Copy()
		short.Set("return", "the result could not be stored: it is too large, or has expired in part")
		stored = short
	}
	result := value.MapOf("fun", report.Get("fun"), "jid", report.Get("jid"), "return", stored, "success", report.Get("success"), "retcode", int64(0))
	if report.Get("success") == false {
		result.Set("retcode", max(1, report.Int("retcode")))
	}
	return result
}
