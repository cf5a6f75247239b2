package sls

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/big"

	"strait/internal/value"
)

// appendValue appends an encoding of v that no other value has or begins with. Types and the order of keys count.
func appendValue(b []byte, v any) []byte {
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
		return appendText(append(b, 'I'), v.Text(16))
	case float64:
		return binary.BigEndian.AppendUint64(append(b, 'd'), math.Float64bits(v))
	case string:
		return appendText(append(b, 's'), v)
	case []byte:
		return appendText(append(b, 'b'), v)
	case []any:
		b = append(b, '[')
		for _, item := range v {
			b = appendValue(b, item)
		}
		return append(b, ']')
	case *value.Map:
		b = append(b, '{')
		for key, item := range v.All() {
			b = appendValue(appendValue(b, key), item)
		}
		return append(b, '}')
	}
	return appendText(append(b, '?'), value.Repr(v))
}

func appendText[T string | []byte](b []byte, text T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

// shorten replaces a long key with its digest. Minions choose their grains, so it must be one that nobody can find a
// collision for. The last byte tells the two forms apart.
func shorten(b []byte) []byte {
	const longest = 128
	if len(b) <= longest {
		return append(b, 0)
	}
	digest := sha256.Sum256(b)
	return append(append(b[:0], digest[:]...), 1)
}
