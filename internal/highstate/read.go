package highstate

import (
	"cmp"
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/jobarg"
	"strait/internal/redact"
	"strait/internal/value"
)

// These bound what is kept of one highstate: its failures, and the characters of a name and of a message.
const (
	maxFailures = 50
	maxName     = 200
	maxMessage  = 1000
)

// functions are those that run a highstate, unless they are given mods.
var functions = []string{"state.apply", "state.highstate", "state.test"}

// read returns the highstate in the load of a return. Of a compound job's, it takes the last.
func read(load *value.Map) (run Run, ok bool) {
	funs, compound := load.Get("fun").([]any)
	if !compound {
		return readCall(load.Text("fun"), load.List("fun_args"), load.Get("return"))
	}
	for i, fun := range slices.Backward(funs) {
		returned := load.Map("return").Get(value.Str(fun))
		if ordered := load.List("return"); i < len(ordered) { // with multifunc_ordered
			returned = ordered[i]
		}
		var args []any
		if all := load.List("fun_args"); i < len(all) {
			args, _ = all[i].([]any)
		}
		if run, ok = readCall(value.Str(fun), args, returned); ok {
			break
		}
	}
	return run, ok
}

func readCall(fun string, given []any, returned any) (Run, bool) {
	if !slices.Contains(functions, fun) {
		return Run{}, false
	}
	args := namedArguments(fun, given)
	if fun != "state.highstate" && value.Truth(args.Get("mods")) || value.Truth(args.Get("mock")) {
		return Run{}, false
	}
	run := Run{DryRun: fun == "state.test" || value.Truth(args.Get("test"))}
	if states, ok := returned.(*value.Map); ok {
		return run, run.addStates(states)
	}
	var lines []string
	for _, line := range value.AsList(returned) {
		lines = append(lines, value.Str(line))
	}
	message := strings.Join(lines, "\n")
	if message == "" || wasNotStarted(fun, message) {
		return Run{}, false
	}
	run.Verdict, run.Failures = Failed, []Failure{{Message: shorten(message, maxMessage)}}
	return run, true
}

// namedArguments returns a call's keywords, and its first argument under its name. salt-call reports its arguments as they
// were typed, and a schedule reports its keywords as a plain map.
func namedArguments(fun string, given []any) *value.Map {
	args, named := jobarg.Parse(given, []string{"pillar"})
	for i, arg := range args {
		switch keywords, isMap := arg.(*value.Map); {
		case isMap:
			named.Update(keywords)
		case i == 0 && fun == "state.highstate":
			named.Set("test", arg)
		case i == 0:
			named.Set("mods", arg)
		}
	}
	return named
}

// wasNotStarted reports whether a minion has declined a highstate, which says nothing of its state: it is an agent, or
// another state run is under way. Only Salt's words tell these from an error in compiling.
func wasNotStarted(fun, message string) bool {
	return strings.HasPrefix(message, "'"+fun+"' is not available") || strings.HasPrefix(message, `The function "state.`)
}

// addStates reports false if the return is something else than states, as that of a disabled or a queued highstate is.
func (r *Run) addStates(states *value.Map) bool {
	var failed []any
	for key := range states.All() {
		state := states.Map(key)
		switch result, isState := state.Lookup("result"); {
		case !isState:
			return false
		case result == nil: // also where the minion's configuration says test: True
			r.DryRun = true
			r.Changed++
		case !value.Truth(result):
			failed = append(failed, key)
		case value.Truth(state.Get("changes")):
			r.Changed++
		}
	}
	r.States, r.Failed = states.Len(), len(failed)
	slices.SortStableFunc(failed, func(a, b any) int {
		return cmp.Compare(states.Map(a).Int("__run_num__"), states.Map(b).Int("__run_num__"))
	})
	for _, key := range failed[:min(len(failed), maxFailures)] {
		r.Failures = append(r.Failures, failureOf(value.Str(key), states.Map(key)))
	}
	switch {
	case r.Failed > 0:
		r.Verdict = Failed
	case r.Changed == 0:
		r.Verdict = Clean
	case r.DryRun:
		r.Verdict = WouldChange
	default:
		r.Verdict = Changed
	}
	return true
}

// noStates is the key of the one state that Salt returns if the top file has nothing for a minion.
const noStates = "no_|-states_|-states_|-None"

// failureOf takes a state under its key, which is module_|-id_|-name_|-function.
func failureOf(key string, state *value.Map) Failure {
	var lines []string
	for _, line := range value.AsList(state.Get("comment")) {
		lines = append(lines, value.Str(line))
	}
	// The comment of a command says only that it was run.
	if stderr := strings.TrimSpace(field.PlainText(state.Map("changes").Text("stderr"))); stderr != "" {
		lines = append(lines, stderr[strings.LastIndexByte(stderr, '\n')+1:])
	}
	f := Failure{Message: shorten(strings.TrimSpace(strings.Join(lines, "\n")), maxMessage)}
	if parts := strings.Split(key, "_|-"); key != noStates && len(parts) >= 4 {
		f.State = State{
			SLS: shorten(state.Text("__sls__"), maxName), ID: shorten(cmp.Or(state.Text("__id__"), parts[1]), maxName),
			Function: shorten(parts[0]+"."+parts[len(parts)-1], maxName),
		}
	}
	return f
}

// shorten redacts first, since a token that has been cut would not be recognised.
func shorten(text string, characters int) string {
	return field.Shorten(redact.Text(field.PlainText(text)), characters)
}
