package sls

import (
	"fmt"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// Function is the kind of input that is a function of salt which the renderer lacks, whether it was called or only
// looked for. A minion may well have it.
const Function Kind = "function"

// A Func is a function of salt that the caller of a render provides. It is given the call's arguments, by place and by
// name. A render that calls one is not remembered.
type Func func(args []any, named *value.Map) (any, error)

// provided returns the function that the Input has under a name. If there is none, it notes what was looked for.
func (r *run) provided(name string) (*py.Func, bool) {
	f, ok := r.in.Functions[name]
	if !ok {
		if strings.Contains(name, ".") {
			r.probe(probe{Read: Read{Kind: Function, Key: name}})
		}
		return nil, false
	}
	return hosted(fmt.Sprintf("%s(*args, **kwargs)", name), func(r *run, a py.Args) any {
		r.t.Unrepeatable = true
		args, _ := r.t.ToValue(py.NewList(a.Rest()...)).([]any)
		named, _ := r.t.ToValue(a.Dict(1)).(*value.Map)
		return r.t.FromValue(py.Must(f(args, named)))
	}), true
}

// readsSoFar returns what a render that has failed had read.
func (r *run) readsSoFar() (reads []Read) {
	_ = py.Try(r.noteReads) // at its limit of memory, those that were noted earlier must do
	for _, p := range r.probes {
		reads = append(reads, p.detached().Read)
	}
	return reads
}
