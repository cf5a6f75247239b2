package runner

import (
	"context"

	"strait/internal/ops"
	"strait/internal/reaction"
	"strait/internal/value"
	"strait/internal/wire"
)

// RequestOf returns the call of a runner reaction, or of a wheel reaction.
func RequestOf(r reaction.Reaction) Request {
	return Request{Table: ops.Table(r.Kind), Name: r.Fun, Args: r.Args, Kwargs: r.Kwargs}
}

// BindReaction is an [ops.Binder]. It cannot tell whether Python has a runner.
func BindReaction(caller *ops.Caller, r reaction.Reaction) (ops.Function, *value.Map, error) {
	p, err := prepare(caller, RequestOf(r), new(wire.Holder), nil)
	if p.unknown {
		err = notAvailable(RequestOf(r), "")
	}
	return p.function, p.given, err
}

// ReactorCallbacks returns what answers the Python in a reactor file, with the rights of a caller.
func ReactorCallbacks(caller ops.Caller) func(context.Context, string, *value.Map) (any, error) {
	caller.Depth++ // it holds a worker meanwhile
	return (&session{script: ops.Script{Caller: &caller}}).answer
}
