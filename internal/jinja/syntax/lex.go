package syntax

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/jinja/py"
)

// maxTokens bounds the memory that a template's tree can take.
const maxTokens = 1_000_000

// A kind is a kind of token, named as errors name it.
type kind string

const (
	kindEOF        kind = "the end of the template"
	kindText       kind = "text"
	kindPrintStart kind = "the start of an expression"
	kindPrintEnd   kind = "the end of the expression"
	kindBlockStart kind = "the start of a statement"
	kindBlockEnd   kind = "the end of the statement"
	kindName       kind = "a name"
	kindString     kind = "a string"
	kindNumber     kind = "a number"
	kindOperator   kind = "an operator"
)

type token struct {
	kind kind
	text string // for a string, its value
	line int
}

// An opener is a delimiter that ends text. Of two that are as long and start together, the later in this list wins.
type opener struct {
	role   int
	prefix string
	// The next match, kept so that a delimiter that is rare is not searched for after every tag.
	start, end int
}

const (
	opensBlock = iota
	opensComment
	opensLineComment
	opensLineStatement
	opensPrint
)

// maxDelimiter keeps the search for one linear in the source.
const maxDelimiter = 64

type lexer struct {
	Options
	src      string
	at, line int
	openers  []opener
	tokens   []token
}

func lex(source string, o Options) []token {
	l := newLexer(source, o)
	for l.at < len(l.src) {
		next := l.nextOpener()
		if next == nil {
			l.text(l.src[l.at:], len(l.src))
			break
		}
		l.tag(next)
	}
	l.emit(kindEOF, "", l.at)
	return l.tokens
}

func newLexer(source string, o Options) *lexer {
	o.BlockStart, o.BlockEnd = cmp.Or(o.BlockStart, "{%"), cmp.Or(o.BlockEnd, "%}")
	o.VariableStart, o.VariableEnd = cmp.Or(o.VariableStart, "{{"), cmp.Or(o.VariableEnd, "}}")
	o.CommentStart, o.CommentEnd = cmp.Or(o.CommentStart, "{#"), cmp.Or(o.CommentEnd, "#}")
	o.NewlineSequence = cmp.Or(o.NewlineSequence, "\n")
	if o.BlockStart == o.VariableStart || o.BlockStart == o.CommentStart || o.VariableStart == o.CommentStart {
		fail(1, "the block, variable and comment start strings must differ")
	}
	prefixes := []string{o.BlockStart, o.CommentStart, o.LineCommentPrefix, o.LineStatementPrefix, o.VariableStart}
	for i, delimiter := range append(prefixes, o.BlockEnd, o.CommentEnd, o.VariableEnd) {
		if len(delimiter) > maxDelimiter || i < len(prefixes) && delimiter != "" && strings.TrimFunc(delimiter, py.IsSpace) == "" {
			fail(1, "a delimiter may have at most %d bytes, and one that starts a tag cannot be blank", maxDelimiter)
		}
	}
	if !slices.Contains([]string{"\n", "\r\n", "\r"}, o.NewlineSequence) {
		fail(1, `newline_sequence must be "\n", "\r\n" or "\r"`)
	}

	source = strings.ReplaceAll(strings.ReplaceAll(source, "\r\n", "\n"), "\r", "\n")
	if !utf8.ValidString(source) {
		lines := strings.Split(source, "\n")
		fail(1+slices.IndexFunc(lines, func(s string) bool { return !utf8.ValidString(s) }), "the text is not UTF-8")
	}
	if !o.KeepTrailingNewline {
		source = strings.TrimSuffix(source, "\n")
	}

	l := &lexer{Options: o, src: source, line: 1, tokens: make([]token, 0, min(len(source)/8, 4096))}
	for role, prefix := range prefixes {
		if prefix != "" {
			l.openers = append(l.openers, opener{role: role, prefix: prefix, start: -1})
		}
	}
	slices.SortFunc(l.openers, func(a, b opener) int { return cmp.Or(len(b.prefix)-len(a.prefix), b.role-a.role) })
	return l
}

func (l *lexer) nextOpener() *opener {
	var first *opener
	for i := range l.openers {
		o := &l.openers[i]
		if o.start < l.at {
			l.search(o)
		}
		if o.start < len(l.src) && (first == nil || o.start < first.start) {
			first = o
		}
	}
	return first
}

// search finds o's next match. The line prefixes take the blanks before them along.
func (l *lexer) search(o *opener) {
	for from := l.at; ; {
		i := strings.Index(l.src[from:], o.prefix)
		if i < 0 {
			o.start = len(l.src)
			return
		}
		o.start, o.end = from+i, from+i+len(o.prefix)
		from += i + 1
		switch before := l.src[l.at:o.start]; o.role {
		case opensLineStatement:
			o.start = l.at + len(strings.TrimRight(before, " \t\v"))
			if !l.startsLine(o.start) {
				continue
			}
		case opensLineComment:
			o.start = l.at + len(strings.TrimRightFunc(before, func(r rune) bool { return r != '\n' && py.IsSpace(r) }))
			if last, _ := utf8.DecodeLastRuneInString(l.src[:o.start]); last != '\n' && py.IsSpace(last) {
				continue
			}
		}
		return
	}
}

func (l *lexer) startsLine(at int) bool { return at == 0 || l.src[at-1] == '\n' }

// tag reads the text up to o, and what o opens.
func (l *lexer) tag(o *opener) {
	sign, inside := l.sign(o.end)
	l.text(l.strip(o.start, sign, o.role != opensPrint), o.start)
	line := l.line
	switch o.role {
	case opensComment:
		l.comment(inside)
	case opensLineComment:
		rest, _, _ := strings.Cut(l.src[inside:], "\n")
		l.advance(inside + len(rest))
	case opensPrint:
		l.emit(kindPrintStart, "", inside)
		l.code(kindPrintEnd, line, func() int { return l.closer(l.at, l.VariableEnd, "-", false) })
	case opensLineStatement:
		l.emit(kindBlockStart, "", inside)
		l.code(kindBlockEnd, line, l.lineEnd)
	case opensBlock:
		if end := l.closer(l.word(inside, "raw"), l.BlockEnd, "-", false); end >= 0 {
			l.advance(end)
			l.raw(line)
			return
		}
		l.emit(kindBlockStart, "", inside)
		l.code(kindBlockEnd, line, func() int { return l.closer(l.at, l.BlockEnd, "+-", l.TrimBlocks) })
	}
}

// sign reads the + or - that may follow an opener.
func (l *lexer) sign(at int) (sign byte, next int) {
	if at < len(l.src) && (l.src[at] == '-' || l.src[at] == '+') {
		return l.src[at], at + 1
	}
	return 0, at
}

// strip returns the text up to a tag, less what the tag's sign or lstrip_blocks takes from it.
func (l *lexer) strip(end int, sign byte, block bool) string {
	text := l.src[l.at:end]
	if sign == '-' {
		return strings.TrimRightFunc(text, py.IsSpace)
	}
	if sign == 0 && block && l.LstripBlocks {
		last := strings.LastIndexByte(text, '\n') + 1
		if l.startsLine(l.at+last) && strings.TrimLeftFunc(text[last:], py.IsSpace) == "" {
			return text[:last]
		}
	}
	return text
}

// closer returns the end of a closing delimiter at the given place and of the blanks that it takes along, or -1.
func (l *lexer) closer(at int, delimiter, signs string, trim bool) int {
	if at < 0 {
		return -1
	}
	if sign, next := l.sign(at); strings.IndexByte(signs, sign) >= 0 && strings.HasPrefix(l.src[next:], delimiter) {
		if sign == '-' {
			return l.skipSpace(next + len(delimiter))
		}
		return next + len(delimiter)
	}
	rest, ok := strings.CutPrefix(l.src[at:], delimiter)
	if !ok {
		return -1
	}
	if trim {
		rest = strings.TrimPrefix(rest, "\n")
	}
	return len(l.src) - len(rest)
}

// lineEnd returns the end of a line statement and of any blank lines after it, or -1.
func (l *lexer) lineEnd() int {
	end := l.skipSpace(l.at)
	if end == len(l.src) {
		return end
	}
	if i := strings.LastIndexByte(l.src[l.at:end], '\n'); i >= 0 {
		return l.at + i + 1
	}
	return -1
}

// word returns the end of the given word and of the blanks around it, or -1.
func (l *lexer) word(at int, word string) int {
	if at = l.skipSpace(at); !strings.HasPrefix(l.src[at:], word) {
		return -1
	}
	return l.skipSpace(at + len(word))
}

func (l *lexer) skipSpace(at int) int {
	return len(l.src) - len(strings.TrimLeftFunc(l.src[at:], py.IsSpace))
}

func (l *lexer) comment(inside int) {
	i := strings.Index(l.src[inside:], l.CommentEnd)
	if i < 0 {
		fail(l.line, "this comment is never closed with %q", l.CommentEnd)
	}
	end := -1
	if i > 0 {
		end = l.closer(inside+i-1, l.CommentEnd, "+-", l.TrimBlocks)
	}
	if end < 0 {
		end = l.closer(inside+i, l.CommentEnd, "", l.TrimBlocks)
	}
	l.advance(end)
}

func (l *lexer) raw(line int) {
	for from := l.at; ; from++ {
		i := strings.Index(l.src[from:], l.BlockStart)
		if i < 0 {
			fail(line, "this 'raw' is never closed with 'endraw'")
		}
		from += i
		sign, inside := l.sign(from + len(l.BlockStart))
		if end := l.closer(l.word(inside, "endraw"), l.BlockEnd, "+-", l.TrimBlocks); end >= 0 {
			l.text(l.strip(from, sign, true), end)
			return
		}
	}
}

// code reads the inside of a tag. The tag cannot end within brackets, so that "}}" can close two dicts.
func (l *lexer) code(closing kind, line int, end func() int) {
	for depth := 0; ; {
		if depth <= 0 {
			if at := end(); at >= 0 {
				l.emit(closing, "", at)
				return
			}
		}
		rest := l.src[l.at:]
		switch r, _ := utf8.DecodeRuneInString(rest); {
		case rest == "":
			fail(line, "this tag is never closed")
		case py.IsSpace(r):
			l.advance(l.skipSpace(l.at))
		case isDigit(r):
			n := numberLength(rest, l.src[l.at-1] == '.')
			l.emit(kindNumber, rest[:n], l.at+n)
		case r == '_' || unicode.IsLetter(r):
			n := len(rest) - len(strings.TrimLeftFunc(rest, isNameRune))
			l.emit(kindName, rest[:n], l.at+n)
		case r == '"' || r == '\'':
			n := stringLength(rest, l.line)
			l.emit(kindString, unescape(l.newlines(rest[1:n-1]), l.line), l.at+n)
		default:
			op := operator(rest)
			switch op {
			case "":
				fail(l.line, "unexpected character %q", r)
			case "(", "[", "{":
				depth++
			case ")", "]", "}":
				if depth--; depth < 0 {
					fail(l.line, "unexpected '%s'", op)
				}
			}
			l.emit(kindOperator, op, l.at+len(op))
		}
	}
}

func operator(text string) string {
	switch two := text[:min(2, len(text))]; two {
	case "//", "**", "==", "!=", ">=", "<=":
		return two
	}
	if strings.ContainsAny(text[:1], "+-/*%~[](){}><=.:|,;") {
		return text[:1]
	}
	return ""
}

func isNameRune(r rune) bool {
	return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
}

func (l *lexer) newlines(text string) string {
	return strings.ReplaceAll(text, "\n", l.NewlineSequence)
}

func (l *lexer) text(text string, end int) {
	if text == "" {
		l.advance(end)
	} else {
		l.emit(kindText, l.newlines(text), end)
	}
}

func (l *lexer) emit(k kind, text string, end int) {
	if len(l.tokens) == maxTokens {
		fail(l.line, "the template has more than %d tokens", maxTokens)
	}
	l.tokens = append(l.tokens, token{k, text, l.line})
	l.advance(end)
}

func (l *lexer) advance(to int) {
	l.line += strings.Count(l.src[l.at:to], "\n")
	l.at = to
}
