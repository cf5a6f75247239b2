package pushed

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"sync"
	"time"

	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/pushed/manifest"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/tree"
)

const (
	readTimeout = 30 * time.Second
	// cacheBytes bounds the blobs that a tenant keeps in memory, for the minions that fetch one file together.
	cacheBytes    = 32 << 20
	cacheOverhead = 160
)

// The cause of a failed read may name the host's database, so only the log has it. Neither may pass for an absent file.
var (
	errUnreadable = tree.Temporary(errors.New("the pushed content cannot be read from the master's database at the moment"))
	errDamaged    = errors.New("the pushed content is missing or damaged in the master's database; the host can restore it from a backup")
)

// blobs are a library's, under one naming key. A restore may bring another.
type blobs struct {
	*Library
	key string
}

// name returns the name in the store of the blob with a hash.
func (b blobs) name(hash string) string {
	mac := hmac.New(sha256.New, []byte(b.key))
	mac.Write([]byte(hash))
	return hex.EncodeToString(mac.Sum(nil)[:20])
}

func (b blobs) read(hash string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(b.ctx, readTimeout)
	defer cancel()
	content, err := b.rows.Blob(ctx, b.name(hash))
	switch {
	case errors.Is(err, store.ErrNotFound), err == nil && manifest.Hash(content) != hash:
		return nil, errDamaged
	case err != nil:
		b.throttle.Warn("blob", "cannot read a pushed file", zap.Error(err))
		return nil, errUnreadable
	}
	return content, nil
}

func (b blobs) list(hash string) (list, error) {
	text, err := b.read(hash)
	if err != nil {
		return list{}, err
	}
	entries, err := manifest.Decode(text)
	if err != nil {
		return list{}, refusal.Invalidf("%w", err)
	}
	return list{entries, len(text)}, nil
}

// A fileReader reads a file from its blobs.
type fileReader struct {
	blobs
	entry *client.TreeEntry

	index int
	blob  []byte // the last that it read, or nil
}

func (r *fileReader) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at < 0 || at >= r.entry.Size {
			return n, io.EOF
		}
		if err := r.seek(int(at / manifest.BlobSize)); err != nil {
			return n, err
		}
		n += copy(p[n:], r.blob[at%manifest.BlobSize:])
	}
	return n, nil
}

func (r *fileReader) seek(index int) (err error) {
	if r.blob != nil && r.index == index {
		return nil
	}
	hash := r.entry.Blobs[index]
	blob := r.cache.get(hash)
	if blob == nil {
		if blob, err = r.read(hash); err != nil {
			return err
		}
		r.cache.put(hash, blob)
	}
	if int64(len(blob)) != manifest.SizeOf(*r.entry, index) {
		return errDamaged
	}
	r.index, r.blob = index, blob
	return nil
}

// A blobCache has some blobs, by hash.
type blobCache struct {
	mu    sync.Mutex
	blobs map[string][]byte
	bytes int
}

func (c *blobCache) get(hash string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blobs[hash]
}

// put makes room at random: minions read in the same order, so the least recently used would be the next one needed.
func (c *blobCache) put(hash string, blob []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blobs == nil {
		c.blobs = map[string][]byte{}
	} else if c.blobs[hash] != nil {
		return
	}
	c.bytes += len(blob) + cacheOverhead
	for other, content := range c.blobs {
		if c.bytes <= cacheBytes {
			break
		}
		delete(c.blobs, other)
		c.bytes -= len(content) + cacheOverhead
	}
	c.blobs[hash] = blob
}

func (c *blobCache) size() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

func (c *blobCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.blobs, c.bytes = nil, 0
}
