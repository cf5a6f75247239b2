package pure

import (
	"crypto/sha512"
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"

	"strait/internal/jinja/py"
)

const twisterSize = 624

// A twister is MT19937, seeded as Python's random module seeds it. Trees spread cron jobs by a seed such as the
// minion's id, and the minutes should not move when the master does.
type twister struct {
	state [twisterSize]uint32
	at    int
}

func newTwister(t *py.Thread, seed any) *twister {
	key := seedWords(t, seed)
	t.Step(twisterSize/4 + len(key))
	m := &twister{}
	s := &m.state
	s[0] = 19650218
	for i := uint32(1); i < twisterSize; i++ {
		s[i] = 1812433253*(s[i-1]^s[i-1]>>30) + i
	}
	i := uint32(1)
	mix := func(factor, add uint32) {
		s[i] = s[i] ^ (s[i-1]^s[i-1]>>30)*factor + add
		if i++; i == twisterSize {
			s[0], i = s[twisterSize-1], 1
		}
	}
	for n := range max(twisterSize, len(key)) {
		j := n % len(key)
		mix(1664525, key[j]+uint32(j)) //nolint:gosec // arithmetic is modulo 2^32
	}
	for range twisterSize - 1 {
		mix(1566083941, -i)
	}
	s[0] = 1 << 31
	return m
}

// seedWords returns the seed as a number, least significant word first. That of a text is the text and its SHA-512.
func seedWords(t *py.Thread, seed any) []uint32 {
	n, ok := seed.(*big.Int)
	if small, isSmall := py.AsInt(seed); isSmall {
		n = big.NewInt(small)
	} else if !ok {
		text := []byte(paid(t, Data(seed)))
		sum := sha512.Sum512(text)
		n = new(big.Int).SetBytes(append(text, sum[:]...))
	}
	var words []uint32
	for word := range slices.Chunk(n.FillBytes(make([]byte, max((n.BitLen()+31)/32, 1)*4)), 4) {
		words = append(words, binary.BigEndian.Uint32(word))
	}
	slices.Reverse(words)
	return words
}

func (m *twister) next() uint32 {
	s, i := &m.state, m.at
	m.at = (i + 1) % twisterSize
	y := s[i]&(1<<31) | s[m.at]&(1<<31-1)
	y = s[(i+397)%twisterSize] ^ y>>1 ^ (y&1)*0x9908b0df
	s[i] = y
	y ^= y >> 11
	y ^= y << 7 & 0x9d2c5680
	y ^= y << 15 & 0xefc60000
	return y ^ y>>18
}

// below draws as many bits as n has, until they make a smaller number.
func below(n int, word func() uint32) int {
	for {
		drawn := 0
		for shift, left := 0, bits.Len(uint(n)); left > 0; shift, left = shift+32, left-32 { //nolint:gosec // n is positive
			drawn |= int(word()>>max(32-left, 0)) << shift
		}
		if drawn < n {
			return drawn
		}
	}
}
