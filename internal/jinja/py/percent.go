package py

import (
	"math"
	"strings"
)

// percent returns format % args, where format is a string or Markup.
func (t *Thread) percent(format, args any) any {
	f := percentFormatter{t: t, escape: IsMarkup(format)}
	f.rest, _ = AsString(format)
	t.Scan(len(f.rest))
	var isTuple bool
	if f.args, isTuple = AsTuple(args); !isTuple {
		f.args = Tuple{args}
		switch args.(type) { // Python takes all that can be indexed for a mapping, which need not be used
		case *Dict, *List, Range, Bytes, *Undefined, Indexer:
			f.mapping = args
		}
	}
	b := t.NewBuilder()
	for {
		plain, rest, found := strings.Cut(f.rest, "%")
		if b.Add(plain); !found {
			break
		}
		f.rest = rest
		t.Step(4)
		b.Add(f.conversion())
	}
	if len(f.args) > 0 && f.mapping == nil {
		Raise("not all arguments converted during string formatting")
	}
	return retext(format, b.String())
}

type percentFormatter struct {
	t       *Thread
	rest    string
	args    Tuple // those not yet used
	mapping any
	escape  bool
}

func (f *percentFormatter) accept(c string) (ok bool) {
	f.rest, ok = strings.CutPrefix(f.rest, c)
	return ok
}

func (f *percentFormatter) nextArg() any {
	if len(f.args) == 0 {
		Raise("not enough arguments for format string")
	}
	arg := f.args[0]
	f.args = f.args[1:]
	return arg
}

// conversion reads and applies [(key)][flags][width][.precision][length]verb.
func (f *percentFormatter) conversion() string {
	if f.accept("%") {
		return "%"
	}
	if f.accept("(") {
		f.key()
	}
	flags := f.rest[:len(f.rest)-len(strings.TrimLeft(f.rest, "-+ #0"))]
	f.rest = f.rest[len(flags):]
	s := spec{fill: " ", align: '>', width: f.number(), precision: -1, alternate: strings.Contains(flags, "#")}
	if f.accept(".") {
		s.precision = max(f.number(), 0)
	}
	_ = f.accept("h") || f.accept("l") || f.accept("L")
	if f.rest == "" {
		Raise("incomplete format")
	}
	s.verb, f.rest = f.rest[0], f.rest[1:]
	switch {
	case strings.Contains(flags, "-") || s.width < 0:
		s.align, s.width = '<', max(s.width, -s.width)
	case strings.Contains(flags, "0") && !oneOf(s.verb, "srac"):
		s.align, s.fill = '=', "0"
	}
	if strings.Contains(flags, "+") {
		s.sign = "+"
	} else if strings.Contains(flags, " ") {
		s.sign = " "
	}
	return f.apply(s, f.nextArg())
}

func (f *percentFormatter) key() {
	if f.mapping == nil {
		Raise("format requires a mapping")
	}
	end := closingIndex(f.rest, '(', ')')
	if end < 0 {
		Raise("incomplete format key")
	}
	v, ok := f.t.Item(f.mapping, f.rest[:end])
	if !ok {
		Raise("the format's key %.200q is not in the mapping", f.rest[:end])
	}
	f.args, f.rest = Tuple{v}, f.rest[end+1:]
}

func (f *percentFormatter) number() (n int) {
	if !f.accept("*") {
		n, f.rest = cutNumber(f.rest)
		return n
	}
	given, ok := AsInt(f.nextArg())
	if !ok || f.escape || given > math.MaxInt32 || given < -math.MaxInt32 {
		Raise("* wants a small integer")
	}
	return int(given)
}

func (f *percentFormatter) apply(s spec, v any) string {
	t := f.t
	if f.escape && oneOf(s.verb, "cxXo") {
		Raise("%%%c cannot be used in Markup", s.verb)
	}
	switch s.verb {
	case 's', 'r', 'a':
		if s.verb != 's' || !f.escape {
			v = t.convert(s.verb, v)
		}
		if f.escape {
			v = t.Escape(v)
		}
		return t.layoutText(t.Str(v), s)
	case 'c':
		c, ok := AsString(v)
		if !ok || t.Len(c) != 1 {
			c = character(v)
		}
		return t.pad(c, s.width, s.fill, s.align)
	case 'd', 'i', 'u':
		if IsNumber(v) {
			v, _ = t.ToInt(v, 10)
		}
		s.verb = 'd'
		fallthrough
	case 'x', 'X', 'o':
		if _, ok := asBig(Defined(v)); !ok {
			Raise("%%%c format: an integer is required, not %s", s.verb, TypeName(v))
		}
		return t.formatInt(v, s)
	case 'e', 'E', 'f', 'F', 'g', 'G':
		if !IsNumber(Defined(v)) {
			Raise("%%%c format: a number is required, not %s", s.verb, TypeName(v))
		}
		return t.formatFloat(asFloat(v), s)
	}
	panic(errorf("unsupported format character %q", s.verb))
}

// convert applies str, repr or ascii, by its first letter.
func (t *Thread) convert(letter byte, v any) string {
	switch letter {
	case 's':
		return t.Str(v)
	case 'r':
		return t.Repr(v)
	case 'a':
		return t.ascii(v)
	}
	panic(errorf("unknown conversion %q", letter))
}
