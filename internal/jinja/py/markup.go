package py

import (
	"html"
	"strings"
)

// IsMarkup reports whether v is Markup.
func IsMarkup(v any) bool {
	_, ok := v.(Markup)
	return ok
}

// An HTML is an object that prints as safe text, as an imported template does.
type HTML interface{ HTML() Markup }

// AsMarkup returns the text of v if it needs no escaping, and whether that is so.
func AsMarkup(v any) (Markup, bool) {
	if h, ok := v.(HTML); ok {
		return h.HTML(), true
	}
	m, ok := v.(Markup)
	return m, ok
}

var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "'", "&#39;", `"`, "&#34;")

// Escape returns v as HTML.
func (t *Thread) Escape(v any) Markup {
	if m, ok := AsMarkup(v); ok {
		return m
	}
	s := t.Str(v)
	t.Alloc(len(s))
	for _, special := range []string{"&", "<", ">", "'", `"`} {
		t.AllocEach(strings.Count(s, special), len("amp;"))
	}
	return Markup(escaper.Replace(s))
}

// StripTags removes tags and comments from s, joins its words with single spaces, and reads its entities.
func (t *Thread) StripTags(s string) string {
	t.AllocEach(len(s), 3)
	t.Step(len(s) / 8)
	var b strings.Builder
	for {
		before, tag, opened := strings.Cut(s, "<")
		closing := ">"
		if inside, ok := strings.CutPrefix(tag, "!--"); ok {
			tag, closing = inside, "-->"
		}
		_, rest, closed := strings.Cut(tag, closing)
		if !opened || !closed {
			b.WriteString(s)
			break
		}
		b.WriteString(before)
		s = rest
	}
	words := Tuple(t.splitBlanks(b.String(), -1, strings.TrimLeftFunc, false))
	return html.UnescapeString(t.Join(" ", words, t.Str))
}

var markupMethods = methods{}

// addMarkupMethods gives Markup the methods of str, which escape what they insert and keep their results safe.
func addMarkupMethods() {
	inserted := map[string]int{"replace": 2, "ljust": 2, "rjust": 2, "center": 2}
	for name, f := range stringMethods {
		markupMethods[name] = &Func{f.Signature, func(t *Thread, a Args) any {
			if i, ok := inserted[name]; ok {
				a.values[i] = t.Escape(a.At(i))
			}
			return mapText(f.run(t, a), func(s string) any { return Markup(s) })
		}}
	}
	markupMethods.add("join(self, items, /)", func(t *Thread, a Args) any {
		return Markup(t.Join(a.Str(0), a.At(1), func(item any) string { return string(t.Escape(item)) }))
	})
	markupMethods.add("format(self, /, *args, **kwargs)", func(t *Thread, a Args) any {
		return Markup(t.format(a.Str(0), a.Rest(), a.At(2), true))
	})
	markupMethods.add("format_map(self, mapping, /)", func(t *Thread, a Args) any {
		return Markup(t.format(a.Str(0), nil, a.At(1), true))
	})
	markupMethods.add("escape(self, value, /)", func(t *Thread, a Args) any { return t.Escape(a.At(1)) })
	markupMethods.add("striptags(self)", func(t *Thread, a Args) any { return t.StripTags(a.Str(0)) })
	markupMethods.add("unescape(self)", func(t *Thread, a Args) any {
		t.Alloc(len(a.Str(0)))
		t.Step(len(a.Str(0)) / 8)
		return html.UnescapeString(a.Str(0))
	})
}

// mapText converts a string, or the strings in a list or tuple that nothing else holds yet.
func mapText(v any, convert func(string) any) any {
	if s, ok := v.(string); ok {
		return convert(s)
	}
	items, _ := sequence(v)
	for i, item := range items {
		items[i] = mapText(item, convert)
	}
	return v
}
