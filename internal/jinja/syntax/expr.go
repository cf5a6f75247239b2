package syntax

import (
	"slices"
	"strings"
)

var constants = map[string]any{"true": true, "True": true, "false": false, "False": false, "none": nil, "None": nil}

// tuple reads one item, or several parted by commas.
func (p *parser) tuple(item func() Expr) Expr {
	at := p.here()
	first := item()
	if !p.tok.is(",") {
		return first
	}
	tuple := &Sequence{at, []Expr{first}, true}
	for p.accept(",") && p.tok.kind != kindPrintEnd && p.tok.kind != kindBlockEnd && !p.tok.is(")") {
		tuple.Items = append(tuple.Items, item())
	}
	return tuple
}

// The functions that follow read ever more tightly bound expressions.

func (p *parser) expression() Expr {
	p.enter()
	defer p.leave()
	at, x := p.here(), p.or()
	for p.accept("if") {
		cond := &Cond{pos: at, Then: x, Test: p.or()}
		if p.accept("else") {
			cond.Else = p.expression()
		}
		x = cond
	}
	return x
}

func (p *parser) or() Expr  { return p.binary(p.and, "or") }
func (p *parser) and() Expr { return p.binary(p.not, "and") }

func (p *parser) not() Expr {
	at := p.here()
	if !p.accept("not") {
		return p.compare()
	}
	p.enter()
	defer p.leave()
	return &Unary{at, "not", p.not()}
}

func (p *parser) compare() Expr {
	at, first := p.here(), p.sum()
	op := p.comparison()
	if op == "" {
		return first
	}
	chain := &Compare{pos: at, Operands: []Expr{first}}
	for ; op != ""; op = p.comparison() {
		chain.Ops, chain.Operands = append(chain.Ops, op), append(chain.Operands, p.sum())
	}
	return chain
}

func (p *parser) comparison() string {
	switch {
	case slices.ContainsFunc([]string{"==", "!=", "<", "<=", ">", ">=", "in"}, p.tok.is):
		return p.next().text
	case p.accept("not", "in"):
		return "not in"
	}
	return ""
}

func (p *parser) sum() Expr { return p.binary(p.concat, "+", "-") }

func (p *parser) concat() Expr {
	at, first := p.here(), p.product()
	if !p.tok.is("~") {
		return first
	}
	chain := &Concat{at, []Expr{first}}
	for p.accept("~") {
		chain.Items = append(chain.Items, p.product())
	}
	return chain
}

func (p *parser) product() Expr { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() Expr   { return p.binary(p.filtered, "**") } // from the left, unlike Python's

func (p *parser) binary(operand func() Expr, ops ...string) Expr {
	x := operand()
	for slices.ContainsFunc(ops, p.tok.is) {
		op := p.next()
		x = &Binary{pos(op.line), op.text, x, operand()}
	}
	return x
}

// filtered reads a signed operand with its filters and tests, so that -1|abs is 1.
func (p *parser) filtered() Expr {
	x := p.signed()
	for {
		switch {
		case p.accept("|"):
			x = p.filter(x)
		case p.accept("is"):
			x = p.test(x)
		case p.tok.is("("):
			x = &Call{p.here(), x, p.args()}
		default:
			return x
		}
	}
}

func (p *parser) signed() Expr {
	if !p.tok.is("-") && !p.tok.is("+") {
		return p.postfix(p.primary())
	}
	p.enter()
	defer p.leave()
	op := p.next()
	return &Unary{pos(op.line), op.text, p.signed()}
}

func (p *parser) postfix(x Expr) Expr {
	for {
		switch at := p.here(); {
		case p.accept("."):
			if p.tok.kind != kindNumber {
				x = &Attr{at, x, p.expectKind(kindName).text}
			} else {
				x = &Item{at, x, &Const{at, number(p.next())}}
			}
		case p.accept("["):
			x = p.subscript(at, x)
		case p.tok.is("("):
			x = &Call{at, x, p.args()}
		default:
			return x
		}
	}
}

func (p *parser) subscript(at pos, x Expr) Expr {
	if p.accept("]") {
		return &Item{at, x, &Sequence{pos: at, Tuple: true}}
	}
	bound := func() Expr {
		if p.tok.is(":") || p.tok.is("]") {
			return nil
		}
		return p.expression()
	}
	key := bound()
	if p.accept(":") {
		slice := &Slice{pos: at, X: x, Start: key, Stop: bound()}
		if p.accept(":") {
			slice.Step = bound()
		}
		p.expect("]")
		return slice
	}
	if p.tok.is(",") {
		tuple := &Sequence{at, []Expr{key}, true}
		for p.accept(",") {
			tuple.Items = append(tuple.Items, p.expression())
		}
		key = tuple
	}
	p.expect("]")
	return &Item{at, x, key}
}

func (p *parser) primary() Expr {
	at, t := p.here(), p.next()
	switch {
	case t.kind == kindName:
		if v, ok := constants[t.text]; ok {
			return &Const{at, v}
		}
		return &Name{pos: at, Name: t.text}
	case t.kind == kindNumber:
		return &Const{at, number(t)}
	case t.kind == kindString:
		parts := []string{t.text}
		for p.tok.kind == kindString {
			parts = append(parts, p.next().text)
		}
		return &Const{at, strings.Join(parts, "")}
	case t.is("("):
		if p.accept(")") {
			return &Sequence{pos: at, Tuple: true}
		}
		x := p.tuple(p.expression)
		p.expect(")")
		return x
	case t.is("["):
		list := &Sequence{pos: at}
		p.enclosed("]", func() { list.Items = append(list.Items, p.expression()) })
		return list
	case t.is("{"):
		dict := &Dict{pos: at}
		p.enclosed("}", func() {
			key := p.expression()
			p.expect(":")
			dict.Pairs = append(dict.Pairs, key, p.expression())
		})
		return dict
	}
	fail(t.line, "expected an expression, got %s", t)
	return nil
}

// enclosed calls item for each of the items before the closing bracket. A comma may follow the last.
func (p *parser) enclosed(closing string, item func()) {
	for !p.accept(closing) {
		item()
		if !p.tok.is(closing) && !p.accept(",") {
			fail(p.tok.line, "expected ',' or '%s', got %s", closing, p.tok)
		}
	}
}

func (p *parser) args() (a Args) {
	p.expect("(")
	var named map[string]bool
	p.enclosed(")", func() {
		line, inOrder := p.tok.line, a.More == nil
		switch {
		case p.accept("*"):
			inOrder = inOrder && a.Star == nil
			a.Star = p.expression()
		case p.accept("**"):
			a.More = p.expression()
		case p.tok.kind == kindName && p.tokens[p.at+1].is("="):
			name := p.next().text
			if named[name] {
				fail(line, "the argument '%s' is repeated", name)
			}
			if named == nil {
				named = map[string]bool{}
			}
			named[name] = true
			p.next()
			a.Names, a.Values = append(a.Names, name), append(a.Values, p.expression())
		default:
			inOrder = inOrder && a.Star == nil && a.Names == nil
			a.Values = append(a.Values, p.expression())
		}
		if !inOrder {
			fail(line, "arguments must come in the order: positional, named and *args, **kwargs")
		}
	})
	return a
}

// filter reads the name and arguments of a filter of x.
func (p *parser) filter(x Expr) *Filter {
	f := &Filter{pos: p.here(), X: x, Name: p.dottedName()}
	if p.tok.is("(") {
		f.Args = p.args()
	}
	return f
}

// filters reads any filters that follow f.
func (p *parser) filters(f *Filter) *Filter {
	for p.accept("|") {
		f = p.filter(f)
	}
	return f
}

func (p *parser) test(x Expr) Expr {
	negated := p.accept("not")
	f := &Filter{pos: p.here(), X: x, Name: p.dottedName(), Test: true}
	switch t := p.tok; {
	case t.is("("):
		f.Args = p.args()
	case t.is("is"):
		fail(t.line, "tests cannot be chained with 'is'")
	case t.is("else"), t.is("or"), t.is("and"):
	case t.kind == kindName, t.kind == kindString, t.kind == kindNumber, t.is("["), t.is("{"):
		f.Args.Values = []Expr{p.postfix(p.primary())} // one argument needs no brackets
	}
	if negated {
		return &Unary{f.pos, "not", f}
	}
	return f
}

func (p *parser) dottedName() string {
	parts := []string{p.expectKind(kindName).text}
	for p.accept(".") {
		parts = append(parts, p.expectKind(kindName).text)
	}
	return strings.Join(parts, ".")
}
