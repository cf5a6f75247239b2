package value

import (
	"encoding/binary"
	"math"
	"math/big"
)

// AppendCacheKey appends an encoding of v that no other value has or begins with. Types and the order of keys count.
func AppendCacheKey(b []byte, v any) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, 'n')
	case bool:
		if v {
			return append(b, 't')
		}
		return append(b, 'f')
	case int64:
		return binary.AppendVarint(append(b, 'i'), v)
	case *big.Int:
		return AppendCacheText(append(b, 'I'), v.Text(16))
	case float64:
		return binary.BigEndian.AppendUint64(append(b, 'd'), math.Float64bits(v))
	case string:
		return AppendCacheText(append(b, 's'), v)
	case []byte:
		return AppendCacheText(append(b, 'b'), v)
	case []any:
		b = append(b, '[')
		for _, item := range v {
			b = AppendCacheKey(b, item)
		}
		return append(b, ']')
	case *Map:
		b = append(b, '{')
		for key, item := range v.All() {
			b = AppendCacheKey(AppendCacheKey(b, key), item)
		}
		return append(b, '}')
	}
	return AppendCacheText(append(b, '?'), Repr(v))
}

// AppendCacheText is AppendCacheKey for what is always text. It leaves out the type.
func AppendCacheText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}
