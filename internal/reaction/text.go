package reaction

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"strait/internal/jinja"
	"strait/internal/jobarg"
	"strait/internal/value"
	"strait/internal/yaml"
)

// A TextError refuses a file in which printed text has not stayed inside one value.
type TextError struct{ near, advice string }

func (e *TextError) Error() string {
	return fmt.Sprintf("text that {{ }} printed near %.100q would not stay one value; %s", e.near, e.advice)
}

// The advice of a [TextError].
const (
	useJSON = "print it with | json, outside any quotes"
	useArgs = "a minion reads NAME=VALUE under arg as a keyword, so give the text by name under args, with | json"
)

// marker starts and ends each placeholder. Nobody outside this process knows it.
var marker = sync.OnceValue(func() string { return "x" + rand.Text()[:16] })

// checkText refuses data, which load has parsed from text, if a print has done more than fill in one value.
//
// It parses the text again with a plain word in place of each print. That outline is what the author wrote. The data must
// have the outline's shape, and each of its values must be the outline's with the prints put back.
func checkText(text string, prints []jinja.Print, data any, load func(string) (any, error)) error {
	if len(prints) == 0 {
		return nil
	}
	c := &comparison{load: load, advice: useJSON}
	outline, err := yaml.Load([]byte(c.outline(text, prints))) // JSON is YAML too, and has no plain words itself
	if err != nil {
		start := strings.LastIndexByte(text[:prints[0].Start], '\n') + 1
		return &TextError{strings.TrimSpace(text[start:prints[0].Start]) + " …", useJSON}
	}
	if empty := outline == nil && !value.Truth(data); !empty && !c.same(outline, data, "") {
		return &TextError{c.near, c.advice}
	}
	return nil
}

// A comparison compares data with its outline.
type comparison struct {
	load   func(string) (any, error)
	prints []printed // by the number in their placeholder
	near   string    // the key of the innermost value that differs
	advice string
}

type printed struct {
	text    string
	encoded string
	data    any
}

// outline returns the text with a placeholder for each print. Equal prints share one, since they may name one anchor.
func (c *comparison) outline(text string, prints []jinja.Print) string {
	var b strings.Builder
	numbers, end := map[[2]string]int{}, 0
	for _, p := range prints {
		key := [2]string{text[p.Start:p.End], p.Encoded}
		number, seen := numbers[key]
		if !seen || p.Data != nil {
			number = len(c.prints)
			numbers[key] = number
			c.prints = append(c.prints, printed{key[0], p.Encoded, p.Data})
		}
		b.WriteString(text[end:p.Start] + marker() + strconv.Itoa(number) + marker())
		end = p.End
	}
	return b.String() + text[end:]
}

func (c *comparison) same(outline, data any, key string) bool {
	var same bool
	switch outline := outline.(type) {
	case *value.Map:
		same = c.sameMap(outline, data)
	case []any:
		list, _ := data.([]any)
		same = list != nil && slices.EqualFunc(outline, list, func(a, b any) bool {
			return c.sameItem(a, b, key)
		}) || len(outline) == 0 && value.Equal(outline, data)
	case string:
		same = c.sameScalar(outline, data)
	default:
		same = value.Repr(outline) == value.Repr(data)
	}
	if !same && c.near == "" {
		c.near = c.fill(key, func(string) string { return "…" })
	}
	return same
}

func (c *comparison) sameItem(outline, data any, key string) bool {
	if !c.same(outline, data, key) {
		return false
	}
	if key == "arg" && !c.sameArgument(outline, data) {
		c.advice = useArgs
		return false
	}
	return true
}

func (c *comparison) sameMap(outline *value.Map, data any) bool {
	m, isMap := data.(*value.Map)
	if !isMap {
		return false
	}
	keys := m.Keys()
	for i, key := range outline.Keys() {
		name := value.Str(key)
		if i >= len(keys) || !c.same(key, keys[i], name) || !c.same(outline.Get(key), m.Get(keys[i]), name) {
			return false
		}
	}
	return len(keys) == outline.Len()
}

func (c *comparison) sameScalar(outline string, data any) bool {
	if !strings.Contains(outline, marker()) {
		return data == outline
	}
	if p, whole := c.wholePrint(outline); whole && p.encoded != "" {
		decoded, err := c.load(p.encoded)
		if err == nil && value.Repr(decoded) == value.Repr(data) && (p.data == nil || sameShape(p.data, data)) {
			return true
		}
	}
	switch data := data.(type) {
	case *value.Map, []any:
		return false
	case string:
		// YAML folds the white space in a scalar, and undoes the escapes in a quoted one.
		for _, unescape := range []func(string) string{asPrinted, inSingleQuotes, inDoubleQuotes} {
			if slices.Equal(strings.Fields(c.fill(outline, unescape)), strings.Fields(data)) {
				return true
			}
		}
	}
	return c.isLiteral(strings.TrimSpace(c.fill(outline, asPrinted)), data)
}

// isLiteral reports whether text is nothing but a number, a truth value, a null or a quoted string, and data is that.
func (c *comparison) isLiteral(text string, data any) bool {
	_, isText := data.(string)
	quoted := len(text) > 1 && (text[0] == '\'' || text[0] == '"') && text[0] == text[len(text)-1]
	if isText != quoted || !isText && strings.ContainsAny(text, " \t\r\n#") {
		return false
	}
	literal, err := c.load(text)
	return err == nil && value.Repr(literal) == value.Repr(data)
}

// sameArgument looks into a positional argument, which a minion takes for a keyword if it has the form NAME=YAML, or is a
// map with the key __kwarg__.
func (c *comparison) sameArgument(outline, data any) bool {
	written, isText := outline.(string)
	if !isText || !strings.Contains(written, marker()) {
		return true
	}
	if m, isMap := data.(*value.Map); isMap {
		return !m.Has("__kwarg__")
	}
	given, _ := data.(string)
	name, text, isKeyword := jobarg.Keyword(given)
	writtenName, writtenText, _ := jobarg.Keyword(written)
	if !isKeyword {
		return writtenName == "" || strings.Contains(writtenName, marker())
	}
	inner := &comparison{load: func(text string) (any, error) { return jobarg.Type(text), nil }, prints: c.prints}
	return name == writtenName && inner.same(jobarg.Type(writtenText), jobarg.Type(text), "")
}

// wholePrint returns the print that a scalar of the outline stands for, if it has nothing else.
func (c *comparison) wholePrint(outline string) (printed, bool) {
	parts := strings.Split(outline, marker())
	if len(parts) != 3 || parts[0] != "" || parts[2] != "" {
		return printed{}, false
	}
	return c.numbered(parts[1]), true
}

func (c *comparison) numbered(number string) printed {
	if i, err := strconv.Atoi(number); err == nil && 0 <= i && i < len(c.prints) {
		return c.prints[i]
	}
	return printed{}
}

// fill puts the prints back into a scalar of the outline.
func (c *comparison) fill(outline string, convert func(string) string) string {
	parts := strings.Split(outline, marker())
	for i := 1; i < len(parts); i += 2 {
		parts[i] = convert(c.numbered(parts[i]).text)
	}
	return strings.Join(parts, "")
}

func asPrinted(text string) string { return text }

func inSingleQuotes(text string) string { return strings.ReplaceAll(text, "''", "'") }

func inDoubleQuotes(text string) string {
	list, _ := yaml.Load([]byte(`["` + text + `"]`))
	if items, _ := list.([]any); len(items) == 1 {
		return value.Str(items[0])
	}
	return text
}

// sameShape reports whether a list or a dict was read back with the same keys and lengths. Python prints a string with
// escapes that YAML lacks, so one with both kinds of quote could end early.
func sameShape(printed, data any) bool {
	switch printed := printed.(type) {
	case *value.Map:
		m, isMap := data.(*value.Map)
		return isMap && slices.EqualFunc(printed.Keys(), m.Keys(), func(a, b any) bool {
			return value.Str(a) == value.Str(b) && sameShape(printed.Get(a), m.Get(b))
		})
	case []any:
		list, isList := data.([]any)
		return isList && slices.EqualFunc(printed, list, sameShape)
	}
	switch data.(type) {
	case *value.Map, []any:
		return false
	}
	return true
}
