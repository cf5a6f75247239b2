package auth

import (
	"crypto/rsa"

	"strait/internal/value"
	"strait/internal/wire"
)

// SignRequest adds "sig" to a request's load, as a minion with minion_sign_messages does.
func (m *Minion) SignRequest(load *value.Map, version int) error {
	signature, err := m.Suite.Sign(m.Key, wire.Marshal(signedPart(load, version)))
	load.Set("sig", signature)
	return err
}

// VerifyRequest reports whether the "sig" in a request's load is key's.
func VerifyRequest(key *rsa.PublicKey, suite Suite, load *value.Map, version int) bool {
	signed, signature := signedPart(load, version), load.Bytes("sig")
	if load.Text("cmd") == "_file_recv" {
		// The minion signs a chunk as bytes and sends it as a string, which we take for text if it can be.
		signed.Set("data", load.Bytes("data"))
	}
	return suite.Verify(key, wire.Marshal(signed), signature)
}

// signedPart leaves out of a load what the minion adds after signing it.
func signedPart(load *value.Map, version int) *value.Map {
	signed := load.Copy()
	signed.Delete("sig")
	signed.Delete("nonce")
	if version >= 3 {
		signed.Delete("tok")
	} else {
		signed.Delete("_stamp") // from the minion's own event bus, which a signed load crosses on its way out
	}
	return signed
}
