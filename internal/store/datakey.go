package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// Each tenant's values are sealed under a data key of its own, and only the data keys under the store key. So a new
// store key rewrites one row for each tenant, and deleting that row makes what is left of a tenant unreadable.
//
// A sealed value is sealedMark, the number of the hour in four bytes, and AES-256-GCM with a random nonce. GCM allows
// 2^32 random nonces under one key, which a large fleet's returns would use up in weeks. So each hour has a key of its
// own, derived from the data key.
const (
	sealedMark   = 0xc1 // the one byte that msgpack never starts with
	sealedHeader = 1 + 4
	dataKeySize  = 32
)

// errUnreadable is wrapped by the error for a sealed value that this node cannot open, however often it asks.
var errUnreadable = errors.New("cannot open the tenant's sealed data")

type dataKey struct {
	secret []byte
	recent [32]atomic.Pointer[hourKey] // a cache, by the hour's number
}

type hourKey struct {
	hour uint32
	cipher.AEAD
}

func (k *dataKey) forHour(hour uint32) cipher.AEAD {
	slot := &k.recent[hour%uint32(len(k.recent))]
	if cached := slot.Load(); cached != nil && cached.hour == hour {
		return cached.AEAD
	}
	// None of these fails for a key of this size.
	derived, _ := hkdf.Expand(sha256.New, k.secret, fmt.Sprint("strait hour ", hour), dataKeySize)
	block, _ := aes.NewCipher(derived)
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	slot.Store(&hourKey{hour, aead})
	return aead
}

// seal ties a value to its purpose, so that it cannot be moved to a column that more people may read. Without a key,
// the value stays as it is.
func (k *dataKey) seal(purpose string, plain []byte) []byte {
	if k == nil {
		return blob(plain)
	}
	hour := uint32(time.Now().Unix() / 3600)
	aead := k.forHour(hour)
	header := append(make([]byte, 0, sealedHeader+len(plain)+aead.Overhead()), sealedMark)
	return aead.Seal(binary.BigEndian.AppendUint32(header, hour), nil, plain, []byte(purpose))
}

func (k *dataKey) open(purpose string, sealed []byte) (plain []byte, ok bool) {
	if len(sealed) < sealedHeader {
		return nil, false
	}
	plain, err := k.forHour(binary.BigEndian.Uint32(sealed[1:])).Open(nil, nil, sealed[sealedHeader:], []byte(purpose))
	return plain, err == nil
}

func isSealed(stored []byte) bool { return len(stored) > 0 && stored[0] == sealedMark }

// A keyring has the file of store keys, and a cache of the data keys that have been read.
type keyring struct {
	path     string
	dataKeys sync.Map // of tenant to *dataKey
}

// A dataKeyRow is a data key as it is stored.
type dataKeyRow struct {
	tenant, keyID string
	sealed        []byte
}

const (
	dataKeyColumns = `SELECT tenant, key_id, sealed FROM data_keys `
	insertDataKey  = `INSERT INTO data_keys (tenant, key_id, sealed) VALUES ($1, $2, $3)`
)

func dataKeyFields(r *dataKeyRow) []any { return []any{&r.tenant, &r.keyID, &r.sealed} }

// binding ties what a store key seals to its row, so that whoever can write to the database cannot give it to another tenant.
func binding(tenant, name string) []byte { return []byte(tenant + "\x00" + name) }

func (k *keyring) wrap(keyID, tenant string, secret []byte) (dataKeyRow, error) {
	aead, err := k.storeCipher(keyID)
	if err != nil {
		return dataKeyRow{}, err
	}
	return dataKeyRow{tenant, keyID, aead.Seal(nil, nil, secret, binding(tenant, ""))}, nil
}

func (k *keyring) unwrap(row dataKeyRow) ([]byte, error) {
	aead, err := k.storeCipher(row.keyID)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	secret, err := aead.Open(nil, nil, row.sealed, binding(row.tenant, ""))
	if err != nil {
		return nil, fmt.Errorf("%w: the data key of the tenant %q was altered in the database", errUnreadable, row.tenant)
	}
	return secret, nil
}

// readDataKey returns the tenant's data key, or nil if it has none, and caches it.
func (v View) readDataKey(ctx context.Context) (*dataKey, error) {
	row, err := optional(one(ctx, v.sql, dataKeyFields, dataKeyColumns+`WHERE tenant = $1`, v.tenant))
	if err != nil || row.sealed == nil {
		return nil, err
	}
	secret, err := v.keys.unwrap(row)
	if err != nil {
		return nil, err
	}
	key := &dataKey{secret: secret}
	v.keys.dataKeys.Store(v.tenant, key)
	return key, nil
}

// open returns a stored value, which need not be sealed. It may run a query, so no other may be under way.
func (v View) open(ctx context.Context, purpose string, stored []byte) ([]byte, error) {
	if !isSealed(stored) {
		return stored, nil
	}
	if key, cached := v.keys.dataKeys.Load(v.tenant); cached {
		if plain, ok := key.(*dataKey).open(purpose, stored); ok {
			return plain, nil
		}
	}
	key, err := v.readDataKey(ctx) // the cached one may be that of an earlier tenant with this name
	if err != nil {
		return nil, err
	}
	if key == nil {
		return nil, fmt.Errorf("%w: the tenant %q has no data key", errUnreadable, v.tenant)
	}
	plain, ok := key.open(purpose, stored)
	if !ok {
		return nil, fmt.Errorf("%w: a value in %s of the tenant %q was altered in the database", errUnreadable, purpose, v.tenant)
	}
	return plain, nil
}

// writeKeys caches the data keys that a session seals with. A value under a key that is gone would be lost, so the cache
// holds only while clock.key_epoch stays the same. Every transaction reads that number as it starts, and one that adds
// or deletes a data key draws a new one. A rollback puts the old number back, and so empties the cache too.
// Returns are written before their transaction has the lock, and commit only if the number is still the same.
type writeKeys struct {
	epoch    int64
	byTenant map[string]*dataKey // nil for a tenant whose values are not sealed
}

func (w *writeKeys) follow(epoch int64) {
	if w.byTenant == nil || w.epoch != epoch {
		*w = writeKeys{epoch, map[string]*dataKey{}}
	}
}

func (tx *Tx) newKeyEpoch() error {
	tx.session.keys.follow(mathrand.Int64())
	return tx.run(`UPDATE clock SET key_epoch = $1`, tx.session.keys.epoch)
}

// dataKey returns the key to seal the tenant's values with, which it makes on first use, or nil if nothing is sealed.
func (tx *Tx) dataKey() (*dataKey, error) {
	if key, cached := tx.session.keys.byTenant[tx.tenant]; cached {
		return key, nil
	}
	key, err := tx.readDataKey(tx.ctx)
	if err == nil && key == nil {
		key, err = tx.addDataKey()
	}
	if err == nil {
		tx.session.keys.byTenant[tx.tenant] = key
	}
	return key, err
}

func (tx *Tx) addDataKey() (*dataKey, error) {
	sealing, err := tx.sealing(tx.ctx)
	if err != nil || sealing.KeyID == "" {
		return nil, err
	}
	if !tx.session.locked {
		return nil, errNeedsLock
	}
	secret := make([]byte, dataKeySize)
	rand.Read(secret)
	row, err := tx.keys.wrap(sealing.KeyID, tx.tenant, secret)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(tx.run(insertDataKey, row.tenant, row.keyID, row.sealed), tx.newKeyEpoch()); err != nil {
		return nil, err
	}
	return &dataKey{secret: secret}, nil
}

// seal returns a value as it is to be stored.
func (tx *Tx) seal(purpose string, plain []byte) ([]byte, error) {
	if len(plain) == 0 {
		return blob(plain), nil
	}
	key, err := tx.dataKey()
	if err != nil {
		return nil, err
	}
	return key.seal(purpose, plain), nil
}

func (tx *Tx) deleteDataKey() error {
	others, err := all(tx.ctx, tx.sql, dataKeyFields, dataKeyColumns+`WHERE tenant <> $1`, tx.tenant)
	if err != nil {
		return err
	}
	tx.keys.dataKeys.Delete(tx.tenant)
	return errors.Join(tx.replaceDataKeys(others), tx.newKeyEpoch())
}

// replaceDataKeys writes the whole table anew. On SQLite that leaves no copy of an old row: every page of the table is
// overwritten with zeros, and the write-ahead log is emptied after the commit.
func (tx *Tx) replaceDataKeys(rows []dataKeyRow) error {
	var b batch
	b.add(`DELETE FROM data_keys`)
	for _, row := range rows {
		b.add(insertDataKey, row.tenant, row.keyID, row.sealed)
	}
	if tx.sql.postgres {
		return tx.runAll(b)
	}
	tx.session.emptyLog, tx.session.measureLogAt = true, time.Time{}
	// A pragma takes effect when it is prepared, so it must not be among the prepared statements.
	if _, err := tx.session.conn.ExecContext(tx.ctx, `PRAGMA secure_delete = ON`); err != nil {
		return err
	}
	err := tx.runAll(b)
	_, errOff := tx.session.conn.ExecContext(tx.ctx, `PRAGMA secure_delete = OFF`)
	return errors.Join(err, errOff)
}
