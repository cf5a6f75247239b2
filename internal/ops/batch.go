package ops

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/fleet"
	"strait/internal/jobs"
	"strait/internal/publish"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

const keyChanged = "its key has been deleted or replaced since the batch began"

// runBatch stores a batch for those of the minions that answer a ping. The batch does not depend on the request, which
// only watches it.
func (r *run) runBatch(minions []string) error {
	op := r.op
	up, down, err := op.ping(r.job, minions)
	if err != nil {
		return err
	}
	if len(up) == 0 {
		return r.observer.finishAll(unsent(down, client.Offline, ""))
	}
	job, err := op.start(r.job, func(call publish.Call) (jobs.Job, error) {
		return op.services.Publisher.StartBatch(op.ctx, call, minions, up, op.who.pack())
	})
	if changed, ok := errors.AsType[jobs.KeysChanged](err); ok { // during the ping
		if err := r.observer.finishAll(unsent(changed, client.Skipped, keyChanged)); err != nil {
			return err
		}
		return r.runBatch(slices.DeleteFunc(minions, func(id string) bool {
			_, found := slices.BinarySearch(changed, id)
			return found
		}))
	} else if err != nil {
		return err
	}
	op.drive(batchKey{op.who.about, job.Serial})
	if r.job.Async {
		return r.observer.Published(jobs.JID(job.Serial), up)
	}
	return op.observeBatch(job.Serial, op.services.Jobs.WatchBatch(op.ctx, job.Serial), r.observer)
}

func unsent(minions []string, state client.JobState, reason string) []Outcome {
	outcomes := make([]Outcome, len(minions))
	for i, id := range minions {
		outcomes[i] = Outcome{Minion: id, State: state, Reason: reason}
	}
	return outcomes
}

func (op *operation) observeBatch(serial int64, news iter.Seq2[jobs.BatchNews, error], observer Observer) error {
	jid := jobs.JID(serial)
	return Each(news, func(item jobs.BatchNews) error {
		outcome := Outcome{Minion: item.Minion, State: client.JobState(item.State), Result: op.redactPillar(item.Result), op: op}
		switch {
		case item.Group != nil:
			return observer.Published(jid, item.Group)
		case item.State == store.Skipped:
			outcome.Reason = keyChanged
		case item.Started || item.Result != nil:
			outcome.JID = jid
		}
		return observer.Finished(outcome)
	})
}

// Watch tells an observer how a job goes, from its beginning until it ends, as far as the caller may see it.
func (j Jobs) Watch(ctx context.Context, jid string, observer Observer) error {
	history, err := j.Visible(ctx)
	if err != nil {
		return err
	}
	job, err := history.Job(jid)
	if err != nil {
		return err
	} else if job.OnMaster {
		return refusal.Invalidf("the job %s runs on the master; jobs.lookup_jid shows what it has returned", jid)
	}
	row, err := history.row(jid)
	if err != nil {
		return err
	}
	services := history.op.services
	news := services.Jobs.WatchBatch(ctx, row.Serial)
	if job.Batch == "" {
		news = services.Jobs.Watch(ctx, row, time.Duration(services.Publisher.Config.GatherTimeout))
	}
	return history.op.observeBatch(row.Serial, news, Observer{
		Published: func(_ string, group []string) (err error) {
			if history, err = j.Visible(ctx); err == nil { // the caller's rights may have changed
				group, err = history.visible(row.Load, group)
			}
			if err != nil || len(group) == 0 {
				return err
			}
			return observer.Published(jid, group)
		},
		Finished: func(outcome Outcome) error {
			if visible, err := history.visible(row.Load, []string{outcome.Minion}); len(visible) == 0 {
				return err
			}
			return observer.Finished(outcome)
		},
	})
}

// Progress returns how far a batch has come, or nil for another job.
func (j *StoredJob) Progress() (*client.Batch, error) {
	if j.Batch == "" {
		return nil, nil
	}
	row, err := j.op.rows().Batch(j.op.ctx, j.Started.UnixMicro())
	if err != nil {
		return nil, ignoreNotFound(err) // it has just expired, or a minion made it up
	}
	if j.narrowed && row.Halt == store.FailedHard {
		row.Cause = "a minion"
	}
	batch := &client.Batch{
		Size: j.batchSize, Asked: j.Batch, Wait: j.BatchWait.Seconds(), FailHard: j.FailHard,
		State: client.BatchRunning, Halt: string(row.Halt), Reason: jobs.HaltText(row), Progressed: row.Progressed.UTC(),
	}
	switch {
	case row.Halt != "" && row.Ended():
		batch.State = client.BatchStopped
	case row.Halt != "":
		batch.State = client.BatchStopping
	case row.Ended():
		batch.State = client.BatchFinished
	}
	return batch, nil
}

// RunningBatches returns the batches that have not ended, of those that the caller may see.
func (h History) RunningBatches() (running []*StoredJob, err error) {
	serials, err := h.op.rows().RunningBatches(h.op.ctx)
	for _, serial := range serials {
		if job, err := h.Job(jobs.JID(serial)); err == nil {
			running = append(running, job)
		} else if !refusal.Is(err, refusal.NotFound) {
			return nil, err
		}
	}
	return running, err
}

type batchKey struct {
	tenant string
	serial int64
}

// resumeEvery is how often a node looks for batches that no node drives.
const resumeEvery = 2 * time.Second

// ResumeBatches has this node go on with each batch whose node has stopped or died, from now until Close.
func (s *Service) ResumeBatches() {
	s.tasks.Go(func() {
		for s.lifetime.Err() == nil {
			abandoned, _ := s.registry.Store.AbandonedBatches(s.lifetime, time.Now()) // the feed reports a database that is away
			for _, batch := range abandoned {
				s.drive(batchKey{batch.Tenant, batch.Serial})
			}
			select {
			case <-s.lifetime.Done():
			case <-time.After(resumeEvery):
			}
		}
	})
}

// drive starts a batch's groups in the background, unless this node already does, or does not serve the tenant.
func (s *Service) drive(key batchKey) {
	t, err := s.registry.Tenant(key.tenant)
	if err != nil || s.lifetime.Err() != nil {
		return
	}
	if _, already := s.driven.LoadOrStore(key, true); already {
		return
	}
	s.tasks.Go(func() {
		defer s.driven.Delete(key)
		active, err := t.Activate(s.lifetime)
		if err == nil {
			err = active.Handle().Jobs.Drive(active.Context(), key.serial, func(ctx context.Context, starter, load *value.Map, group []string) error {
				return s.checkGroup(ctx, key.tenant, starter, load, group)
			})
		}
		if err != nil && s.lifetime.Err() == nil {
			s.throttle.Warn("batch", "a batch is held up", zap.String("tenant", key.tenant), zap.String("jid", jobs.JID(key.serial)), zap.Error(err))
		}
	})
}

// checkGroup lets a group start only with the rights that the batch's starter has now. A logout does not count.
func (s *Service) checkGroup(ctx context.Context, tenant string, starter, load *value.Map, group []string) error {
	caller, err := s.unpackCaller(ctx, tenant, starter)
	if err != nil {
		return err
	}
	op, err := caller.begin(ctx, anyCaller)
	if err != nil {
		return err
	}
	r := &run{op: op, job: publish.Call{Selector: fleet.Selector{Target: load.Get("tgt")}, Fun: load.Get("fun"), Arg: load.List("arg"), Extra: load}}
	if r.calls, err = r.job.Functions(); err != nil {
		return err
	}
	if err := r.authorize(group); err != nil {
		return err
	}
	return op.services.Publisher.CheckRoom(ctx)
}
