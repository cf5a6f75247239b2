package outputter

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/value"
)

// mapRule opens a map that is inside another value.
const mapRule = "----------"

func nested(data any, o Options) (string, bool) { return nestedAt(0, data, o), true }

func nestedAt(indent int, data any, o Options) string {
	t := newTree(o)
	t.add(indent, "", data)
	return t.text.String()
}

// A tree is nested output being written.
type tree struct {
	Options
	keyColor, listColor color
	text                strings.Builder
}

func newTree(o Options) *tree {
	if o.Failed {
		return &tree{Options: o, keyColor: red, listColor: red}
	}
	return &tree{Options: o, keyColor: cyan, listColor: green}
}

// add writes v. bullet goes before a scalar.
func (t *tree) add(indent int, bullet string, v any) {
	switch v := v.(type) {
	case []byte:
		if utf8.Valid(v) {
			t.add(indent, bullet, string(v))
		}
	case string:
		for _, line := range splitLines(v) {
			t.line(indent, green, bullet+line, "")
			bullet = spaces(len(bullet))
		}
	case []any:
		for _, item := range v {
			switch item.(type) {
			case []any, *value.Map:
				t.line(indent, t.listColor, "|_", "")
				t.add(indent+2, "", item)
			default:
				t.add(indent, "- ", item)
			}
		}
	case *value.Map:
		if indent > 0 {
			t.line(indent, t.keyColor, mapRule, "")
		}
		for _, key := range sortedKeys(v) {
			t.line(indent, t.keyColor, value.Str(key), ":")
			t.add(indent+4, "", v.Get(key))
		}
	default:
		t.line(indent, lightYellow, bullet+value.Repr(v), "")
	}
}

func (t *tree) line(indent int, c color, text, suffix string) {
	t.text.WriteString(spaces(indent) + t.paint(c, text) + suffix + "\n")
}

func spaces(n int) string { return strings.Repeat(" ", n) }

// sortedKeys orders keys as numbers if all are numbers, and otherwise as text.
func sortedKeys(m *value.Map) []any {
	keys := m.Keys()
	numeric := !slices.ContainsFunc(keys, func(key any) bool { _, ok := number(key); return !ok })
	slices.SortStableFunc(keys, func(a, b any) int {
		if !numeric {
			return cmp.Compare(value.Str(a), value.Str(b))
		}
		x, _ := number(a)
		y, _ := number(b)
		i, _ := a.(int64) // for neighbours that a float cannot tell apart
		j, _ := b.(int64)
		return cmp.Or(cmp.Compare(x, y), cmp.Compare(i, j))
	})
	return keys
}

// number returns v as a float, if Python takes it for a number.
func number(v any) (float64, bool) {
	switch v := v.(type) {
	case float64:
		return v, true
	case int64:
		return float64(v), true
	case bool:
		if v {
			return 1, true
		}
		return 0, true
	}
	return 0, false
}

// noReturn is for minions that did not answer: like nested, but in red, and only for text.
func noReturn(data any, o Options) (string, bool) { return noReturnAt("", data, o), true }

func noReturnAt(indent string, data any, o Options) string {
	var out strings.Builder
	var add func(indent string, v any)
	add = func(indent string, v any) {
		switch v := v.(type) {
		case string:
			for line := range strings.SplitSeq(Safe(v), "\n") {
				out.WriteString(o.paint(red, indent+line) + "\n")
			}
		case *value.Map:
			for _, key := range sortedKeys(v) {
				out.WriteString(o.paint(cyan, indent+value.Str(key)) + ":\n")
				add(indent+"    ", v.Get(key))
			}
		}
	}
	add(indent, data)
	return out.String()
}
