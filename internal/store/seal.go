package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"strait/internal/textfile"
)

// minKeyText is the least that a line of a key file may have. It is taken for random, and not stretched.
const minKeyText = 32

// A Key is a line of a key file. Secrets are sealed with AES-256-GCM, under a key derived from it.
type Key string

// NewKey returns a random key.
func NewKey() Key {
	secret := make([]byte, 32)
	rand.Read(secret)
	return Key(hex.EncodeToString(secret))
}

// ID returns a name for the key that tells nothing about it.
func (k Key) ID() string { return hex.EncodeToString(k.derive("strait store key id", 8)) }

func (k Key) derive(purpose string, size int) []byte {
	derived, _ := hkdf.Key(sha256.New, []byte(k), nil, purpose, size) // the size is within bounds
	return derived
}

// ReadKeys returns the keys in a file, of which the last is the newest.
func ReadKeys(path string) (keys []Key, err error) {
	const hint = "make one with: (umask 077; openssl rand -hex 32 > FILE), and give every node a copy"
	text, err := textfile.Read(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w; if no node has a key yet, %s", err, hint)
	} else if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(string(text), "\n") {
		switch line = strings.Trim(line, " \t\r"); {
		case line == "" || line[0] == '#':
		case len(line) < minKeyText:
			return nil, fmt.Errorf("%s:%d: a key is a line of at least %d random characters; %s", path, i+1, minKeyText, hint)
		default:
			keys = append(keys, Key(line))
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key; %s", path, hint)
	}
	return keys, nil
}

// A keyFile is read at each use, so that a new key needs no reload. Secrets are cached, so uses are few.
type keyFile struct{ path string }

func (f *keyFile) cipher(id string) (cipher.AEAD, error) {
	if f.path == "" {
		return nil, fmt.Errorf("the database's secrets are encrypted under the key %s; name its file in store_key", id)
	}
	keys, err := ReadKeys(f.path)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if key.ID() == id {
			block, _ := aes.NewCipher(key.derive("strait store key", 32)) // the size is one of AES's
			return cipher.NewGCMWithRandomNonce(block)
		}
	}
	return nil, fmt.Errorf("the database's secrets are encrypted under the key %s, which is not in %s; "+
		"copy that file from a node that works", id, f.path)
}

// binding ties a sealed secret to its row, so that whoever can write to the database cannot give it to another tenant.
func binding(tenant, name string) []byte { return []byte(tenant + "\x00" + name) }

func (f *keyFile) seal(keyID, tenant string, secret Secret) ([]byte, error) {
	if keyID == "" {
		return blob(secret.Value), nil
	}
	aead, err := f.cipher(keyID)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, secret.Value, binding(tenant, secret.Name)), nil
}

func (f *keyFile) open(row secretRow) (Secret, error) {
	if row.keyID == "" {
		return row.Secret, nil
	}
	aead, err := f.cipher(row.keyID)
	if err != nil {
		return Secret{}, err
	}
	if row.Value, err = aead.Open(nil, nil, row.Value, binding(row.tenant, row.Name)); err != nil {
		return Secret{}, fmt.Errorf("the secret %s of the tenant %q was altered in the database", row.Name, row.tenant)
	}
	return row.Secret, nil
}

// A Sealing names the key that the database's secrets are encrypted under.
type Sealing struct {
	KeyID string // empty if they are not
	Since time.Time
}

func (v View) sealing(ctx context.Context) (Sealing, error) {
	return one(ctx, v.sql, func(s *Sealing) []any { return []any{&s.KeyID, timeIn{&s.Since}} }, `SELECT key_id, since FROM sealing`)
}

// Sealing returns how the secrets are stored.
func (s *Store) Sealing(ctx context.Context) (Sealing, error) { return s.Tenant("").sealing(ctx) }

// UseKeyFile names the file of keys, or with "" none, and fails if the database needs a key that is not there. A
// database without secrets is encrypted from now on; one that has plain secrets stays so until Seal. It must be called
// before the store is shared between goroutines.
func (s *Store) UseKeyFile(ctx context.Context, path string) error {
	s.keys.path = path
	sealing, err := s.Sealing(ctx)
	if err == nil && sealing.KeyID == "" && path != "" {
		err = s.sealIfEmpty(ctx)
	}
	if err == nil {
		sealing, err = s.Sealing(ctx)
	}
	if err == nil && sealing.KeyID != "" {
		_, err = s.keys.cipher(sealing.KeyID)
	}
	return err
}

func (s *Store) sealIfEmpty(ctx context.Context) error {
	keys, err := ReadKeys(s.keys.path)
	if err != nil {
		return err
	}
	return s.Tenant("").Update(ctx, func(tx *Tx) error {
		return tx.run(`UPDATE sealing SET key_id = $1, since = $2 WHERE key_id = '' AND NOT EXISTS (SELECT 1 FROM secrets)`,
			keys[len(keys)-1].ID(), micros(time.Now()))
	})
}

// Seal encrypts every secret, and all to come, under one of the file's keys.
func (s *Store) Seal(ctx context.Context, keyID string) error {
	if _, err := s.keys.cipher(keyID); err != nil {
		return err
	}
	return s.Tenant("").Update(ctx, func(tx *Tx) error {
		rows, err := all(tx.ctx, tx.sql, secretFields, secretColumns+`WHERE key_id <> $1`, keyID)
		if err != nil {
			return err
		}
		var b batch
		b.add(`UPDATE sealing SET key_id = $1, since = $2 WHERE key_id <> $1`, keyID, micros(time.Now()))
		for _, row := range rows {
			secret, err := tx.keys.open(row)
			if err != nil {
				return err
			}
			sealed, err := tx.keys.seal(keyID, row.tenant, secret)
			if err != nil {
				return err
			}
			b.add(`UPDATE secrets SET secret = $3, key_id = $4 WHERE tenant = $1 AND name = $2`, row.tenant, row.Name, sealed, keyID)
		}
		return tx.runAll(b)
	})
}
