package migrate

import (
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"strait/auth"
	"strait/internal/disk"
	"strait/internal/keyring"
	"strait/internal/store"
	"strait/internal/textfile"
)

// maxKeyFile is far above the text of the largest key that we take.
const maxKeyFile = 64 << 10

// keyFolders are where Salt keeps the keys of each state. Of the first three, it heeds the first that has an id.
var keyFolders = []struct {
	name  string
	state store.KeyState
}{
	{"minions_rejected", store.Rejected},
	{"minions_pre", store.Pending},
	{"minions", store.Accepted},
	{"minions_denied", store.Denied},
}

type minionKey struct {
	id    string
	state store.KeyState
	text  string // in the form of auth.PublicText; empty if the file is damaged
}

// slot names the place of a key. An id has one for a denied key, and one for all other states.
func (k minionKey) slot() string {
	if k.state == store.Denied {
		return "denied/" + k.id
	}
	return k.id
}

// readMinionKeys returns the keys under a PKI folder, at most one for each slot.
func readMinionKeys(dir string, report *Report) (keys []minionKey, err error) {
	first := map[string]string{}
	for _, folder := range keyFolders {
		entries, err := os.ReadDir(filepath.Join(dir, folder.name))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		for _, entry := range entries {
			key, path := minionKey{id: entry.Name(), state: folder.state}, filepath.Join(dir, folder.name, entry.Name())
			if key.id == ".key_cache" {
				continue
			}
			if err := auth.CheckID(key.id); err != nil {
				report.loseKey(key, "%q is not carried: %v", path, err)
				continue
			}
			if other := first[key.slot()]; other != "" {
				report.warnf("%s is not carried: the id is in %s too, which Salt reads first", path, other)
				continue
			}
			first[key.slot()] = folder.name
			if public, err := readKeyFile(path, auth.ParsePublicKey); err != nil {
				report.loseKey(key, "%v; the %s key is not carried, so the minion will count as new", err, key.state)
			} else {
				key.text = auth.PublicText(public)
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// loseKey reports a key that is not carried. That is a blocker if an operator had accepted or rejected the key.
func (r *Report) loseKey(key minionKey, format string, a ...any) {
	if key.state == store.Accepted || key.state == store.Rejected {
		r.blockf("damaged_keys", format, a...)
	} else {
		r.warnf(format, a...)
	}
}

func (im *importer) count(state store.KeyState) (n int) {
	for _, key := range im.keys {
		if key.state == state {
			n++
		}
	}
	return n
}

func readKeyFile[K any](path string, parse func([]byte) (K, error)) (K, error) {
	return parseBounded(path, maxKeyFile, parse)
}

// parseBounded is [disk.Parse] for Salt's folders, which may hold anything.
func parseBounded[T any](path string, limit int64, parse func([]byte) (T, error)) (none T, _ error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return none, err
	case !info.Mode().IsRegular():
		return none, fmt.Errorf("%s: not a file", path)
	case info.Size() > limit:
		return none, fmt.Errorf("%s: larger than %d bytes", path, limit)
	}
	return disk.Parse(path, parse)
}

// masterKeyPath returns the file of the key that minions know the master by, and the option with its passphrase.
func (c *saltConfig) masterKeyPath() (path, passOption string) {
	if c.on("cluster_id") {
		return filepath.Join(c.minionsDir(), "cluster.pem"), "cluster_key_pass"
	}
	// 3008 renames the key after the master's id and leaves a link, whose absolute path is wrong in a copy of the folder.
	dir := c.pkiDir()
	link, _ := os.Readlink(filepath.Join(dir, "master.pem"))
	for _, name := range []string{strings.TrimSuffix(c.text("id", "master"), "_master") + ".pem", filepath.Base(link)} {
		if isFile(filepath.Join(dir, name)) {
			return filepath.Join(dir, name), "key_pass"
		}
	}
	return filepath.Join(dir, "master.pem"), "key_pass"
}

func (im *importer) readPrivateKey(path, passOption string) (*rsa.PrivateKey, error) {
	return readKeyFile(path, func(text []byte) (*rsa.PrivateKey, error) {
		block, _ := pem.Decode(textfile.DecodePEM(text))
		if block == nil || block.Headers["DEK-Info"] == "" {
			return auth.ParsePrivateKey(text)
		}
		for _, pass := range []string{im.KeyPass, im.salt.text(passOption, "")} {
			der, err := x509.DecryptPEMBlock(block, []byte(pass)) //nolint:staticcheck // it is what Salt writes
			if err != nil {
				continue
			}
			if key, err := auth.ParsePrivateKey(pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: der})); err == nil {
				return key, nil
			}
		}
		return nil, errors.New("the key has a passphrase; give it with --key-pass-file")
	})
}

// readMasterKeys reads the master's key, and what signs it.
func (im *importer) readMasterKeys() {
	c := im.salt
	key, err := im.readPrivateKey(c.masterKeyPath())
	switch {
	case err == nil:
		im.secrets[keyring.MasterKey] = auth.PrivateText(key)
	case errors.Is(err, os.ErrNotExist) && len(im.keys) == 0 && len(glob(c.dir, "pki/master/*.pem")) == 0:
		im.warnf("%s has no keys, so this Salt master has never run; if it has, correct root_dir or pki_dir", c.pkiDir())
	default:
		im.blockf("master_key", "%v; the master key is not carried, and minions will refuse any other", err)
	}

	signer := filepath.Join(c.pkiDir(), c.text("master_sign_key_name", "master_sign"))
	signs, offline := c.on("master_sign_pubkey"), error(nil)
	if signs {
		im.table.Set("master_sign_pubkey", true)
	}
	if signs && c.on("master_use_pubkey_signature") && key != nil {
		if offline = im.carrySignature(key, signer+".pub"); offline == nil {
			return
		}
	}
	switch private, err := im.readPrivateKey(signer+".pem", "signing_key_pass"); {
	case err == nil:
		if im.secrets[keyring.SigningKey] = auth.PrivateText(private); offline != nil {
			im.warnf("%v; the master will sign with %s.pem instead", offline, signer)
		}
	case signs:
		im.blockf("master_sign_pubkey", "%v; minions that verify the master key will refuse it; see master pki sign", cmp.Or(offline, err))
	case !errors.Is(err, os.ErrNotExist):
		im.warnf("%v; the signing key is not carried, and Salt is not using it", err)
	}
}

// carrySignature carries a signature that was made where the signing key is kept, if minions would take it.
func (im *importer) carrySignature(key *rsa.PrivateKey, signerPath string) error {
	dir := im.salt.pkiDir()
	path := filepath.Join(dir, im.salt.text("master_pubkey_signature", "master_pubkey_signature"))
	if named := glob(dir, "*_pubkey_signature"); !im.salt.on("master_pubkey_signature") && !exists(path) && len(named) == 1 {
		path = named[0] // 3008 names it after the master's id
	}
	signer, err := readKeyFile(signerPath, auth.ParsePublicKey)
	if err != nil {
		return err
	}
	signature, err := readKeyFile(path, func(text []byte) ([]byte, error) {
		text = textfile.Decode(text)
		_, err := auth.NewMaster(key).EndorseOffline(signer, strings.TrimSpace(string(text)))
		return text, err
	})
	if err != nil {
		return err
	}
	im.table.Set("master_sign_key", im.addExtra("master_sign.pub", []byte(auth.PublicText(signer)+"\n")))
	im.table.Set("master_pubkey_signature", im.addExtra("master_pubkey_signature", signature))
	return nil
}
