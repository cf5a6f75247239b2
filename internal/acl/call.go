package acl

import (
	"errors"
	"slices"
	"unicode/utf8"

	"strait/internal/jobarg"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A Call is one function, with its arguments as a job carries them.
type Call struct {
	Fun string
	Arg []any
}

// isName refuses what is not UTF-8, which would reach the minion as bytes: not as the name that was checked.
func isName(s string) bool { return s != "" && utf8.ValidString(s) }

// Calls returns the calls of a job: one, or several if fun is a list and arg has a list for each.
func Calls(fun any, arg []any) ([]Call, error) {
	if name, ok := fun.(string); ok && isName(name) {
		return []Call{{name, arg}}, nil
	}
	funs, _ := fun.([]any)
	if len(funs) == 0 {
		return nil, errors.New("fun must be the name of a function, or a list of names")
	}
	if len(arg) != len(funs) {
		return nil, errors.New("a compound job needs a list of arguments for each function")
	}
	calls := make([]Call, len(funs))
	for i := range funs {
		name, _ := funs[i].(string)
		list, ok := arg[i].([]any)
		if !isName(name) || !ok {
			return nil, errors.New("a compound job needs a name and a list of arguments for each function")
		}
		calls[i] = Call{name, list}
	}
	return calls, nil
}

// maxTypedValues bounds a keyword's text that must be read as YAML before a pattern can judge it.
const maxTypedValues = 100_000

// A form is one way in which a function may be called. Each argument that it names must be given.
type form struct {
	args   []*pattern
	kwargs map[string]*pattern
	others bool // arguments that it does not name may be given too
}

// admits sorts the arguments as a minion will. It takes "name=text" for a keyword wherever that stands, and any number
// of packed maps; so a keyword may come several times, and each of them must fit.
func (f form) admits(call Call) bool {
	position, given := 0, map[string]bool{}
	keyword := func(name string, v any) bool {
		p, named := f.kwargs[name]
		if named {
			given[name] = true
		}
		return named && p.matches(value.Str(v)) || !named && f.others
	}
	for _, arg := range call.Arg {
		if raw, ok := arg.([]byte); ok { // it travels as text does
			arg = string(raw)
		}
		args, kwargs := jobarg.Split([]any{arg})
		word, _ := arg.(string)
		if name, text, isKeyword := jobarg.Keyword(word); isKeyword {
			v, known := f.read(name, text)
			if !known {
				return false
			}
			args = nil
			kwargs.Set(name, v)
		}
		for name, v := range kwargs.All() {
			if !keyword(value.Str(name), v) {
				return false
			}
		}
		if len(args) == 0 {
			continue
		}
		if position < len(f.args) && !f.args[position].matches(value.Str(arg)) || position >= len(f.args) && !f.others {
			return false
		}
		position++
	}
	return position >= len(f.args) && len(given) == len(f.kwargs)
}

// read returns what a minion will make of a keyword's text, if the form has a pattern for it and we can tell.
func (f form) read(name, text string) (_ any, known bool) {
	if f.kwargs[name] == nil {
		return text, true
	}
	if yaml.Nodes([]byte(text)) > maxTypedValues {
		return nil, false
	}
	return jobarg.TypeAsMinion(text)
}

// Names is a set of names, given as regular expressions that must match a whole one.
type Names []*pattern

// ParseNames compiles Python regular expressions.
func ParseNames(expressions ...any) (Names, error) {
	names := make(Names, len(expressions))
	for i, expression := range expressions {
		var err error
		if names[i], err = parseName(expression); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// Contains reports whether name is in the set.
func (n Names) Contains(name string) bool {
	return slices.ContainsFunc(n, func(p *pattern) bool { return p.matches(name) })
}

// AllowsNamed is [List.Allows] for a call whose arguments are all named, of a function with these parameters. A rule may
// know an argument by its position or by its name, however it was given, so each spelling of the call is tried.
func (l *List) AllowsNamed(client Right, fun string, params []string, given *value.Map) bool {
	var args []any
	for kwargs := given.Copy(); ; params = params[1:] {
		if l.Allows(client, Call{Fun: fun, Arg: jobarg.Join(args, kwargs)}) {
			return true
		}
		if len(params) == 0 || !kwargs.Has(params[0]) {
			return false
		}
		next := kwargs.Get(params[0])
		word, _ := next.(string)
		_, _, isKeyword := jobarg.Keyword(word)
		if plain, _ := jobarg.Split([]any{next}); isKeyword || len(plain) == 0 { // it would pass for a keyword
			return false
		}
		args = append(args, next)
		kwargs.Delete(params[0])
	}
}
