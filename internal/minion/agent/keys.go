package agent

import (
	"cmp"
	"crypto/rsa"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/value"
)

// The files of a PKI folder, named as Salt names them.
const (
	KeyFile       = "minion.pem"
	PublicKeyFile = "minion.pub"
	MasterKeyFile = "minion_master.pub"
)

// identity gathers what the agent brings to a sign-in.
func (a *Agent) identity() (m auth.Minion, err error) {
	m = auth.Minion{ID: a.cfg.ID, Key: a.cfg.Key, Suite: a.cfg.Suite, SigningKey: a.cfg.SigningKey, MasterFinger: a.cfg.MasterFinger}
	if a.cfg.AutosignGrains != nil {
		m.Grains = &value.Map{}
		for _, name := range a.cfg.AutosignGrains {
			m.Grains.Set(name, a.grains.get().Get(name))
		}
	}
	if m.Key == nil {
		if m.Key, err = EnsureKey(a.cfg.PKIDir); err != nil {
			return m, err
		}
	}
	if a.cfg.PKIDir != "" {
		if m.MasterKey, err = ReadPublicKey(filepath.Join(a.cfg.PKIDir, MasterKeyFile)); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	return m, err
}

// ReadKey returns the minion's key from a PKI folder.
func ReadKey(dir string) (*rsa.PrivateKey, error) {
	return disk.Parse(filepath.Join(dir, KeyFile), auth.ParsePrivateKey)
}

// ReadPublicKey returns the key in a file.
func ReadPublicKey(path string) (*rsa.PublicKey, error) { return disk.Parse(path, auth.ParsePublicKey) }

// EnsureKey is ReadKey, but makes the folder and the key if there is none. Of
// two programs that do so at once, both get the same. An empty dir gives a key
// that is not kept.
func EnsureKey(dir string) (*rsa.PrivateKey, error) {
	if dir == "" {
		return auth.GenerateKey()
	}
	if key, err := ReadKey(dir); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	key, err := auth.GenerateKey()
	if err != nil {
		return nil, err
	}
	if err := disk.Create(filepath.Join(dir, KeyFile), auth.PrivateText(key), 0o600); errors.Is(err, fs.ErrExist) {
		return ReadKey(dir)
	} else if err != nil {
		return nil, err
	}
	return key, disk.Write(filepath.Join(dir, PublicKeyFile), []byte(auth.PublicText(&key.PublicKey)), 0o644)
}

// pinMaster remembers the first master's key, and refuses another unless the
// signing key has vouched for it. The masters of one agent share the file, so
// failing over is no way around the pin.
func (a *Agent) pinMaster(key *rsa.PublicKey) error {
	if a.cfg.PKIDir == "" {
		return nil
	}
	path, text := filepath.Join(a.cfg.PKIDir, MasterKeyFile), []byte(auth.PublicText(key))
	pinned, err := ReadPublicKey(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		if err := disk.Create(path, text, 0o644); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return a.pinMaster(key)
	case err != nil || pinned.Equal(key):
		return err
	case a.cfg.SigningKey != nil:
		return disk.Write(path, text, 0o644)
	}
	return fmt.Errorf("the master's key is not the one in %s; masters must share a key, or a signing key with verify_master_pubkey_sign", path)
}
