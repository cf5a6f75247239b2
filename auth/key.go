// Package auth is how a Salt minion and its master come to trust each other: RSA keys and their text forms, both
// sides of the sign-in and of the signed pillar, the AES keys of each minion, join tokens and signed grains.
//
//	request, err := auth.ParseSignIn(load)
//	reply, err := master.Accept(request, auth.Welcome{Keys: auth.DeriveKeys(secret, seed, epoch)})
//
// It keeps nothing, and decides nothing: who may sign in is the master's business.
package auth

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"strait/internal/textfile"
)

// The sizes of RSA key that we take. The cost of using a key grows with its size, and the minion chooses it.
const (
	minBits = 2048
	maxBits = 8192
)

// maxID is the longest file name, which is what an id is to Salt.
const maxID = 255

// CheckID refuses what cannot be a minion's id. Ids become file names on export and appear on terminals.
func CheckID(id string) error {
	switch {
	case id == "" || id == "." || id == "..":
		return fmt.Errorf("%q cannot be a minion's id", id)
	case len(id) > maxID:
		return fmt.Errorf("a minion's id is longer than %d bytes", maxID)
	case !utf8.ValidString(id) || strings.ContainsAny(id, `/\`) || strings.ContainsFunc(id, unicode.IsControl):
		return fmt.Errorf("the id %q has a slash or a control character", id)
	}
	return nil
}

// GenerateKey returns a new key of Salt's default size.
func GenerateKey() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, minBits) }

// ParsePublicKey reads a PEM, however its lines end.
func ParsePublicKey(text []byte) (*rsa.PublicKey, error) {
	der, err := decodePEM(text)
	if err != nil {
		return nil, err
	}
	var parsed any
	if der.Type == "RSA PUBLIC KEY" {
		parsed, err = x509.ParsePKCS1PublicKey(der.Bytes)
	} else {
		parsed, err = x509.ParsePKIXPublicKey(der.Bytes)
	}
	key, ok := parsed.(*rsa.PublicKey)
	if err != nil || !ok {
		return nil, errors.New("not an RSA public key")
	}
	return key, checkKey(key)
}

// ParsePrivateKey reads a PEM in PKCS#1, which Salt writes, or PKCS#8, which OpenSSL writes.
func ParsePrivateKey(text []byte) (*rsa.PrivateKey, error) {
	der, err := decodePEM(text)
	if err != nil {
		return nil, err
	}
	if der.Type == "ENCRYPTED PRIVATE KEY" || der.Headers["DEK-Info"] != "" {
		return nil, errors.New("the key has a passphrase; remove it with: openssl rsa -in KEY -out NEW")
	}
	var parsed any
	if der.Type == "RSA PRIVATE KEY" {
		parsed, err = x509.ParsePKCS1PrivateKey(der.Bytes)
	} else {
		parsed, err = x509.ParsePKCS8PrivateKey(der.Bytes)
	}
	key, ok := parsed.(*rsa.PrivateKey)
	if err != nil || !ok || len(key.Primes) != 2 {
		return nil, errors.New("not an RSA private key")
	}
	return key, checkKey(&key.PublicKey)
}

func decodePEM(text []byte) (*pem.Block, error) {
	block, _ := pem.Decode(textfile.DecodePEM(text))
	if block == nil {
		return nil, errors.New("not a key in PEM form")
	}
	return block, nil
}

func checkKey(key *rsa.PublicKey) error {
	if bits := key.N.BitLen(); bits < minBits || bits > maxBits {
		return fmt.Errorf("the key has %d bits; it needs %d to %d", bits, minBits, maxBits)
	}
	if key.N.Bit(0) == 0 || key.E < 3 || key.E%2 == 0 {
		return errors.New("not a usable RSA key")
	}
	return nil
}

// PublicText returns the one text that we send, sign and store for a key: PEM with LF line ends and no final newline.
// Releases before 3007.0 use a master key's text as it arrives and later ones trim it, so this is the only form on
// which all of them agree.
func PublicText(key *rsa.PublicKey) string {
	der, _ := x509.MarshalPKIXPublicKey(key) // an RSA key always marshals
	return strings.TrimSpace(string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})))
}

// PrivateText returns a key as Salt writes it.
func PrivateText(key *rsa.PrivateKey) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
}

// Fingerprint returns what salt-key shows, and master_finger names, for a key in the form of PublicText.
func Fingerprint(text string) string {
	lines := text[strings.Index(text, "\n")+1 : strings.LastIndex(text, "\n")+1]
	return strings.ReplaceAll(fmt.Sprintf("% x", sha256.Sum256([]byte(lines))), " ", ":")
}
