package wire

import (
	"io"

	"github.com/tinylib/msgp/msgp"

	"strait/internal/value"
)

// maxHeldWeight is how much of one document a Holder keeps in memory.
const maxHeldWeight = 16 << 20

// A Holder decides which parts of a document stay in memory, and which must be a [value.Deferred]. The zero Holder has
// kept nothing.
type Holder struct{ weight int64 }

// Fits counts a part, and reports whether it may stay. Once one may not, no other may.
func (h *Holder) Fits(part any) bool {
	if h.weight <= maxHeldWeight {
		h.weight += Weigh(Marshal(part))
	}
	return h.weight <= maxHeldWeight
}

// Write writes what [Marshal] gives for v, loading one [value.Deferred] at a time.
func Write(w io.Writer, v any) (err error) {
	var items []any
	m, isMap := v.(*value.Map)
	list, isList := v.([]any)
	switch {
	case isMap && value.HoldsDeferred(m):
		_, err = w.Write(msgp.AppendMapHeader(nil, uint32(m.Len())))
		for key, item := range m.All() {
			items = append(items, key, item)
		}
	case isList && value.HoldsDeferred(list):
		_, err = w.Write(msgp.AppendArrayHeader(nil, uint32(len(list))))
		items = list
	default:
		if v, err = value.Load(v); err == nil {
			_, err = w.Write(Marshal(v))
		}
	}
	for i := 0; i < len(items) && err == nil; i++ {
		err = Write(w, items[i])
	}
	return err
}
