package acl

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"strait/internal/pyre"
	"strait/internal/value"
)

// maxRules bounds a list, since every job and event is checked against all of it.
const maxRules = 4096

var rightName = regexp.MustCompile(`^@[a-z][a-z0-9_]*$`)

// Parse reads a list. Each entry is a function's pattern, a right, or a map from a compound target or a right to a list
// of functions. There, a function may be a map from its pattern to the args and kwargs that it must be given.
func Parse(entries []any) (*List, error) {
	l := &List{entries: entries}
	for i, entry := range entries {
		if err := l.addEntry(entry); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return l, nil
}

func (l *List) addEntry(entry any) error {
	groups, ok := entry.(*value.Map)
	if !ok {
		return l.add(rule{}, entry)
	}
	for key, items := range groups.All() {
		var under rule
		switch name := strings.TrimSpace(value.Str(key)); {
		case name == "":
			return errors.New("a target is empty")
		case name[0] == '@':
			var err error
			if under.right, err = parseRight(name); err != nil {
				return err
			}
		case name != "*":
			under.target = name
		}
		for _, item := range several(items) {
			if err := l.add(under, item); err != nil {
				return fmt.Errorf("under %s: %w", value.Repr(key), err)
			}
		}
	}
	return nil
}

// add adds one right or function, to a rule that has what stands above it.
func (l *List) add(r rule, item any) (err error) {
	if len(l.rules) >= maxRules {
		return fmt.Errorf("a list may have at most %d rules", maxRules)
	}
	if name, _ := item.(string); strings.HasPrefix(name, "@") && r.right == "" {
		if r.right, err = parseRight(name); err != nil {
			return err
		}
		if r.target != "" && !slices.Contains(scoped, r.right) {
			return fmt.Errorf("%s is for a whole tenant; only %v can stand under a target", name, scoped)
		}
		l.admin = l.admin || r.right == Admin
		l.rules = append(l.rules, r)
		return nil
	}
	if limited, ok := item.(*value.Map); ok {
		if limited.Len() != 1 {
			return fmt.Errorf("%s must have one function, with its args and kwargs indented below it", limited)
		}
		item = limited.Keys()[0]
		if r.forms, err = parseForms(limited.Get(item)); err != nil {
			return fmt.Errorf("%s: %w", value.Str(item), err)
		}
	}
	r.fun, err = parseName(item)
	l.rules = append(l.rules, r)
	return err
}

func parseRight(name string) (Right, error) {
	if !rightName.MatchString(name) {
		return "", fmt.Errorf("%q is not a right such as @runner", name)
	}
	if name == "@runners" || name == "@wheels" {
		name = strings.TrimSuffix(name, "s")
	}
	return Right(name), nil
}

func parseForms(spec any) ([]form, error) {
	forms := []form{} // with none, nothing is admitted
	for _, item := range several(spec) {
		fields, ok := item.(*value.Map)
		if !ok {
			return nil, fmt.Errorf("want a map with args and kwargs, not %s", value.Repr(item))
		}
		f := form{kwargs: map[string]*pattern{}}
		for key, v := range fields.All() {
			if err := f.set(key, v); err != nil {
				return nil, err
			}
		}
		forms = append(forms, f)
	}
	return forms, nil
}

func (f *form) set(key, v any) (err error) {
	switch v := v.(type) {
	case []any:
		if key == "args" {
			f.args = make([]*pattern, len(v))
			for i := 0; i < len(v) && err == nil; i++ {
				f.args[i], err = parseArgument(v[i])
			}
			return err
		}
	case *value.Map:
		if key == "kwargs" {
			for name, expression := range v.All() {
				if f.kwargs[value.Str(name)], err = parseArgument(expression); err != nil {
					break
				}
			}
			return err
		}
	case bool:
		if key == "others" {
			f.others = v
			return nil
		}
	}
	return fmt.Errorf("want args (a list), kwargs (a map) or others (true or false), not %s: %s", value.Str(key), value.Repr(v))
}

func several(v any) []any {
	if list, ok := v.([]any); ok {
		return list
	}
	return []any{v}
}

// A pattern matches a whole text. A nil one matches any.
type pattern struct {
	text string
	re   *pyre.Regexp
}

func parseArgument(expression any) (*pattern, error) {
	if expression == nil {
		return nil, nil
	}
	return compile(value.Str(expression))
}

func parseName(expression any) (*pattern, error) {
	switch text, _ := expression.(string); text {
	case "":
		return nil, fmt.Errorf("want a pattern such as 'test.*', not %s", value.Repr(expression))
	case "*":
		return nil, errors.New("'*' is a glob, but this is a regular expression: write '.*'")
	default:
		return compile(text)
	}
}

// leadingFlags are such as (?i), which Python takes only at the very start.
var leadingFlags = regexp.MustCompile(`^(\(\?[aisu]+\))*`)

func compile(expression string) (*pattern, error) {
	// Compiling it alone first shows that it cannot close the group that anchors it.
	re, err := pyre.Compile(expression, 0)
	if err == nil {
		flags := leadingFlags.FindString(expression)
		re, err = pyre.Compile(flags+`(?:`+expression[len(flags):]+`)\Z`, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%q: %w", expression, err)
	}
	return &pattern{expression, re}, nil
}

// matches says no if the search was given up.
func (p *pattern) matches(text string) bool {
	if p == nil {
		return true
	}
	found, err := p.re.Match(text)
	return err == nil && found != nil
}
