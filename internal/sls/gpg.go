package sls

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"

	"strait/internal/jinja/py"
	"strait/internal/textfile"
	"strait/internal/value"
)

const (
	messageStart = "-----BEGIN PGP MESSAGE-----"
	messageEnd   = "-----END PGP MESSAGE-----"
	secretStart  = "-----BEGIN PGP PRIVATE KEY BLOCK-----"

	// maxPlaintext bounds one message, which may be compressed.
	maxPlaintext = 64 << 20
)

type keyring openpgp.EntityList

// loadKeyring reads the secret keys from the files in dir, armored or not. It passes over other files, so the keys can
// be exported into GnuPG's own folder.
func loadKeyring(dir string) (keyring, error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var ring keyring
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		keys, err := readKeys(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		ring = append(ring, keys...)
	}
	if len(ring) == 0 {
		return nil, fmt.Errorf("%s holds no exported secret key, and GnuPG's own files are not read; run: "+
			"(umask 077; gpg --homedir %[1]s --export-secret-keys --armor > %s)", dir, filepath.Join(dir, "secret.asc"))
	}
	return ring, nil
}

func readKeys(name string) (openpgp.EntityList, error) {
	data, err := textfile.ReadPEM(name)
	if err != nil {
		return nil, err
	}
	return parseKeys(data)
}

func parseKeys(data []byte) (openpgp.EntityList, error) {
	var keys openpgp.EntityList
	blocks := bytes.Split(data, []byte(secretStart))[1:]
	for _, block := range blocks {
		more, err := openpgp.ReadArmoredKeyRing(strings.NewReader(secretStart + string(block)))
		if err != nil {
			return nil, err
		}
		keys = append(keys, more...)
	}
	if len(blocks) == 0 {
		keys, _ = openpgp.ReadKeyRing(bytes.NewReader(data)) // an error means that it is some other file
	}
	keys = slices.DeleteFunc(keys, func(e *openpgp.Entity) bool { return e.PrivateKey == nil })
	for _, key := range keys.DecryptionKeys() {
		if key.PrivateKey.Encrypted {
			return nil, fmt.Errorf("the key %s has a passphrase; remove it with gpg --passwd, and export the key again",
				key.PublicKey.KeyIdString())
		}
	}
	return keys, nil
}

// Decrypt returns a copy of v in which each PGP message is replaced by its content, as the gpg renderer does.
func (r *Renderer) Decrypt(v any) (result any, err error) {
	err = py.Try(func() {
		result = value.MapScalars(v, func(v any, _ []any) any { return py.Must(r.decryptAll(v, func(int) {})) })
	})
	return result, err
}

func (r *run) decrypt(d *document) any {
	return value.MapScalars(d.data, func(v any, path []any) any {
		r.t.Step(1)
		plain, err := r.decryptAll(v, func(size int) {
			py.Check(context.Cause(r.t.Context()))
			r.t.Alloc(size)
		})
		if err != nil {
			py.Check(d.errorAt(d.lines().At(path...), err))
		}
		return plain
	})
}

// decryptAll decrypts the messages within one scalar, and tells pay the size of each.
func (r *Renderer) decryptAll(v any, pay func(size int)) (any, error) {
	text, _ := v.(string)
	if data, ok := v.([]byte); ok {
		text = string(data)
	}
	var out []byte
	found := false
	for {
		before, rest, _ := strings.Cut(text, messageStart)
		message, after, ok := strings.Cut(rest, messageEnd)
		if !ok {
			break
		}
		plain, err := shared(&r.cache, plaintextPart, []byte(message), "", func() ([]byte, int, error) {
			plain, err := r.keyring.open(message)
			return plain, cap(plain), err
		})
		if err != nil {
			return nil, fmt.Errorf("cannot decrypt a PGP message: %w", err)
		}
		pay(len(plain))
		out, text, found = append(append(out, before...), plain...), after, true
	}
	if !found {
		return v, nil
	}
	if out = bytes.TrimRight(append(out, text...), "\n"); utf8.Valid(out) {
		return string(out), nil
	}
	return out, nil
}

// open decrypts what lies between a message's first and last lines. It may be indented, or have \n for its line breaks.
func (k keyring) open(message string) ([]byte, error) {
	if len(k) == 0 {
		return nil, errors.New("the tenant has no gpg_keydir, and no gpg_keys")
	}
	// Unlike GnuPG, the library needs the empty line that ends the headers.
	body := messageStart + "\n\n"
	lines := strings.Split(strings.ReplaceAll(message, `\n`, "\n"), "\n")
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, ":") })
	body += strings.Join(strings.Fields(strings.Join(lines, "\n")), "\n") + "\n" + messageEnd
	block, err := armor.Decode(strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	details, err := openpgp.ReadMessage(block.Body, openpgp.EntityList(k), nil, nil)
	if errors.Is(err, pgperrors.ErrKeyIncorrect) {
		return nil, errors.New("it is not for any key in gpg_keydir or gpg_keys")
	} else if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(details.UnverifiedBody, maxPlaintext+1))
	if len(plain) > maxPlaintext {
		return nil, fmt.Errorf("%w: it holds more than %d MiB", ErrLimit, maxPlaintext>>20)
	}
	if !details.LiteralData.IsBinary {
		plain = bytes.ReplaceAll(plain, []byte("\r"), nil) // gpg --textmode stores CRLF
	}
	return plain, err
}
