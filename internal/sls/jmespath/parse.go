package jmespath

import (
	"strait/internal/jinja/py"
)

// power says how tightly a token binds to what is before it.
var power = map[string]int{
	"|": 1, "||": 2, "&&": 3, "==": 5, "!=": 5, "<": 5, "<=": 5, ">": 5, ">=": 5,
	"[]": 9, "*": 20, "[?": 21, ".": 40, "!": 45, "{": 50, "[": 55, "(": 60,
}

// A token that binds less than this ends a projection.
const projectionStop = 10

type parser struct {
	t      *py.Thread
	tokens []token // the last is the end, and is never taken off
}

func (p *parser) peek(ahead int) string { return p.tokens[min(ahead, len(p.tokens)-1)].kind }

func (p *parser) next() token {
	first := p.tokens[0]
	if len(p.tokens) > 1 {
		p.tokens = p.tokens[1:]
	}
	return first
}

func (p *parser) accept(kind string) bool {
	if p.peek(0) != kind {
		return false
	}
	p.next()
	return true
}

func (p *parser) expect(kind string) any {
	if p.peek(0) != kind {
		py.Raise("bad JMESPath query: expected %s, but found %s", kind, p.peek(0))
	}
	return p.next().value
}

func (p *parser) expression(above int) expr {
	p.t.Enter()
	defer p.t.Leave()
	e := p.paid(p.prefix())
	for above < power[p.peek(0)] {
		e = p.paid(p.suffix(e))
	}
	return e
}

// paid makes e pay for each run, and bounds how deep runs nest.
func (p *parser) paid(e expr) expr {
	return func(current any) any {
		p.t.Enter()
		defer p.t.Leave()
		return e(current)
	}
}

func (p *parser) prefix() expr {
	t := p.t
	if kind := p.peek(0); kind == "[]" || kind == "[?" {
		return p.suffix(identity)
	}
	switch first := p.next(); first.kind {
	case literal:
		return func(any) any { return first.value }
	case name, quotedName:
		if first.kind == name && p.accept("(") {
			return call(t, t.Str(first.value), p.list(")"))
		}
		return field(t, t.Str(first.value))
	case "@":
		return identity
	case "*":
		return then(func(v any) any { return values(t, v) }, p.projection("*"))
	case "&":
		e := p.expression(0)
		return func(any) any { return e }
	case "!":
		return then(p.expression(power["!"]), func(v any) any { return !truth(t, v) })
	case "(":
		e := p.expression(0)
		p.expect(")")
		return e
	case "{":
		return p.selectDict()
	case "[":
		if p.peek(0) == number || p.peek(0) == ":" || p.peek(0) == "*" && p.peek(1) == "]" {
			return p.subscript()
		}
		return p.selectList()
	default:
		py.Raise("bad JMESPath query: did not expect %s", first.kind)
		return nil
	}
}

func (p *parser) suffix(left expr) expr {
	t := p.t
	switch op := p.next().kind; op {
	case ".":
		if p.accept("*") {
			return then(then(left, func(v any) any { return values(t, v) }), p.projection("."))
		}
		return then(left, p.afterDot(power["."]))
	case "|":
		return then(left, p.expression(power[op]))
	case "||", "&&":
		right := p.expression(power[op])
		return func(current any) any {
			if v := left(current); truth(t, v) == (op == "||") {
				return v
			}
			return right(current)
		}
	case "==", "!=", "<", "<=", ">", ">=":
		right := p.expression(power[op])
		return func(current any) any { return compare(t, op, left(current), right(current)) }
	case "[]":
		return then(then(left, flatten(t)), p.projection(op))
	case "[?":
		condition := p.expression(0)
		p.expect("]")
		each := p.projected(power[op])
		return then(left, project(t, func(item any) any {
			if !truth(t, condition(item)) {
				return nil
			}
			return each(item)
		}))
	case "[":
		return then(left, p.subscript())
	default:
		py.Raise("bad JMESPath query: did not expect %s", op)
		return nil
	}
}

func (p *parser) projection(op string) expr { return project(p.t, p.projected(power[op])) }

// projected parses what a projection does to each item.
func (p *parser) projected(above int) expr {
	switch kind := p.peek(0); {
	case power[kind] < projectionStop:
		return p.paid(identity)
	case kind == "[" || kind == "[?":
		return p.expression(above)
	}
	p.expect(".")
	return p.afterDot(above)
}

func (p *parser) afterDot(above int) expr {
	switch p.peek(0) {
	case name, quotedName, "*":
		return p.expression(above)
	case "{":
		p.next()
		return p.selectDict()
	}
	p.expect("[")
	return p.selectList()
}

// subscript parses what follows the "[" of [*], an index or a slice.
func (p *parser) subscript() expr {
	if p.accept("*") {
		p.expect("]")
		return p.projection("*")
	}
	var bounds [3]any
	last := 0
	for ; ; last++ {
		if p.peek(0) == number || last == 0 && p.peek(0) != ":" {
			bounds[last] = p.expect(number)
		}
		if last == 2 || !p.accept(":") {
			break
		}
	}
	p.expect("]")
	if last == 0 {
		return onList(func(items []any) any {
			v, _ := p.t.Item(py.Tuple(items), bounds[0])
			return v
		})
	}
	return then(onList(func(items []any) any {
		return p.t.Slice(py.NewList(items...), bounds[0], bounds[1], bounds[2])
	}), p.projection("*"))
}

// list parses expressions and their commas, up to a closing token.
func (p *parser) list(closing string) []expr {
	var all []expr
	for !p.accept(closing) {
		if all != nil {
			p.expect(",")
		}
		all = append(all, p.expression(0))
	}
	return all
}

func (p *parser) selectList() expr {
	items := p.list("]")
	if items == nil {
		py.Raise("bad JMESPath query: nothing is selected between [ and ]")
	}
	return func(current any) any {
		if current == nil {
			return nil
		}
		return py.NewList(evaluate(p.t, items, current)...)
	}
}

func (p *parser) selectDict() expr {
	var pairs []expr
	for more := true; more; more = p.accept(",") {
		kind := name
		if p.peek(0) == quotedName {
			kind = quotedName
		}
		key := p.expect(kind)
		p.expect(":")
		pairs = append(pairs, func(any) any { return key }, p.expression(0))
	}
	p.expect("}")
	return func(current any) any {
		if current == nil {
			return nil
		}
		return p.t.NewDict(evaluate(p.t, pairs, current)...)
	}
}

func evaluate(t *py.Thread, all []expr, current any) []any {
	var results []any
	for _, e := range all {
		results = t.Append(results, e(current))
	}
	return results
}
