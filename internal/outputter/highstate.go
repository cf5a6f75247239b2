package outputter

import (
	"cmp"
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// StateOutputs lists the values of --state-output. An _id form shows each state's id in place of its name.
var StateOutputs = []string{
	"full", "terse", "mixed", "changes", "filter", "full_id", "terse_id", "mixed_id", "changes_id", "filter_id",
}

// margin is the column at which a state's values begin.
const margin = 14

// A report is highstate output being written. A minion may send anything, so every method copes with any data, and notes
// when it met some that was not a state run.
type report struct {
	Options
	malformed bool
}

func newReport(o Options) *report {
	o.Failed = false // it does not colour the changes
	o.StateOutput = strings.ToLower(o.StateOutput)
	return &report{Options: o}
}

func highstate(data any, o Options) (string, bool) {
	r := newReport(o)
	text := r.hosts(data, 1)
	return text, !r.malformed
}

// hosts shows a map from minions to their runs. depth counts the orchestrations around it.
func (r *report) hosts(data any, depth int) string {
	if depth > maxOrchestrations {
		r.malformed = true
		return ""
	}
	switch data := unwrap(data).(type) {
	case nil, string:
		return Safe(value.Str(data))
	case *value.Map:
		var parts []string
		for _, id := range hostsIn(data) {
			text, _ := r.host(value.Str(id), data.Get(id), depth)
			parts = append(parts, text)
		}
		return strings.Join(parts, "\n")
	}
	r.malformed = true
	return ""
}

// hostsIn returns the keys of a map of runs, but for an orchestration's exit code.
func hostsIn(runs *value.Map) []any {
	orchestrated := 0
	for id := range runs.All() {
		if strings.HasSuffix(value.Str(id), "_master") {
			orchestrated++
		}
	}
	return slices.DeleteFunc(runs.Keys(), func(id any) bool { return id == "retcode" && orchestrated == 1 })
}

var envelopes = []string{"return", "data"}

// unwrap takes off the envelopes that runners put around their hosts. Unlike Salt, it does not mistake a minion called
// "data" for one.
func unwrap(data any) any {
	for _, envelope := range envelopes {
		if m, _ := data.(*value.Map); m.Has(envelope) && !slices.ContainsFunc(m.Map(envelope).Keys(), isStateTag) {
			data = m.Get(envelope)
		}
	}
	if m, _ := data.(*value.Map); m.Len() == 1 {
		if job := m.Map(m.Keys()[0]); job.Has("jid") && job.Has("fun") && job.Map("return").Has("data") {
			return job.Map("return").Get("data")
		}
	}
	return data
}

// host shows one minion's answer, and reports whether anything changed.
func (r *report) host(id string, answer any, depth int) (text string, changed bool) {
	var lines []string
	heading := green
	switch answer := answer.(type) {
	case bool, int64, string:
		for _, line := range splitLines(value.Str(answer)) {
			lines = append(lines, r.paint(green, "    "+line))
		}
		heading, changed = cyan, true
	case []any:
		heading = lightRed
		lines = append(lines, "    "+r.paint(lightRed, "Data failed to compile:"))
		for _, problem := range answer {
			lines = append(lines, r.paint(lightRed, "----------\n    "+value.Str(problem)))
		}
	case *value.Map:
		total := tally{worst: green}
		lines = r.unordered(answer)
		for _, s := range r.states(answer) {
			lines = append(lines, r.state(s, &total, depth)...)
		}
		lines = append(lines, r.summary(id, total)...)
		heading, changed = total.worst, total.changed > 0
	}
	return strings.Join(slices.Insert(lines, 0, r.paint(heading, id+":")), "\n"), changed
}

// unordered complains of each result that has no place in the run. The words are Salt's, for scripts that look for them.
func (r *report) unordered(run *value.Map) (lines []string) {
	for tag := range run.All() {
		if result := run.Map(tag); tag != "changes" && result.Len() > 0 && !result.Has("__run_num__") {
			text, _ := pprint(result, r.Options)
			lines = append(lines, text, "The State execution failed to record the order in which all states were executed. "+
				"The state return missing data is:")
		}
	}
	slices.Reverse(lines)
	return lines
}

// states returns a run's results in the order they ran.
func (r *report) states(run *value.Map) []state {
	var states []state
	for tag := range run.All() {
		if fields := run.Map(tag); fields.Has("result") {
			s, ok := newState(tag, fields)
			if !ok {
				r.malformed = true
				return nil
			}
			states = append(states, s)
		}
	}
	slices.SortStableFunc(states, func(a, b state) int { return cmp.Compare(a.order, b.order) })
	return states
}

// state counts one result, and shows it as fully as the options ask.
func (r *report) state(s state, total *tally, depth int) []string {
	changes, changed := r.changes(s, depth)
	total.add(s, changed)
	clean := s.result == true && !changed
	if clean && r.HideClean {
		return nil
	}
	c := green
	switch {
	case s.result == false:
		c, total.worst = red, red
	case s.result == nil:
		c, total.worst = lightYellow, lightYellow
	case changed:
		c = cyan
	}
	mode, byID := strings.CutSuffix(r.StateOutput, "_id")
	if byID {
		s.name = s.id
	}
	switch result := value.Str(s.result); {
	case mode == "terse", mode == "mixed" && s.result != false, mode == "changes" && clean,
		mode == "filter" && slices.Contains(r.Terse, result):
		return []string{r.terse(s, c)}
	case mode == "filter" && slices.Contains(r.Exclude, result):
		return nil
	}
	if s.Has("warnings") {
		total.warned++
	}
	return r.full(s, c, changes)
}

// changes shows what a state changed, in colour already, and reports whether it changed anything.
func (r *report) changes(s state, depth int) (text string, changed bool) {
	changes, _ := s.Get("changes").(*value.Map)
	switch name := s.Text("name"); {
	case name == "state.orch", name == "state.orchestrate", name == "state.sls":
		indent := spaces(margin * depth)
		return indent + strings.ReplaceAll("\n"+r.hosts(s.Get("changes"), depth+1), "\n", "\n"+indent), true
	case !value.Truth(s.Get("changes")):
		return "", false
	case changes == nil:
		return "Invalid Changes data: " + Safe(value.Str(s.Get("changes"))), true
	case changes.Get("ret") == nil || changes.Get("out") != "highstate":
		return "\n" + strings.TrimRightFunc(nestedAt(margin, changes, r.Options), py.IsSpace), true
	case changes.Map("ret") == nil:
		r.malformed = true
	}
	var out strings.Builder
	for id, run := range changes.Map("ret").All() {
		inner, innerChanged := r.host(value.Str(id), run, 1)
		for _, line := range splitLines(inner) {
			out.WriteString("\n" + spaces(margin) + line)
		}
		changed = changed || innerChanged
	}
	return out.String(), changed
}
