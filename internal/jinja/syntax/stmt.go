package syntax

import "strings"

func (p *parser) statement() []Stmt {
	if p.tok.kind != kindName {
		fail(p.tok.line, "expected the name of a tag, got %s", p.tok)
	}
	if tag, ok := p.tags[p.tok.text]; ok {
		return p.hostStatement(p.next(), tag)
	}
	t := p.next()
	at := pos(t.line)
	var s Stmt
	switch t.text {
	case "if":
		s = p.ifStatement(t)
	case "for":
		s = p.forStatement(t)
	case "break", "continue":
		s = &Jump{at, t.text == "break"}
	case "set":
		s = p.setStatement(t)
	case "do":
		s = &Do{at, p.tuple(p.expression)}
	case "print":
		return p.printStatement(at)
	case "with":
		s = p.withStatement(t)
	case "filter":
		s = &Capture{pos: at, Filter: p.filters(p.filter(nil)), Body: p.scoped(t)}
	case "autoescape":
		s = &Autoescape{at, p.expression(), p.scoped(t)}
	case "macro":
		s = p.macroStatement(t)
	case "call":
		s = p.callStatement(t)
	case "block":
		s = p.blockStatement(t)
	case "extends":
		s = &Extends{at, p.expression()}
	case "include":
		include := &Include{pos: at, Template: p.expression()}
		include.IgnoreMissing = p.accept("ignore", "missing")
		include.Context, _ = p.context(true)
		s = include
	case "import":
		s = p.importStatement(at)
	case "from":
		s = p.fromStatement(at)
	default:
		p.seek(p.at - 1)
		p.unknownTag()
	}
	return []Stmt{s}
}

func (p *parser) unknownTag() {
	if len(p.open) == 0 {
		fail(p.tok.line, "unknown tag %s", p.tok)
	}
	inner := p.open[len(p.open)-1]
	fail(p.tok.line, "unknown tag %s; the %s of line %d is waiting for '%s'",
		p.tok, inner.token, inner.line, strings.Join(inner.ends, "' or '"))
}

func (p *parser) ifStatement(t token) Stmt {
	s := &If{pos: pos(t.line)}
	for end := "elif"; end != "endif"; {
		ends := []string{"endif"}
		if end == "elif" {
			s.Tests = append(s.Tests, p.tuple(p.or))
			ends = append(ends, "elif", "else")
		}
		var branch []Stmt
		branch, end = p.body(t, ends...)
		s.Branches = append(s.Branches, branch)
	}
	return s
}

func (p *parser) forStatement(t token) Stmt {
	s := &For{pos: pos(t.line)}
	start := p.at
	s.Target = p.target(param, p.primary)
	p.expect("in")
	s.Iter = p.tuple(p.or)
	if p.accept("if") {
		resume := p.at
		p.seek(start)
		s.TestTarget = p.target(param, p.primary)
		p.seek(resume)
		s.Filter = p.expression()
	}
	s.Recursive = p.accept("recursive")
	var end string
	if s.Body.Stmts, end = p.body(t, "endfor", "else"); end == "else" {
		s.Else.Stmts, _ = p.body(t, "endfor")
	}
	return s
}

func (p *parser) setStatement(t token) Stmt {
	target := p.target(store, func() Expr {
		x := p.primary()
		if _, ok := x.(*Name); ok && p.accept(".") {
			return &Attr{p.here(), x, p.expectKind(kindName).text}
		}
		return x
	})
	if p.accept("=") {
		return &Set{pos(t.line), target, p.tuple(p.expression)}
	}
	s := &Capture{pos: pos(t.line), Target: target}
	if p.accept("|") {
		s.Filter = p.filters(p.filter(nil))
	}
	s.Body = p.scoped(t)
	return s
}

// target reads what can be assigned to: a name, a namespace's attribute, or a tuple of them.
func (p *parser) target(u use, item func() Expr) Expr {
	x := p.tuple(item)
	Walk(x, func(n Node) bool {
		switch n := n.(type) {
		case *Name:
			n.use = u
			return false
		case *Attr:
			if _, ok := n.X.(*Name); ok && u == store {
				return false
			}
		case *Sequence:
			if n.Tuple {
				return true
			}
		}
		fail(n.Line(), "only a name can be assigned to")
		return false
	})
	return x
}

func (p *parser) name(u use) *Name {
	t := p.expectKind(kindName)
	if _, constant := constants[t.text]; constant {
		fail(t.line, "cannot assign to %s", t)
	}
	return &Name{pos: pos(t.line), Name: t.text, use: u}
}

// list calls item for each of the items, parted by commas, that come before the end of the tag.
func (p *parser) list(item func()) {
	for first := true; p.tok.kind != kindBlockEnd; first = false {
		if !first {
			p.expect(",")
		}
		item()
	}
}

func (p *parser) printStatement(at pos) (stmts []Stmt) {
	p.list(func() { stmts = append(stmts, &Print{pos: at, X: p.expression()}) })
	return stmts
}

func (p *parser) withStatement(t token) Stmt {
	s := &With{pos: pos(t.line)}
	p.list(func() {
		s.Targets = append(s.Targets, p.target(param, p.primary))
		p.expect("=")
		s.Values = append(s.Values, p.expression())
	})
	s.Body = p.scoped(t)
	return s
}

func (p *parser) macroStatement(t token) Stmt {
	s := &Macro{pos: pos(t.line), Name: p.name(store)}
	p.signature(s)
	s.Body = p.scoped(t)
	return s
}

func (p *parser) callStatement(t token) Stmt {
	s := &Macro{pos: pos(t.line)}
	if p.tok.is("(") {
		p.signature(s)
	}
	var ok bool
	if s.Call, ok = p.expression().(*Call); !ok {
		fail(t.line, "'call' needs a call, such as name()")
	}
	s.Body = p.scoped(t)
	return s
}

func (p *parser) signature(s *Macro) {
	p.expect("(")
	seen := map[string]bool{}
	for !p.accept(")") {
		if len(s.Params) > 0 {
			p.expect(",")
		}
		name := p.name(param)
		if seen[name.Name] {
			fail(name.Line(), "the parameter '%s' is repeated", name.Name)
		}
		seen[name.Name] = true
		s.Params = append(s.Params, name)
		if p.accept("=") {
			s.Defaults = append(s.Defaults, p.expression())
		} else if len(s.Defaults) > 0 {
			fail(name.Line(), "the parameter '%s' needs a default, as it follows one that has one", name.Name)
		}
	}
}

func (p *parser) blockStatement(t token) Stmt {
	s := &Block{pos: pos(t.line), Name: p.expectKind(kindName).text}
	s.Scoped = p.accept("scoped")
	s.Required = p.accept("required")
	s.Body = p.scoped(t)
	p.accept(s.Name)
	for _, inner := range s.Body.Stmts {
		if text, ok := inner.(*Text); s.Required && (!ok || strings.TrimSpace(text.Text) != "") {
			fail(t.line, "a required block can hold only comments and blanks")
		}
	}
	return s
}

// context reads "with context" or "without context", if one is there.
func (p *parser) context(otherwise bool) (with, given bool) {
	if with = p.accept("with", "context"); with || p.accept("without", "context") {
		return with, true
	}
	return otherwise, false
}

func (p *parser) importStatement(at pos) *Import {
	s := &Import{pos: at, Template: p.expression()}
	p.expect("as")
	s.Targets = []*Name{p.name(store)}
	s.Context, _ = p.context(false)
	return s
}

func (p *parser) fromStatement(at pos) Stmt {
	s := &Import{pos: at, Template: p.expression(), Names: []string{}}
	p.expect("import")
	for {
		var given bool
		if s.Context, given = p.context(false); given {
			return s
		}
		target := p.name(store)
		if strings.HasPrefix(target.Name, "_") {
			fail(target.Line(), "'%s' cannot be imported, as it starts with an underscore", target.Name)
		}
		s.Names = append(s.Names, target.Name)
		if p.accept("as") {
			target = p.name(store)
		}
		s.Targets = append(s.Targets, target)
		if !p.accept(",") {
			s.Context, _ = p.context(false)
			return s
		}
	}
}

// hostStatement writes a host's tag in terms of Jinja's own.
func (p *parser) hostStatement(t token, tag Tag) []Stmt {
	at := pos(t.line)
	if tag.Kind == ImportTag {
		s := p.importStatement(at)
		name := s.Targets[0].Name
		filtered := &Filter{pos: at, X: &Name{pos: at, Name: name}, Name: tag.Filter}
		return []Stmt{s, &Set{at, &Name{pos: at, Name: name, use: store}, filtered}}
	}
	p.expect("as")
	if tag.Kind == LabelTag {
		label := &Do{at, p.expression()}
		stmts, _ := p.body(t, tag.End)
		return append([]Stmt{label}, stmts...)
	}
	s := &Capture{pos: at, Target: p.target(store, p.primary), Filter: &Filter{pos: at, Name: tag.Filter}}
	s.Body.Stmts, _ = p.body(t, tag.End)
	return []Stmt{s}
}
