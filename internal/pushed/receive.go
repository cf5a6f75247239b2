package pushed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"strait/internal/client"
	"strait/internal/config"
	"strait/internal/pushed/manifest"
	"strait/internal/refusal"
	"strait/internal/store"
)

// The limits of one call of Put, which is one transaction.
const (
	maxPutBlobs = 1024
	maxPutBytes = 8 << 20
)

// A push needs room for a spareShare-th more than it sends. A tenant whose quota it filled could start no job.
const spareShare = 10

// anySize stands for the size of a list, which nothing states.
const anySize = -1

// Put stores blobs, unless they would take the tenant's stored bytes over quota.
func (l *Library) Put(ctx context.Context, contents [][]byte, quota config.Size) error {
	var size int64
	for _, content := range contents {
		if size += int64(len(content)); len(content) == 0 || len(content) > manifest.BlobSize {
			return refusal.Invalidf("a blob has from 1 to %d bytes", manifest.BlobSize)
		}
	}
	if len(contents) > maxPutBlobs || size > maxPutBytes {
		return refusal.New(refusal.TooLarge, "send at most %d blobs, and %v, at once", maxPutBlobs, config.Size(maxPutBytes))
	}
	b, err := l.openBlobs(ctx)
	if err != nil {
		return err
	}
	names := make([]string, len(contents))
	for i, content := range contents {
		names[i] = b.name(manifest.Hash(content))
	}
	return l.rows.Update(ctx, func(tx *store.Tx) error {
		stored, err := tx.StoredBytes(tx.Context())
		if err == nil && stored+size > int64(quota) {
			return errNoRoom(size, stored, quota)
		}
		for i := 0; i < len(contents) && err == nil; i++ {
			err = tx.PutBlob(names[i], contents[i], time.Now())
		}
		return err
	})
}

func errNoRoom(size, stored int64, quota config.Size) error {
	return refusal.New(refusal.OverQuota, "the push needs %d bytes, and the tenant already stores %d of its max_stored_bytes, %v; "+
		"push less, run \"master tree prune\", or have the host raise the limit", size, stored, quota)
}

func (l *Library) openBlobs(ctx context.Context) (blobs, error) {
	trees, err := l.rows.EnsureTrees(ctx)
	return blobs{l, string(trees.NamingKey)}, err
}

// Missing returns the hashes of the lists of a manifest that the tenant lacks or, once it has those, of the files' blobs.
// As soon as it has the lists, it refuses a tree that breaks a rule or does not fit in quota. served is the push in force, or nil.
func (l *Library) Missing(ctx context.Context, served *Tree, m client.Manifest, quota config.Size) ([]string, error) {
	t, missing, err := l.stage(ctx, served, m)
	if err != nil || t == nil || len(missing) == 0 {
		return missing, err
	}
	needed, errNeeded := t.needs(served)
	stored, errStored := l.rows.StoredBytes(ctx)
	if err := cmp.Or(errNeeded, errStored); err != nil {
		return nil, err
	}
	var size int64
	for _, hash := range missing {
		size += needed[hash].size + store.BlobOverhead
	}
	if size += size / spareShare; stored+size > int64(quota) {
		return nil, errNoRoom(size, stored, quota)
	}
	return missing, nil
}

// Stage returns a tree that can be read and committed. The tenant must have all its blobs.
func (l *Library) Stage(ctx context.Context, served *Tree, m client.Manifest) (*Tree, error) {
	t, missing, err := l.stage(ctx, served, m)
	if len(missing) > 0 {
		return nil, errMissing(missing)
	}
	return t, err
}

func errMissing(hashes []string) error {
	return refusal.New(refusal.Conflict, "the master lacks %d of the push's blobs, such as %s; push again", len(hashes), hashes[0])
}

func (l *Library) stage(ctx context.Context, served *Tree, m client.Manifest) (t *Tree, missing []string, err error) {
	if err := manifest.Check(m); err != nil {
		return nil, nil, refusal.Invalidf("%w", err)
	}
	l.staging.Lock()
	defer l.staging.Unlock()
	t = &Tree{Manifest: m, Info: client.Push{Created: time.Now().UTC().Truncate(time.Microsecond)}}
	if t.blobs, err = l.openBlobs(ctx); err != nil {
		return nil, nil, err
	}
	if missing, err = t.blobs.hold(ctx, listsOf(m)); err != nil || len(missing) > 0 {
		return nil, missing, err
	}
	if served != nil { // first, so that the two share their files
		_, _ = served.contents() // a push may be the cure for one that cannot be read
	}
	c, err := t.contents()
	if err != nil {
		return nil, nil, err
	}
	t.Info.Files, t.Info.Bytes = c.Files, c.Bytes
	needed, err := t.needs(served)
	if err == nil {
		missing, err = t.blobs.hold(ctx, needed)
	}
	return t, missing, err
}

// A need is what a tree expects of a blob.
type need struct {
	size int64
	path string
}

func listsOf(m client.Manifest) map[string]need {
	lists := map[string]need{}
	for _, hash := range m.Lists {
		lists[hash] = need{size: anySize}
	}
	return lists
}

// needs returns the blobs of t, by hash, but for those of the files that it shares with served, which may be nil. Those
// cannot expire while served is in force.
func (t *Tree) needs(served *Tree) (map[string]need, error) {
	c, err := t.contents()
	if err != nil {
		return nil, err
	}
	old := &contents{}
	if served != nil && served.blobs == t.blobs {
		if readable, err := served.contents(); err == nil {
			old = readable
		}
	}
	needed := listsOf(t.Manifest)
	for _, f := range c.files {
		if old.files[f.Path].is(*f.TreeEntry) {
			continue
		}
		for i, hash := range f.Blobs {
			this := need{manifest.SizeOf(*f.TreeEntry, i), f.Path}
			if other, seen := needed[hash]; seen && other.size != anySize && other.size != this.size {
				return nil, refusal.Invalidf("%s and %s give one blob two sizes", f.Path, other.path)
			}
			needed[hash] = this
		}
	}
	return needed, nil
}

// find returns the hashes of the needed blobs that are missing, and the names of those that may expire before long.
func (b blobs) find(ctx context.Context, rows store.View, needed map[string]need) (missing, stale []string, err error) {
	hashes := make(map[string]string, len(needed))
	for hash := range needed {
		hashes[b.name(hash)] = hash
	}
	found, err := rows.BlobsAmong(ctx, slices.Sorted(maps.Keys(hashes)))
	if err != nil {
		return nil, nil, err
	}
	for _, blob := range found {
		if n := needed[hashes[blob.Name]]; n.size != anySize && n.size != blob.Size {
			return nil, nil, refusal.Invalidf("%s does not have the size of its blobs", n.path)
		}
		if delete(hashes, blob.Name); time.Since(blob.Used) > keepUnused/2 {
			stale = append(stale, blob.Name)
		}
	}
	return slices.Sorted(maps.Values(hashes)), stale, nil
}

// hold returns the hashes of the needed blobs that are missing, and keeps the others from expiring during the push.
func (b blobs) hold(ctx context.Context, needed map[string]need) ([]string, error) {
	missing, stale, err := b.find(ctx, b.rows.View, needed)
	if err != nil || len(stale) == 0 {
		return missing, err
	}
	for names := range slices.Chunk(stale, blobsPerUpdate) {
		if err := b.rows.Update(ctx, func(tx *store.Tx) error { return tx.UseBlobs(names, time.Now()) }); err != nil {
			return nil, err
		}
	}
	missing, _, err = b.find(ctx, b.rows.View, needed) // some may have expired before they were held
	return missing, err
}
