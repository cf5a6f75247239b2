package sls

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"go.uber.org/zap"

	"strait/internal/value"
)

func newKey() *openpgp.Entity {
	return must(openpgp.NewEntity("", "", "salt@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA}))
}

func armored(t *testing.T, kind string, write func(io.Writer) error) string {
	var b bytes.Buffer
	w := must(armor.Encode(&b, kind, nil))
	if err := write(w); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return b.String()
}

func keyDir(t *testing.T, key *openpgp.Entity) string {
	secret := armored(t, openpgp.PrivateKeyType, func(w io.Writer) error { return key.SerializePrivateWithoutSigning(w, nil) })
	return write(t, map[string]string{"secret.asc": strings.ReplaceAll(secret, "\n", "\r\n"), "gpg.conf": "no-tty\n"})
}

func TestDecryptsOnlyWithTheTenantsOwnKeys(t *testing.T) {
	key := newKey()
	message := armored(t, "PGP MESSAGE", func(w io.Writer) error {
		plain := must(openpgp.Encrypt(w, []*openpgp.Entity{key}, nil, nil, nil))
		must(io.WriteString(plain, "hunter2\n"))
		return plain.Close()
	})
	in := &Input{Path: "a.sls", Text: []byte("#!yaml|gpg\nuser: app\npassword: |\n  " + strings.ReplaceAll(message, "\n", "\n  "))}
	own := keyDir(t, key)
	for dir, want := range map[string]string{
		own:                 "{'user': 'app', 'password': 'hunter2'}",
		keyDir(t, newKey()): "a.sls:3: cannot decrypt a PGP message: it is not for any key in gpg_keydir or gpg_keys",
		"":                  "a.sls:3: cannot decrypt a PGP message: the tenant has no gpg_keydir, and no gpg_keys",
	} {
		if got := shown(renderer(Config{HostConfig: HostConfig{GPGKeyDir: dir}}).Render(t.Context(), in)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}

	r := renderer(Config{HostConfig: HostConfig{GPGKeyDir: own}})
	if got, err := r.Decrypt([]any{message}); err != nil || value.Repr(got) != "['hunter2']" {
		t.Errorf("Decrypt gives %v, %v", got, err)
	}
	data := must(io.ReadAll(must(armor.Decode(strings.NewReader(message))).Body))
	data[len(data)-26] ^= 1
	if got, err := r.Decrypt(armored(t, "PGP MESSAGE", func(w io.Writer) error { _, err := w.Write(data); return err })); err == nil {
		t.Errorf("a damaged message gives %q", got)
	}
}

func TestRefusesAKeyWithAPassphrase(t *testing.T) {
	key := newKey()
	if err := key.EncryptPrivateKeys([]byte("x"), nil); err != nil {
		t.Fatal(err)
	}
	if _, err := New(Config{HostConfig: HostConfig{GPGKeyDir: keyDir(t, key)}}, zap.NewNop()); err == nil || !strings.Contains(err.Error(), "has a passphrase") {
		t.Errorf("got %v", err)
	}
}
