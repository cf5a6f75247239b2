package migrate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"strait/auth"
	"strait/internal/keyring"
	"strait/internal/store"
	"strait/internal/tenant"
	"strait/internal/textfile"
)

// maxListed bounds the files that one error names.
const maxListed = 20

// ExportOptions say where to export to, and what may be lost there.
type ExportOptions struct {
	Dir    string // a PKI folder, or a configuration folder of Salt's that names one
	Force  bool   // replace keys that differ
	Prune  bool   // delete the keys of minions that the tenant does not have
	DryRun bool
}

// An exporter plans every change before it makes any.
type exporter struct {
	ExportOptions
	*Report
	salt      *saltConfig
	writes    map[string][]byte
	removals  []string
	conflicts []string
	options   []byte // for exportedOptions, if that is to change
}

// Export writes a tenant's keys as Salt keeps them, and the options that Salt's configuration lacks. If any file there
// holds another key, then without Force it fails, and writes nothing.
func Export(ctx context.Context, t *tenant.Tenant, o ExportOptions) (*Report, error) {
	return export(t.Name(), o, func(e *exporter) error {
		minions, _, err := storedKeys(ctx, t.Rows())
		if err != nil {
			return err
		}
		return errors.Join(e.planMaster(ctx, t), e.planMinionKeys(minions), e.planOptions(t.Config()))
	})
}

func export(name string, o ExportOptions, plan func(*exporter) error) (_ *Report, err error) {
	e := &exporter{ExportOptions: o, Report: &Report{Tenant: name, Keys: map[store.KeyState]int{}}, writes: map[string][]byte{}}
	if e.salt = bareSalt(o.Dir); isConfigDir(o.Dir) {
		if e.salt, err = readSalt(o.Dir, e.Report); err != nil {
			return nil, err
		}
	} else if entries, _ := os.ReadDir(o.Dir); len(entries) > 0 && !exists(filepath.Join(o.Dir, keyFolders[0].name)) {
		e.warnf("%s holds other things than Salt's keys; salt-master reads only its pki_dir, such as /etc/salt/pki/master", o.Dir)
	}
	if err := plan(e); err != nil {
		return nil, err
	}
	if n := len(e.conflicts); n > 0 && !o.Force {
		return nil, fmt.Errorf("nothing was written, since these files hold other keys than the tenant's (%d in all); "+
			"export to an empty folder, or replace them with --force:\n  %s", n, strings.Join(e.conflicts[:min(n, maxListed)], "\n  "))
	}
	for _, path := range e.conflicts {
		e.warnf("%s held another key, and is replaced", path)
	}
	if o.DryRun {
		return e.Report, nil
	}
	return e.Report, e.apply()
}

func (e *exporter) planMaster(ctx context.Context, t *tenant.Tenant) error {
	key, err := t.Rows().Secret(ctx, keyring.MasterKey)
	if errors.Is(err, store.ErrNotFound) {
		return fmt.Errorf("the tenant %s has no keys yet", t.Name())
	} else if err != nil {
		return err
	}
	if err := e.planMasterKey(key.Value); err != nil {
		return err
	}

	cfg, dir := t.Config(), e.salt.pkiDir()
	if cfg.KeySignature != "" {
		signature, err := textfile.Read(cfg.KeySignature)
		if err != nil {
			return err
		}
		e.plan(filepath.Join(dir, e.salt.text("master_pubkey_signature", "master_pubkey_signature")), signature, func(text []byte) (string, error) {
			return strings.TrimSpace(string(text)), nil
		})
	}
	if key, err = t.Rows().Secret(ctx, keyring.SigningKey); cfg.SignKey != "" {
		key.Value, err = textfile.ReadPEM(cfg.SignKey)
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return e.planSigner(key.Value)
}

func (e *exporter) planMasterKey(private []byte) error {
	path, _ := e.salt.masterKeyPath()
	return e.planPair(keyring.MasterKey, strings.TrimSuffix(path, ".pem"), private)
}

// planSigner takes the signing key, or only its public half.
func (e *exporter) planSigner(key []byte) error {
	stem := filepath.Join(e.salt.pkiDir(), e.salt.text("master_sign_key_name", "master_sign"))
	if _, notPublic := auth.ParsePublicKey(key); notPublic != nil {
		return e.planPair(keyring.SigningKey, stem, key)
	}
	e.plan(stem+".pub", key, publicTextOfPublicKey)
	return nil
}

// planPair plans the files stem.pem and stem.pub.
func (e *exporter) planPair(name, stem string, private []byte) error {
	key, err := auth.ParsePrivateKey(private)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	samePublic := !e.plan(stem+".pub", []byte(auth.PublicText(&key.PublicKey)), publicTextOfPublicKey)
	if old, _ := os.ReadFile(stem + ".pem"); samePublic && strings.Contains(string(old), "ENCRYPTED") {
		return nil // its passphrase stays on it
	}
	if e.plan(stem+".pem", auth.PrivateText(key), publicTextOfPrivateKey) {
		e.Secrets = append(e.Secrets, name)
	}
	return nil
}

// plan reports whether a file is to be written, which it is unless it has the same meaning already.
func (e *exporter) plan(path string, content []byte, meaning func([]byte) (string, error)) bool {
	wanted, _ := meaning(content) // it has been parsed before
	found, err := readKeyFile(path, meaning)
	if err == nil && found == wanted {
		return false
	}
	if !errors.Is(err, os.ErrNotExist) {
		e.conflicts = append(e.conflicts, path)
	}
	e.writes[path] = content
	return true
}

func publicTextOfPublicKey(text []byte) (string, error) {
	key, err := auth.ParsePublicKey(text)
	if err != nil {
		return "", err
	}
	return auth.PublicText(key), nil
}

func publicTextOfPrivateKey(text []byte) (string, error) {
	key, err := auth.ParsePrivateKey(text)
	if err != nil {
		return "", err
	}
	return auth.PublicText(&key.PublicKey), nil
}

func (e *exporter) planMinionKeys(ours map[string]minionKey) error {
	for _, folder := range keyFolders {
		dir := filepath.Join(e.salt.minionsDir(), folder.name)
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			e.planStray(filepath.Join(dir, entry.Name()), minionKey{id: entry.Name(), state: folder.state}, ours)
		}
		for _, slot := range slices.Sorted(maps.Keys(ours)) {
			if key := ours[slot]; key.state == folder.state && e.plan(filepath.Join(dir, key.id), []byte(key.text), publicTextOfPublicKey) {
				e.Keys[key.state]++
			}
		}
	}
	return nil
}

// planStray decides about a file of Salt's, if the tenant has no key that belongs in its place.
func (e *exporter) planStray(path string, theirs minionKey, ours map[string]minionKey) {
	our, known := ours[theirs.slot()]
	switch {
	case our.state == theirs.state || theirs.id == ".key_cache":
		return
	case !known && !e.Prune:
		if theirs.state == store.Accepted {
			e.warnf("%s stays accepted by Salt, though the tenant has no such key; --prune deletes it", path)
		}
		return
	case !known:
		e.warnf("%s is deleted, since the tenant has no such key", path)
	default:
		if text, _ := readKeyFile(path, publicTextOfPublicKey); text != our.text {
			e.conflicts = append(e.conflicts, path)
		} else {
			e.warnf("the key of %s moves from %s to %s", our.id, theirs.state, our.state)
		}
	}
	e.removals = append(e.removals, path)
}

func (e *exporter) apply() error {
	for _, folder := range keyFolders {
		if err := os.MkdirAll(filepath.Join(e.salt.minionsDir(), folder.name), 0o700); err != nil {
			return err
		}
	}
	for path, content := range e.writes {
		write := func(path string, content []byte) error { return os.WriteFile(path, content, 0o644) }
		if strings.Contains(string(content), "PRIVATE KEY") {
			write = writePrivate
		}
		if err := write(path, content); err != nil {
			return err
		}
	}
	if e.options != nil { // a site's options may hold passwords
		if err := writePrivate(filepath.Join(e.salt.dir, exportedOptions), e.options); err != nil {
			return err
		}
	}
	for _, path := range e.removals {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
