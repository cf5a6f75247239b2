package store

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"strait/internal/textfile"
)

const (
	// minKeyText is the least that a line of a key file may have. It is taken for random, and not stretched.
	minKeyText = 32
	// retiredPrefix starts a line that has only the backup passphrase of an earlier key.
	retiredPrefix = "backups-only "
)

// A Key is a store key: a line of a key file. It seals the tenants' data keys, and encrypts backups.
type Key string

// NewKey returns a random key.
func NewKey() Key {
	secret := make([]byte, 32)
	rand.Read(secret)
	return Key(hex.EncodeToString(secret))
}

// ID returns a name for the key that tells nothing about it.
func (k Key) ID() string { return hex.EncodeToString(k.derive("strait store key id", 8)) }

// backupPassphrase opens the backups that were made under the key, and nothing in the database.
func (k Key) backupPassphrase() string { return hex.EncodeToString(k.derive("strait backup", 32)) }

func (k Key) derive(purpose string, size int) []byte {
	derived, _ := hkdf.Key(sha256.New, []byte(k), nil, purpose, size) // the size is within bounds
	return derived
}

// A KeyFile is the content of the file that store_key names.
type KeyFile struct {
	Keys    []Key    // at least one; the last is the newest
	retired []string // the backup passphrases of keys that have been replaced
}

// ReadKeyFile reads a file of store keys.
func ReadKeyFile(path string) (KeyFile, error) {
	const hint = "put your copy of the store key there, since no new key opens what was sealed under it; " +
		"if no node has ever had one, move the file away and run: master pki seal"
	var f KeyFile
	text, err := textfile.Read(path)
	if errors.Is(err, os.ErrNotExist) {
		return f, fmt.Errorf("%w; put your copy of the store key there or, if no node has ever had one, make it with: master pki seal", err)
	} else if err != nil {
		return f, err
	}
	if slices.Contains(text, 0) {
		return f, fmt.Errorf("%s is not text; if it is UTF-16 without a byte order mark, save it as UTF-8, and otherwise %s", path, hint)
	}
	for i, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		switch passphrase, retired := strings.CutPrefix(line, retiredPrefix); {
		case line == "" || line[0] == '#':
		case retired:
			f.retired = append(f.retired, passphrase)
		case len(line) < minKeyText:
			return f, fmt.Errorf("%s:%d: a key is a line of at least %d random characters; %s", path, i+1, minKeyText, hint)
		default:
			f.Keys = append(f.Keys, Key(line))
		}
	}
	if len(f.Keys) == 0 {
		return f, fmt.Errorf("%s holds no key; %s", path, hint)
	}
	return f, nil
}

// ReadKeys returns the keys in a file, of which the last is the newest.
func ReadKeys(path string) ([]Key, error) {
	f, err := ReadKeyFile(path)
	return f.Keys, err
}

// Newest returns the last key.
func (f KeyFile) Newest() Key { return f.Keys[len(f.Keys)-1] }

// Retire returns the file with only its newest key. The backups of the other keys still open with it.
func (f KeyFile) Retire() KeyFile {
	older := KeyFile{Keys: f.Keys[:len(f.Keys)-1], retired: f.retired}
	return KeyFile{Keys: []Key{f.Newest()}, retired: older.backupPassphrases()}
}

func (f KeyFile) backupPassphrases() []string {
	passphrases := slices.Clone(f.retired)
	for _, key := range f.Keys {
		passphrases = append(passphrases, key.backupPassphrase())
	}
	return passphrases
}

// Text returns the file as it is saved.
func (f KeyFile) Text() []byte {
	var text []byte
	for _, passphrase := range f.retired {
		text = append(text, retiredPrefix+passphrase+"\n"...)
	}
	for _, key := range f.Keys {
		text = append(text, key+"\n"...)
	}
	return text
}

// storeKey finds a key by its id. The file is read at each use, so that a new key needs no reload.
func (k *keyring) storeKey(id string) (Key, error) {
	if k.path == "" {
		return "", fmt.Errorf("the database's secrets are encrypted under the key %s; name its file in store_key", id)
	}
	keys, err := ReadKeys(k.path)
	if err != nil {
		return "", err
	}
	if i := slices.IndexFunc(keys, func(key Key) bool { return key.ID() == id }); i >= 0 {
		return keys[i], nil
	}
	return "", fmt.Errorf("the database's secrets are encrypted under the key %s, which is not in %s; "+
		"copy that file from a node that works, or from where you keep it", id, k.path)
}

func (k *keyring) storeCipher(id string) (cipher.AEAD, error) {
	key, err := k.storeKey(id)
	if err != nil {
		return nil, err
	}
	block, _ := aes.NewCipher(key.derive("strait store key", 32)) // the size is one of AES's
	return cipher.NewGCMWithRandomNonce(block)
}
