package auth

import (
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

	"strait/internal/value"
	"strait/internal/wire"
)

// maxNonce is well above the 32 characters that minions send.
const maxNonce = 128

// A SignIn is a minion's request for its keys. Anyone can send one: it proves nothing.
type SignIn struct {
	ID        string
	PublicKey *rsa.PublicKey
	Suite     Suite
	Grains    *value.Map // the minion's autosign_grains

	nonce string
	token []byte // random text, encrypted to the master key that the minion has cached
}

// ParseSignIn reads the load of an _auth request. It leaves the id unchecked, so that a bad one can be refused.
func ParseSignIn(load *value.Map) (*SignIn, error) {
	suite, err := ParseSuite(load.Text("enc_algo"), load.Text("sig_algo"))
	if err != nil {
		return nil, err
	}
	key, err := ParsePublicKey(load.Bytes("pub"))
	if err != nil {
		return nil, fmt.Errorf("the minion's key: %w", err)
	}
	nonce := load.Text("nonce")
	if nonce == "" || len(nonce) > maxNonce {
		return nil, errors.New("the sign-in has no usable nonce; Salt before 3004.1 is not supported")
	}
	return &SignIn{
		ID: load.Text("id"), PublicKey: key, Suite: suite, Grains: load.Map("autosign_grains"),
		nonce: nonce, token: load.Bytes("token"),
	}, nil
}

// A Master answers minions with one RSA key. It is safe for concurrent use.
type Master struct {
	key  *rsa.PrivateKey
	text string
}

// NewMaster returns the master that has the given key.
func NewMaster(key *rsa.PrivateKey) *Master {
	return &Master{key: key, text: PublicText(&key.PublicKey)}
}

// PublicText returns the master's key as minions are sent it.
func (m *Master) PublicText() string { return m.text }

// An Endorsement gives pub_sig, a signing key's signature of the master's key, for minions that use the given suite.
type Endorsement func(Suite) (string, error)

// Endorse returns a signing key's signature of a master key, which is in the form of PublicText.
func Endorse(signer *rsa.PrivateKey, masterKey string, suite Suite) (string, error) {
	signature, err := suite.Sign(signer, []byte(masterKey))
	return base64.StdEncoding.EncodeToString(signature), err
}

// EndorseWith returns the endorsement of a signing key that is at hand.
func (m *Master) EndorseWith(signer *rsa.PrivateKey) Endorsement {
	signatures := map[Suite]func() (string, error){}
	for _, suite := range []Suite{0, sign224} {
		signatures[suite] = sync.OnceValues(func() (string, error) { return Endorse(signer, m.text, suite) })
	}
	return func(suite Suite) (string, error) { return signatures[suite&sign224]() }
}

// EndorseOffline returns the endorsement of a signing key that is kept elsewhere, from the base64 of its signature. It
// refuses a signature that minions would.
func (m *Master) EndorseOffline(signer *rsa.PublicKey, text string) (Endorsement, error) {
	signature, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errors.New("the signature is not base64")
	}
	for _, made := range []Suite{0, sign224} {
		if made.Verify(signer, []byte(m.text+"\n"), signature) {
			return nil, errors.New("the signature is of the master key with a final newline, which not every release " +
				"accepts; sign the key without it")
		}
		if !made.Verify(signer, []byte(m.text), signature) {
			continue
		}
		return func(suite Suite) (string, error) {
			if suite&sign224 != made {
				return "", ErrSigning
			}
			return base64.StdEncoding.EncodeToString(signature), nil
		}, nil
	}
	return nil, errors.New("the signature is not this signing key's, or not of this master key")
}

// A Welcome is what an accepted minion is told.
type Welcome struct {
	Keys        Keys
	Voucher     []byte // from Vouch
	PublishPort int
	Endorsement Endorsement // nil for a minion that does not verify, since it would refuse one
}

// Vouch returns the master's signature of a minion's AES key. It never varies, so it is worth keeping.
func (m *Master) Vouch(keys Keys) ([]byte, error) { return signX931(m.key, keyDigest(keys.AES)) }

func keyDigest(key *wire.Key) []byte {
	sum := sha256.Sum256(key.Text())
	return hex.AppendEncode(nil, sum[:])
}

// Accept returns the reply that gives a minion its keys, which only the holder of its private key can read.
func (m *Master) Accept(s *SignIn, w Welcome) (*value.Map, error) {
	load := value.MapOf("enc", "pub", "pub_key", m.text, "publish_port", w.PublishPort, "sig", w.Voucher)
	secrets := value.MapOf("aes", w.Keys.AES.Text(), "session", w.Keys.Session.Text())
	// A minion that has another master's key cached sends a token that we cannot read, and must do without.
	if token, err := s.Suite.decrypt(m.key, s.token); len(s.token) > 0 && err == nil {
		secrets.Set("token", token)
	}
	for name := range secrets.All() {
		sealed, err := s.Suite.encrypt(s.PublicKey, secrets.Bytes(name))
		if err != nil {
			return nil, err
		}
		load.Set(name, sealed)
	}
	if w.Endorsement != nil {
		signature, err := w.Endorsement(s.Suite)
		if err != nil {
			return nil, err
		}
		load.Set("pub_sig", signature)
	}
	return m.reply(s, load)
}

// A Refusal is why a minion got no keys.
type Refusal string

// The refusals. Told that it is Rejected, a stock minion exits, so that is never the answer to overload.
const (
	Pending  Refusal = "the key waits to be accepted"
	Rejected Refusal = "the key is rejected, or its id has another key"
	Full     Refusal = "the master is full"
)

func (r Refusal) Error() string { return string(r) }

// refusalCodes has the "ret" of each refusal.
var refusalCodes = map[Refusal]any{Pending: true, Rejected: false, Full: "full"}

// Refuse returns the reply that gives a minion no keys. It is signed too, or anyone could stop a minion.
func (m *Master) Refuse(s *SignIn, why Refusal) (*value.Map, error) {
	return m.reply(s, value.MapOf("ret", refusalCodes[why]))
}

func (m *Master) reply(s *SignIn, load *value.Map) (*value.Map, error) {
	load.Set("nonce", s.nonce)
	packed := wire.Marshal(load)
	signature, err := s.Suite.Sign(m.key, packed)
	return value.MapOf("enc", "clear", "load", packed, "sig", signature), err
}

// SealPillar returns the reply to a pillar request: under a key of its own, and signed with the request's nonce.
func (m *Master) SealPillar(to *rsa.PublicKey, suite Suite, nonce string, pillar *value.Map) (*value.Map, error) {
	key := wire.RandomKey()
	sealedKey, err := suite.encrypt(to, key.Text())
	if err != nil {
		return nil, err
	}
	data := wire.Marshal(value.MapOf("key", sealedKey, "nonce", nonce, "pillar", pillar))
	signature, err := suite.Sign(m.key, data)
	return value.MapOf("key", sealedKey, "pillar", key.Seal("", value.MapOf("data", data, "sig", signature))), err
}

// SignPublish adds to a publish's payload the signature that a minion with sign_pub_messages demands.
func (m *Master) SignPublish(payload *value.Map, suite Suite) error {
	signature, err := suite.Sign(m.key, payload.Bytes("load"))
	_, algorithm := suite.Names()
	payload.Set("sig", signature)
	payload.Set("sig_algo", algorithm)
	return err
}
