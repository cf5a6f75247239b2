package jobs

import (
	"context"
	"slices"
	"time"

	"strait/internal/store"
	"strait/internal/value"
)

// probe asks minions whether they are still at work on a job, and returns the serial of that question.
func (s *Service) probe(ctx context.Context, serial int64, minions []string, gather time.Duration) (int64, error) {
	load := value.MapOf("fun", "saltutil.find_job", "arg", []any{JID(serial)}, "tgt", minions, "tgt_type", "list",
		"user", "strait")
	job, err := s.start(ctx, Request{Load: load, Minions: minions, Timeout: gather}, time.Time{})
	return job.Serial, err
}

// judge marks a job as lost for each minion that a probe did not find at work on it. One that has returned meanwhile
// stays returned, and one that returns later becomes so.
func (s *Service) judge(ctx context.Context, serial, probe int64) error {
	var idle []string
	for answer, err := range s.Outcomes(ctx, probe) {
		if err != nil {
			return err
		}
		if answer.Result.Map("return").Len() == 0 {
			idle = append(idle, answer.Minion)
		}
	}
	for some := range slices.Chunk(idle, store.MaxMove) {
		if _, err := s.store.Move(ctx, serial, some, store.Sent, store.Lost); err != nil {
			return err
		}
	}
	return nil
}

// FindLost asks after the jobs that were sent a while ago and have not returned, so that none looks busy for ever.
// If there are any, it takes as long as gather.
func (s *Service) FindLost(ctx context.Context, gather time.Duration) error {
	serials, err := s.store.JobsToCheck(ctx, time.Now())
	if err != nil {
		return err
	}
	probes := map[int64]int64{}
	for _, serial := range serials {
		silent, err := s.claimCheck(ctx, serial)
		if err == nil && len(silent) > 0 {
			probes[serial], err = s.probe(ctx, serial, silent, gather)
		}
		if err != nil {
			return err
		}
	}
	if len(probes) == 0 {
		return nil
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(gather):
	}
	for serial, probe := range probes {
		if err := s.judge(ctx, serial, probe); err != nil {
			return err
		}
	}
	return nil
}

// claimCheck returns the minions to ask about a job: none if another node is asking.
func (s *Service) claimCheck(ctx context.Context, serial int64) (silent []string, err error) {
	for target, err := range s.store.Targets(ctx, serial) {
		if err != nil {
			return nil, err
		}
		if target.State == store.Sent {
			silent = append(silent, target.Minion)
		}
	}
	now, next := time.Now(), time.Time{}
	if len(silent) > 0 {
		next = now.Add(now.Sub(time.UnixMicro(serial)))
	}
	var ours bool
	err = s.store.Update(ctx, func(tx *store.Tx) (err error) {
		if ours, err = tx.PostponeCheck(serial, now, next); !ours {
			return err
		}
		return tx.DropWholeLoad(serial) // the first check comes after the job's hold and maxDelay
	})
	if !ours {
		return nil, err
	}
	return silent, err
}
