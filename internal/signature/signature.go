// Package signature matches the arguments of a call to the parameters of a function, by Python's rules. Templates, the
// agent's modules and the runners all use it.
//
//	s := signature.New([]string{"name", "port?", "**"}, nil)
//	named, rest, err := s.BindNamed([]any{"nginx"}, value.MapOf("port", 8080))
//
// Checking the types of arguments is left to the function.
package signature

import (
	"fmt"
	"slices"
	"strings"

	"strait/internal/value"
)

// A Signature is the parameters of a function.
type Signature struct {
	Params     []string // their names; those of *args and **kwargs keep their stars
	Rest, More int      // the index in Params of *args and of **kwargs, or -1

	defaults       []any // by parameter: a value, Absent{} or required{}
	positional     int   // how many can be given by position
	positionalOnly int   // how many cannot be given by name
}

// Absent is the value of an optional parameter that has no default and was not given.
type Absent struct{}

type required struct{}

// A Keyword is an argument that is passed by name.
type Keyword struct {
	Name  string
	Value any
}

// New reads parameters written as in Python: "a", "/", "b=1", "*", "*args" and "**kwargs". It also takes "c?", which
// is optional and has no default. parseDefault reads the text after "=", and may be nil if there is none.
func New(params []string, parseDefault func(text string) any) *Signature {
	s := &Signature{positional: -1, Rest: -1, More: -1}
	for _, param := range params {
		n := len(s.Params)
		var fallback any = required{}
		switch name, text, hasDefault := strings.Cut(param, "="); {
		case param == "":
			continue
		case param == "/":
			s.positionalOnly = n
			continue
		case param == "*":
			s.positional = n
			continue
		case strings.HasPrefix(param, "**"):
			s.More, fallback = n, Absent{}
		case strings.HasPrefix(param, "*"):
			s.Rest, s.positional, fallback = n, n, Absent{}
		case strings.HasSuffix(param, "?"):
			param, fallback = strings.TrimSuffix(param, "?"), Absent{}
		case hasDefault:
			param, fallback = name, parseDefault(text)
		}
		s.Params, s.defaults = append(s.Params, param), append(s.defaults, fallback)
	}
	if s.positional < 0 {
		s.positional = len(s.Params)
		if s.More >= 0 {
			s.positional--
		}
	}
	return s
}

// Index returns the index in Params of the parameter that a keyword of this name fills, or -1.
func (s *Signature) Index(name string) int {
	if i := slices.Index(s.Params, name); i >= s.positionalOnly && i != s.Rest && i != s.More {
		return i
	}
	return -1
}

// Bind returns a value for each of Params, and what is left over for *args and **kwargs, whose own values are Absent.
// Its error is an [*Error].
func (s *Signature) Bind(args []any, keywords []Keyword) (values, rest []any, more []Keyword, err error) {
	if len(args) == len(s.Params) && len(args) == s.positional && len(keywords) == 0 {
		return args, nil, nil, nil
	}
	if len(args) > s.positional && s.Rest < 0 {
		return nil, nil, nil, &Error{Problem: TooMany, Takes: s.positional, Given: len(args)}
	}
	values = slices.Clone(s.defaults)
	given := copy(values[:s.positional], args)
	for _, k := range keywords {
		switch i := s.Index(k.Name); {
		case i >= given:
			values[i] = k.Value
		case i >= 0:
			return nil, nil, nil, &Error{Problem: Repeated, Keyword: k}
		case s.More >= 0:
			more = append(more, k)
		default:
			return nil, nil, nil, &Error{Problem: Unknown, Keyword: k}
		}
	}
	if i := slices.Index(values, any(required{})); i >= 0 {
		return nil, nil, nil, &Error{Problem: Missing, Keyword: Keyword{Name: s.Params[i]}}
	}
	return values, args[given:], more, nil
}

// BindNamed is Bind for callers that read arguments by name. named has what was given, in order and without defaults,
// including the keywords for **kwargs.
func (s *Signature) BindNamed(args []any, kwargs *value.Map) (named *value.Map, rest []any, err error) {
	var keywords []Keyword
	for key, v := range kwargs.All() {
		keywords = append(keywords, Keyword{value.Str(key), v})
	}
	if _, _, _, err := s.Bind(args, keywords); err != nil {
		return nil, nil, err
	}
	given := min(len(args), s.positional)
	named = &value.Map{}
	for i, arg := range args[:given] {
		named.Set(s.Params[i], arg)
	}
	named.Update(kwargs)
	return named, args[given:], nil
}

// A Problem is a way in which arguments do not fit.
type Problem int

// The problems.
const (
	TooMany  Problem = iota // positional arguments
	Repeated                // an argument is given both by position and by name
	Unknown                 // a keyword names no parameter
	Missing                 // a required argument is not given
)

// An Error says why arguments do not fit. Its text is meant to follow the function's name.
type Error struct {
	Problem      Problem
	Keyword          // the argument, except for TooMany
	Takes, Given int // the numbers of positional arguments, for TooMany
}

func (e *Error) Error() string {
	switch e.Problem {
	case TooMany:
		return fmt.Sprintf("takes at most %d positional arguments (%d given)", e.Takes, e.Given)
	case Repeated:
		return fmt.Sprintf("got multiple values for argument '%s'", e.Name)
	case Unknown:
		return fmt.Sprintf("got an unexpected keyword argument '%s'", e.Name)
	}
	return fmt.Sprintf("is missing the argument '%s'", e.Name)
}
