// Package modules holds the functions that the agent can run, with the
// arguments and results of Salt's execution modules of the same names.
//
//	result := modules.Run(ctx, host, "cmd.run", []any{"uptime"}, nil)
//
// States, and functions that look into a Python interpreter, are left out.
package modules

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"

	"strait/internal/jobarg"
	"strait/internal/signature"
	"strait/internal/value"
)

// A Host is the minion that a function runs on.
type Host interface {
	Grains() *value.Map
	// EditGrains calls edit with the grains, alone, and saves the top-level
	// grains that it returns. With remove, those that are nil are deleted.
	EditGrains(edit func(grains *value.Map) *value.Map, remove bool) error
	RefreshGrains() error

	Pillar() *value.Map
	// CompilePillar asks the master for a pillar, without keeping it.
	CompilePillar(ctx context.Context, env string, override *value.Map) (*value.Map, error)
	RefreshPillar(ctx context.Context) error

	SaltEnv() string
	Request(ctx context.Context, load *value.Map) (any, error)

	// Jobs returns the publishes that are running, and Kill ends one of them.
	Jobs() []*value.Map
	Kill(jid string) bool
}

// A Result is what a function gave.
type Result struct {
	Return  any
	Retcode int
	// Err is set if the function could not do its work. Return then holds the
	// text that a stock minion would send in its place.
	Err error
}

// ErrUnknown is the Err of a function that does not exist.
var ErrUnknown = errors.New("no such function")

// A function is one entry of the table. Its params are those of Salt's function, between spaces; see [signature.New].
type function struct {
	params string
	run    func(*call) (any, error)
}

var table = map[string]function{}

// The table is filled late because some functions read it.
func init() {
	for _, module := range []map[string]function{testModule, grainsModule, pillarModule, cmdModule, cpModule, saltutilModule, sysModule} {
		maps.Copy(table, module)
	}
}

// Run runs one function. arg is a job's list of arguments, and job the publish
// that asked for it, if any.
func Run(ctx context.Context, host Host, name string, arg []any, job *value.Map) Result {
	fn, ok := table[name]
	if !ok {
		return Result{fmt.Sprintf("'%s' is not available.", name), 1, ErrUnknown}
	}
	c := &call{ctx: ctx, host: host, job: job}
	err := c.bind(fn.params, arg)
	var ret any
	if err == nil {
		ret, err = fn.run(c)
	}
	if _, ok := errors.AsType[badArguments](err); ok {
		return Result{fmt.Sprintf("Passed invalid arguments to %s: %v", name, err), 1, err}
	} else if _, ok := errors.AsType[exception](err); ok {
		return Result{"The minion function caused an exception: " + err.Error(), 1, err}
	} else if _, ok := errors.AsType[badKeyword](err); ok {
		return Result{fmt.Sprintf("ERROR executing '%s': %v", name, err), 1, err}
	} else if err != nil {
		return Result{"ERROR: " + err.Error(), 1, err}
	}
	if m, ok := ret.(*value.Map); ok && c.retcode == 0 {
		for _, key := range []string{"result", "success"} {
			if v, ok := m.Lookup(key); ok && !value.Truth(v) {
				c.retcode = 1
			}
		}
	}
	return Result{Return: ret, Retcode: c.retcode}
}

// Salt words these three kinds of failure differently from the rest.
type (
	badArguments string
	badKeyword   string
	exception    string
)

func (e badArguments) Error() string { return string(e) }
func (e badKeyword) Error() string   { return string(e) }
func (e exception) Error() string    { return string(e) }

// A call is one run of a function.
type call struct {
	ctx  context.Context
	host Host
	job  *value.Map

	named    map[string]any
	rest     []any
	keywords *value.Map // those that name no parameter
	retcode  int
}

func (c *call) bind(params string, arg []any) error {
	s := signature.New(strings.Fields(params), nil)
	named, rest, err := s.BindNamed(split(arg))
	if misfit, ok := errors.AsType[*signature.Error](err); ok {
		return inSaltsWords(misfit)
	}
	c.named, c.rest, c.keywords = map[string]any{}, rest, &value.Map{}
	for key, v := range named.All() {
		if name := value.Str(key); s.Index(name) >= 0 {
			c.named[name] = v
		} else {
			c.keywords.Set(name, v)
		}
	}
	return nil
}

func inSaltsWords(e *signature.Error) error {
	switch e.Problem {
	case signature.TooMany:
		return badArguments(fmt.Sprintf("takes %d positional arguments but %d were given", e.Takes, e.Given))
	case signature.Unknown:
		return badKeyword(fmt.Sprintf("The following keyword arguments are not valid: %s=%s", e.Name, value.Str(e.Value)))
	case signature.Missing:
		return badArguments(fmt.Sprintf("missing required positional argument: '%s'", e.Name))
	}
	return badArguments(e.Error())
}

// split divides a job's arguments. To a minion, a text such as "k=v" is a keyword too.
func split(arg []any) (positional []any, keywords *value.Map) {
	all, keywords := jobarg.Split(arg)
	positional, keywords = []any{}, keywords.Copy()
	for _, a := range all {
		word, _ := a.(string)
		if name, text, ok := jobarg.Keyword(word); ok {
			keywords.Set(name, jobarg.Type(text))
		} else {
			positional = append(positional, a)
		}
	}
	return positional, keywords
}

// get returns an argument, which may be None, or else fallback.
func (c *call) get(name string, fallback any) any {
	if v, ok := c.named[name]; ok {
		return v
	}
	return fallback
}

// text returns an argument as text, or fallback for None too.
func (c *call) text(name, fallback string) string {
	if v := c.named[name]; v != nil {
		return value.Str(v)
	}
	return fallback
}

func (c *call) flag(name string, fallback bool) bool {
	if v := c.named[name]; v != nil {
		return value.Truth(v)
	}
	return fallback
}

// number returns an argument that is a number from 0 to a billion.
func (c *call) number(name string, fallback float64) (float64, error) {
	v := c.named[name]
	if v == nil {
		return fallback, nil
	}
	n, err := strconv.ParseFloat(value.Str(v), 64)
	if err != nil || math.IsNaN(n) || n < 0 || n > 1e9 {
		return 0, badArguments(fmt.Sprintf("%s must be a number from 0 to a billion, not %s", name, value.Repr(v)))
	}
	return n, nil
}

// refuse fails if one of the named arguments is in use. Ignoring it would do
// something other than what was asked.
func (c *call) refuse(names ...string) error {
	for _, name := range names {
		if value.Truth(c.named[name]) {
			return fmt.Errorf("the argument '%s' is not supported by this agent", name)
		}
	}
	return nil
}
