package outputter

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"strait/internal/jinja/py"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A stream writes a map that holds a [value.Deferred], with only one of those in memory at a time. It writes the outer
// maps itself, which are those that hold one, and leaves each other value to the outputter's usual code.
type stream struct {
	Options
	out     io.Writer
	pending string // white space, which is written only if text follows
	started bool
	err     error // the first, of a load or a write; nothing is loaded or written after it
}

func writeDeferred(w io.Writer, name string, data *value.Map, o Options) error {
	out := bufio.NewWriter(w)
	s := &stream{Options: o, out: out}
	if name != "quiet" && tooDeep(data, s.load) {
		name, s.Indent = "json", new(-1)
	}
	switch name {
	case "quiet":
	case "json":
		s.json(data, "")
	case "yaml":
		s.yaml(data)
	case "raw":
		s.repr(data)
	case "txt", "text":
		s.txt(data)
	case "no_return":
		s.noReturn(data, "")
	case "pprint":
		if !s.ifItFits(func(s *stream) bool { return s.pprint(data, 0, 0) }) {
			s.repr(data)
		}
	case "newline_values_only":
		s.valuesOnly(data)
	case "table":
		if !s.ifItFits(func(s *stream) bool { return s.table(data, 0) }) {
			s.nested(data, 0)
		}
	case "highstate", "key", "profile":
		write := map[string]func(*stream, *value.Map) bool{
			"highstate": (*stream).highstate, "key": (*stream).keyList, "profile": (*stream).profile,
		}[name]
		if !s.ifItFits(func(s *stream) bool { return write(s, data) }) {
			s.nested(data, 0)
		}
	default:
		s.nested(data, 0)
	}
	if s.started && s.err == nil {
		s.err = out.WriteByte('\n')
	}
	return cmp.Or(s.err, out.Flush())
}

// inMemory makes an outputter of one that is written only for a stream.
func inMemory(write func(*stream, any) bool) outputter {
	return func(data any, o Options) (string, bool) {
		var out strings.Builder
		fits := write(&stream{Options: o, out: &out}, data)
		return out.String(), fits
	}
}

// ofMap is inMemory for an outputter that needs a map.
func ofMap(write func(*stream, *value.Map) bool) outputter {
	return inMemory(func(s *stream, data any) bool {
		m, isMap := data.(*value.Map)
		return isMap && write(s, m)
	})
}

// ifItFits is for an outputter that may find, at any point, that the data does not fit it. It has a trial run first.
func (s *stream) ifItFits(write func(*stream) bool) bool {
	trial := &stream{Options: s.Options, out: io.Discard, err: s.err}
	fits := write(trial)
	s.err = trial.err
	return fits && write(s)
}

func (s *stream) write(text string) {
	visible := strings.TrimRightFunc(text, py.IsSpace)
	if visible != "" && s.err == nil {
		_, s.err = io.WriteString(s.out, s.pending+visible)
		s.pending, s.started = "", true
	}
	s.pending += text[len(visible):]
}

// load returns v with all that it holds in memory.
func (s *stream) load(v any) any {
	if m := outer(v); m != nil {
		m = m.Copy()
		for key, item := range m.All() {
			m.Set(key, s.load(item))
		}
		return m
	}
	if s.err != nil {
		return nil
	}
	v, s.err = value.Load(v)
	return v
}

// outer returns v if it is a map that holds a Deferred, and otherwise nil. The keys of such a map are strings.
func outer(v any) *value.Map {
	if m, ok := v.(*value.Map); ok && value.HoldsDeferred(m) {
		return m
	}
	return nil
}

func (s *stream) nested(m *value.Map, indent int) {
	heading := func(text, suffix string) {
		t := newTree(s.Options)
		t.line(indent, t.keyColor, text, suffix)
		s.write(t.text.String())
	}
	if indent > 0 {
		heading(mapRule, "")
	}
	for _, key := range sortedKeys(m) {
		heading(value.Str(key), ":")
		if inner := outer(m.Get(key)); inner != nil {
			s.nested(inner, indent+4)
		} else {
			s.write(nestedAt(indent+4, s.load(m.Get(key)), s.Options))
		}
	}
}

func (s *stream) noReturn(m *value.Map, indent string) {
	for _, key := range sortedKeys(m) {
		if inner := outer(m.Get(key)); inner != nil {
			s.write(noReturnAt(indent, value.MapOf(key, nil), s.Options))
			s.noReturn(inner, indent+"    ")
		} else {
			s.write(noReturnAt(indent, value.MapOf(key, s.load(m.Get(key))), s.Options))
		}
	}
}

func (s *stream) json(v any, indent string) {
	m := outer(v)
	if m == nil {
		text, _ := asJSON(s.load(v), s.Options) // any value fits
		s.write(strings.ReplaceAll(text, "\n", "\n"+indent))
		return
	}
	inner, opening, comma, closing := "", "{", ", ", "}"
	if width := *cmp.Or(s.Indent, new(4)); width >= 0 {
		inner = indent + spaces(width)
		opening, comma, closing = "{\n"+inner, ",\n"+inner, "\n"+indent+"}"
	}
	for key, item := range m.All() {
		s.write(opening)
		s.json(key, inner)
		s.write(": ")
		s.json(item, inner)
		opening = comma
	}
	s.write(closing)
}

func (s *stream) yaml(m *value.Map) {
	options := yamlOptions(s.Options)
	dump := func(to func(string)) {
		if s.err == nil {
			s.err = cmp.Or(yaml.DumpInParts(m, options, func(text string) error {
				to(text)
				return s.err
			}), s.err)
		}
	}
	bare := false
	dump(func(text string) { bare = bare || strings.ContainsFunc(text, isControl) })
	options.ASCII = bare
	dump(func(text string) { s.write(Safe(text)) })
}

func (s *stream) repr(v any) {
	m := outer(v)
	if m == nil {
		s.write(Safe(value.Repr(s.load(v))))
		return
	}
	separator := "{"
	for key, item := range m.All() {
		s.write(separator + Safe(value.Repr(key)) + ": ")
		s.repr(item)
		separator = ", "
	}
	s.write("}")
}

func (s *stream) txt(m *value.Map) {
	for id, answer := range m.All() {
		if outer(answer) != nil {
			s.write(Safe(value.Str(id) + ": "))
			s.repr(answer)
			s.write("\n")
		} else {
			text, _ := txt(value.MapOf(id, s.load(answer)), s.Options)
			s.write(text)
		}
	}
}

// pprint takes it that an outer map is too long for one line. reserve is the room for the brackets that close after v.
func (s *stream) pprint(v any, indent, reserve int) bool {
	m := outer(v)
	if m == nil {
		v = s.load(v)
		t := prettyThread(value.Repr(v))
		return py.Try(func() { s.write(Safe(t.PrettyAt(t.FromValue(v), indent, reserve))) }) == nil
	}
	separator := "{"
	for i, key := range sortedKeys(m) {
		label, after := value.Repr(key)+": ", 1
		if i == m.Len()-1 {
			after += reserve
		}
		s.write(separator + Safe(label))
		if !s.pprint(m.Get(key), indent+1+utf8.RuneCountInString(label), after) {
			return false
		}
		separator = ",\n" + spaces(indent+1)
	}
	s.write("}")
	return true
}

func (s *stream) highstate(m *value.Map) bool {
	m = m.Copy()
	for key, item := range m.All() {
		if m.Len() == 1 || slices.Contains(envelopes, value.Str(key)) { // unwrap looks inside these
			m.Set(key, s.load(item))
		}
	}
	if outer(unwrap(m)) == nil {
		text, fits := highstate(m, s.Options)
		s.write(text)
		return fits
	}
	r, separator := newReport(s.Options), ""
	for _, id := range hostsIn(m) {
		text, _ := r.host(value.Str(id), s.load(m.Get(id)), 1)
		if r.malformed {
			return false
		}
		s.write(separator + text)
		separator = "\n"
	}
	return true
}

func (s *stream) keyList(m *value.Map) bool {
	if m.Len() > len(keyStates) {
		return false
	}
	text, fits := keyList(s.load(m), s.Options)
	s.write(text)
	return fits
}
