package yaml

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"strait/internal/value"
)

// scalar writes v in the plainest way that reads back the same.
func (d *dumper) scalar(v any, at place, indent int) {
	text, isText := v.(string)
	if !isText {
		text = spell(v)
		if d.Quote != 0 {
			d.word("!")
		}
	}
	fold := !at.simpleKey
	switch {
	case d.Quote == '"' || d.needsEscapes(text):
		d.doubleQuoted(text, indent, fold)
	case d.Quote != 0 || isText && !canBePlain(text, at.flow):
		d.word("'")
		d.folded(text, indent, fold, true)
		d.write("'")
	default:
		d.word("")
		d.folded(text, indent, fold, false)
	}
}

func spell(v any) string {
	switch v.(type) {
	case nil:
		return "null"
	case bool:
		return strings.ToLower(value.Repr(v))
	case float64:
		text := value.Repr(v)
		if strings.Contains(text, ".") {
			return text
		}
		return strings.NewReplacer("inf", ".inf", "nan", ".nan", "e", ".0e").Replace(text)
	}
	return value.Repr(v)
}

func canBePlain(text string, flow bool) bool {
	if resolve(text) != "!!str" || strings.ContainsFunc(text, isBreak) || flow && strings.ContainsAny(text, ",?[]{}:") {
		return false
	}
	padded := text + " "
	for _, start := range []string{"---", "...", "- ", "? "} {
		if strings.HasPrefix(padded, start) {
			return false
		}
	}
	return !strings.ContainsAny(text[:1], " #,[]{}&*!|>'\"%@`") && !strings.HasSuffix(text, " ") &&
		!strings.Contains(padded, ": ") && !strings.Contains(text, " #")
}

// needsEscapes reports whether text has a character that cannot be written as it is, or a space beside a line break,
// which a reader would drop.
func (d *dumper) needsEscapes(text string) bool {
	var last rune
	for _, r := range text {
		if !d.printable(r) || r == ' ' && isBreak(last) || last == ' ' && isBreak(r) {
			return true
		}
		last = r
	}
	return !utf8.ValidString(text)
}

func (d *dumper) printable(r rune) bool {
	return r == '\n' || ' ' <= r && r <= '~' || !d.ASCII && 0xA0 <= r && r <= 0xFFFD && r != 0xFEFF
}

func isBreak(r rune) bool { return r == '\n' || r == '\r' || r == 0x85 || r == 0x2028 || r == 0x2029 }

// folded writes a plain scalar, or the inside of a single-quoted one.
func (d *dumper) folded(text string, indent int, fold, quoted bool) {
	var last rune
	for i, r := range text {
		switch {
		case isBreak(r):
			if r == '\n' && !isBreak(last) {
				d.lineBreak('\n') // a reader takes a lone line break for a space
			}
			d.lineBreak(r)
		case fold && d.foldsAt(text, i) && text[i+1] != ' ':
			d.newLine(indent)
		default:
			if isBreak(last) {
				d.newLine(indent)
			}
			if quoted && r == '\'' {
				d.write("'")
			}
			d.write(text[i : i+utf8.RuneLen(r)])
		}
		last = r
	}
	if isBreak(last) {
		d.newLine(indent)
	}
}

func (d *dumper) foldsAt(text string, i int) bool {
	return text[i] == ' ' && d.column > d.Width && 0 < i && i < len(text)-1 && text[i-1] != ' '
}

var shortEscapes = map[rune]string{
	0: `\0`, '\a': `\a`, '\b': `\b`, '\t': `\t`, '\n': `\n`, '\v': `\v`, '\f': `\f`, '\r': `\r`, 0x1B: `\e`,
	'"': `\"`, '\\': `\\`, 0x85: `\N`, 0xA0: `\_`, 0x2028: `\L`, 0x2029: `\P`,
}

func (d *dumper) doubleQuoted(text string, indent int, fold bool) {
	d.word(`"`)
	for i, r := range text {
		switch {
		case fold && d.foldsAt(text, i):
			if d.newLine(indent); text[i+1] == ' ' {
				d.write(`\`)
			}
		case d.printable(r) && !isBreak(r) && r != '"' && r != '\\':
			d.write(string(r))
		case shortEscapes[r] != "":
			d.write(shortEscapes[r])
		case r <= 0xFF:
			d.write(fmt.Sprintf(`\x%02X`, r))
		case r <= 0xFFFF:
			d.write(fmt.Sprintf(`\u%04X`, r))
		default:
			d.write(fmt.Sprintf(`\U%08X`, r))
		}
	}
	d.write(`"`)
}
