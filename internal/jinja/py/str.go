package py

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

var stringMethods = methods{}

func init() {
	addCaseMethods()
	addClassMethods()
	addSearchMethods()
	addSplitMethods()
	addEditMethods()
	addLayoutMethods()
	addStringMethod("format(self, /, *args, **kwargs)", func(t *Thread, s string, a Args) any {
		return t.format(s, a.Rest(), a.At(2), false)
	})
	addStringMethod("format_map(self, mapping, /)", func(t *Thread, s string, a Args) any {
		return t.format(s, nil, a.At(1), false)
	})
	addStringMethod("encode(self, encoding='utf-8', errors='strict')", func(t *Thread, s string, a Args) any {
		return t.encode(s, a.Str(1), a.Str(2))
	})
	addMarkupMethods()
	addBytesMethods()
}

// addStringMethod adds a method that has paid for reading its string once.
func addStringMethod(signature string, run func(t *Thread, s string, a Args) any) {
	stringMethods.add(signature, func(t *Thread, a Args) any {
		s := a.Str(0)
		t.Step(len(s) / 16)
		return run(t, s, a)
	})
}

func addCaseMethods() {
	for name, change := range map[string]func(*Thread, string) string{
		"upper": (*Thread).Upper, "lower": (*Thread).Lower, "casefold": (*Thread).fold,
		"capitalize": (*Thread).capitalize, "title": (*Thread).title, "swapcase": (*Thread).swapCase,
	} {
		addStringMethod(name+"(self)", func(t *Thread, s string, _ Args) any { return change(t, s) })
	}
}

// otherDigits are the digits that are not decimal, such as superscripts and circled ones.
var otherDigits = &unicode.RangeTable{R16: []unicode.Range16{
	{0xb2, 0xb3, 1}, {0xb9, 0xb9, 1}, {0x1369, 0x1371, 1}, {0x19da, 0x19da, 1}, {0x2070, 0x2070, 1},
	{0x2074, 0x2079, 1}, {0x2080, 0x2089, 1}, {0x2460, 0x2468, 1}, {0x2474, 0x247c, 1}, {0x2488, 0x2490, 1},
	{0x24ea, 0x24ea, 1}, {0x24f5, 0x24fd, 1}, {0x24ff, 0x24ff, 1}, {0x2776, 0x277e, 1}, {0x2780, 0x2788, 1},
	{0x278a, 0x2792, 1},
}}

func addClassMethods() {
	all := func(s string, is func(rune) bool) bool { return strings.TrimLeftFunc(s, is) == "" }
	only := func(is func(rune) bool) func(string) bool {
		return func(s string) bool { return s != "" && all(s, is) }
	}
	oneCase := func(is func(rune) bool) func(string) bool {
		return func(s string) bool {
			return strings.ContainsFunc(s, is) && all(s, func(r rune) bool { return is(r) || !isCased(r) })
		}
	}
	for name, is := range map[string]func(string) bool{
		"isalpha":     only(unicode.IsLetter),
		"isalnum":     only(func(r rune) bool { return r != '_' && IsWord(r) }),
		"isdecimal":   only(unicode.IsDigit),
		"isdigit":     only(func(r rune) bool { return unicode.In(r, unicode.Nd, otherDigits) }),
		"isnumeric":   only(func(r rune) bool { return unicode.IsNumber(r) || strings.ContainsRune(hanNumerals, r) }),
		"isspace":     only(IsSpace),
		"islower":     oneCase(isLower),
		"isupper":     oneCase(isUpper),
		"istitle":     isTitle,
		"isascii":     isASCII,
		"isprintable": func(s string) bool { return all(s, unicode.IsPrint) },
		"isidentifier": func(s string) bool {
			first, _ := utf8.DecodeRuneInString(s)
			return (first == '_' || unicode.In(first, unicode.L, unicode.Nl)) && all(s, func(r rune) bool {
				return unicode.In(r, unicode.L, unicode.Nl, unicode.Nd, unicode.Mn, unicode.Mc, unicode.Pc)
			})
		},
	} {
		addStringMethod(name+"(self)", func(t *Thread, s string, _ Args) any {
			t.Step(len(s) / 2)
			return is(s)
		})
	}
}

// window returns the part of s between arguments 2 and 3, and the number of characters before it. It reports false
// if the part ends before it starts, and so holds not even the empty string.
func (t *Thread) window(s string, a Args) (part string, offset int, ok bool) {
	if a.At(2) == nil && a.At(3) == nil {
		return s, 0, true
	}
	size := utf8.RuneCountInString(s)
	span := indices(size, a.At(2), a.At(3), nil)
	if span.Start > span.Stop || sliceIndex(a.At(2), 0) > int64(size) {
		return "", 0, false
	}
	return t.substring(s, size, int(span.Start), int(span.Stop)), int(span.Start), true
}

func addSearchMethods() {
	const params = "(self, sub, start=None, end=None, /)"
	for name, search := range map[string]func(s, sub string) int{
		"find": strings.Index, "rfind": strings.LastIndex, "index": strings.Index, "rindex": strings.LastIndex,
	} {
		addStringMethod(name+params, func(t *Thread, s string, a Args) any {
			part, offset, ok := t.window(s, a)
			if i := search(part, a.Str(1)); ok && i >= 0 {
				return int64(offset + utf8.RuneCountInString(part[:i]))
			}
			if strings.HasSuffix(name, "index") {
				Raise("%s(): substring not found", name)
			}
			return int64(-1)
		})
	}
	addStringMethod("count"+params, func(t *Thread, s string, a Args) any {
		part, _, ok := t.window(s, a)
		if sub := a.Str(1); ok {
			return int64(strings.Count(part, sub))
		}
		return int64(0)
	})
	for name, has := range map[string]func(s, affix string) bool{"startswith": strings.HasPrefix, "endswith": strings.HasSuffix} {
		addStringMethod(name+params, func(t *Thread, s string, a Args) any {
			part, _, inside := t.window(s, a)
			choices, ok := AsTuple(a.At(1))
			if !ok {
				choices = Tuple{a.At(1)}
			}
			return slices.ContainsFunc(choices, func(choice any) bool {
				affix, ok := AsString(choice)
				if !ok {
					a.Refuse(1, "a string or a tuple of strings")
				}
				t.Scan(len(affix))
				return inside && has(part, affix)
			})
		})
	}
}

// A cutter takes a string apart at its first separator, or its last. Piece is the side that it started from.
type cutter func(s string) (piece, rest string, found bool)

func cutLast(s, separator string) (after, before string, found bool) {
	if i := strings.LastIndex(s, separator); i >= 0 {
		return s[i+len(separator):], s[:i], true
	}
	return s, "", false
}

func separator(a Args) string {
	s := a.Str(1)
	if s == "" {
		Raise("empty separator")
	}
	return s
}

func (t *Thread) split(s string, limit int, cut cutter) (pieces []any) {
	for ; limit != 0; limit-- {
		piece, rest, found := cut(s)
		if !found {
			break
		}
		pieces, s = t.Append(pieces, piece), rest
	}
	return t.Append(pieces, s)
}

// splitBlanks splits at runs of white space, from whichever end trim works on.
func (t *Thread) splitBlanks(s string, limit int, trim func(string, func(rune) bool) string, backward bool) []any {
	pieces := t.split(trim(s, IsSpace), limit, func(s string) (string, string, bool) {
		rest := trim(s, isNotSpace)
		piece := s[:len(s)-len(rest)]
		if backward {
			piece = s[len(rest):]
		}
		return piece, trim(rest, IsSpace), rest != ""
	})
	return slices.DeleteFunc(pieces, func(piece any) bool { return piece == "" })
}

func addSplitMethods() {
	addStringMethod("split(self, /, sep=None, maxsplit=-1)", func(t *Thread, s string, a Args) any {
		if a.At(1) == nil {
			return &List{Items: t.splitBlanks(s, a.Int(2), strings.TrimLeftFunc, false)}
		}
		sep := separator(a)
		return &List{Items: t.split(s, a.Int(2), func(s string) (string, string, bool) { return strings.Cut(s, sep) })}
	})
	addStringMethod("rsplit(self, /, sep=None, maxsplit=-1)", func(t *Thread, s string, a Args) any {
		var pieces []any
		if a.At(1) == nil {
			pieces = t.splitBlanks(s, a.Int(2), strings.TrimRightFunc, true)
		} else {
			sep := separator(a)
			pieces = t.split(s, a.Int(2), func(s string) (string, string, bool) { return cutLast(s, sep) })
		}
		slices.Reverse(pieces)
		return &List{Items: pieces}
	})
	addStringMethod("splitlines(self, /, keepends=False)", func(t *Thread, s string, a Args) any {
		lines := &List{}
		for _, line := range t.SplitLines(s, a.Int(1) != 0) {
			lines.Items = t.Append(lines.Items, line)
		}
		return lines
	})
	addStringMethod("partition(self, sep, /)", func(t *Thread, s string, a Args) any {
		t.AllocItems(3)
		before, after, _ := strings.Cut(s, separator(a))
		return Tuple{before, s[len(before) : len(s)-len(after)], after}
	})
	addStringMethod("rpartition(self, sep, /)", func(t *Thread, s string, a Args) any {
		t.AllocItems(3)
		after, before, _ := cutLast(s, separator(a))
		return Tuple{before, s[len(before) : len(s)-len(after)], after}
	})
	addStringMethod("join(self, items, /)", func(t *Thread, s string, a Args) any {
		return t.Join(s, a.At(1), func(item any) string {
			part, ok := AsString(item)
			if !ok {
				Raise("join(): expected strings, found %s", TypeName(Defined(item)))
			}
			return part
		})
	})
}

// Join returns what str makes of each of the items, with the separator between them.
func (t *Thread) Join(separator string, items any, str func(any) string) string {
	b, between := t.NewBuilder(), ""
	for item := range t.Each(items) {
		b.Add(between)
		b.Add(str(item))
		between = separator
	}
	return b.String()
}

func addEditMethods() {
	for name, trim := range map[string]func(string, func(rune) bool) string{
		"strip": strings.TrimFunc, "lstrip": strings.TrimLeftFunc, "rstrip": strings.TrimRightFunc,
	} {
		addStringMethod(name+"(self, chars=None, /)", func(t *Thread, s string, a Args) any {
			if a.At(1) == nil {
				return trim(s, IsSpace)
			}
			chars := a.Str(1)
			return trim(s, func(r rune) bool {
				t.Scan(len(chars))
				return strings.ContainsRune(chars, r)
			})
		})
	}
	addStringMethod("removeprefix(self, prefix, /)", func(_ *Thread, s string, a Args) any {
		return strings.TrimPrefix(s, a.Str(1))
	})
	addStringMethod("removesuffix(self, suffix, /)", func(_ *Thread, s string, a Args) any {
		return strings.TrimSuffix(s, a.Str(1))
	})
	addStringMethod("replace(self, old, new, count=-1, /)", func(t *Thread, s string, a Args) any {
		return t.Replace(s, a.Str(1), a.Str(2), a.Int(3))
	})
	addStringMethod("maketrans(self, from, to?, remove='', /)", makeTranslation)
	addStringMethod("translate(self, table, /)", translate)
}

func makeTranslation(t *Thread, _ string, a Args) any {
	table := t.NewDict()
	if !a.Has(2) {
		for key, v := range a.Dict(1).All(t) {
			if s, ok := AsString(key); ok && utf8.RuneCountInString(s) == 1 {
				key = int64([]rune(s)[0])
			} else if _, ok := AsInt(key); !ok {
				Raise("maketrans(): keys must be single characters or integers")
			}
			table.Set(t, key, v)
		}
		return table
	}
	t.Step(len(a.Str(1)) + len(a.Str(2)) + len(a.Str(3)))
	from, to := []rune(a.Str(1)), []rune(a.Str(2))
	if len(from) != len(to) {
		Raise("maketrans(): the first two arguments must have the same length")
	}
	for i, r := range from {
		table.Set(t, int64(r), int64(to[i]))
	}
	for _, r := range a.Str(3) {
		table.Set(t, int64(r), nil)
	}
	return table
}

func translate(t *Thread, s string, a Args) any {
	b, table := t.NewBuilder(), a.Dict(1)
	for _, r := range s {
		t.Step(1)
		v, ok := table.Get(t, int64(r))
		if replacement, isText := AsString(v); isText {
			b.Add(replacement)
		} else if !ok {
			b.AddRune(r)
		} else if v != nil {
			b.Add(character(v))
		}
	}
	return b.String()
}

// character returns Python's chr(v).
func character(v any) string {
	n, ok := AsInt(v)
	if !ok || n != int64(rune(n)) || !utf8.ValidRune(rune(n)) {
		Raise("a character's number must be an integer from 0 to 0x10ffff, and no surrogate")
	}
	return string(rune(n))
}

func addLayoutMethods() {
	for name, align := range map[string]byte{"ljust": '<', "rjust": '>', "center": '^'} {
		addStringMethod(name+"(self, width, fillchar=' ', /)", func(t *Thread, s string, a Args) any {
			width, fill := a.Int(1), a.Str(2)
			if fill == "" || runeWidth(fill) != len(fill) {
				a.Refuse(2, "one character")
			}
			if size := utf8.RuneCountInString(s); align == '^' && width > size && width%2 == 1 && size%2 == 0 {
				s = fill + s // unlike format, center puts the odd one on the left of an odd width
			}
			return t.pad(s, width, fill, align)
		})
	}
	addStringMethod("zfill(self, width, /)", func(t *Thread, s string, a Args) any {
		sign := ""
		if strings.HasPrefix(s, "-") || strings.HasPrefix(s, "+") {
			sign, s = s[:1], s[1:]
		}
		return t.Concat(sign, t.pad(s, max(a.Int(1), 0)-len(sign), "0", '>'))
	})
	addStringMethod("expandtabs(self, /, tabsize=8)", func(t *Thread, s string, a Args) any {
		b, size, column := t.NewBuilder(), a.Int(1), 0
		for _, r := range s {
			switch {
			case r == '\n' || r == '\r':
				b.AddRune(r)
				column = 0
			case r != '\t':
				b.AddRune(r)
				column++
			case size > 0:
				b.Add(t.Repeat(" ", size-column%size))
				column = 0
			}
		}
		return b.String()
	})
}

// hanNumerals are the letters that have a numeric value in Unicode 14.
const hanNumerals = "㐅㒃㠪㭍一七万三九二五亖亿什仟仨伍佰億兆兩八六十千卄卅卌叁参參叄四壱壹幺廾廿弌弍弎弐拾捌柒漆玖百肆萬貮貳贰阡陆陌陸零" +
	"\uf96b\uf973\uf978\uf9b2\uf9d1\uf9d3\uf9fd\U00020001\U00020064\U000200e2\U00020121\U0002092a\U00020983\U0002098c\U0002099c" +
	"\U00020aea\U00020afd\U00020b19\U00022390\U00022998\U00023b1b\U0002626d\U0002f890"
