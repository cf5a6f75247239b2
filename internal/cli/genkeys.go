package cli

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"strait/auth"
	"strait/internal/disk"
)

// These are the sizes of key that a master accepts.
const minKeyBits, maxKeyBits = 2048, 8192

// A keyMaker has the flags of salt-key --gen-keys, which needs no master.
type keyMaker struct {
	name, folder string
	bits         int
}

func (m *keyMaker) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&m.name, "gen-keys", "", "write a new pair of keys as `NAME`.pem and NAME.pub, and accept nothing")
	flags.StringVar(&m.folder, "gen-keys-dir", ".", "the `FOLDER` for --gen-keys")
	flags.IntVar(&m.bits, "keysize", 2048, "the size for --gen-keys, in `BITS`")
}

// write keeps a pair that exists and succeeds, as Salt does, so that a script may run twice.
func (m *keyMaker) write(cmd *cobra.Command) error {
	if m.name == "" || filepath.Base(m.name) != m.name {
		return misuse("--gen-keys takes a name such as web01; give its folder with --gen-keys-dir")
	}
	if m.bits < minKeyBits || m.bits > maxKeyBits {
		return misuse("--keysize is from %d to %d, not %d", minKeyBits, maxKeyBits, m.bits)
	}
	private, public := filepath.Join(m.folder, m.name+".pem"), filepath.Join(m.folder, m.name+".pub")
	if _, err := os.Lstat(private); err == nil {
		remark(cmd, "%s exists already, and is kept", private)
		return nil
	}
	key, err := rsa.GenerateKey(rand.Reader, m.bits)
	if err == nil {
		err = os.MkdirAll(m.folder, 0o755)
	}
	if err != nil {
		return err
	}
	// The private key comes last, since it marks the pair as whole.
	if err := disk.Create(public, []byte(auth.PublicText(&key.PublicKey)+"\n"), 0o644); err != nil {
		return err
	}
	if err := disk.Create(private, auth.PrivateText(key), 0o400); err != nil {
		return errors.Join(err, os.Remove(public))
	}
	return nil
}
