package jinja

import (
	"strings"
	"unicode/utf8"

	"strait/internal/jinja/py"
)

// The filters for text.
func init() {
	filters.add("string(s, /)", func(r *renderer, a py.Args) any { return r.text(a.At(0)) })
	for _, name := range []string{"upper", "lower", "capitalize"} {
		filters.add(name+"(s)", func(r *renderer, a py.Args) any { return r.method(r.text(a.At(0)), name) })
	}
	filters.add("center(value, width=80)", func(r *renderer, a py.Args) any {
		return r.method(r.text(a.At(0)), "center", a.At(1))
	})
	filters.add("trim(value, chars=None)", func(r *renderer, a py.Args) any {
		return r.method(r.text(a.At(0)), "strip", a.At(1))
	})
	filters.add("title(s)", titleFilter)
	filters.add("replace(s, old, new, count=None)", replaceFilter)
	filters.add("format(value, *args, **kwargs)", formatFilter)
	filters.add("indent(s, width=4, first=False, blank=False)", indentFilter)
	filters.add("truncate(s, length=255, killwords=False, end='...', leeway=None)", truncateFilter)
	filters.add("wordcount(s)", wordCountFilter)
	filters.add("wordwrap(s, width=79, break_long_words=True, wrapstring=None, break_on_hyphens=True)", wordWrapFilter)
}

// text returns v as a string, but leaves Markup as it is.
func (r *renderer) text(v any) any { return markIf(py.IsMarkup(v), r.Str(v)) }

// titleFilter differs from the method: an apostrophe or a digit does not end a word.
func titleFilter(r *renderer, a py.Args) any {
	isBreak := func(c rune) bool { return py.IsSpace(c) || strings.ContainsRune("-({[<", c) }
	b := r.NewBuilder()
	for s := r.Str(a.At(0)); s != ""; {
		word := strings.TrimLeftFunc(s, isBreak)
		rest := strings.TrimLeftFunc(word, func(c rune) bool { return !isBreak(c) })
		_, first := utf8.DecodeRuneInString(word)
		b.Add(s[:len(s)-len(word)])
		b.Add(r.Upper(word[:first]))
		b.Add(r.Lower(word[first : len(word)-len(rest)]))
		s = rest
	}
	return b.String()
}

func replaceFilter(r *renderer, a py.Args) any {
	s, old, replacement, count := a.At(0), a.At(1), a.At(2), -1
	if a.At(3) != nil {
		count = a.Int(3)
	}
	if !r.run.env.autoescape {
		return r.Replace(r.Str(s), r.Str(old), r.Str(replacement), count)
	}
	if isSafe(old) || isSafe(replacement) && !isSafe(s) {
		s = r.Escape(s)
	}
	return r.method(r.text(s), "replace", r.text(old), r.text(replacement), int64(count))
}

func formatFilter(r *renderer, a py.Args) any {
	if !r.Truth(a.At(2)) {
		return r.Binary("%", r.text(a.At(0)), a.Rest())
	}
	if len(a.Rest()) > 0 {
		py.Raise("format() cannot take positional and keyword arguments at the same time")
	}
	return r.Binary("%", r.text(a.At(0)), a.At(2))
}

func indentFilter(r *renderer, a py.Args) any {
	indentation, ok := py.AsString(a.At(1))
	if !ok {
		indentation = r.Repeat(" ", a.Int(1))
	}
	first, blank := r.Truth(a.At(2)), r.Truth(a.At(3))
	b := r.NewBuilder()
	for i, line := range r.SplitLines(r.Concat(a.Str(0), "\n"), false) {
		if i > 0 {
			b.Add("\n")
		}
		if i == 0 && first || i > 0 && (blank || line != "") {
			b.Add(indentation)
		}
		b.Add(line)
	}
	return markIf(py.IsMarkup(a.At(0)), b.String())
}

func truncateFilter(r *renderer, a py.Args) any {
	s, length, end, leeway := a.At(0), a.Int(1), a.At(3), 5
	if a.At(4) != nil {
		leeway = a.Int(4)
	}
	if length < r.Len(end) || leeway < 0 {
		py.Raise("truncate(): the length must hold the ending, and the leeway must not be negative")
	}
	if r.Len(s)-length <= leeway {
		return s
	}
	s = r.Slice(s, nil, int64(length-r.Len(end)), nil)
	if !r.Truth(a.At(2)) {
		s = r.Subscript(r.method(s, "rsplit", " ", int64(1)), int64(0))
	}
	return r.Binary("+", s, end)
}

func wordCountFilter(r *renderer, a py.Args) any {
	s := r.Str(a.At(0))
	r.Step(len(s) / 8)
	var n int64
	for range strings.FieldsFuncSeq(s, func(c rune) bool { return !py.IsWord(c) }) {
		n++
	}
	return n
}

func wordWrapFilter(r *renderer, a py.Args) any {
	var newline any = r.run.tmpl.newline
	if a.At(3) != nil {
		newline = a.At(3)
	}
	if r.Truth(a.At(4)) && !is[bool](a.At(4)) { // Python would take it for true in some places only
		a.Refuse(4, "true or false")
	}
	var paragraphs py.Tuple
	for _, paragraph := range r.SplitLines(a.Str(0), false) {
		lines := r.Wrap(paragraph, a.Int(1), r.Truth(a.At(2)), r.Truth(a.At(4)))
		paragraphs = r.Append(paragraphs, r.method(newline, "join", r.FromValue(lines)))
	}
	return r.method(newline, "join", paragraphs)
}
