package py

import (
	"cmp"
	"math"
	"strconv"
	"strings"
)

// A spec is a format specification: [[fill]align][sign][z][#][0][width][grouping][.precision][verb].
type spec struct {
	fill      string
	align     byte   // one of < > ^ =
	sign      string // "+", " " or "-": what a number that is not negative starts with, though "-" is nothing
	noMinus0  bool
	alternate bool
	width     int
	grouping  string
	precision int // -1 if there is none
	verb      byte
}

func oneOf(c byte, choices string) bool { return strings.IndexByte(choices, c) >= 0 }

// cutNumber reads the digits that s starts with, if any.
func cutNumber(s string) (int, string) {
	rest := strings.TrimLeft(s, "0123456789")
	n, err := strconv.ParseInt("0"+s[:len(s)-len(rest)], 10, 32)
	if err != nil {
		Raise("too many digits in format string")
	}
	return int(n), rest
}

func parseSpec(text string, number bool) spec {
	s, rest := spec{precision: -1}, text
	take := func(choices string) (taken string) {
		if rest != "" && oneOf(rest[0], choices) {
			taken, rest = rest[:1], rest[1:]
		}
		return taken
	}
	if n := runeWidth(rest); n < len(rest) && oneOf(rest[n], "<>^=") {
		s.fill, rest = rest[:n], rest[n:]
	}
	align := take("<>^=")
	s.sign, s.noMinus0, s.alternate = take("+- "), take("z") != "", take("#") != ""
	if s.fill == "" && take("0") != "" {
		if s.fill = "0"; number {
			align = cmp.Or(align, "=")
		}
	}
	if number {
		align = cmp.Or(align, ">")
	}
	s.fill, s.align = cmp.Or(s.fill, " "), cmp.Or(align, "<")[0]
	s.width, rest = cutNumber(rest)
	s.grouping = take(",_")
	if len(rest) > 1 && '0' <= rest[1] && rest[1] <= '9' && take(".") != "" {
		s.precision, rest = cutNumber(rest)
	}
	if len(rest) > 1 {
		Raise("invalid format specification %.40q", text)
	}
	if rest != "" {
		s.verb = rest[0]
	}
	return s
}

// Format returns Python's format(v, specification).
func (t *Thread) Format(v any, specification string) string {
	if specification == "" {
		return t.Str(v)
	}
	s := parseSpec(specification, IsNumber(Defined(v)))
	verb := func(choices string) bool { return oneOf(s.verb, choices) }
	text, isText := AsString(v)
	_, isInt := asBig(v)
	unsigned := s.sign == "" && !s.alternate && s.grouping == ""
	switch {
	case isText && verb("\x00s") && unsigned && !s.noMinus0 && s.align != '=':
		return t.layoutText(text, s)
	case verb("n") && s.grouping != "", verb("boxX") && s.grouping == ",":
	case isInt && verb("\x00dnboxXc"):
		if s.precision >= 0 || s.noMinus0 || verb("c") && !unsigned {
			break
		}
		if verb("c") {
			return t.layoutNumber(false, "", "", character(v), s)
		}
		return t.formatInt(v, s)
	case IsNumber(v) && verb("\x00eEfFgGn%"):
		return t.formatFloat(asFloat(v), s)
	}
	panic(errorf("the format specification %.40q does not suit the type '%s'", specification, TypeName(v)))
}

func (t *Thread) layoutText(text string, s spec) string {
	if s.precision >= 0 {
		size := t.Len(text)
		text = t.substring(text, size, 0, min(size, s.precision))
	}
	return t.pad(text, s.width, s.fill, s.align)
}

func (t *Thread) formatInt(v any, s spec) string {
	base, prefix := 10, ""
	if i := strings.IndexByte("boxX", s.verb); i >= 0 {
		if base = [...]int{2, 8, 16, 16}[i]; s.alternate {
			prefix = "0" + string(s.verb)
		}
	}
	digits := t.pad(t.digits(v, base), s.precision, "0", '>')
	if s.verb == 'X' {
		digits = strings.ToUpper(digits)
	}
	return t.layoutNumber(t.Compare("<", v, int64(0)), prefix, digits, "", s)
}

func (t *Thread) formatFloat(f float64, s spec) string {
	t.Alloc(s.precision)
	t.Step(10 + min(s.precision, 1000))
	suffix := ""
	if s.verb == '%' {
		f, s.verb, suffix = f*100, 'f', "%"
	}
	text := t.Repr(math.Abs(f))
	if isFinite(f) {
		text = floatDigits(math.Abs(f), text, s)
	}
	if 'A' <= s.verb && s.verb <= 'Z' {
		text = strings.ToUpper(text)
	}
	rest := strings.TrimLeft(text, "0123456789")
	isZero := isFinite(f) && !strings.ContainsAny(text, "123456789")
	negative := math.Signbit(f) && !math.IsNaN(f) && (!s.noMinus0 || !isZero)
	return t.layoutNumber(negative, "", text[:len(text)-len(rest)], rest+suffix, s)
}

// floatDigits writes a finite float that is not negative, and whose shortest form is repr.
func floatDigits(f float64, repr string, s spec) string {
	precision := s.precision
	if precision < 0 {
		precision = 6
	}
	verb, text := s.verb|0x20, repr
	general := verb != 'e' && verb != 'f' && (s.verb != 0 || s.precision >= 0)
	switch {
	case general:
		precision = max(precision, 1)
		text = strconv.FormatFloat(f, 'e', precision-1, 64)
		exponent, _ := strconv.Atoi(text[strings.IndexByte(text, 'e')+1:])
		limit := precision
		if s.verb == 0 {
			limit-- // to leave room for the digit after the point
		}
		if -4 <= exponent && exponent < limit {
			text = strconv.FormatFloat(f, 'f', precision-1-exponent, 64)
		}
	case s.verb != 0:
		text = strconv.FormatFloat(f, verb, precision, 64)
	}
	mantissa, exponent, scientific := strings.Cut(text, "e")
	if !strings.Contains(mantissa, ".") {
		mantissa += "."
	}
	if !s.alternate {
		if general {
			mantissa = strings.TrimRight(mantissa, "0")
		}
		mantissa = strings.TrimSuffix(mantissa, ".")
	}
	switch {
	case scientific:
		return mantissa + "e" + exponent
	case s.verb == 0 && !strings.Contains(mantissa, "."):
		return mantissa + ".0"
	}
	return mantissa
}

// layoutNumber puts together a sign, a prefix such as "0x", the digits before the point, and the rest.
func (t *Thread) layoutNumber(negative bool, prefix, whole, rest string, s spec) string {
	if negative {
		prefix = "-" + prefix
	} else if s.sign != "-" {
		prefix = s.sign + prefix
	}
	if s.grouping != "" && whole != "" {
		size := 3
		if oneOf(s.verb, "boxX") {
			size = 4
		}
		if room := s.width - len(prefix) - len(rest); s.fill == "0" && s.align == '=' && room > 0 {
			whole = t.pad(whole, room-(room-1)/(size+1), "0", '>') // the zeros are grouped too
		}
		b := t.NewBuilder()
		for n := (len(whole)-1)%size + 1; whole != ""; n = size {
			if b.Len() > 0 {
				b.Add(s.grouping)
			}
			b.Add(whole[:n])
			whole = whole[n:]
		}
		whole = b.String()
	}
	if s.align == '=' {
		return prefix + t.pad(whole+rest, s.width-len(prefix), s.fill, '>')
	}
	return t.pad(prefix+whole+rest, s.width, s.fill, s.align)
}
