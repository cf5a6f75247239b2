package py

import (
	"strings"
	"unicode/utf8"

	"strait/internal/notimplemented"
)

const prettyWidth = 80

// Pretty returns what Python's pprint.pformat does.
func (t *Thread) Pretty(v any) string {
	p := prettyPrinter{t.NewBuilder()}
	p.format(v, 0, 0, true)
	return p.String()
}

// PrettyAt is Pretty for a value inside another: it starts at a column, and reserve more are needed after its end.
func (t *Thread) PrettyAt(v any, column, reserve int) string {
	p := prettyPrinter{t.NewBuilder()}
	p.format(v, column, reserve, false)
	return p.String()
}

// sortedPairs orders a dict as pprint does: by key, and keys that cannot be compared by the names of their types.
func (t *Thread) sortedPairs(d *Dict) []any {
	pairs := t.Items(d.Pairs())
	t.sortBy(pairs, firstOfPair, false, t.lessAnyhow)
	return pairs
}

func firstOfPair(pair any) any {
	items, _ := sequence(pair)
	return items[0]
}

func (t *Thread) lessAnyhow(a, b any) bool {
	if _, _, ok := sameTexts(a, b); ok || IsNumber(a) && IsNumber(b) || TypeName(a) == TypeName(b) {
		return t.Compare("<", a, b)
	}
	return TypeName(a) < TypeName(b)
}

type prettyPrinter struct{ *Builder }

// format writes v on one line if it fits between indent and the reserve that closing brackets need.
func (p prettyPrinter) format(v any, indent, reserve int, top bool) {
	t := p.t
	line := printer{Builder: Builder{t: t}, sorted: true}
	line.print(v)
	if utf8.RuneCountInString(line.String()) <= prettyWidth-indent-reserve {
		p.Add(line.String())
		return
	}
	switch x := v.(type) {
	case string:
		p.text(x, indent, reserve, top)
	case *Dict:
		if x.Ordered {
			p.Add("OrderedDict(")
			p.format(&List{Items: t.Items(x.Pairs())}, indent+len("OrderedDict("), reserve+1, false)
			p.Add(")")
			return
		}
		p.items(t.sortedPairs(x), "{", "}", indent, reserve, true)
	case *List, Tuple, *Set:
		opening, closing, _ := t.brackets(v)
		items := t.Items(v)
		if _, ok := v.(*Set); ok {
			t.sortBy(items, nil, false, t.lessAnyhow)
		}
		p.items(items, opening, closing, indent, reserve, false)
	case Bytes:
		Check(notimplemented.Errorf("pretty-printing long bytes is not implemented"))
	default:
		p.Add(t.Repr(v))
	}
}

func (p prettyPrinter) items(items []any, opening, closing string, indent, reserve int, pairs bool) {
	p.Add(opening)
	indent++
	for i, item := range items {
		if i > 0 {
			p.Add(",")
			p.newline(indent)
		}
		at, after := indent, 1
		if pair, _ := item.(Tuple); pairs {
			key := p.t.Repr(pair[0]) + ": "
			p.Add(key)
			at, item = at+utf8.RuneCountInString(key), pair[1]
		}
		if i == len(items)-1 {
			after = reserve + len(closing)
		}
		p.format(item, at, after, false)
	}
	p.Add(closing)
}

func (p prettyPrinter) newline(indent int) {
	p.Add("\n")
	p.Add(p.t.Repeat(" ", indent))
}

// text breaks a string into adjacent literals, after line ends and blanks.
func (p prettyPrinter) text(s string, indent, reserve int, top bool) {
	t := p.t
	if top {
		indent, reserve = indent+1, reserve+1
	}
	var chunks []string
	lines := t.SplitLines(s, true)
	for i, line := range lines {
		start := 0
		for end := 0; end < len(line); {
			rest := strings.TrimLeftFunc(strings.TrimLeftFunc(line[end:], isNotSpace), IsSpace)
			next, room := len(line)-len(rest), prettyWidth-indent
			if rest == "" && i == len(lines)-1 {
				room -= reserve
			}
			if end > start && utf8.RuneCountInString(t.Repr(line[start:next])) > room {
				chunks, start = append(chunks, line[start:end]), end
			}
			end = next
		}
		chunks = append(chunks, line[start:])
	}
	if len(chunks) <= 1 {
		p.Add(t.Repr(s))
		return
	}
	if top {
		p.Add("(")
	}
	for i, chunk := range chunks {
		if i > 0 {
			p.newline(indent)
		}
		p.Add(t.Repr(chunk))
	}
	if top {
		p.Add(")")
	}
}
