package outputter

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
	"strait/internal/yaml"
)

func quiet(any, Options) (string, bool) { return "", true }

func raw(data any, _ Options) (string, bool) { return Safe(value.Str(data)), true }

// pprint indents each line by the length of the keys above it, so it gets a budget, and beyond that writes one line.
func pprint(data any, _ Options) (string, bool) {
	text := value.Repr(data)
	t := prettyThread(text)
	_ = py.Try(func() { text = t.Pretty(t.FromValue(data)) })
	return Safe(text), true
}

func prettyThread(repr string) *py.Thread { return newThread(1<<20 + maxPrettyGrowth*len(repr)) }

var byteLine = regexp.MustCompile(`([^\r\n]*)(?:\r\n?|\n)|([^\r\n]+)`)

// txt starts each line of each minion's answer with its id.
func txt(data any, o Options) (string, bool) {
	if text, ok := data.(string); ok {
		return Safe(text), true
	}
	answers, ok := data.(*value.Map)
	if !ok {
		return pprint(data, o)
	}
	var out strings.Builder
	for id, answer := range answers.All() {
		var lines []string
		switch answer := answer.(type) {
		case string:
			lines = splitLines(answer)
		case []byte:
			for _, m := range byteLine.FindAllStringSubmatch(string(answer), -1) {
				lines = append(lines, value.Repr([]byte(m[1]+m[2])))
			}
		default:
			lines = []string{value.Repr(answer)}
		}
		for _, line := range lines {
			out.WriteString(Safe(value.Str(id)+": "+line) + "\n")
		}
	}
	return out.String(), true
}

// unescaped matches the control characters that JSON allows in a string.
var unescaped = regexp.MustCompile(`[\x7f-\x{9f}]`)

func asJSON(data any, o Options) (string, bool) {
	options := py.JSONOptions{Unicode: true, Indent: int64(4)}
	if o.Indent != nil {
		options.Indent = int64(*o.Indent)
		if *o.Indent < 0 {
			options.Indent = nil
		}
	}
	text, t := "", newThread(unlimited)
	err := py.Try(func() { text = t.JSON(t.FromValue(bytesAsRepr(data)), options) })
	return unescaped.ReplaceAllStringFunc(strings.ToValidUTF8(text, "\ufffd"), func(c string) string {
		return fmt.Sprintf(`\u%04x`, []rune(c)[0])
	}), err == nil
}

func bytesAsRepr(v any) any {
	switch v := v.(type) {
	case []byte:
		return value.Repr(v)
	case []any:
		list := make([]any, len(v))
		for i, item := range v {
			list[i] = bytesAsRepr(item)
		}
		return list
	case *value.Map:
		m := v.Copy()
		for key, item := range v.All() {
			m.Set(key, bytesAsRepr(item))
		}
		return m
	}
	return v
}

func yamlOptions(o Options) yaml.DumpOptions {
	options := yaml.DumpOptions{SortKeys: true}
	if o.Indent != nil {
		options.Indent = *o.Indent
		if *o.Indent < 0 {
			options.Style = yaml.Flow
		}
	}
	return options
}

func asYAML(data any, o Options) (string, bool) {
	options := yamlOptions(o)
	text := yaml.Dump(data, options)
	if strings.ContainsFunc(text, isControl) { // YAML takes U+0085 for a line break, and leaves it bare
		options.ASCII = true
		text = yaml.Dump(data, options)
	}
	return Safe(text), true
}

const unlimited = math.MaxInt / 2

// newThread returns a thread for Python's own routines, which may allocate so many bytes.
func newThread(bytes int) *py.Thread {
	return py.NewThread(context.Background(), py.Limits{Steps: unlimited, Bytes: bytes})
}

func splitLines(text string) []string { return newThread(unlimited).SplitLines(text, false) }
