package store

import (
	"context"
	"fmt"
	"iter"
	"time"
)

// BlobOverhead is added to each blob's size, so that many small ones also reach the limit.
const BlobOverhead = 256

// PutBlob stores content under a name that follows from it, unless that is there.
func (tx *Tx) PutBlob(name string, content []byte, now time.Time) error {
	sealed, err := tx.sealBytes(inBlobs, content)
	if err != nil {
		return err
	}
	rows, err := tx.exec(`INSERT INTO blobs VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, tx.tenant, name, len(content), micros(now), sealed)
	tx.grown += rows * int64(len(sealed)+BlobOverhead)
	return err
}

// Blob returns a blob's content, or ErrNotFound.
func (v View) Blob(ctx context.Context, name string) ([]byte, error) {
	sealed, err := one(ctx, v.sql, column[[]byte], `SELECT content FROM blobs WHERE tenant = $1 AND name = $2`, v.tenant, name)
	if err != nil {
		return nil, err
	}
	return v.openBytes(ctx, inBlobs, sealed)
}

// A BlobInfo describes a blob.
type BlobInfo struct {
	Name string
	Size int64
	Used time.Time
}

const blobColumns = `SELECT name, size, used FROM blobs WHERE tenant = $1 `

func blobFields(b *BlobInfo) []any { return []any{&b.Name, &b.Size, timeIn{&b.Used}} }

// BlobsAmong describes those of the named blobs that exist.
func (v View) BlobsAmong(ctx context.Context, names []string) (found []BlobInfo, err error) {
	for list, args := range chunks("$%d", names, v.tenant) {
		rows, err := all(ctx, v.sql, blobFields, blobColumns+`AND name IN (`+list+`)`, args...)
		if err != nil {
			return nil, err
		}
		found = append(found, rows...)
	}
	return found, nil
}

// Blobs describes all of the tenant's blobs.
func (v View) Blobs(ctx context.Context) iter.Seq2[BlobInfo, error] {
	return paged(func(after BlobInfo) ([]BlobInfo, error) {
		return all(ctx, v.sql, blobFields, blobColumns+`AND name > $2 ORDER BY name LIMIT $3`, v.tenant, after.Name, 4*pageSize)
	})
}

// UseBlobs notes that a push which is under way relies on blobs.
func (tx *Tx) UseBlobs(names []string, now time.Time) error {
	var b batch
	for list, args := range chunks("$%d", names, tx.tenant, micros(now)) {
		b.add(`UPDATE blobs SET used = $2 WHERE tenant = $1 AND name IN (`+list+`)`, args...)
	}
	return tx.runAll(b)
}

// DeleteBlobs deletes those of the named blobs that have not been used since a time.
func (tx *Tx) DeleteBlobs(names []string, since time.Time) error {
	for list, args := range chunks("$%d", names, tx.tenant, micros(since)) {
		query := fmt.Sprintf(`DELETE FROM blobs WHERE tenant = $1 AND used < $2 AND name IN (%s) RETURNING length(content) + %d`, list, BlobOverhead)
		if _, err := tx.deleteCounted(query, args...); err != nil {
			return err
		}
	}
	return nil
}

// Expire is Update for a change that only deletes old rows. It works on a full disk too.
func (t *Tenant) Expire(ctx context.Context, change func(*Tx) error) error {
	return t.expire(ctx, change)
}
