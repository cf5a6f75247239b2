package cli

import (
	"errors"
	"fmt"
	"iter"
	"net/http"
	"time"

	"strait/internal/client"
	"strait/internal/outputter"
	"strait/internal/value"
)

const (
	// maxOutage is how long a command that waits for a job tries to get back to the master.
	maxOutage = 5 * time.Minute
	// resumePause is the time between two tries.
	resumePause = time.Second
)

// stream starts or watches the job, and yields each of its messages once. After an outage it watches the job from its
// beginning, and leaves out what it has yielded. A job whose id has not come is never started again: it may be running.
func (r *runCommand) stream() iter.Seq2[*value.Map, error] {
	return func(yield func(*value.Map, error) bool) {
		messages := r.api.Stream(r.ctx, "POST", "jobs", r.job)
		if r.watched != "" {
			messages = r.api.Stream(r.ctx, "GET", jobPath(r.watched, "watch"), nil)
		}
		var jid string
		var lostAt time.Time // zero while the master answers
		seen := map[messageName]bool{}
		for {
			var failure error
			for message, err := range messages {
				if failure = err; err != nil {
					break
				}
				if lostAt = (time.Time{}); !message.Has("id") {
					jid = message.Text("jid")
				}
				name := r.nameOf(message)
				if !seen[name] && !yield(message, nil) {
					return
				}
				seen[name] = true
			}
			if failure == nil {
				return
			}
			if jid == "" || !r.awaitMaster(jid, failure, &lostAt) {
				yield(nil, failure)
				return
			}
			messages = r.api.Stream(r.ctx, "GET", jobPath(jid, "watch"), nil)
		}
	}
}

// A messageName tells the messages of a job apart. It is zero for the start of a job that is no batch.
type messageName struct{ outcomeOf, groupOf string }

func (r *runCommand) nameOf(message *value.Map) messageName {
	if group := message.List("minions"); len(group) > 0 && (r.batch != "" || r.watched != "") {
		return messageName{groupOf: value.Str(group[0])}
	}
	return messageName{outcomeOf: message.Text("id")}
}

// awaitMaster pauses after a failure, and reports whether to try again. It notes in lostAt when an outage began.
func (r *runCommand) awaitMaster(jid string, failure error, lostAt *time.Time) bool {
	if r.async || r.ctx.Err() != nil || !isOutage(failure) {
		return false
	}
	if lostAt.IsZero() {
		*lostAt = time.Now()
		fmt.Fprintf(r.stderr, "Job %s goes on. Waiting up to %.0f minutes for the master: %s\n",
			outputter.Safe(jid), maxOutage.Minutes(), outputter.Safe(failure.Error()))
	}
	select {
	case <-r.ctx.Done():
		return false
	case <-time.After(resumePause):
		return time.Since(*lostAt) < maxOutage
	}
}

// isOutage reports whether an error says that the master or its database is away, and not that the master refuses.
func isOutage(err error) bool {
	told, fromMaster := errors.AsType[*client.Error](err)
	return !fromMaster || told.Status >= http.StatusInternalServerError && told.Status <= http.StatusGatewayTimeout
}
