package auth

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	_ "crypto/sha1" // Salt's default, which a stock minion does not negotiate
	_ "crypto/sha256"
	"errors"
)

// A Suite is a minion's choice of hash for RSA encryption and for signatures. The zero value is Salt's default, and
// all that releases with envelope version 2 know: SHA-1 for both.
type Suite uint8

const (
	encrypt224 Suite = 1 << iota
	sign224
)

// The texts of these errors are also what the minion is told.
var (
	ErrEncryption = errors.New("bad enc algo")
	ErrSigning    = errors.New("bad sig algo")
)

// ParseSuite reads Salt's names for the two algorithms. An empty name means the default.
func ParseSuite(encryption, signing string) (Suite, error) {
	var s Suite
	switch encryption {
	case "", "OAEP-SHA1":
	case "OAEP-SHA224":
		s |= encrypt224
	default:
		return 0, ErrEncryption
	}
	switch signing {
	case "", "PKCS1v15-SHA1":
	case "PKCS1v15-SHA224":
		s |= sign224
	default:
		return 0, ErrSigning
	}
	return s, nil
}

// Names returns Salt's names for the two algorithms.
func (s Suite) Names() (encryption, signing string) {
	name := map[crypto.Hash]string{crypto.SHA1: "SHA1", crypto.SHA224: "SHA224"}
	return "OAEP-" + name[s.hash(encrypt224)], "PKCS1v15-" + name[s.hash(sign224)]
}

func (s Suite) hash(use Suite) crypto.Hash {
	if s&use != 0 {
		return crypto.SHA224
	}
	return crypto.SHA1
}

func (s Suite) digest(message []byte) []byte {
	h := s.hash(sign224).New()
	h.Write(message)
	return h.Sum(nil)
}

// Sign returns key's signature of message.
func (s Suite) Sign(key *rsa.PrivateKey, message []byte) ([]byte, error) {
	return rsa.SignPKCS1v15(nil, key, s.hash(sign224), s.digest(message))
}

// Verify reports whether signature is key's for message.
func (s Suite) Verify(key *rsa.PublicKey, message, signature []byte) bool {
	return rsa.VerifyPKCS1v15(key, s.hash(sign224), s.digest(message), signature) == nil
}

func (s Suite) encrypt(key *rsa.PublicKey, secret []byte) ([]byte, error) {
	return rsa.EncryptOAEP(s.hash(encrypt224).New(), rand.Reader, key, secret, nil)
}

func (s Suite) decrypt(key *rsa.PrivateKey, sealed []byte) ([]byte, error) {
	return rsa.DecryptOAEP(s.hash(encrypt224).New(), nil, key, sealed, nil)
}
