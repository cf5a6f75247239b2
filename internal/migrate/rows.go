package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"strait/internal/keyring"
	"strait/internal/store"
	"strait/internal/value"
	"strait/internal/wire"
)

// keysAtOnce is how many keys go into one transaction, so that a running master's writes are not held up.
const keysAtOnce = 256

// putRows stores the master's keys and the minions', and the grains and mine data of those that are newly accepted.
func (im *importer) putRows(ctx context.Context, rows *store.Tenant) error {
	ours, inUse, err := storedKeys(ctx, rows)
	if err != nil {
		return err
	}
	if err := im.putSecrets(ctx, rows, inUse); err != nil {
		return err
	}
	for some := range slices.Chunk(im.newKeys(ours), keysAtOnce) {
		minions := make([]importedMinion, len(some))
		for i, key := range some {
			minions[i] = im.gather(key, ours[key.slot()])
		}
		err := im.update(ctx, rows, func(tx *store.Tx) error {
			if err := putAll(tx, minions); err != nil {
				return err
			}
			return tx.Audit(store.Record{Actor: "import", Action: "key.import", Subject: some[0].id,
				Detail: fmt.Sprintf("the first of %d keys from %s", len(some), im.salt.minionsDir())})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (im *importer) update(ctx context.Context, rows *store.Tenant, change func(*store.Tx) error) error {
	if im.DryRun {
		return nil
	}
	if err := rows.Ensure(ctx); err != nil {
		return err
	}
	return rows.Update(ctx, change)
}

// storedKeys returns a tenant's keys by slot, and whether any minion has spoken to it.
func storedKeys(ctx context.Context, rows *store.Tenant) (keys map[string]minionKey, inUse bool, err error) {
	keys = map[string]minionKey{}
	keep := func(row store.Minion, failure error) bool {
		key := minionKey{row.ID, row.State, row.PublicKey}
		keys[key.slot()], inUse, err = key, inUse || row.Version > 0, errors.Join(err, failure)
		return err == nil
	}
	rows.Minions(ctx)(keep)
	rows.DeniedKeys(ctx)(keep)
	return keys, inUse, err
}

// putSecrets replaces a key that the tenant made for itself only while no minion has come to rely on it.
func (im *importer) putSecrets(ctx context.Context, rows *store.Tenant, inUse bool) error {
	for _, name := range []string{keyring.MasterKey, keyring.SigningKey} {
		text := im.secrets[name]
		if text == nil || !im.importRecord.note("secret", name, digest(string(text))) {
			continue
		}
		switch old, err := rows.Secret(ctx, name); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return err
		case bytes.Equal(old.Value, text):
			continue
		case inUse:
			return fmt.Errorf("nothing was imported: the tenant %s has another %s, which its minions know; import into a new tenant",
				im.file.tenant, name)
		default:
			im.warnf("Salt's %s replaces the one that the tenant had, which no minion has used", name)
		}
		im.Secrets = append(im.Secrets, name)
	}
	if len(im.Secrets) == 0 {
		return nil
	}
	return im.update(ctx, rows, func(tx *store.Tx) error {
		for _, name := range im.Secrets {
			if err := tx.PutSecret(name, im.secrets[name]); err != nil {
				return err
			}
		}
		return tx.Audit(store.Record{Actor: "import", Action: "pki.import", Subject: strings.Join(im.Secrets, ", "), Detail: im.salt.pkiDir()})
	})
}

// digest is empty for no key at all.
func (k minionKey) digest() string {
	if k.text == "" {
		return ""
	}
	return digest(string(k.state) + k.text)
}

// newKeys returns the keys that have changed in Salt since the last import, where ours have not.
func (im *importer) newKeys(ours map[string]minionKey) (news []minionKey) {
	gone := maps.Clone(im.importRecord["key"])
	for _, key := range im.keys {
		before, our := gone[key.slot()], ours[key.slot()]
		delete(gone, key.slot())
		switch {
		case key.text == "" || !im.importRecord.note("key", key.slot(), key.digest()) || our == key:
		case our.digest() == before, before == "" && (our.state == store.Pending || our.state == store.Denied):
			news = append(news, key) // a key that only knocked here was nobody's decision
		case our.text == "":
			im.warnf("Salt's %s key of %s is not carried: the id has been deleted here", key.state, key.id)
		default:
			im.warnf("Salt's %s key of %s is not carried: the id's key here, which is %s, stays", key.state, key.id, our.state)
		}
	}
	// A folder that was cleared out after the move must not take the fleet with it, so deleting is left to the operator.
	for _, slot := range slices.Sorted(maps.Keys(gone)) {
		if our := ours[slot]; our.state == store.Accepted {
			im.warnf("Salt no longer has the key of %s, which is still accepted here; master key -d deletes it", our.id)
		}
	}
	return news
}

// An importedMinion is a key, with what Salt has cached about its minion.
type importedMinion struct {
	minionKey
	replaces     bool // another key, from which it must inherit nothing
	grains, mine *value.Map
}

func (im *importer) gather(key, ours minionKey) importedMinion {
	a := importedMinion{minionKey: key, replaces: ours.text != "" && ours.text != key.text}
	if im.Keys[key.state]++; key.state != store.Accepted {
		return a
	}
	var err error
	if a.grains, err = im.salt.cachedGrains(key.id); err != nil {
		im.warnf("%v; targets by grain miss %s until it next asks for its pillar", err, key.id)
	}
	if a.mine, err = im.salt.cachedMine(key.id); err != nil {
		im.warnf("%v; the mine lacks %s until its next mine.update", err, key.id)
	}
	im.Grains += min(a.grains.Len(), 1)
	im.Mine += min(a.mine.Len(), 1)
	return a
}

func putAll(tx *store.Tx, minions []importedMinion) error {
	for _, a := range minions {
		if err := a.put(tx); err != nil {
			return err
		}
	}
	return nil
}

func (a importedMinion) put(tx *store.Tx) (err error) {
	if a.state == store.Denied {
		return tx.PutDeniedKey(a.id, a.text)
	}
	if a.replaces {
		err = tx.DeleteMinion(a.id)
	}
	if err == nil {
		err = tx.PutMinion(a.id, a.state, a.text)
	}
	if err == nil && a.grains.Len() > 0 {
		err = tx.PutGrains(store.Grains{Minion: a.id, Claimed: wire.Marshal(a.grains)})
	}
	for fun, entry := range a.mine.All() {
		if err == nil {
			err = tx.PutMine(a.id, value.Str(fun), wire.Marshal(entry))
		}
	}
	return err
}
