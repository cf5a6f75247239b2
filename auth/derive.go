package auth

import (
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"strait/internal/wire"
)

// Keys are the AES keys of one minion.
type Keys struct {
	AES     *wire.Key // for publishes and the hello, and for requests in envelope version 2
	Session *wire.Key // for requests in envelope version 3
}

// A Seed is what makes one minion's keys differ from every other's.
type Seed struct {
	ID        string
	PublicKey string // in the form of PublicText
	Salt      []byte // drawn at acceptance, so that keys die with a deletion
}

// DeriveKeys returns a minion's keys for one epoch. Every node that has the tenant's secret arrives at the same.
func DeriveKeys(secret []byte, seed Seed, epoch int64) Keys {
	derive := func(purpose string) *wire.Key {
		info := joinFields("strait minion key", purpose, seed.ID, seed.PublicKey, strconv.FormatInt(epoch, 10))
		key, _ := hkdf.Key(sha256.New, secret, seed.Salt, string(info), wire.KeySize) // the length is within bounds
		return wire.NewKey([wire.KeySize]byte(key))
	}
	return Keys{AES: derive("aes"), Session: derive("session")}
}

// joinFields puts its length before each field, so that no two lists of fields give the same bytes.
func joinFields(fields ...string) (b []byte) {
	for _, field := range fields {
		b = append(binary.BigEndian.AppendUint64(b, uint64(len(field))), field...)
	}
	return b
}
