package api

import (
	"cmp"
	"time"

	"strait/internal/api/route"
	"strait/internal/client"
	"strait/internal/field"
	"strait/internal/ops"
	"strait/internal/publish"
	"strait/internal/value"
)

// jobsPerPage is how many jobs are listed, unless the request says.
const jobsPerPage = 100

func previewTarget(r *route.Request, fields *value.Map) (*value.Map, error) {
	ids, omitted, err := r.Caller.Jobs().Preview(r.Ctx, publish.ParseSelector(fields))
	preview := value.MapOf("minions", ids)
	for _, o := range omitted {
		preview.Set("omitted", append(preview.List("omitted"), describeOutcome(o)))
	}
	return preview, err
}

// startJob streams {jid, count} when the job is published, and then each minion's outcome. With no match, it sends
// only the minions that it had to skip.
func startJob(r *route.Request, fields *value.Map) (route.Stream, error) {
	if err := publish.CheckSpelling(fields); err != nil {
		return nil, err
	}
	job, err := publish.Parse(fields)
	return func(send func(*value.Map) error) error {
		return r.Caller.Jobs().Run(r.Ctx, job, streamTo(send, job.Async || job.Batch != ""))
	}, err
}

// watchJob streams a job as startJob does, from its beginning.
func watchJob(r *route.Request) (route.Stream, error) {
	return func(send func(*value.Map) error) error {
		return r.Caller.Jobs().Watch(r.Ctx, r.Path("jid"), streamTo(send, true))
	}, nil
}

func stopJob(r *route.Request, body *client.StopRequest) error {
	return r.Caller.Jobs().Stop(r.Ctx, r.Path("jid"), body.Kill)
}

func streamTo(send func(*value.Map) error, withMinions bool) ops.Observer {
	return ops.Observer{
		Published: func(jid string, minions []string) error {
			message := value.MapOf("jid", jid, "count", len(minions))
			if withMinions {
				message.Set("minions", minions)
			}
			return send(message)
		},
		Finished: func(o ops.Outcome) error { return send(describeOutcome(o)) },
	}
}

func describeOutcome(o ops.Outcome) *value.Map {
	message := value.MapOf("id", o.Minion, "state", string(o.State))
	if o.JID != "" {
		message.Set("jid", o.JID)
	}
	if o.Reason != "" {
		message.Set("reason", o.Reason)
	}
	return field.Copy(message, o.Result, "return", "retcode", "success", "out")
}

// sendJob sends a job without its minions.
func sendJob(send func(*value.Map) error, job *ops.StoredJob) error {
	batch, err := job.Progress()
	if err != nil {
		return err
	}
	described, err := describeJob(job, batch)
	if err != nil {
		return err
	}
	return send(described)
}

func describeJob(job *ops.StoredJob, batch *client.Batch) (*value.Map, error) {
	counts, all, failed := map[client.JobState]int{}, 0, 0
	err := job.Tally(func(like ops.Outcome, count int) {
		counts[like.State] += count
		all += count
		if like.Failed {
			failed += count
		}
	})
	states := value.MapOf("offline", counts[client.Offline], "sent", counts[client.Sent], "returned", counts[client.Returned], "lost", counts[client.Lost])
	described := value.MapOf("jid", job.JID, "time", job.Started.Format(time.RFC3339Nano), "count", all, "states", states,
		"failed", failed, "fun", job.Fun, "arg", job.Arg, "tgt", job.Target, "tgt_type", job.Kind, "user", job.User)
	if batch != nil {
		states.Update(value.MapOf("waiting", counts[client.Waiting], "cancelled", counts[client.Cancelled], "skipped", counts[client.Skipped]))
		described.Set("batch", value.MapOf("size", batch.Size, "asked", batch.Asked, "wait", batch.Wait, "failhard", batch.FailHard,
			"state", string(batch.State), "halt", batch.Halt, "reason", batch.Reason, "progressed", batch.Progressed.Format(time.RFC3339Nano)))
	}
	return field.Copy(described, job.Extra, "metadata"), err
}

// listJobs streams the newest jobs. It takes limit, and the filters of [route.Request.JobQuery].
func listJobs(r *route.Request) (route.Stream, error) {
	left, err := field.Number(value.MapOf("limit", r.Query("limit")), "limit", 1e9)
	if err != nil {
		return nil, err
	}
	left = cmp.Or(left, jobsPerPage)
	q, err := r.JobQuery()
	if err != nil {
		return nil, err
	}
	found, err := r.Caller.Jobs().List(r.Ctx, q)
	return func(send func(*value.Map) error) error {
		for job, err := range found {
			if err == nil {
				err = sendJob(send, job)
			}
			if left--; err != nil || left < 1 {
				return err
			}
		}
		return nil
	}, err
}

// showJob streams the job, and then each minion's part in it.
func showJob(r *route.Request) (route.Stream, error) {
	job, err := r.Caller.Jobs().Find(r.Ctx, r.Path("jid"))
	return func(send func(*value.Map) error) error {
		if err := sendJob(send, job); err != nil {
			return err
		}
		return ops.Each(job.Outcomes(), func(o ops.Outcome) error { return send(describeOutcome(o)) })
	}, err
}

// streamEvents sends {tag, data, id} for each event, and an empty message at the start and as a heartbeat.
func streamEvents(r *route.Request) (route.Stream, error) {
	return func(send func(*value.Map) error) error {
		return r.Caller.FollowEvents(r.Ctx, r.HTTP.Header.Get("Last-Event-ID"), func(event ops.Event) error {
			if event.Data == nil {
				return send(&value.Map{})
			}
			message := value.MapOf("tag", event.Tag, "data", event.Data)
			if event.ID != "" {
				message.Set("id", event.ID)
			}
			return send(message)
		})
	}, nil
}
