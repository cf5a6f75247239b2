package spare

import "testing"

func TestTakeHasRoomWhateverWasReturned(t *testing.T) {
	sizes := []int{0, 1, 255, 256, 257, 300, 511, 512, 513, 1<<mostBits - 1, 1 << mostBits, 1<<mostBits + 1, 3 << mostBits}
	for _, returned := range sizes {
		for _, n := range sizes {
			Return(make([]byte, returned))
			if b := Take(n); len(b) != 0 || cap(b) < n {
				t.Errorf("after %d bytes were returned, Take(%d) has length %d and capacity %d", returned, n, len(b), cap(b))
			}
		}
	}
}
