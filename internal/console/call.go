package console

import (
	"slices"
	"strings"

	"strait/internal/jobarg"
	"strait/internal/jobs"
	"strait/internal/ops"
	"strait/internal/value"
)

// A call is a stored job as it would be typed, with nothing cut.
type call struct {
	typedTarget
	Fun  string `json:"fun"`
	Args string `json:"args"`
	// OnMaster says that it is a runner or a function of the wheel.
	OnMaster bool `json:"on_master,omitempty"`
	// Options are the job's fields that the Run form does not have.
	Options string `json:"options,omitempty"`
	// Obstacle says why the Run form cannot repeat the job. It is empty if the form can.
	Obstacle string `json:"obstacle,omitempty"`
}

func callOf(job *ops.StoredJob) call {
	c := call{OnMaster: job.OnMaster}
	var exactTarget, exactArgs bool
	c.typedTarget, exactTarget = targetOf(job)
	c.Fun, c.Args, exactArgs = functionsOf(job)
	c.Options = strings.Join(job.Options, ", ")
	switch _, compound := job.Fun.([]any); {
	case job.OnMaster:
		c.Obstacle = "it ran on the master"
	case compound:
		c.Obstacle = "it has several functions"
	case c.Options != "":
		c.Obstacle = "it has options that the form lacks"
	case !exactTarget:
		c.Obstacle = "its target cannot be typed on one line"
	case !exactArgs:
		c.Obstacle = "its arguments cannot be typed"
	}
	return c
}

// targetOf joins a target that is a list, and reports whether the text names the same minions.
func targetOf(job *ops.StoredJob) (_ typedTarget, exact bool) {
	t := typedTarget{Kind: job.Kind}
	items, isList := job.Target.([]any)
	if !isList {
		t.Target = value.Str(job.Target)
		return t, !strings.ContainsAny(t.Target, "\r\n")
	}
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = value.Str(item)
	}
	if job.Kind != "list" {
		t.Target = value.Repr(items)
		return t, false
	}
	t.Target = strings.Join(words, ",")
	return t, !slices.ContainsFunc(words, func(id string) bool { return strings.ContainsAny(id, ",\r\n") || id != strings.TrimSpace(id) })
}

// functionsOf writes a job's functions and arguments as the salt command takes them.
func functionsOf(job *ops.StoredJob) (fun, args string, exact bool) {
	funs, compound := job.Fun.([]any)
	if !compound {
		words, exact := jobarg.Words(job.Arg)
		return value.Str(job.Fun), jobarg.Line(words), exact && !slices.Contains(words, jobs.LeftOut)
	}
	var names, lines []string
	for _, name := range funs {
		names = append(names, value.Str(name))
	}
	for _, list := range job.Arg {
		words, _ := jobarg.Words(value.AsList(list))
		lines = append(lines, jobarg.Line(words))
	}
	return strings.Join(names, ","), strings.Join(lines, " , "), false
}
