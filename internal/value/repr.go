package value

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

// Str returns what Python's str gives for v.
func Str(v any) string {
	if s, ok := v.(string); ok {
		return s
	}
	return Repr(v)
}

// Repr returns what Python's repr gives for v.
func Repr(v any) string { return string(appendRepr(nil, v)) }

func appendRepr(b []byte, v any) []byte {
	switch v := plain(v).(type) {
	case nil:
		return append(b, "None"...)
	case bool:
		if v {
			return append(b, "True"...)
		}
		return append(b, "False"...)
	case int64:
		return strconv.AppendInt(b, v, 10)
	case float64:
		return appendFloat(b, v)
	case string:
		return appendQuoted(b, []rune(v), unicode.IsPrint)
	case []byte:
		runes := make([]rune, len(v))
		for i, c := range v {
			runes[i] = rune(c)
		}
		return appendQuoted(append(b, 'b'), runes, func(r rune) bool { return ' ' <= r && r <= '~' })
	case []any:
		b = append(b, '[')
		for i, item := range v {
			if i > 0 {
				b = append(b, ", "...)
			}
			b = appendRepr(b, item)
		}
		return append(b, ']')
	case *Map:
		b = append(b, '{')
		separator := ""
		for key, item := range v.All() {
			b = append(appendRepr(append(b, separator...), key), ": "...)
			b, separator = appendRepr(b, item), ", "
		}
		return append(b, '}')
	default:
		return fmt.Append(b, v)
	}
}

// appendFloat writes the shortest digits that read back as f, with an exponent outside 1e-4 to 1e16.
func appendFloat(b []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(b, "nan"...)
	case math.IsInf(f, 1):
		return append(b, "inf"...)
	case math.IsInf(f, -1):
		return append(b, "-inf"...)
	case size != 0 && (size < 1e-4 || size >= 1e16):
		return strconv.AppendFloat(b, f, 'e', -1, 64)
	case f == math.Trunc(f):
		return append(strconv.AppendFloat(b, f, 'f', -1, 64), ".0"...)
	}
	return strconv.AppendFloat(b, f, 'f', -1, 64)
}

func appendQuoted(b []byte, text []rune, printable func(rune) bool) []byte {
	quote := '\''
	if s := string(text); strings.Contains(s, `'`) && !strings.Contains(s, `"`) {
		quote = '"'
	}
	b = append(b, string(quote)...)
	for _, r := range text {
		switch {
		case r == quote || r == '\\':
			b = append(append(b, '\\'), string(r)...)
		case r == '\n':
			b = append(b, `\n`...)
		case r == '\r':
			b = append(b, `\r`...)
		case r == '\t':
			b = append(b, `\t`...)
		case printable(r):
			b = append(b, string(r)...)
		case r <= 0xff:
			b = fmt.Appendf(b, `\x%02x`, r)
		case r <= 0xffff:
			b = fmt.Appendf(b, `\u%04x`, r)
		default:
			b = fmt.Appendf(b, `\U%08x`, r)
		}
	}
	return append(b, string(quote)...)
}
