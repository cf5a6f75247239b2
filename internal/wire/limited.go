package wire

import (
	"bytes"
	"fmt"
)

// MarshalLimited is [Write] into memory, for a value that packs into at most limit bytes.
func MarshalLimited(v any, limit int) (Packed, error) {
	b := &limitedBuffer{limit: limit}
	err := Write(b, v)
	return b.packed.Bytes(), err
}

type limitedBuffer struct {
	packed bytes.Buffer
	limit  int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.packed.Len()+len(p) > b.limit {
		return 0, fmt.Errorf("it is larger than %d MiB", b.limit>>20)
	}
	return b.packed.Write(p)
}
