package jmespath

import (
	"regexp"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// The kinds of token. That of any other is its text.
const (
	end        = "the end"
	name       = "a name"
	quotedName = "a quoted name"
	number     = "a number"
	literal    = "a literal"
)

type token struct {
	kind  string
	value any
}

var tokenForm = regexp.MustCompile(`^(?s:[A-Za-z_]\w*|-?\d+|"(\\.|[^\\"])*"|'(\\.|[^\\'])*'|` + "`(\\\\.|[^\\\\`])*`" +
	`|\[[]?]|\|\||&&|[<>!=]=|[][(){}.*,:@|&<>!])`)

func lex(t *py.Thread, query string) []token {
	var tokens []token
	for query = strings.TrimSpace(query); query != ""; query = strings.TrimSpace(query) {
		text := tokenForm.FindString(query)
		if text == "" {
			py.Raise("bad JMESPath query at %.20q", query)
		}
		t.Alloc(128 + len(text))
		tokens, query = append(tokens, newToken(t, text)), query[len(text):]
	}
	return append(tokens, token{kind: end})
}

func newToken(t *py.Thread, text string) token {
	switch c := text[0]; {
	case c == '"':
		return token{quotedName, py.Must(value.ParseJSON([]byte(text)))}
	case c == '\'':
		return token{literal, strings.ReplaceAll(text[1:len(text)-1], `\'`, "'")}
	case c == '`':
		text = strings.ReplaceAll(text[1:len(text)-1], "\\`", "`")
		t.AllocItems(len(text))
		v, err := value.ParseJSON([]byte(text))
		if err != nil { // an old spelling of a string
			v = py.Must(value.ParseJSON([]byte(`"` + strings.TrimLeft(text, " \t\r\n") + `"`)))
		}
		return token{literal, t.FromValue(v)}
	case c == '-' || '0' <= c && c <= '9':
		n, _ := t.ToInt(text, 10)
		return token{number, n}
	case c == '_' || 'a' <= c|0x20 && c|0x20 <= 'z':
		return token{name, text}
	}
	return token{kind: text}
}
