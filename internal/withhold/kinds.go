package withhold

import (
	"errors"
	"io/fs"
	"regexp"

	"strait/internal/jinja"
	"strait/internal/jinja/py"
	"strait/internal/notimplemented"
	"strait/internal/pyworker"
	"strait/internal/sls"
	"strait/internal/top"
)

var (
	// fixedYAML are the complaints of the YAML parser that quote nothing.
	fixedYAML = regexp.MustCompile(`^bad YAML: ((did not find|could not find) expected ([a-z ]+|'.'( or '.')?( indicator)?)|` +
		`(mapping (values|keys)|block sequence entries) are not allowed in this context|found (unexpected end of stream|` +
		`character that cannot start any token|a tab character [a-z ]+)|a mapping cannot be a key; .*|` +
		`a second document starts here, and only one is allowed)( \(while [a-z ]+ that starts on line \d+\))?` +
		`(; indent with spaces, not tabs|; line \d+ has a no-break space, which is no space to YAML)*$`)
	// jinjaWord is what a complaint of Jinja's may go on quoting: a tag's name, or brackets.
	jinjaWord = regexp.MustCompile(`^['"](end[a-z_]{2,9}|if|elif|else|for|set|macro|raw|[^\pL\pN]{1,2})['"]$`)
	quoted    = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|\B'(?:[^'\\]|\\.)*'?`)
	className = regexp.MustCompile(`^[A-Za-z_][\w.]{0,60}$`)
)

// kindOf says what went wrong, and quotes no value.
func kindOf(err error) string {
	if outline := top.Outline(err); outline != "" {
		return outline
	}
	if raised, ok := errors.AsType[*pyworker.Error](err); ok && className.MatchString(raised.Type) {
		return "Python raised " + raised.Type
	} else if ok {
		return "it fails in Python"
	}
	if syntax, ok := errors.AsType[jinja.SyntaxError](err); ok {
		return "bad Jinja: " + withoutQuotes(string(syntax))
	}
	_, undefined := errors.AsType[jinja.NameError](err)
	_, missing := errors.AsType[py.MissingError](err)
	switch {
	case errors.Is(err, sls.ErrBadYAML) && fixedYAML.MatchString(err.Error()):
		return err.Error()
	case errors.Is(err, sls.ErrBadYAML):
		return "bad YAML"
	case undefined:
		return "the template uses a variable that is not defined"
	case missing:
		return "the template uses a key or an attribute that is not there"
	case errors.Is(err, fs.ErrNotExist):
		return "a file that it needs is missing"
	case errors.Is(err, sls.ErrLimit):
		return "it needs more time or memory than the tenant's limits allow"
	case errors.Is(err, pyworker.ErrFailed):
		return "the Python worker did not start, or met a limit"
	case errors.Is(err, pyworker.ErrOff), sls.NeedsPython(err):
		return "it needs Salt's Python, which the host has not allowed"
	case notimplemented.Is(err):
		return "it uses something that this master lacks"
	}
	return "it fails, for a cause that may quote pillar values"
}

// withoutQuotes takes out whatever a complaint of Jinja's quotes, unless that is harmless.
func withoutQuotes(text string) string {
	return quoted.ReplaceAllStringFunc(text, func(word string) string {
		if jinjaWord.MatchString(word) {
			return word
		}
		return "…"
	})
}
