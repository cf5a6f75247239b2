// Package yaml reads and writes YAML as Salt does, which is YAML 1.1 with a few rules of its own.
//
//	v, err := yaml.Load([]byte("mode: 0644\nssh: 22:22\nactive: yes\n")) // {'mode': 644, 'ssh': 1342, 'active': True}
//	text := yaml.Dump(v, yaml.DumpOptions{})
//
// A key may have any length, a repeated key is an error, and dates stay text. Left out are streams of several
// documents, Python's own tags, and keys that a [value.Map] cannot hold.
package yaml

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	goyaml "go.yaml.in/yaml/v4"

	"strait/internal/value"
)

// An Error is a fault in a document.
type Error struct {
	Line    int // from 1
	Message string
	Limit   bool // the document is only more than we allow, and Salt may well read it

	cause error // may be nil
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }
func (e *Error) Unwrap() error { return e.cause }

// Load reads one document, and gives nil for an empty one. An alias shares the value of its anchor. Any error is an
// [*Error].
func Load(text []byte) (any, error) { return LoadWithin(text, maxAliasBytes) }

// LoadWithin is [Load] for a peer's text, to which aliases may add only so many bytes.
func LoadWithin(text []byte, aliasBytes int) (any, error) {
	v, _, err := load(text, builder{maxAliased: min(aliasBytes, maxAliasBytes)})
	return v, err
}

// LoadLines is [Load], and also tells where each key and list item stands.
func LoadLines(text []byte) (any, *Lines, error) {
	return load(text, builder{wantLines: true, maxAliased: maxAliasBytes})
}

// Lines holds the line of a value and of everything in it. A nil *Lines gives 0 for every path.
type Lines struct {
	line  int
	keys  *value.Map // of *Lines
	items []*Lines
}

// At returns the line of the key or list item at path, where an int is a list index. If only the start of the path is
// there, it returns the line of that.
func (l *Lines) At(path ...any) int {
	if l == nil {
		return 0
	}
	for _, step := range path {
		next, _ := l.keys.Get(step).(*Lines)
		if i, ok := step.(int); ok && 0 <= i && i < len(l.items) {
			next = l.items[i]
		}
		if next == nil {
			break
		}
		l = next
	}
	return l.line
}

// Nodes estimates how many values text holds, without parsing it, so that a caller can refuse what it has no memory
// for.
func Nodes(text []byte) int {
	n := 1
	for _, mark := range []string{",", ":", "- ", "-\n", "-\r", "?", "[", "{"} {
		n += bytes.Count(text, []byte(mark))
	}
	return n
}

func load(text []byte, b builder) (any, *Lines, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if err := checkCharacters(text); err != nil {
		return nil, nil, err
	}
	root, err := parse(text)
	if err != nil {
		if relaxed := relax(text); relaxed != nil {
			text = relaxed
			root, err = parse(text)
		}
	}
	if err != nil || root == nil {
		return nil, nil, err
	}
	trimUnfinishedLine(root, text)
	result, err := b.build(root, 0)
	return result.value, result.lines, err
}

// trimUnfinishedLine takes back the line break that the library, unlike libyaml, adds to a block scalar that ends in a
// line of spaces with none. Templates leave such lines.
func trimUnfinishedLine(root *goyaml.Node, text []byte) {
	finished, last := bytes.TrimRight(text, " "), lastNode(root)
	if len(finished) == len(text) || !bytes.HasSuffix(finished, []byte("\n")) || last.Style&(goyaml.LiteralStyle|goyaml.FoldedStyle) == 0 {
		return
	}
	root, err := parse(finished)
	if err == nil && strings.TrimRight(lastNode(root).Value, "\n") == strings.TrimRight(last.Value, "\n") {
		last.Value = lastNode(root).Value // the spaces were only indentation
	} else {
		last.Value = strings.TrimSuffix(last.Value, "\n")
	}
}

func lastNode(n *goyaml.Node) *goyaml.Node {
	for len(n.Content) > 0 {
		n = n.Content[len(n.Content)-1]
	}
	return n
}

// checkCharacters refuses what YAML forbids anywhere in a file. The library would too, but without a line.
func checkCharacters(text []byte) error {
	for i := 0; i < len(text); {
		if c := text[i]; ' ' <= c && c <= '~' || c == '\n' || c == '\r' || c == '\t' {
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		problem := ""
		switch {
		case r == utf8.RuneError && size == 1:
			problem = "the text is not UTF-8; save it in that encoding"
		case r < 0xA0 && r != 0x85, r == 0xFFFE, r == 0xFFFF:
			problem = fmt.Sprintf("the control character %U is not allowed", r)
		}
		if problem != "" {
			return &Error{Line: 1 + bytes.Count(text[:i], []byte("\n")), Message: problem}
		}
		i += size
	}
	return nil
}

// parse returns the root of the only document, or nil if there is none.
func parse(text []byte) (*goyaml.Node, error) {
	loader, err := goyaml.NewLoader(bytes.NewReader(text))
	if err != nil {
		return nil, syntaxError(err, text)
	}
	var first, second goyaml.Node
	if err := loader.Load(&first); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, syntaxError(err, text)
	}
	if err := loader.Load(&second); err == nil {
		return nil, &Error{Line: second.Line, Message: "a second document starts here, and only one is allowed"}
	} else if !errors.Is(err, io.EOF) {
		return nil, syntaxError(err, text)
	}
	if first.Kind == goyaml.DocumentNode {
		return first.Content[0], nil
	}
	return &first, nil
}

func syntaxError(err error, text []byte) *Error {
	cause, ok := errors.AsType[*goyaml.LoadError](err)
	if !ok {
		return &Error{Line: 1, Message: err.Error()}
	}
	e := &Error{Line: max(cause.Mark.Line, 1), Message: cause.Message}
	if start := cause.ContextMark.Line; start > 0 && start != e.Line {
		e.Message += fmt.Sprintf(" (%s that starts on line %d)", cause.ContextMsg, start)
	}
	n := 0
	for line := range bytes.Lines(text) {
		if n++; n == e.Line && bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) {
			e.Message += "; indent with spaces, not tabs"
		}
		if (n == e.Line || n == e.Line-1) && bytes.ContainsRune(line, '\u00a0') { // after a key, the next line is blamed
			e.Message += fmt.Sprintf("; line %d has a no-break space, which is no space to YAML", n)
		}
	}
	return e
}
