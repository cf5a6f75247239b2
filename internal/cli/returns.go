package cli

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/client"
	"strait/internal/outputter"
	"strait/internal/value"
)

// noMatch is in Salt's words, which scripts look for.
const noMatch = "No minions matched the target. No command was sent, no jid was assigned."

func (r *runCommand) run() error {
	if r.preview || r.safeLimit > 1 && r.batch == "" && !r.static {
		matched := &value.Map{}
		if err := r.api.Call(r.ctx, "POST", "targets", r.job, matched); err != nil {
			return err
		}
		minions := matched.List("minions")
		for _, omitted := range matched.List("omitted") {
			if outcome, ok := omitted.(*value.Map); ok && r.preview {
				r.remarkOmitted(outcome)
			}
		}
		if r.preview && len(minions) == 0 {
			return r.nothingReturned(minions)
		} else if r.preview {
			return r.show(minions, "", false)
		}
		if len(minions) >= r.safeLimit {
			r.say("\nNOTICE: Too many minions targeted, switching to batch execution.")
			r.batch = r.safeSize
		}
	}
	r.job.Set("subset", r.subset)
	r.job.Set("batch", r.batch)
	r.job.Set("batch_wait", r.batchWait)
	r.job.Set("failhard", r.failHard)
	r.job.Set("async", r.async)
	return r.failIfSkipped(r.runInMode())
}

func (r *runCommand) failIfSkipped(err error) error {
	if err != nil || !r.skipped {
		return err
	}
	return r.exit(1, "ERROR: The job was not sent to every minion that it may have been meant for")
}

func (r *runCommand) runInMode() error {
	switch {
	case r.async:
		return r.runAsync()
	case r.static:
		return r.runStatic()
	case r.batch != "":
		return r.runBatch()
	case r.job.Get("fun") == "sys.doc":
		return r.runDoc()
	}
	return r.runLive()
}

// follow starts or watches the job, and calls published for each group of minions that it is sent to, and finished for each minion.
func (r *runCommand) follow(published func(*value.Map), finished func(*value.Map) error) (jid string, err error) {
	for message, err := range r.stream() {
		switch {
		case err != nil && jid != "" && (r.batch != "" || r.watched != ""):
			return jid, r.leaveBatch(jid, err)
		case err != nil && jid != "" && r.ctx.Err() != nil:
			return jid, r.exit(1, "\nThis job's jid is: "+jid+"\nExiting gracefully on Ctrl-c\n"+client.LookUp+jid)
		case err != nil && jid != "":
			return jid, fmt.Errorf("job %s: %w", jid, err)
		case err != nil:
		case message.Has("reason") && (jid == "" || !r.showsOmitted):
			r.remarkOmitted(message)
		case message.Has("id"):
			err = finished(message)
		default:
			jid = message.Text("jid")
			published(message)
		}
		if err != nil {
			return jid, err
		}
	}
	if jid == "" && !r.skipped && r.watched == "" {
		r.suggestKind()
	}
	return jid, nil
}

// remarkOmitted tells of a minion that the job is not sent to. Where Salt would not fail for a missing one, nor do we.
func (r *runCommand) remarkOmitted(outcome *value.Map) {
	r.skipped = r.skipped || outcome.Text("state") == string(client.Skipped)
	fmt.Fprintf(r.stderr, "Minion %s is left out: %s.\n", outputter.Safe(outcome.Text("id")), outputter.Safe(outcome.Text("reason")))
}

// suggestKind is for a glob that matched nobody, and looks like another kind of target.
func (r *runCommand) suggestKind() {
	for _, hint := range []struct{ signs, flag string }{{"@ ", "-C for a compound target"}, {":", "-G for a grain"}, {",", "-L for a list"}} {
		if r.job.Text("tgt_type") == "glob" && strings.ContainsAny(r.job.Text("tgt"), hint.signs) {
			fmt.Fprintf(r.stderr, "The target was taken as a glob over ids; give %s.\n", hint.flag)
			return
		}
	}
}

func returned(outcome *value.Map) bool { return outcome.Text("state") == string(client.Returned) }

func (r *runCommand) nothingReturned(empty any) error {
	if err := r.show(empty, "", false); err != nil {
		return err
	}
	return r.exit(2, "ERROR: No return received")
}

func (r *runCommand) runAsync() error {
	jid, err := r.follow(func(*value.Map) {}, nil)
	switch {
	case err != nil:
	case jid == "" && r.batch != "":
		r.say("No minions matched the target.")
	case r.batch != "":
		r.say("Executed batch command with job ID: %s", jid)
	case jid == "":
		r.say("%s\nExecuted command with job ID: 0", noMatch)
	default:
		r.say("Executed command with job ID: %s", jid)
	}
	return err
}

// runLive prints each return as it comes, and keeps none.
func (r *runCommand) runLive() error {
	t := tally{names: r.verbose}
	r.showsOmitted = true
	jid, err := r.follow(func(job *value.Map) {
		t.expected = int(job.Int("count"))
		r.announce(job.Text("jid"))
	}, func(outcome *value.Map) error {
		failed := t.add(outcome)
		if r.progressBar {
			if outcome.Has("reason") {
				t.expected++
				r.remarkOmitted(outcome)
			}
			t.drawProgress(r.stderr)
			return nil
		}
		result, out := outcome.Get("return"), outcome.Text("out")
		if outcome.Has("reason") {
			result, out = client.NotSent(outcome.Text("reason")), "no_return"
		} else if !returned(outcome) {
			result, out = client.NoReturn(outcome.Text("jid"), client.JobState(outcome.Text("state"))), "no_return"
		}
		return r.show(value.MapOf(outcome.Text("id"), result), out, failed)
	})
	if err != nil {
		return err
	}
	if jid == "" {
		r.say(noMatch)
		return r.nothingReturned(&value.Map{})
	}
	if r.progressBar || r.summary && r.name == "" {
		r.say("%s", t.summary())
	}
	if t.failed.count+t.offline.count+t.lost.count > 0 {
		return r.exit(1, "ERROR: Minions returned with non-zero exit code")
	}
	return nil
}

func (r *runCommand) announce(jid string) {
	if heading := "Executing job with jid " + jid; r.verbose {
		r.say("%s\n%s\n", heading, strings.Repeat("-", len(heading)))
	} else if r.showJID {
		r.say("jid: %s", jid)
	}
}

// runStatic, like Salt, leaves out the minions that do not answer, and succeeds if any does.
func (r *runCommand) runStatic() error {
	var parts spool
	defer parts.close()
	all := &value.Map{}
	jid, err := r.follow(func(*value.Map) {}, func(outcome *value.Map) error {
		if !returned(outcome) {
			r.remarkSilent(outcome)
			return nil
		}
		result, err := parts.keep(outcome.Get("return"))
		all.Set(outcome.Text("id"), result)
		return err
	})
	if err != nil {
		return err
	}
	if jid == "" {
		r.say(noMatch)
	}
	if all.Len() == 0 {
		return r.nothingReturned(all)
	}
	if strings.HasPrefix(r.job.Text("fun"), "state.") {
		return r.show(all, "highstate", false)
	}
	return r.show(all, "", false)
}

func (r *runCommand) remarkSilent(outcome *value.Map) {
	fmt.Fprintf(r.stderr, "Minion %s did not return: it is %s.\n", outputter.Safe(outcome.Text("id")), outcome.Text("state"))
}

// runDoc prints each function's documentation once, whichever minions have it.
func (r *runCommand) runDoc() error {
	docs := map[string]any{}
	var names []string
	jid, err := r.follow(func(*value.Map) {}, func(outcome *value.Map) error {
		for fun, text := range outcome.Map("return").All() {
			if name := value.Str(fun); docs[name] == nil && value.Truth(text) {
				docs[name], names = text, append(names, name)
			}
		}
		return nil
	})
	if err == nil && jid == "" {
		r.say(noMatch)
		return r.exit(2, "No minions found to gather docs from")
	}
	slices.Sort(names)
	for i := 0; i < len(names) && err == nil; i++ {
		if name := names[i]; r.name != "" {
			err = r.show(value.MapOf(name, docs[name]), "", false)
		} else {
			r.say("%s:\n%s\n", name, value.Str(docs[name]))
		}
	}
	return err
}
