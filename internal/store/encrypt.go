package store

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"filippo.io/age"

	"strait/internal/textfile"
)

// An encrypted backup is an age file with a plain backup in it. Under a store key, its recipient is a passphrase that is
// derived from that key.
const (
	ageMagic = "age-encryption.org/"
	// passphraseWork is scrypt's cost, as a power of two. The passphrase is random, so it needs no stretching.
	passphraseWork = 10
)

// ErrNoIdentity is wrapped by the error for a backup that none of the keys at hand opens.
var ErrNoIdentity = errors.New("the backup is encrypted")

// recipientsFor returns the recipients that a backup is encrypted to, if any, and a description of them for the user.
func (s *Store) recipientsFor(ctx context.Context, o BackupOptions) (_ []age.Recipient, how string, err error) {
	switch {
	case len(o.Recipients) > 0:
		how = "encrypted to"
		for _, recipient := range o.Recipients {
			how += fmt.Sprintf(" %.70s", recipient)
		}
		return o.Recipients, how, nil
	case o.Plain || s.keys.path == "":
		return nil, "not encrypted", nil
	}
	file, errFile := ReadKeyFile(s.keys.path)
	sealing, errSealing := s.Sealing(ctx)
	if err := errors.Join(errFile, errSealing); err != nil {
		return nil, "", err
	}
	key := file.Newest()
	if sealing.KeyID != "" { // a newer key may not have been copied anywhere yet
		if key, err = s.keys.storeKey(sealing.KeyID); err != nil {
			return nil, "", err
		}
	}
	recipient, err := age.NewScryptRecipient(key.backupPassphrase())
	if err != nil {
		return nil, "", err
	}
	recipient.SetWorkFactor(passphraseWork)
	return []age.Recipient{recipient}, "encrypted under the store key " + key.ID(), nil
}

// ReadIdentities returns what opens backups, from a file of age's identities or a file of store keys.
func ReadIdentities(path string) ([]age.Identity, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(text, []byte("AGE-SECRET-KEY-")) {
		identities, err := age.ParseIdentities(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		return identities, nil
	}
	file, err := ReadKeyFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s has neither an age identity nor a store key", path)
	}
	var identities []age.Identity
	for _, passphrase := range file.backupPassphrases() {
		identity, err := age.NewScryptIdentity(passphrase)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		identities = append(identities, identity)
	}
	return identities, nil
}

// decrypt returns the plain backup in a file, which need not be encrypted.
func (s *Store) decrypt(file io.Reader, identities []age.Identity) (io.Reader, error) {
	buffered := bufio.NewReader(file)
	if start, _ := buffered.Peek(len(ageMagic)); string(start) != ageMagic { // the next read meets any error again
		return buffered, nil
	}
	if s.keys.path != "" {
		own, err := ReadIdentities(s.keys.path)
		if err != nil {
			return nil, err
		}
		identities = slices.Concat(identities, own)
	}
	if len(identities) == 0 {
		return nil, fmt.Errorf("%w, and there is no store_key", ErrNoIdentity)
	}
	plain, err := age.Decrypt(buffered, identities...)
	if refusal, ok := errors.AsType[*age.NoIdentityMatchError](err); ok {
		if slices.Contains(refusal.StanzaTypes, "scrypt") {
			return nil, fmt.Errorf("%w under another store key", ErrNoIdentity)
		}
		return nil, fmt.Errorf("%w to a recipient of age's", ErrNoIdentity)
	} else if err != nil {
		return nil, damaged(err)
	}
	return plain, nil
}
