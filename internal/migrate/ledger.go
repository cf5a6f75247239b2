package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"

	"strait/internal/store"
)

// ledgerName is the ledger's among a tenant's secrets, where it goes wherever the keys that it describes do.
const ledgerName = "import.ledger"

// A ledger has a digest of each key and option as the last import found it in Salt. Set against Salt and the tenant as
// they are now, it tells which of the two has changed.
type ledger map[string]map[string]string // by kind, and then by name

func readLedger(ctx context.Context, rows *store.Tenant) (ledger, error) {
	l := ledger{}
	secret, err := rows.Secret(ctx, ledgerName)
	if errors.Is(err, store.ErrNotFound) {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	return l, json.Unmarshal(secret.Value, &l)
}

// note records what Salt has now, and reports whether that is news.
func (l ledger) note(kind, name, digest string) bool {
	if l[kind] == nil {
		l[kind] = map[string]string{}
	}
	before := l[kind][name]
	l[kind][name] = digest
	return before != digest
}

func (l ledger) write(tx *store.Tx) error {
	text, _ := json.Marshal(l) // maps of strings always marshal
	return tx.PutSecret(ledgerName, text)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}
