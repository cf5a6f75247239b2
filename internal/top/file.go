package top

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"strait/internal/sls"
	"strait/internal/target"
	"strait/internal/value"
)

// A Place is a line of a file.
type Place struct {
	Env, Path string
	Line      int // 0 if it is not known
}

// String returns the place as path:line, with the environment unless that is base.
func (p Place) String() string {
	s := p.Path
	if p.Line > 0 {
		s += ":" + strconv.Itoa(p.Line)
	}
	if p.Env != "base" && p.Env != "" {
		s += " (" + p.Env + ")"
	}
	return s
}

// An Entry is one target of a top file, and what it assigns. It is shared, and must not be changed.
type Entry struct {
	Place  Place
	Env    string // the section that holds it
	Key    string // the target, or the name of a named entry
	Kind   string // the matcher
	Target string
	SLS    []Ref

	sectionLine int
	order       int64
	readsPillar bool
	target      *target.Target
}

// A Ref names an sls, or several by a glob.
type Ref struct {
	Env, Name string
	Place     Place // where it is written
}

// Facts returns the facts about a minion that the entry's target reads.
func (e *Entry) Facts() target.Facts { return e.target.Facts() }

// A file is one rendered top file, compiled.
type file struct {
	sections []section
	includes []Ref
	optional map[[2]string]bool // by environment and name, what some entry allows to be missing
	warnings []error            // what Salt passes over
}

// A section is the entries for one environment.
type section struct {
	env     string
	entries []*Entry
}

func findSection(sections []section, env string) (section, bool) {
	i := slices.IndexFunc(sections, func(s section) bool { return s.env == env })
	if i < 0 {
		return section{}, false
	}
	return sections[i], true
}

// minionsMatcher finds the words of a compound target that are for range clusters and resources.
var minionsMatcher = regexp.MustCompile(`(^|\s)[RTM]@`)

type parser struct {
	file
	env      string
	rendered *sls.Result
	groups   *target.Groups
	states   bool // a state top, not a pillar top
	errs     []error
}

func (p *parser) at(path ...any) Place {
	file, line := p.rendered.Line(path...)
	return Place{p.env, file, line}
}

func (p *parser) failf(at Place, format string, a ...any) {
	p.errs = append(p.errs, errorAt(at, format, a...))
}

func (p *parser) warnf(at Place, format string, a ...any) {
	p.warnings = append(p.warnings, errorAt(at, format, a...))
}

func (p *parser) parse(data *value.Map) (*file, error) {
	p.optional = map[[2]string]bool{}
	for key, body := range data.All() {
		switch targets, ok := body.(*value.Map); {
		case key == "include":
			p.include(body)
		case !ok:
			p.failf(p.at(key), "environment %s must hold targets, each with a list of sls names; write {} for none", value.Repr(key))
		default:
			s := section{env: value.Str(key)}
			for name, items := range targets.All() {
				s.entries = append(s.entries, p.entry(key, name, items))
			}
			p.sections = append(p.sections, s)
		}
	}
	f := p.file // a copy, which does not keep the render alive
	return &f, errors.Join(p.errs...)
}

func (p *parser) include(body any) {
	names, ok := body.([]any)
	if !ok {
		p.failf(p.at("include"), "include must be a list of sls names")
	}
	for i, name := range names {
		p.includes = append(p.includes, Ref{p.env, value.Str(name), p.at("include", i)})
	}
}

func (p *parser) entry(env, key, body any) *Entry {
	e := &Entry{Place: p.at(env, key), Env: value.Str(env), Key: value.Str(key), Kind: "compound", sectionLine: p.at(env).Line}
	items, ok := body.([]any)
	if !ok {
		p.failf(e.Place, "target %.60q must hold a list of sls names; write [] for none", e.Key)
	}
	settings := &value.Map{}
	for i, item := range items {
		at := p.at(env, key, i)
		switch item := item.(type) {
		case string:
			e.SLS = append(e.SLS, Ref{e.Env, item, at})
		case *value.Map:
			for name, v := range item.All() {
				p.setting(e, at, value.Str(name), v)
				settings.Set(name, v)
			}
		default:
			p.warnf(at, "%.60s is ignored, since it is not text; put it in quotes", value.Repr(item))
		}
	}
	if value.Truth(settings.Get("ignore_missing")) {
		for _, ref := range e.SLS {
			p.optional[[2]string{ref.Env, ref.Name}] = true
		}
	}
	p.compile(e, key, settings)
	return e
}

func (p *parser) setting(e *Entry, at Place, name string, v any) {
	text, isText := v.(string)
	switch {
	case name == "match":
		e.Kind = value.Str(v)
	case name == "target" || name == "ignore_missing":
	case name == "order":
		e.order = orderOf(v)
	case name == "subfilter" && p.states:
		p.failf(at, "%w", unsupported("only a minion reads subfilter"))
	case isText && p.states:
		e.SLS = append(e.SLS, Ref{name, text, at})
	default:
		p.warnf(at, "%.60q is ignored; the settings of an entry are match, target, order and ignore_missing", name)
	}
}

// orderOf is Python's int(v), or 0 where that fails.
func orderOf(v any) int64 {
	switch v := v.(type) {
	case float64:
		return int64(v)
	case bool:
		if v {
			return 1
		}
	}
	n, _ := strconv.ParseInt(strings.TrimSpace(value.Str(v)), 10, 64)
	return n
}

func (p *parser) compile(e *Entry, key any, settings *value.Map) {
	expr, named := settings.Lookup("target")
	_, isText := key.(string)
	switch {
	case named != (e.Kind == "target"):
		p.failf(e.Place, "the named entry %.60q needs both \"- match: target\" and \"- target: EXPRESSION\"", e.Key)
		return
	case p.states && (e.Kind == "data" || e.Kind == "range" || e.Kind == "compound" && minionsMatcher.MatchString(e.Key)):
		p.failf(e.Place, "%w", unsupported("only a minion has this target's matcher"))
		return
	case named:
		e.Kind, e.Target = "compound", value.Str(expr)
	case !isText:
		p.warnf(e.Place, "target %s matches no minion, since it is not text; put it in quotes", value.Repr(key))
		e.Kind, e.Target, expr = "list", e.Key, []any{}
	default:
		e.Target, expr = e.Key, key
	}

	// Salt has no named form, so no existing tree relies on mistakes in it being ignored.
	var err error
	if e.target, err = target.Compile(e.Kind, expr, target.Options{Groups: p.groups, Lenient: !named}); err != nil {
		p.failf(e.Place, "target %.60q: %w", e.Key, err)
		return
	}
	for _, fault := range e.target.Faults() {
		p.warnf(e.Place, "target %.60q: %w; as in Salt, that matches no minion", e.Key, fault)
	}
	facts := e.Facts()
	e.readsPillar = facts.Pillar
	for _, group := range facts.Regrouped {
		p.warnf(e.Place, "target %.60q: group %q counts as a whole, but Salt pastes its words in without parentheses, "+
			"and so may match other minions; write ( N@%[2]s ) to mean the same in both", e.Key, group)
	}
}
