package syntax

import "slices"

// Bounds on nesting. Python cannot compile what Jinja makes of a template that passes them.
const (
	maxOpenTags = 100
	maxDepth    = 300 // of statements and expressions together
)

// Parse reads a template, which may use the host's tags. Any error is an *Error.
func Parse(source string, o Options, tags map[string]Tag) (file *File, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case *Error:
			file, err = nil, r
		default:
			panic(r)
		}
	}()
	p := &parser{tokens: lex(source, o), tags: tags}
	p.tok = p.tokens[0]
	return resolve(p.statements(nil)), nil
}

type parser struct {
	tokens []token
	at     int
	tok    token // tokens[at]
	tags   map[string]Tag
	open   []openTag
	depth  int
}

// An openTag is a statement whose body is being read.
type openTag struct {
	token
	ends []string
}

func (p *parser) next() token {
	t := p.tok
	p.seek(p.at + 1)
	return t
}

func (p *parser) seek(at int) {
	p.at = min(at, len(p.tokens)-1)
	p.tok = p.tokens[p.at]
}

func (p *parser) here() pos { return pos(p.tok.line) }

func (t token) is(text string) bool {
	return t.text == text && (t.kind == kindOperator || t.kind == kindName)
}

func (t token) String() string {
	if t.kind == kindName || t.kind == kindOperator {
		return "'" + t.text + "'"
	}
	return string(t.kind)
}

// accept skips the given names and operators, if they all come next.
func (p *parser) accept(texts ...string) bool {
	for i, text := range texts {
		if !p.tokens[min(p.at+i, len(p.tokens)-1)].is(text) {
			return false
		}
	}
	p.seek(p.at + len(texts))
	return true
}

func (p *parser) expect(text string) {
	if !p.accept(text) {
		fail(p.tok.line, "expected '%s', got %s", text, p.tok)
	}
}

func (p *parser) expectKind(k kind) token {
	if p.tok.kind != k {
		fail(p.tok.line, "expected %s, got %s", k, p.tok)
	}
	return p.next()
}

func (p *parser) enter() {
	if p.depth++; p.depth > maxDepth {
		fail(p.tok.line, "the template is nested more than %d deep", maxDepth)
	}
}

func (p *parser) leave() { p.depth-- }

// statements reads up to the end of the template, or to the name of a tag that is one of ends.
func (p *parser) statements(ends []string) []Stmt {
	var stmts []Stmt
	for p.tok.kind != kindEOF {
		switch t := p.next(); t.kind {
		case kindText:
			stmts = append(stmts, &Text{pos: pos(t.line), Text: t.text})
		case kindPrintStart:
			stmts = append(stmts, &Print{pos: pos(t.line), X: p.tuple(p.expression)})
			p.expectKind(kindPrintEnd)
		default:
			if slices.ContainsFunc(ends, p.tok.is) {
				return stmts
			}
			stmts = append(stmts, p.statement()...)
			p.expectKind(kindBlockEnd)
		}
	}
	return stmts
}

// body reads the rest of the tag that began with opening, and its statements. It returns which of ends came.
func (p *parser) body(opening token, ends ...string) ([]Stmt, string) {
	if len(p.open) == maxOpenTags {
		fail(opening.line, "statements are nested more than %d deep", maxOpenTags)
	}
	p.accept(":")
	p.expectKind(kindBlockEnd)
	p.open = append(p.open, openTag{opening, ends})
	stmts := p.statements(ends)
	p.open = p.open[:len(p.open)-1]
	if p.tok.kind == kindEOF {
		fail(opening.line, "this %s is never closed with '%s'", opening, ends[0])
	}
	return stmts, p.next().text
}

// scoped reads a body that ends with "end" and the name of its tag.
func (p *parser) scoped(opening token) Body {
	stmts, _ := p.body(opening, "end"+opening.text)
	return Body{Stmts: stmts}
}
