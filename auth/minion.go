package auth

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"strait/internal/value"
	"strait/internal/wire"
)

// A Minion is what a minion brings to a sign-in.
type Minion struct {
	ID     string
	Key    *rsa.PrivateKey
	Suite  Suite
	Grains *value.Map // sent as autosign_grains, if not nil

	// MasterKey is the key cached from an earlier sign-in, if any. Without a SigningKey, no other is accepted.
	MasterKey *rsa.PublicKey
	// SigningKey, if set, must have signed the master's key, and then vouches for one that differs from MasterKey.
	SigningKey *rsa.PublicKey
	// MasterFinger, if set, must be the Fingerprint of the master's key.
	MasterFinger string
}

// A Session is what a minion has after a sign-in.
type Session struct {
	Keys        Keys // Session is nil if the master knows only envelope version 2
	MasterKey   *rsa.PublicKey
	PublishPort int
}

// NewNonce returns a nonce for one request.
func NewNonce() string {
	var nonce [16]byte
	rand.Read(nonce[:])
	return hex.EncodeToString(nonce[:])
}

// Token returns "tok", which Salt's master wants in every request. It never changes, so it proves nothing fresh.
func (m *Minion) Token() ([]byte, error) { return signX931(m.Key, []byte("salt")) }

// SignIn sends the load of an _auth request through ask, and checks the reply. If the master withholds the keys, the
// error is a Refusal.
func (m *Minion) SignIn(ask func(load *value.Map) (reply *value.Map, err error)) (*Session, error) {
	nonce := NewNonce()
	encryption, signing := m.Suite.Names()
	load := value.MapOf("cmd", "_auth", "id", m.ID, "nonce", nonce, "enc_algo", encryption, "sig_algo", signing,
		"pub", PublicText(&m.Key.PublicKey))
	if m.Grains != nil {
		load.Set("autosign_grains", m.Grains)
	}
	// Salt's token would show that the master holds its key. Its signature of our nonce shows that already.
	reply, err := ask(load)
	if err != nil {
		return nil, err
	}
	if ret := reply.Map("load").Get("ret"); ret != nil {
		return nil, fmt.Errorf("the master answers %q", value.Str(ret))
	}
	answer, err := wire.UnmarshalMap(reply.Bytes("load"))
	if err != nil {
		return nil, fmt.Errorf("the master's reply: %w", err)
	}
	if answer.Text("nonce") != nonce {
		return nil, errors.New("the master's reply answers another sign-in")
	}
	signedBy := func(key *rsa.PublicKey) bool { return m.Suite.Verify(key, reply.Bytes("load"), reply.Bytes("sig")) }

	if code, refused := answer.Lookup("ret"); refused {
		// A refusal carries no key, so a master that we have yet to meet cannot be checked.
		if m.MasterKey != nil && m.SigningKey == nil && !signedBy(m.MasterKey) {
			return nil, errors.New("a refusal is not signed by the cached master key")
		}
		return nil, parseRefusal(code)
	}
	masterKey, err := m.checkMasterKey(answer)
	if err != nil {
		return nil, err
	}
	if !signedBy(masterKey) {
		return nil, errors.New("the reply is not signed by the master's key")
	}
	keys, err := m.openKeys(answer, masterKey)
	if err != nil {
		return nil, err
	}
	return &Session{Keys: keys, MasterKey: masterKey, PublishPort: int(answer.Int("publish_port"))}, nil
}

func parseRefusal(code any) Refusal {
	for refusal, known := range refusalCodes {
		if value.Equal(code, known) {
			return refusal
		}
	}
	return Rejected
}

func (m *Minion) checkMasterKey(answer *value.Map) (*rsa.PublicKey, error) {
	key, err := ParsePublicKey(answer.Bytes("pub_key"))
	if err != nil {
		return nil, fmt.Errorf("the master's key: %w", err)
	}
	if finger := Fingerprint(PublicText(key)); m.MasterFinger != "" && !strings.EqualFold(finger, m.MasterFinger) {
		return nil, fmt.Errorf("the master's key has the fingerprint %s, which is not master_finger", finger)
	}
	switch {
	case m.SigningKey == nil && m.MasterKey != nil && !key.Equal(m.MasterKey):
		return nil, errors.New("the master's key has changed; if that is expected, delete minion_master.pub")
	case m.SigningKey == nil:
		return key, nil
	case !answer.Has("pub_sig"):
		return nil, errors.New("the master did not sign its key; set master_sign_pubkey there")
	}
	// Masters have signed their key's text with and without its last newline, and not always the form that they send.
	// Each is the same key, so each will do.
	signature, _ := base64.StdEncoding.DecodeString(answer.Text("pub_sig"))
	bare := PublicText(key)
	for _, text := range []string{answer.Text("pub_key"), bare, bare + "\n", strings.ReplaceAll(bare+"\n", "\n", "\r\n")} {
		if m.Suite.Verify(m.SigningKey, []byte(text), signature) {
			return key, nil
		}
	}
	return nil, errors.New("the master's key is not signed by our signing key")
}

func (m *Minion) openKeys(answer *value.Map, masterKey *rsa.PublicKey) (keys Keys, err error) {
	if keys.AES, err = m.openKey(answer.Bytes("aes")); err != nil {
		return Keys{}, err
	}
	if !verifyX931(masterKey, keyDigest(keys.AES), answer.Bytes("sig")) {
		return Keys{}, errors.New("the AES key is not signed by the master's key")
	}
	if answer.Has("session") {
		keys.Session, err = m.openKey(answer.Bytes("session"))
	}
	return keys, err
}

func (m *Minion) openKey(sealed []byte) (*wire.Key, error) {
	text, err := m.Suite.decrypt(m.Key, sealed)
	if err != nil {
		return nil, fmt.Errorf("a key from the master is not for us: %w", err)
	}
	return wire.ParseKey(text)
}

// OpenPillar checks the reply to the pillar request that had the given nonce, and returns the pillar.
func (m *Minion) OpenPillar(masterKey *rsa.PublicKey, nonce string, reply *value.Map) (*value.Map, error) {
	key, err := m.openKey(reply.Bytes("key"))
	if err != nil {
		return nil, err
	}
	packed, err := key.Open("", reply.Bytes("pillar"))
	if err != nil {
		return nil, err
	}
	signed, err := wire.UnmarshalMap(packed)
	if err != nil {
		return nil, err
	}
	if !m.Suite.Verify(masterKey, signed.Bytes("data"), signed.Bytes("sig")) {
		return nil, errors.New("the pillar is not signed by the master's key")
	}
	data, err := wire.UnmarshalMap(signed.Bytes("data"))
	if err != nil {
		return nil, err
	}
	if data.Text("nonce") != nonce || !bytes.Equal(data.Bytes("key"), reply.Bytes("key")) {
		return nil, errors.New("the pillar answers another request")
	}
	return data.Map("pillar"), nil
}
