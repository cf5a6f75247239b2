package py

import "strings"

// format returns what str.format does in Jinja's sandbox, which looks up "{0.a[b]}" as a template would.
func (t *Thread) format(pattern string, args Tuple, named any, escape bool) string {
	f := formatter{t: t, args: args, named: named, escape: escape}
	return f.expand(pattern, 2)
}

type formatter struct {
	t      *Thread
	args   Tuple
	named  any
	escape bool
	next   int  // the argument that "{}" takes
	manual bool // a field has given its number
}

// expand fills the fields of pattern. Levels says how deep fields may nest in the specifications of others.
func (f *formatter) expand(pattern string, levels int) string {
	if levels < 0 {
		Raise("format fields are nested too deep")
	}
	f.t.Step(len(pattern) / 16)
	b := f.t.NewBuilder()
	for {
		i := strings.IndexAny(pattern, "{}")
		if i < 0 {
			b.Add(pattern)
			return b.String()
		}
		b.Add(pattern[:i])
		brace, rest := pattern[i:i+1], pattern[i+1:]
		switch {
		case strings.HasPrefix(rest, brace):
			b.Add(brace)
			pattern = rest[1:]
		case brace == "}":
			Raise("single '}' encountered in format string")
		default:
			var field string
			field, pattern = f.field(rest, levels)
			b.Add(field)
		}
	}
}

// field reads and applies name[!conversion][:specification]}.
func (f *formatter) field(pattern string, levels int) (field, rest string) {
	t := f.t
	t.Step(4)
	inKey := false
	end := strings.IndexFunc(pattern, func(r rune) bool {
		inKey = r == '[' || inKey && r != ']'
		return !inKey && strings.ContainsRune("!:{}", r)
	})
	if end < 0 {
		Raise("expected '}' before end of string")
	}
	v, rest := f.lookup(pattern[:end]), pattern[end:]
	if len(rest) > 2 && rest[0] == '!' {
		v, rest = t.convert(rest[1], v), rest[2:]
	}
	end = closingIndex(rest, '{', '}')
	if end < 0 || end > 0 && rest[0] != ':' {
		Raise("a format field must end with '}', or go on with ':'")
	}
	specification := f.expand(strings.TrimPrefix(rest[:end], ":"), levels-1)
	if safe, ok := AsMarkup(v); ok && f.escape {
		if specification != "" {
			Raise("Markup takes no format specification")
		}
		return string(safe), rest[end+1:]
	}
	if field = t.Format(v, specification); f.escape {
		field = string(t.Escape(field))
	}
	return field, rest[end+1:]
}

func (f *formatter) lookup(name string) any {
	cut := func(s string) (word, rest string) {
		if i := strings.IndexAny(s, ".["); i >= 0 {
			return s[:i], s[i:]
		}
		return s, ""
	}
	first, path := cut(name)
	key := fieldKey(first)
	if name == "" {
		key = int64(f.next)
		f.next++
	} else if _, numbered := key.(int64); numbered && path == "" {
		f.manual = true
	}
	if f.manual && f.next > 0 {
		Raise("cannot mix automatic and manual field numbering")
	}
	from := f.named
	if _, numbered := key.(int64); numbered {
		from = f.args
	}
	v, ok := f.t.Item(from, key)
	if !ok {
		Raise("format(): there is no argument %.200s", f.t.Repr(key))
	}
	for path != "" {
		var word string
		if path[0] == '.' {
			word, path = cut(path[1:])
			v = f.t.Dot(v, word)
		} else if inside, rest, closed := strings.Cut(path[1:], "]"); closed && path[0] == '[' {
			word, path = inside, rest
			v = f.t.Subscript(v, fieldKey(word))
		}
		if word == "" {
			Raise("malformed field name %.200q in format string", name)
		}
	}
	return v
}

func fieldKey(word string) any {
	if n, rest := cutNumber(word); word != "" && rest == "" {
		return int64(n)
	}
	return word
}

// closingIndex finds the end of a bracket that was opened before s, or returns -1.
func closingIndex(s string, opening, closing rune) int {
	depth := 1
	return strings.IndexFunc(s, func(r rune) bool {
		switch r {
		case opening:
			depth++
		case closing:
			depth--
		}
		return depth == 0
	})
}
