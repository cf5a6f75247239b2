package value

import (
	"bufio"
	"io"
	"slices"
)

// A Deferred stands in a map for a value that is loaded only while it is being written out, so that a document can be
// larger than memory. It may be loaded more than once. Only the writers that say so take one.
type Deferred func() (any, error)

// Load returns what v stands for if it is a Deferred, and otherwise v.
func Load(v any) (any, error) {
	if load, ok := v.(Deferred); ok {
		return load()
	}
	return v, nil
}

// HoldsDeferred reports whether v is a Deferred, or has one at any depth.
func HoldsDeferred(v any) bool {
	switch v := v.(type) {
	case Deferred:
		return true
	case []any:
		return slices.ContainsFunc(v, HoldsDeferred)
	case *Map:
		for _, item := range v.All() {
			if HoldsDeferred(item) {
				return true
			}
		}
	}
	return false
}

// WriteJSON writes what [JSON] gives for v, loading one Deferred at a time.
func WriteJSON(w io.Writer, v any) error {
	out := bufio.NewWriter(w)
	if err := writeJSON(out, v); err != nil {
		return err
	}
	return out.Flush()
}

// writeJSON leaves the errors of single bytes to the next Write, since a bufio.Writer repeats them.
func writeJSON(out *bufio.Writer, v any) error {
	m, isMap := v.(*Map)
	list, isList := v.([]any)
	switch {
	case isMap && HoldsDeferred(m):
		separator := byte('{')
		for key, item := range m.All() {
			_, _ = out.Write(appendJSONKey([]byte{separator}, key))
			if err := writeJSON(out, item); err != nil {
				return err
			}
			separator = ','
		}
		return out.WriteByte('}')
	case isList && HoldsDeferred(list):
		separator := byte('[')
		for _, item := range list {
			_ = out.WriteByte(separator)
			if err := writeJSON(out, item); err != nil {
				return err
			}
			separator = ','
		}
		return out.WriteByte(']')
	}
	v, err := Load(v)
	if err == nil {
		_, err = out.Write(JSON(v))
	}
	return err
}
