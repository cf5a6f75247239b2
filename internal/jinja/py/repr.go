package py

import (
	"math/big"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/value"
)

// Str returns Python's str of v.
func (t *Thread) Str(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case Markup:
		return string(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case *Undefined:
		v.touch()
		return ""
	case Printer:
		return v.Str(t)
	}
	return t.Repr(v)
}

// Repr returns Python's repr of v. It raises where Python would print an address, which no template can mean to use.
func (t *Thread) Repr(v any) string {
	p := printer{Builder: Builder{t: t}}
	p.print(v)
	return p.String()
}

type printer struct {
	Builder
	within []any // the containers being printed, which show as "..." within themselves
	sorted bool  // order the keys of dicts, as pprint does
}

func (p *printer) print(v any) {
	t := p.t
	switch x := v.(type) {
	case nil, bool, int64, float64:
		t.Step(2)
		p.Add(value.Repr(v))
	case *big.Int:
		if x.Sign() < 0 {
			p.Add("-")
		}
		p.Add(t.digits(x, 10))
	case string:
		p.quote(x, false)
	case Markup:
		p.Add("Markup(")
		p.quote(string(x), false)
		p.Add(")")
	case Bytes:
		p.Add("b")
		p.quote(string(x), true)
	case Range:
		if p.Add(sprintf("range(%d, %d", x.Start, x.Stop)); x.Step != 1 {
			p.Add(sprintf(", %d", x.Step))
		}
		p.Add(")")
	case *Undefined:
		p.Add("Undefined")
	case *List, Tuple, *NamedTuple, *Dict, *Set, *View:
		p.container(v)
	case Describer:
		t.Enter()
		p.Add(x.Repr(t))
		t.Leave()
	case *Iterator:
		Raise("a generator cannot be printed; add '| list' or '| join'")
	case Callable:
		Raise("a %s cannot be printed; call it, or for a key such as 'items' or 'values', write ['items']", TypeName(v))
	default:
		Raise("an object of type '%s' cannot be printed", TypeName(v))
	}
}

// brackets returns what a container's items are printed between, and what stands for it within itself.
func (t *Thread) brackets(v any) (opening, closing, again string) {
	switch v := v.(type) {
	case *List:
		return "[", "]", "[...]"
	case *View:
		return v.TypeName() + "([", "])", "..."
	case *Set:
		if v.Len(t) == 0 {
			return "set(", ")", ""
		}
		return "{", "}", ""
	case *Dict:
		switch {
		case !v.Ordered:
			return "{", "}", "{...}"
		case v.Len(t) == 0:
			return "OrderedDict(", ")", ""
		}
		return "OrderedDict([", "])", "..."
	}
	if t.Len(v) == 1 {
		return "(", ",)", "(...)"
	}
	return "(", ")", "(...)"
}

func (p *printer) container(v any) {
	t := p.t
	opening, closing, again := t.brackets(v)
	t.Step(len(p.within) / 8)
	if slices.ContainsFunc(p.within, func(outer any) bool { return Same(outer, v) }) {
		if p.sorted {
			Raise("a value that holds itself cannot be pretty-printed")
		}
		p.Add(again)
		return
	}
	t.Enter()
	p.within = append(p.within, v)
	d, isDict := v.(*Dict)
	if isDict {
		if v = d.Pairs(); p.sorted && !d.Ordered {
			v = Tuple(t.sortedPairs(d))
		}
	}
	p.Add(opening)
	separator := ""
	for item := range t.Each(v) {
		p.Add(separator)
		separator = ", "
		if pair, _ := item.(Tuple); isDict && !d.Ordered {
			p.print(pair[0])
			p.Add(": ")
			item = pair[1]
		}
		p.print(item)
	}
	p.Add(closing)
	p.within = p.within[:len(p.within)-1]
	t.Leave()
}

func (p *printer) quote(s string, bytes bool) {
	quote := "'"
	if strings.Contains(s, "'") && !strings.Contains(s, `"`) {
		quote = `"`
	}
	p.Add(quote)
	plain := 0
	for next := 0; next < len(s); {
		r, size := utf8.DecodeRuneInString(s[next:])
		if bytes {
			r, size = rune(s[next]), 1
		}
		next += size
		var escaped string
		switch {
		case r == rune(quote[0]) || r == '\\':
			escaped = `\` + string(r)
		case ' ' <= r && r <= '~', !bytes && unicode.IsPrint(r):
			continue
		case r == '\n':
			escaped = `\n`
		case r == '\r':
			escaped = `\r`
		case r == '\t':
			escaped = `\t`
		default:
			escaped = EscapeRune(r)
		}
		p.Add(s[plain : next-size])
		p.Add(escaped)
		plain = next
	}
	p.Add(s[plain:])
	p.Add(quote)
}

// EscapeRune returns r as the shortest of Python's \x, \u and \U escapes.
func EscapeRune(r rune) string {
	switch {
	case r <= 0xff:
		return sprintf(`\x%02x`, r)
	case r <= 0xffff:
		return sprintf(`\u%04x`, r)
	}
	return sprintf(`\U%08x`, r)
}

// ascii returns Python's ascii of v.
func (t *Thread) ascii(v any) string {
	b := t.NewBuilder()
	for _, r := range t.Repr(v) {
		if r < utf8.RuneSelf {
			b.AddRune(r)
		} else {
			b.Add(EscapeRune(r))
		}
	}
	return b.String()
}

// digits returns the digits of an integer, with no sign.
func (t *Thread) digits(v any, base int) string {
	n, _ := asBig(v)
	t.Step(words(n) * words(n) / 4)
	t.Alloc(n.BitLen())
	s := strings.TrimPrefix(n.Text(base), "-")
	if base == 10 && len(s) > maxIntDigits {
		Raise("%w: an integer has more than %d digits", ErrLimit, maxIntDigits)
	}
	return s
}
