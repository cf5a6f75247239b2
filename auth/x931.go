package auth

import (
	"bytes"
	"crypto/rsa"
	"errors"
	"slices"

	"filippo.io/bigmod"
)

// Salt signs two things with OpenSSL's raw X9.31 padding, which crypto/rsa lacks: the digest of a minion's AES key,
// and the word "salt". The signed block is 6b bb … bb ba, the message itself, and cc.
func padX931(message []byte, size int) []byte {
	return slices.Concat([]byte{0x6b}, bytes.Repeat([]byte{0xbb}, size-len(message)-3), []byte{0xba}, message, []byte{0xcc})
}

// signX931 works in constant time. It checks its own result, since one faulty signature would give away the key.
func signX931(key *rsa.PrivateKey, message []byte) ([]byte, error) {
	n, errN := bigmod.NewModulus(key.N.Bytes())
	p, errP := bigmod.NewModulus(key.Primes[0].Bytes())
	q, errQ := bigmod.NewModulus(key.Primes[1].Bytes())
	if err := errors.Join(errN, errP, errQ); err != nil {
		return nil, err
	}
	block, errBlock := bigmod.NewNat().SetBytes(padX931(message, n.Size()), n)
	qInverse, errInverse := bigmod.NewNat().SetBytes(key.Precomputed.Qinv.Bytes(), p)
	if err := errors.Join(errBlock, errInverse); err != nil {
		return nil, err
	}

	// RFC 8017, 5.2.1: s = sq + q·((sp − sq)/q mod p).
	reduce := func(x *bigmod.Nat, m *bigmod.Modulus) *bigmod.Nat { return bigmod.NewNat().Mod(x, m) }
	sp := bigmod.NewNat().Exp(reduce(block, p), key.Precomputed.Dp.FillBytes(make([]byte, p.Size())), p)
	sq := bigmod.NewNat().Exp(reduce(block, q), key.Precomputed.Dq.FillBytes(make([]byte, q.Size())), q)
	h := sp.Sub(reduce(sq, p), p).Mul(qInverse, p)
	s := reduce(h, n).Mul(reduce(q.Nat(), n), n).Add(reduce(sq, n), n)

	// X9.31 sends the smaller of s and n − s. Both are public.
	signature := s.Bytes(n)
	if other := negate(s, n).Bytes(n); bytes.Compare(other, signature) < 0 {
		signature = other
	}
	if !verifyX931(&key.PublicKey, message, signature) {
		return nil, errors.New("an X9.31 signature failed its own check")
	}
	return signature, nil
}

func verifyX931(key *rsa.PublicKey, message, signature []byte) bool {
	n, err := bigmod.NewModulus(key.N.Bytes())
	if err != nil {
		return false
	}
	s, err := bigmod.NewNat().SetBytes(signature, n)
	if err != nil {
		return false
	}
	block, want := bigmod.NewNat().ExpShortVarTime(s, uint(key.E), n), padX931(message, n.Size())
	return bytes.Equal(block.Bytes(n), want) || bytes.Equal(negate(block, n).Bytes(n), want)
}

func negate(x *bigmod.Nat, n *bigmod.Modulus) *bigmod.Nat {
	return bigmod.NewNat().ExpandFor(n).Sub(x, n)
}
