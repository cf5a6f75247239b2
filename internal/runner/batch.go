package runner

import (
	"errors"
	"time"

	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/refusal"
	"strait/internal/value"
)

func batchRunners() map[string]function {
	return map[string]function{
		"batch.status":      {"jid", "Show how far a batch has come.", batchStatus},
		"batch.list_active": {"", "List the batches that are running.", batchList},
		"batch.stop":        {"jid kill=False", "Let a batch start no more minions; with kill, end it on those at work.", batchStop},
	}
}

func batchStatus(c call) (any, error) {
	job, err := c.History().Job(value.Str(c.args.Get("jid")))
	if refusal.Is(err, refusal.NotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	summary, err := summarizeBatch(job)
	if summary == nil {
		return nil, err
	}
	return summary, nil
}

func batchList(c call) (any, error) {
	running, err := c.History().RunningBatches()
	summaries := []any{}
	for _, job := range running {
		summary, err := summarizeBatch(job)
		if err != nil {
			return nil, err
		}
		if summary.Get("halted") == false {
			summaries = append(summaries, summary)
		}
	}
	return summaries, err
}

func batchStop(c call) (any, error) {
	err := c.History().Stop(value.Str(c.args.Get("jid")), field.IsTrue(c.args.Get("kill")))
	if refusal.Is(err, refusal.NotFound) || errors.Is(err, jobs.ErrEnded) {
		return false, nil
	}
	return err == nil, err
}

// summarizeBatch returns nil for a job that is no batch. As in Salt, failed counts the minions that did not return.
func summarizeBatch(job *ops.StoredJob) (*value.Map, error) {
	batch, err := job.Progress()
	if batch == nil {
		return nil, err
	}
	counts := map[client.JobState]int{}
	for _, outcome := range job.Minions {
		counts[outcome.State]++
	}
	var reason any
	if batch.Halt != "" {
		reason = batch.Halt
	}
	return value.MapOf("jid", job.JID, "fun", job.Fun, "tgt", job.Target, "tgt_type", job.Kind, "total", len(job.Minions),
		"completed", counts[client.Returned], "active", counts[client.Sent], "pending", counts[client.Waiting]+counts[client.Cancelled],
		"failed", counts[client.Offline]+counts[client.Lost]+counts[client.Skipped], "batch_size", batch.Size,
		"halted", batch.Halt != "", "halted_reason", reason, "driver", "master", "user", job.User,
		"created", jobs.Seconds(job.Started), "last_progress", jobs.Seconds(batch.Progressed),
		"age_seconds", time.Since(batch.Progressed).Seconds()), nil
}
