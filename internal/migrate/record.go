package migrate

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"

	"strait/internal/store"
)

// importRecordName is the name of the secret that holds the importRecord, so that it is backed up with the keys that it
// describes.
const importRecordName = "import.ledger"

// An importRecord has a digest of each key and option as the last import found it in Salt. Comparing it with Salt and
// with the tenant shows which of the two has changed since.
type importRecord map[string]map[string]string // by kind, and then by name

func readImportRecord(ctx context.Context, rows *store.Tenant) (importRecord, error) {
	l := importRecord{}
	secret, err := rows.Secret(ctx, importRecordName)
	if errors.Is(err, store.ErrNotFound) {
		return l, nil
	} else if err != nil {
		return nil, err
	}
	return l, json.Unmarshal(secret.Value, &l)
}

// note records what Salt has now, and reports whether that is news.
func (l importRecord) note(kind, name, digest string) bool {
	if l[kind] == nil {
		l[kind] = map[string]string{}
	}
	before := l[kind][name]
	l[kind][name] = digest
	return before != digest
}

func (l importRecord) write(tx *store.Tx) error {
	text, _ := json.Marshal(l) // maps of strings always marshal
	return tx.PutSecret(importRecordName, text)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}
