// Package spare lends byte slices to work that would otherwise make one for each message, and have it collected.
//
//	b := spare.Take(size)
//	defer spare.Return(b)
package spare

import (
	"math/bits"
	"sync"
)

// Slices are kept by their capacity, which is a power of two within these.
const leastBits, mostBits = 8, 21

var pools [mostBits + 1]sync.Pool

// Take returns an empty slice with room for n bytes. That room holds what its last user left there.
func Take(n int) []byte {
	class := max(leastBits, bits.Len(uint(max(n, 1)-1)))
	if class > mostBits {
		return make([]byte, 0, n)
	}
	if b, ok := pools[class].Get().(*[]byte); ok {
		return (*b)[:0]
	}
	return make([]byte, 0, 1<<class)
}

// Return gives up a slice, which need not have come from Take. Nothing may refer to its bytes any more.
func Return(b []byte) {
	if class := bits.Len(uint(cap(b))) - 1; leastBits <= class && class <= mostBits {
		pools[class].Put(&b)
	}
}
