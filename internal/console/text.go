package console

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"strait/internal/field"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A browser is asked to lay out only so many bytes of one value, and of one page.
const (
	maxText       = 500_000
	fullPage page = 16 << 20
)

// maxIndent keeps deep data from multiplying the size of its text.
const maxIndent = 40

// A page is the bytes that a reply has left for values. Those that come after are cut to a few lines each.
type page int

// An excerpt is a value as text: all of it, or its start and its end.
type excerpt struct {
	Text    string `json:"text,omitempty"`
	Omitted int    `json:"omitted,omitempty"` // bytes between Text and End
	End     string `json:"end,omitempty"`
}

// excerpt writes a value as text for a screen.
func (p *page) excerpt(v any) excerpt {
	kept := &ends{size: min(max(int(*p), 2*maxSummary), maxText) / 2}
	(&textWriter{out: kept, clean: forScreen}).document(v)
	e := kept.excerpt()
	*p -= page(len(e.Text) + len(e.End))
	return e
}

// asText is excerpt as one text.
func (p *page) asText(v any) string {
	e := p.excerpt(v)
	if e.Omitted == 0 {
		return e.Text
	}
	return fmt.Sprintf("%s\n[%d bytes are left out here]\n%s", e.Text, e.Omitted, e.End)
}

// forScreen drops what a program wrote for a terminal, and makes the rest safe to show.
func forScreen(text string) string { return field.Shorten(field.PlainText(text), len(text)) }

// ends is a writer that keeps the first and the last size bytes.
type ends struct {
	size, total int
	start, end  []byte
}

func (e *ends) WriteString(text string) (int, error) {
	n := min(len(text), e.size-len(e.start))
	e.start = append(e.start, text[:n]...)
	e.end = append(e.end, text[max(n, len(text)-e.size):]...)
	if len(e.end) > 2*e.size {
		e.end = append(e.end[:0], e.end[len(e.end)-e.size:]...)
	}
	e.total += len(text)
	return len(text), nil
}

func (e *ends) excerpt() excerpt {
	if e.total <= 2*e.size {
		return excerpt{Text: strings.TrimRight(string(e.start)+string(e.end), "\n")}
	}
	start := strings.ToValidUTF8(string(e.start), "") // the cut may fall within a character
	end := strings.ToValidUTF8(string(e.end[len(e.end)-e.size:]), "")
	return excerpt{Text: start, Omitted: e.total - len(start) - len(end), End: strings.TrimRight(end, "\n")}
}

// A textWriter writes text as it is, and anything else in the shape of YAML, which keeps the numbers that JSON in a browser
// would not. Unlike a YAML dumper, it writes every text of several lines as those lines.
type textWriter struct {
	out   io.StringWriter     // which never fails, or keeps its error for later
	clean func(string) string // is applied to each text
}

func (w *textWriter) write(parts ...string) {
	for _, part := range parts {
		_, _ = w.out.WriteString(part)
	}
}

func (w *textWriter) document(v any) {
	if isCollection(v) {
		w.collection(v, "", "")
	} else {
		w.write(w.clean(value.Str(v)))
	}
}

// isCollection reports whether v is a map or a list with something in it.
func isCollection(v any) bool {
	switch v.(type) {
	case *value.Map, []any:
		return value.Truth(v)
	}
	return false
}

// collection starts its first line with lead, and the others with indent.
func (w *textWriter) collection(v any, lead, indent string) {
	inner := indent
	if len(inner) < maxIndent {
		inner += "  "
	}
	list, _ := v.([]any)
	for _, item := range list {
		w.write(lead, "- ")
		if isCollection(item) {
			w.collection(item, "", inner)
		} else {
			w.scalar(item, inner)
		}
		lead = indent
	}
	m, _ := v.(*value.Map)
	for key, item := range m.All() {
		w.write(lead, w.oneLine(key), ":")
		if isCollection(item) {
			w.write("\n")
			w.collection(item, inner, inner)
		} else {
			w.write(" ")
			w.scalar(item, inner)
		}
		lead = indent
	}
}

func (w *textWriter) scalar(v any, indent string) {
	text, _ := v.(string)
	if !strings.ContainsAny(text, "\r\n") {
		w.write(w.oneLine(v), "\n")
		return
	}
	w.write("|\n")
	for line := range strings.SplitSeq(strings.TrimSuffix(w.clean(text), "\n"), "\n") {
		w.write(indent, line, "\n")
	}
}

func (w *textWriter) oneLine(v any) string {
	switch typed := v.(type) {
	case []byte:
		return value.Repr(v)
	case string:
		v = w.clean(typed)
	}
	dumped := yaml.Dump(v, yaml.DumpOptions{Width: -1})
	return strings.TrimSuffix(strings.TrimSuffix(dumped, "\n"), "\n...")
}

type textEntry struct {
	Key    string `json:"key"`
	Text   string `json:"text"`
	Source string `json:"source,omitempty"`
}

// textEntries sorts by key, and never returns nil.
func textEntries(m *value.Map) []textEntry {
	entries, p := []textEntry{}, fullPage
	for key, v := range m.All() {
		entries = append(entries, textEntry{Key: p.asText(key), Text: p.asText(v)})
	}
	slices.SortFunc(entries, func(a, b textEntry) int { return cmp.Compare(a.Key, b.Key) })
	return entries
}
