package wire

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"

	"strait/internal/spare"
)

// A box is an IV, AES-192-CBC of boxPrefix + nonce + msgpack with PKCS#7 padding, and HMAC-SHA256 of both. Only
// replies have a nonce.
const (
	boxPrefix  = "pickle::"
	cipherSize = 24
	minBox     = 2*aes.BlockSize + sha256.Size

	// KeySize is the length of a key's secret: the AES key, then the HMAC key.
	KeySize = cipherSize + sha256.Size
)

// ErrWrongKey means that a box was sealed under another key, or changed on the way.
var ErrWrongKey = errors.New("the box does not open with this key")

// A Key seals and opens boxes. It is safe for concurrent use. It holds only its secret, since a master has two for each
// minion, and AES's schedule is nine times as large.
type Key struct{ secret [KeySize]byte }

// NewKey returns the key with the given secret.
func NewKey(secret [KeySize]byte) *Key { return &Key{secret} }

// A Schedule is a key made ready for AES, which takes far longer than one block does.
type Schedule struct{ block cipher.Block }

// Schedule returns the key's.
func (k *Key) Schedule() Schedule {
	block, _ := aes.NewCipher(k.secret[:cipherSize]) // the size is right
	return Schedule{block}
}

// RandomKey returns a new key.
func RandomKey() *Key {
	var secret [KeySize]byte
	rand.Read(secret[:])
	return NewKey(secret)
}

// ParseKey reads the form that Text writes.
func ParseKey(text []byte) (*Key, error) {
	secret, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(secret) != KeySize {
		return nil, errors.New("a key is not the base64 of 56 bytes")
	}
	return NewKey([KeySize]byte(secret)), nil
}

// Text returns the key as it travels in a sign-in.
func (k *Key) Text() []byte { return base64.StdEncoding.AppendEncode(nil, k.secret[:]) }

// Seal returns v in a box. The nonce is the request's for a reply, and otherwise empty. The box is a spare slice,
// which a caller that seals many does well to return.
func (k *Key) Seal(nonce string, v any) []byte { return new(Boxer).Seal(k, nonce, v) }

// Open checks a box and returns the msgpack inside. If the key is right it decrypts in place, so box is spent.
func (k *Key) Open(nonce string, box []byte) ([]byte, error) { return new(Boxer).Open(k, nonce, box) }

// A Boxer seals and opens boxes, reusing its cipher and hash while the key stays the same. Setting those up is most of
// the work for a small box. The zero Boxer is ready to use.
type Boxer struct {
	key                  *Key
	schedule             Schedule
	mac                  hash.Hash
	encrypter, decrypter cipher.BlockMode
}

// Seal is [Key.Seal].
func (b *Boxer) Seal(k *Key, nonce string, v any) []byte {
	box := spare.Take(256 + sizeHint(v))[:aes.BlockSize]
	rand.Read(box)
	box = appendValue(append(append(box, boxPrefix...), nonce...), v)
	padding := aes.BlockSize - len(box)%aes.BlockSize
	for range padding {
		box = append(box, byte(padding))
	}
	b.begin(k)
	b.encrypter = withIV(b.encrypter, cipher.NewCBCEncrypter, b.schedule.block, box[:aes.BlockSize])
	b.encryptAndHash(box)
	return b.mac.Sum(box)
}

// encryptAndHash encrypts what follows the IV in place, and hashes all of it. In CBC and in SHA-256 each block waits for
// the one before, which leaves the processor mostly idle. With the hash one short stride behind the cipher, it works at
// both together, and a large box takes a fifth less time.
func (b *Boxer) encryptAndHash(box []byte) {
	const stride = 2 * sha256.BlockSize
	text, hashed := box[aes.BlockSize:], 0
	for at := 0; at < len(text); at += stride {
		part := text[at:min(at+stride, len(text))]
		b.encrypter.CryptBlocks(part, part)
		b.mac.Write(box[hashed:at])
		hashed = at
	}
	b.mac.Write(box[hashed:])
}

// Open is [Key.Open].
func (b *Boxer) Open(k *Key, nonce string, box []byte) ([]byte, error) {
	if len(box) < minBox || len(box)%aes.BlockSize != 0 {
		return nil, ErrWrongKey
	}
	sealed, mac := box[:len(box)-sha256.Size], box[len(box)-sha256.Size:]
	b.begin(k)
	if b.mac.Write(sealed); !hmac.Equal(mac, b.mac.Sum(nil)) {
		return nil, ErrWrongKey
	}
	iv, text := sealed[:aes.BlockSize], sealed[aes.BlockSize:]
	b.decrypter = withIV(b.decrypter, cipher.NewCBCDecrypter, b.schedule.block, iv)
	b.decrypter.CryptBlocks(text, text)
	padding := int(text[len(text)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, errors.New("the box has bad padding")
	}
	text, ok := bytes.CutPrefix(text[:len(text)-padding], []byte(boxPrefix+nonce))
	if !ok {
		return nil, wrongNonce(text, len(nonce))
	}
	return text, nil
}

// wrongNonce explains a box that lacks its request's nonce. A master that has failed puts a notice there, in brackets.
func wrongNonce(text []byte, length int) error {
	if found := bytes.TrimPrefix(text, []byte(boxPrefix)); length > 2 && len(found) >= length && found[0] == '(' {
		return fmt.Errorf("the master says %q", found[1:length-1])
	}
	return errors.New("the box answers another request")
}

func (b *Boxer) begin(k *Key) {
	if b.key == k {
		b.mac.Reset()
	} else {
		*b = Boxer{key: k, schedule: k.Schedule(), mac: hmac.New(sha256.New, k.secret[cipherSize:])}
	}
}

// withIV returns mode, ready for a new box. If there is none yet, it makes one.
func withIV(mode cipher.BlockMode, newMode func(cipher.Block, []byte) cipher.BlockMode, block cipher.Block, iv []byte) cipher.BlockMode {
	used, ok := mode.(interface{ SetIV([]byte) }) // as crypto/tls does
	if !ok {
		return newMode(block, iv)
	}
	used.SetIV(iv)
	return mode
}

// A Probe finds the key of a box that does not name its sender. It decrypts one block under each candidate and looks
// for the prefix, which costs the same for a box of any size. A key that fits must still Open the box.
type Probe struct {
	block   []byte
	want    [len(boxPrefix)]byte // the prefix, as it is before CBC mixes in the IV
	scratch [aes.BlockSize]byte
}

// NewProbe returns a probe for box, or nil if it is too short to be one.
func NewProbe(box []byte) *Probe {
	if len(box) < minBox {
		return nil
	}
	p := &Probe{block: box[aes.BlockSize : 2*aes.BlockSize]}
	for i := range p.want {
		p.want[i] = boxPrefix[i] ^ box[i]
	}
	return p
}

// Fits reports whether the box seems to be sealed under k.
func (p *Probe) Fits(k *Key) bool { return p.FitsSchedule(k.Schedule()) }

// FitsSchedule is Fits, for a key that is tried often.
func (p *Probe) FitsSchedule(s Schedule) bool {
	s.block.Decrypt(p.scratch[:], p.block)
	return [len(boxPrefix)]byte(p.scratch[:]) == p.want
}
