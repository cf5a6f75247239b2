package yaml

import (
	"fmt"
	"math"
	"slices"
	"strings"

	goyaml "go.yaml.in/yaml/v4"

	"strait/internal/notimplemented"
	"strait/internal/value"
)

// Aliases cost nothing to load, but whoever prints or sends the result pays for each use. These bound what all the
// aliases of a document may add to it.
const (
	maxAliasBytes = 64 << 20
	bytesPerValue = 16
)

// A builder turns nodes into values.
type builder struct {
	wantLines  bool
	anchors    map[string]*built // nil for one that is still being built
	aliased    int               // bytes that aliases have added
	maxAliased int
}

// built is a value, and what its aliases and merges need to know about it.
type built struct {
	value  any
	lines  *Lines
	size   int // in bytes, with aliases written out
	height int // of nesting
	pairs  []pair
	items  []built // of a list that may be merged
}

// A pair is one entry of a mapping. Salt compares merged keys by how they are written, so that is kept too.
type pair struct {
	key     any
	written string
	line    int
	value   any
	lines   *Lines
}

func errorAt(n *goyaml.Node, format string, a ...any) error {
	err := fmt.Errorf(format, a...)
	return &Error{Line: n.Line, Message: err.Error(), cause: err}
}

func limitAt(n *goyaml.Node, format string, a ...any) error {
	return &Error{Line: n.Line, Message: fmt.Sprintf(format, a...), Limit: true}
}

func (b *builder) build(n *goyaml.Node, depth int) (built, error) {
	if n.Kind == goyaml.AliasNode {
		return b.alias(n, depth)
	}
	if n.Anchor == "" {
		return b.content(n, depth)
	}
	if _, ok := b.anchors[n.Anchor]; ok {
		return built{}, errorAt(n, "the anchor &%s is defined twice", n.Anchor)
	}
	if b.anchors == nil {
		b.anchors = map[string]*built{}
	}
	b.anchors[n.Anchor] = nil
	result, err := b.content(n, depth)
	b.anchors[n.Anchor] = &result
	return result, err
}

func (b *builder) alias(n *goyaml.Node, depth int) (built, error) {
	target := b.anchors[n.Value]
	if target == nil {
		return built{}, errorAt(n, "the alias *%s is inside its own anchor", n.Value)
	}
	if b.aliased += target.size; b.aliased > b.maxAliased {
		return built{}, limitAt(n, "aliases add more than %d KiB to the document", b.maxAliased>>10)
	}
	if depth+target.height > value.MaxDepth {
		return built{}, limitAt(n, "nested more than %d deep", value.MaxDepth)
	}
	result := *target
	result.lines = result.lines.movedTo(n.Line)
	return result, nil
}

func (b *builder) content(n *goyaml.Node, depth int) (result built, err error) {
	tag := ""
	if n.Style&goyaml.TaggedStyle != 0 {
		tag = n.Tag
	}
	if err := checkBrackets(n); err != nil {
		return built{}, err
	}
	switch {
	case n.Kind == goyaml.ScalarNode:
		result.size = len(n.Value)
		if result.value, err = scalar(n.Value, tag, n.Style == 0 || n.Tag == "!"); err != nil {
			err = errorAt(n, "%w", err)
		}
		result.lines = b.linesAt(n)
	case depth >= value.MaxDepth:
		err = limitAt(n, "nested more than %d deep", value.MaxDepth)
	case n.Kind == goyaml.SequenceNode && (tag == "" || tag == "!!seq"):
		result, err = b.sequence(n, depth)
	case n.Kind == goyaml.MappingNode && (tag == "" || tag == "!!map" || tag == "!!omap"):
		result, err = b.mapping(n, depth)
	default:
		err = errorAt(n, "%w", notimplemented.Errorf("the tag %s is not supported here", tag))
	}
	result.size += bytesPerValue
	return result, err
}

// checkBrackets refuses the bare words within brackets that Salt would not read as the library does.
func checkBrackets(n *goyaml.Node) error {
	if n.Style&goyaml.FlowStyle == 0 {
		return nil
	}
	for _, child := range n.Content {
		if child.Kind == goyaml.ScalarNode && child.Style == 0 && (strings.HasPrefix(child.Value, "?") || strings.HasSuffix(child.Value, ":")) {
			return errorAt(child, "within brackets, text that begins with ? or ends in : needs quotes")
		}
	}
	return nil
}

func (b *builder) sequence(n *goyaml.Node, depth int) (built, error) {
	list := make([]any, len(n.Content))
	result := built{value: list, lines: b.linesAt(n), height: 1}
	for i, child := range n.Content {
		item, err := b.build(child, depth+1)
		if err != nil {
			return built{}, err
		}
		list[i] = item.value
		result.grow(item)
		if _, ok := item.value.(*value.Map); ok {
			result.items = append(result.items, item)
		}
		if b.wantLines {
			result.lines.items = append(result.lines.items, item.lines)
		}
	}
	return result, nil
}

func (b *builder) mapping(n *goyaml.Node, depth int) (built, error) {
	result := built{lines: b.linesAt(n), height: 1, pairs: make([]pair, 0, len(n.Content)/2)}
	var merged []pair
	for nodes := range slices.Chunk(n.Content, 2) {
		key, err := b.key(nodes[0], depth+1)
		if err != nil {
			return built{}, err
		}
		item, err := b.build(nodes[1], depth+1)
		if err != nil {
			return built{}, err
		}
		result.grow(item)
		result.size += len(key.written)
		if !isMerge(nodes[0]) {
			key.value, key.lines = item.value, item.lines.movedTo(key.line)
			result.pairs = append(result.pairs, key)
			continue
		}
		if list, ok := item.value.([]any); ok && len(list) == len(item.items) {
			for _, source := range slices.Backward(item.items) {
				merged = append(merged, source.pairs...)
			}
		} else if _, ok := item.value.(*value.Map); ok {
			merged = append(merged, item.pairs...)
		} else {
			return built{}, errorAt(nodes[0], "<< takes a mapping or a list of mappings")
		}
	}
	if merged != nil {
		own := make(map[string]bool, len(result.pairs))
		for _, p := range result.pairs {
			own[p.written] = true
		}
		result.pairs = append(slices.DeleteFunc(merged, func(p pair) bool { return own[p.written] }), result.pairs...)
	}
	return result, result.fill()
}

func isMerge(n *goyaml.Node) bool {
	return n.Kind == goyaml.ScalarNode && (n.Style == 0 && n.Value == "<<" || n.Style&goyaml.TaggedStyle != 0 && n.Tag == "!!merge")
}

func (b *builder) key(n *goyaml.Node, depth int) (pair, error) {
	p := pair{key: n.Value, written: n.Value, line: n.Line}
	if isMerge(n) || n.Kind == goyaml.ScalarNode && n.Style == 0 && n.Value == "=" {
		return p, nil
	}
	key, err := b.build(n, depth)
	if err != nil {
		return p, err
	}
	if n.Alias != nil {
		p.written = n.Alias.Value
	}
	if _, ok := key.value.(*value.Map); ok {
		return p, errorAt(n, "a mapping cannot be a key; is this a {{ ... }} that was not rendered?")
	}
	if p.key = key.value; !value.IsKey(p.key) {
		return p, errorAt(n, "a key must be text, a number of at most 64 bits, a boolean or null")
	}
	return p, nil
}

// fill makes the map from the pairs.
func (r *built) fill() error {
	m := value.NewMap(len(r.pairs))
	if r.value = m; r.lines != nil {
		r.lines.keys = &value.Map{}
	}
	for _, p := range r.pairs {
		if m.Has(p.key) || hasEqualNumber(m, p.key) {
			return &Error{Line: p.line, Message: fmt.Sprintf("the key %.100q is repeated", p.written)}
		}
		m.Set(p.key, p.value)
		if r.lines != nil {
			r.lines.keys.Set(p.key, p.lines)
		}
	}
	return nil
}

// hasEqualNumber reports whether m has a key that Python takes for this one: to it, 1, 1.0 and true are the same.
func hasEqualNumber(m *value.Map, key any) bool {
	f, ok := number(key)
	if !ok || f != math.Trunc(f) || math.Abs(f) >= 1<<53 {
		return false
	}
	return m.Has(f) || m.Has(int64(f)) || (f == 0 || f == 1) && m.Has(f == 1)
}

func number(key any) (float64, bool) {
	switch key := key.(type) {
	case bool:
		if key {
			return 1, true
		}
		return 0, true
	case int64:
		return float64(key), true
	case float64:
		return key, true
	}
	return 0, false
}

func (r *built) grow(child built) {
	r.size += child.size
	r.height = max(r.height, child.height+1)
}

func (b *builder) linesAt(n *goyaml.Node) *Lines {
	if !b.wantLines {
		return nil
	}
	return &Lines{line: n.Line}
}

func (l *Lines) movedTo(line int) *Lines {
	if l == nil || l.line == line {
		return l
	}
	return &Lines{line, l.keys, l.items}
}
