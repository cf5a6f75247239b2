package py

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// text returns the content of a string, of Markup or of bytes.
func text(v any) (string, bool) {
	if b, ok := v.(Bytes); ok {
		return string(b), true
	}
	return AsString(v)
}

// retext returns s as the same kind of text as model.
func retext(model any, s string) any {
	switch model.(type) {
	case Markup:
		return Markup(s)
	case Bytes:
		return Bytes(s)
	}
	return s
}

// IsSpace reports whether Python takes r for white space.
func IsSpace(r rune) bool { return unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f }

// IsWord reports whether r matches \w in Python's patterns.
func IsWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsNumber(r) }

func isNotSpace(r rune) bool { return !IsSpace(r) }
func isUpper(r rune) bool    { return unicode.In(r, unicode.Upper, unicode.Other_Uppercase) }
func isLower(r rune) bool    { return unicode.In(r, unicode.Lower, unicode.Other_Lowercase) }
func isCased(r rune) bool    { return isLower(r) || isUpper(r) || unicode.IsTitle(r) }

func isASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func runeWidth(s string) int {
	_, width := utf8.DecodeRuneInString(s)
	return width
}

// Upper returns Python's s.upper().
func (t *Thread) Upper(s string) string {
	return t.recase(s, strings.ToUpper, func() cases.Caser { return cases.Upper(language.Und) })
}

// Lower returns Python's s.lower().
func (t *Thread) Lower(s string) string {
	return t.recase(s, strings.ToLower, func() cases.Caser { return cases.Lower(language.Und) })
}

func (t *Thread) fold(s string) string {
	return t.recase(s, strings.ToLower, func() cases.Caser { return cases.Fold() })
}

func (t *Thread) titleCase(s string) string {
	return t.recase(s, strings.ToUpper, func() cases.Caser { return cases.Title(language.Und) })
}

// recase uses Unicode's full mappings, by which one character can become three.
func (t *Thread) recase(s string, ascii func(string) string, full func() cases.Caser) string {
	if isASCII(s) {
		t.Alloc(len(s))
		return ascii(s)
	}
	t.AllocEach(len(s), 3)
	t.Step(10 + len(s)/4)
	return full().String(s)
}

// capitalize puts the first character in title case, and the rest in lower case.
func (t *Thread) capitalize(s string) string {
	first := s[:runeWidth(s)]
	// The rest is lowered with its first character, which decides the form of a sigma that follows it.
	return t.titleCase(first) + strings.TrimPrefix(t.Lower(s), t.Lower(first))
}

// title capitalizes each run of letters that have case.
func (t *Thread) title(s string) string {
	b := t.NewBuilder()
	for s != "" {
		word := strings.TrimLeftFunc(s, func(r rune) bool { return !isCased(r) })
		rest := strings.TrimLeftFunc(word, isCased)
		b.Add(s[:len(s)-len(word)])
		b.Add(t.capitalize(word[:len(word)-len(rest)]))
		s = rest
	}
	return b.String()
}

func (t *Thread) swapCase(s string) string {
	b, lowered := t.NewBuilder(), t.Lower(s) // lowered whole, since a sigma's form depends on its neighbours
	for _, r := range s {
		lower := lowered[:min(len(t.Lower(string(r))), len(lowered))]
		switch lowered = lowered[len(lower):]; {
		case isUpper(r):
			b.Add(lower)
		case isLower(r):
			b.Add(t.Upper(string(r)))
		default:
			b.AddRune(r)
		}
	}
	return b.String()
}

func isTitle(s string) bool {
	inWord, found := false, false
	for _, r := range s {
		if isCased(r) && isLower(r) != inWord {
			return false
		}
		inWord = isCased(r)
		found = found || inWord
	}
	return found
}

// SplitLines returns Python's s.splitlines(keepEnds).
func (t *Thread) SplitLines(s string, keepEnds bool) []string {
	t.Step(len(s) / 8)
	var lines []string
	for s != "" {
		end, next := len(s), len(s)
		if i := strings.IndexAny(s, "\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029"); i >= 0 {
			if end, next = i, i+runeWidth(s[i:]); strings.HasPrefix(s[i:], "\r\n") {
				next++
			}
		}
		if keepEnds {
			end = next
		}
		t.Alloc(itemSize)
		lines, s = append(lines, s[:end]), s[next:]
	}
	return lines
}

// Replace returns s with the first n of old replaced, or all if n is negative.
func (t *Thread) Replace(s, old, replacement string, n int) string {
	t.Scan(len(s))
	count := strings.Count(s, old)
	if n >= 0 {
		count = min(count, n)
	}
	if count == 0 {
		return s
	}
	t.Step(count / 4)
	t.Alloc(len(s))
	t.AllocEach(count, len(replacement))
	return strings.Replace(s, old, replacement, count)
}

// pad fills s up to width characters. Align is '<', '>' or '^', which leaves the odd one for the right.
func (t *Thread) pad(s string, width int, fill string, align byte) string {
	t.Scan(len(s))
	n := max(width, 0) - utf8.RuneCountInString(s)
	if n <= 0 {
		return s
	}
	left := 0
	switch align {
	case '>':
		left = n
	case '^':
		left = n / 2
	}
	t.Alloc(len(s))
	t.AllocEach(n, len(fill))
	return strings.Repeat(fill, left) + s + strings.Repeat(fill, n-left)
}
