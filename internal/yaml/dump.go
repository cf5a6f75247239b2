package yaml

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/value"
)

// A Style says how lists and maps are written. It is PyYAML's default_flow_style.
type Style int

// The styles.
const (
	Block      Style = iota // one item a line: False
	Flow                    // in brackets: True
	FlowLeaves              // in brackets where they hold only scalars: None
)

// DumpOptions are the choices of [Dump]. The zero value writes blocks, in the keys' own order, folded at 80 columns.
type DumpOptions struct {
	Style    Style
	SortKeys bool // a map whose keys cannot be compared keeps its order
	Indent   int  // 2 to 9; anything else means 2
	Width    int  // where to fold; 0 means 80, and a negative one never folds
	ASCII    bool // escape everything else: allow_unicode=False
	Quote    byte // ' or " to quote every scalar: default_style
	// StopAfter, unless 0, ends the text anywhere beyond so many bytes. Indentation can make it a hundred times the data.
	StopAfter int
}

// A key longer than this is written after a "?".
const maxSimpleKey = 128

// Dump writes v as PyYAML's safe dumper does on libyaml, with a final line break. It writes no anchors: a value that
// occurs twice is written twice.
func Dump(v any, o DumpOptions) string {
	var whole string
	_ = DumpInParts(v, o, func(text string) error { // only a Deferred can fail
		whole += text
		return nil
	})
	return whole
}

// DumpInParts is [Dump] for maps that may hold a [value.Deferred]. It calls emit after each of those, and at the end.
func DumpInParts(v any, o DumpOptions, emit func(text string) error) error {
	if o.Indent < 2 || o.Indent > 9 {
		o.Indent = 2
	}
	if o.Width < 0 {
		o.Width = math.MaxInt
	} else if o.Width <= 2*o.Indent {
		o.Width = 80
	}
	d := dumper{DumpOptions: o, emit: emit, spaced: true, leading: true}
	d.node(v, place{indent: -1})
	d.newLine(0)
	d.flush()
	return d.err
}

type dumper struct {
	DumpOptions
	out     bytes.Buffer
	emit    func(string) error
	err     error // the first, of emit or a Deferred
	column  int
	spaced  bool // what comes next needs no space before it
	leading bool // the line holds only indentation and "-", "?" or ":"
}

// A place is the context of a node.
type place struct {
	indent    int // of the collection around it, or -1
	flow      bool
	inMap     bool
	simpleKey bool
}

func (d *dumper) node(v any, at place) {
	inner := place{indent: max(at.indent, 0) + d.Indent, flow: true}
	block := place{indent: at.indent + d.Indent}
	if at.indent < 0 {
		block.indent = 0
	}
	switch v := v.(type) {
	case value.Deferred:
		d.deferred(v, at)
	case []string:
		d.node(value.List(v), at)
	case []any:
		if at.flow || d.inBrackets(v) {
			d.flowList(v, inner)
			return
		}
		if at.inMap && !d.leading {
			block.indent = at.indent
		}
		for _, item := range v {
			d.newLine(block.indent)
			d.blockMark("-")
			d.node(item, block)
		}
	case *value.Map:
		keys := d.keys(v)
		items := make([]any, len(keys))
		for i, key := range keys {
			items[i] = v.Get(key)
		}
		if at.flow || d.inBrackets(items) {
			d.flowMap(keys, items, inner)
		} else {
			d.blockMap(keys, items, block)
		}
	case []byte:
		d.binary(v, at, inner.indent)
	default:
		d.scalar(v, at, inner.indent)
	}
}

func (d *dumper) deferred(load value.Deferred, at place) {
	if d.err != nil {
		return
	}
	var v any
	v, d.err = load()
	d.node(v, at)
	d.flush()
}

func (d *dumper) flush() {
	if d.err == nil {
		d.err = d.emit(d.out.String())
	}
	d.out.Reset()
}

func (d *dumper) inBrackets(items []any) bool {
	return len(items) == 0 || d.Style == Flow || d.Style == FlowLeaves && d.Quote == 0 && !slices.ContainsFunc(items, func(v any) bool {
		switch v.(type) {
		case []any, *value.Map, []byte:
			return true
		}
		return false
	})
}

func (d *dumper) keys(m *value.Map) []any {
	keys := m.Keys()
	if !d.SortKeys {
		return keys
	}
	ordered := true
	slices.SortStableFunc(keys, func(a, b any) int {
		if a, ok := a.(string); ok {
			if b, ok := b.(string); ok {
				return strings.Compare(a, b)
			}
		}
		x, aIsNumber := number(a)
		y, bIsNumber := number(b)
		ordered = ordered && aIsNumber && bIsNumber
		return cmp.Compare(x, y)
	})
	if !ordered {
		return m.Keys()
	}
	return keys
}

func (d *dumper) flowList(items []any, at place) {
	d.open("[")
	for i, item := range items {
		d.nextInFlow(i, at.indent)
		d.node(item, at)
	}
	d.write("]")
}

func (d *dumper) flowMap(keys, items []any, at place) {
	d.open("{")
	for i, key := range keys {
		d.nextInFlow(i, at.indent)
		if !d.simpleKey(key, at) {
			d.word("?")
			d.node(key, at)
			d.nextInFlow(0, at.indent)
			d.word(":")
		}
		d.node(items[i], at)
	}
	d.write("}")
}

func (d *dumper) blockMap(keys, items []any, at place) {
	at.inMap = true
	for i, key := range keys {
		d.newLine(at.indent)
		if !d.simpleKey(key, at) {
			d.blockMark("?")
			d.node(key, at)
			d.newLine(at.indent)
			d.blockMark(":")
		}
		d.node(items[i], at)
	}
}

// simpleKey writes key and its colon, if the key fits on one line.
func (d *dumper) simpleKey(key any, at place) bool {
	if s, ok := key.(string); ok && (len(s) > maxSimpleKey || strings.ContainsFunc(s, isBreak)) {
		return false
	}
	at.simpleKey = true
	d.node(key, at)
	d.write(":")
	return true
}

func (d *dumper) binary(data []byte, at place, indent int) {
	var lines []string
	for chunk := range slices.Chunk(data, 57) {
		lines = append(lines, base64.StdEncoding.EncodeToString(chunk)+"\n")
	}
	d.word("!!binary")
	if at.flow || len(data) == 0 {
		d.doubleQuoted(strings.Join(lines, ""), indent, true)
		return
	}
	d.word("|")
	for _, line := range lines {
		d.newLine(indent)
		d.write(strings.TrimSuffix(line, "\n"))
	}
}

func (d *dumper) nextInFlow(i, indent int) {
	if i > 0 {
		d.write(",")
	}
	if d.column > d.Width {
		d.newLine(indent)
	}
}

// newLine moves to the given column, on a new line unless this one is still empty up to there.
func (d *dumper) newLine(indent int) {
	if d.stopped() {
		return
	}
	if !d.leading || d.column > indent || d.column == indent && !d.spaced {
		d.lineBreak('\n')
	}
	d.write(strings.Repeat(" ", indent-d.column))
	d.spaced, d.leading = true, true
}

func (d *dumper) stopped() bool { return 0 < d.StopAfter && d.StopAfter < d.out.Len() }

func (d *dumper) lineBreak(r rune) {
	if d.stopped() {
		return
	}
	d.out.WriteRune(r)
	d.column, d.spaced, d.leading = 0, true, true
}

func (d *dumper) blockMark(mark string) {
	d.word(mark)
	d.leading = true
}

func (d *dumper) open(bracket string) {
	d.word(bracket)
	d.spaced = true
}

func (d *dumper) word(s string) {
	if !d.spaced {
		d.write(" ")
	}
	d.write(s)
}

func (d *dumper) write(s string) {
	if d.stopped() {
		return
	}
	d.out.WriteString(s)
	d.column += utf8.RuneCountInString(s)
	d.spaced, d.leading = false, false
}
