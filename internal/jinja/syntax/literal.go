package syntax

import (
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"strait/internal/jinja/py"
)

// maxNumberLength is the longest decimal integer that Python reads.
const maxNumberLength = 4300

var (
	floatLiteral   = regexp.MustCompile(`^\d(_?\d)*((\.\d(_?\d)*)?[eE][+-]?\d(_?\d)*|\.\d(_?\d)*)`)
	integerLiteral = regexp.MustCompile(`^(?i:0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
)

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// numberLength measures the number that text starts with. After a dot it is an index, so that a.0.1 has no float.
func numberLength(text string, afterDot bool) int {
	rest := strings.TrimLeftFunc(text, isDigit)
	n := len(text) - len(rest)
	if (n == 1 || text[0] != '0') && !strings.ContainsAny(rest[:min(1, len(rest))], "._eEbBoOxX") {
		return n
	}
	// The patterns' cost grows with what they are given, not with what they match.
	text = text[:min(len(text), maxNumberLength+2)]
	if float := floatLiteral.FindString(text); float != "" && !afterDot {
		return len(float)
	}
	return len(integerLiteral.FindString(text))
}

func number(t token) any {
	if len(t.text) > maxNumberLength {
		fail(t.line, "a number has more than %d digits", maxNumberLength)
	}
	text := strings.ReplaceAll(t.text, "_", "")
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return n
	}
	if n, ok := new(big.Int).SetString(text, 0); ok {
		return py.Int(n)
	}
	f, _ := strconv.ParseFloat(text, 64) // the lexer has checked the form, and Python too takes 1e999 for infinity
	return f
}

// stringLength measures the string that text starts with, quotes included.
func stringLength(text string, line int) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case text[0]:
			return i + 1
		}
	}
	fail(line, "this string is never closed")
	return 0
}

// unescape reads backslashes as Python does: one that starts no escape stands for itself.
func unescape(text string, line int) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var b strings.Builder
	for {
		before, rest, ok := strings.Cut(text, `\`)
		b.WriteString(before)
		if !ok {
			return b.String()
		}
		meaning, n := escape(rest, line)
		b.WriteString(meaning)
		text = rest[n:]
	}
}

// escape returns the meaning and the length of the escape that text, which follows a backslash, starts with.
func escape(text string, line int) (string, int) {
	r, size := utf8.DecodeRuneInString(text)
	if i := strings.IndexRune(`\'"abfnrtv`, r); i >= 0 {
		return "\\'\"\a\b\f\n\r\t\v"[i : i+1], 1
	}
	switch {
	case r == '\n':
		return "", 1
	case '0' <= r && r <= '7':
		digits := text[:min(3, len(text))]
		n := len(digits) - len(strings.TrimLeft(digits, "01234567"))
		code, _ := strconv.ParseInt(text[:n], 8, 32)
		return string(rune(code)), n
	case r == 'x' || r == 'u' || r == 'U':
		n := 1 + 2<<strings.IndexRune("xuU", r)
		code, err := strconv.ParseUint(text[1:min(n, len(text))], 16, 31)
		if err != nil || len(text) < n || !utf8.ValidRune(rune(code)) {
			fail(line, `bad \%c escape in a string; write \\ for a backslash`, r)
		}
		return string(rune(code)), n
	case r == 'N':
		fail(line, `\N{...} escapes are not implemented; write \\ for a backslash`)
	case r >= utf8.RuneSelf:
		// Jinja writes such a character as an escape first, whose backslash then pairs with this one.
		return py.EscapeRune(r), size
	}
	return `\`, 0
}
