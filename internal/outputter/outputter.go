// Package outputter prints data as the outputters of Salt 3008 do, byte for byte.
//
//	outputter.Write(os.Stdout, "nested", value.MapOf("web01", true), outputter.Options{})
//
// It departs from Salt on purpose in three ways. No control character in the data reaches the output, but for newline
// and tab: JSON, YAML and Python's repr escape them, and elsewhere each becomes "?". Data that does not fit an outputter
// is always shown nested, where Salt sometimes crashes. And data whose indentation would dwarf it is one line of JSON.
//
// Salt 3007 judges newline_values_only and profile, which 3008 lacks. Left out are the progress outputter, colour themes,
// and the settings of highstate and table that have no flag.
package outputter

import (
	"io"
	"maps"
	"slices"
	"strings"

	"strait/internal/jinja/py"
	"strait/internal/value"
)

// Indentation lets a minion turn each byte that it sends into hundreds. Beyond a free allowance, counted in levels over
// all lines, the lines must not be too deep on average.
const (
	freeLevels        = 1 << 22
	maxMeanDepth      = 16
	maxPrettyGrowth   = 128 // the memory that pprint may use, for each byte of its data
	maxOrchestrations = 4   // within one another; each indents more than the last
)

// Options are the choices of Salt's output flags. The zero value is Salt's default, without colour.
type Options struct {
	Color  bool
	Indent *int // --out-indent, for json and yaml; a negative one asks for the flow style
	Failed bool // the job's exit code was not 0, which turns nested's keys red

	StateOutput string   // one of [StateOutputs]; "" is "full"
	HideClean   bool     // --state-verbose=False: leave out states that succeeded and changed nothing
	Terse       []string // under "filter", the results ("True", "False", "None") that get one line
	Exclude     []string // and those that get none
}

// An outputter returns its text, or false if the data does not have the shape that it needs.
type outputter func(data any, o Options) (string, bool)

var outputters = map[string]outputter{
	"highstate": highstate,
	"json":      asJSON,
	"key":       keyList,
	"nested":    nested,
	"no_return": noReturn,
	"pprint":    pprint,
	"quiet":     quiet,
	"raw":       raw,
	"text":      txt,
	"txt":       txt,
	"yaml":      asYAML,

	"newline_values_only": ofMap((*stream).valuesOnly),
	"profile":             ofMap((*stream).profile),
	"table":               inMemory(func(s *stream, data any) bool { return s.table(data, 0) }),
}

// Names lists the outputters.
func Names() []string { return slices.Sorted(maps.Keys(outputters)) }

// Format returns data as the named outputter shows it, without a final newline. A name that is not among [Names] means
// nested, as in Salt, since minions suggest names of their own.
func Format(name string, data any, o Options) string {
	if name != "quiet" && tooDeep(data, nil) {
		name, o.Indent = "json", new(-1)
	}
	text, ok := "", false
	if format := outputters[name]; format != nil {
		text, ok = format(data, o)
	}
	if !ok {
		text, _ = nested(data, o)
	}
	return strings.TrimRightFunc(text, py.IsSpace)
}

// Write writes what [Format] returns and a newline, in one call to w, or nothing if there is no text. Maps within
// maps may hold a [value.Deferred]; the same text is then written a part at a time.
func Write(w io.Writer, name string, data any, o Options) error {
	if m := outer(data); m != nil {
		return writeDeferred(w, name, m, o)
	}
	text := Format(name, data, o)
	if text == "" {
		return nil
	}
	_, err := io.WriteString(w, text+"\n")
	return err
}

// tooDeep needs load only for data that holds a Deferred.
func tooDeep(data any, load func(any) any) bool {
	var lines, levels int
	var count func(v any, depth int)
	count = func(v any, depth int) {
		own := 1
		switch v := v.(type) {
		case value.Deferred:
			count(load(v), depth)
			return
		case string:
			own += countBreaks(v)
		case []byte:
			own += countBreaks(string(v))
		case []any:
			for _, item := range v {
				count(item, depth+1)
			}
		case *value.Map:
			for key, item := range v.All() {
				count(key, depth+1)
				count(item, depth+1)
			}
		}
		lines, levels = lines+own, levels+own*depth
	}
	count(data, 0)
	return levels > freeLevels+maxMeanDepth*lines
}

// countBreaks counts the places where an outputter may start a new line.
func countBreaks(text string) (n int) {
	for _, r := range text {
		if py.IsSpace(r) {
			n++
		}
	}
	return n
}
