package migrate

import (
	"errors"
	"fmt"
	"path/filepath"

	"strait/internal/client"
	"strait/internal/keyring"
	"strait/internal/store"
)

// ExportKeys is [Export] for keys that a master has sent, which come without the tenant's settings.
func ExportKeys(keys []client.ExportedKey, o ExportOptions) (*Report, error) {
	private, minions := map[string][]byte{}, map[string]minionKey{}
	for _, sent := range keys {
		key := minionKey{sent.Name, store.KeyState(sent.State), sent.Text}
		switch {
		case sent.State == "":
			private[sent.Name] = []byte(sent.Text)
		case !filepath.IsLocal(key.id) || filepath.Base(key.id) != key.id || key.id == ".":
			return nil, fmt.Errorf("the master sent the id %.80q, which cannot be the name of a file", key.id)
		default:
			minions[key.slot()] = key
		}
	}
	return export("", o, func(e *exporter) error {
		e.warnf("only keys are exported by URL; give salt-master the tenant's settings and trees yourself")
		err := e.planMasterKey(private[keyring.MasterKey])
		if signer := private[keyring.SigningKey]; signer != nil {
			err = errors.Join(err, e.planSigner(signer))
		}
		return errors.Join(err, e.planMinionKeys(minions))
	})
}
