package pushed

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"strait/internal/refusal"
	"strait/internal/store"
)

const (
	// Beside the push that is served, the keepPushes that were served last are kept, each for keepFor.
	keepPushes = 20
	keepFor    = 30 * 24 * time.Hour
	// keepUnused is how long a blob that is in no push waits for one. A push that relies on it renews at least half of that.
	keepUnused = 6 * time.Hour

	sweepEvery     = time.Hour
	blobsPerUpdate = 64
)

var errPushed = refusal.New(refusal.Conflict, "there has been a push meanwhile; try again")

// ExpireIfDue calls Expire, at most once in an hour.
func (l *Library) ExpireIfDue(ctx context.Context, now time.Time) error {
	if due := l.nextSweep.Load(); now.Unix() < due || !l.nextSweep.CompareAndSwap(due, now.Add(sweepEvery).Unix()) {
		return nil
	}
	return l.Expire(ctx, now)
}

// Expire deletes old pushes, and then the blobs that no push has or is about to have.
func (l *Library) Expire(ctx context.Context, now time.Time) error {
	_, err := l.sweep(ctx, now.Add(-keepUnused), func(tx *store.Tx) error { return tx.ExpirePushes(now.Add(-keepFor), keepPushes) })
	if errors.Is(err, errPushed) {
		l.nextSweep.Store(0)
		return nil
	}
	return err
}

// Prune deletes every push but the one being served, and every blob that is not in that. A push that is still sending
// blobs has to send them again. It returns the size of the blobs.
func (l *Library) Prune(ctx context.Context, actor string) (freed int64, err error) {
	done, err := l.Turn(ctx)
	if err != nil {
		return 0, err
	}
	defer done()
	now := time.Now()
	return l.sweep(ctx, now, func(tx *store.Tx) error {
		return errors.Join(tx.ExpirePushes(now, 0), tx.Audit(store.Record{Actor: actor, Action: "tree.prune"}))
	})
}

// sweep deletes some pushes, and then the blobs that are in no other and have not been used since a time.
func (l *Library) sweep(ctx context.Context, since time.Time, deletePushes func(*store.Tx) error) (freed int64, err error) {
	trees, err := l.rows.Trees(ctx)
	if err != nil || trees.NamingKey == nil {
		return 0, err
	}
	if err := l.rows.Expire(ctx, deletePushes); err != nil {
		return 0, err
	}
	pushes, err := l.rows.Pushes(ctx)
	if err != nil {
		return 0, err
	}
	unused, err := l.unusedBlobs(ctx, trees, pushes, since)
	if err != nil {
		return 0, err
	}
	names := make([]string, len(unused))
	for i, blob := range unused {
		names[i], freed = blob.Name, freed+blob.Size
	}
	return freed, l.deleteBlobs(ctx, trees, pushes, names, since)
}

// unusedBlobs returns the blobs that are in none of pushes, and have not been used since a time.
func (l *Library) unusedBlobs(ctx context.Context, trees store.Trees, pushes []store.Push, since time.Time) (unused []store.BlobInfo, err error) {
	b := blobs{l, string(trees.NamingKey)}
	kept, read := map[string]bool{}, map[string]bool{}
	for _, row := range pushes {
		d, err := detailsOf(row, trees)
		if err != nil {
			return nil, err
		}
		for _, hash := range d.Manifest.Lists {
			if read[hash] {
				continue
			}
			list, err := b.list(hash)
			if err != nil {
				return nil, err
			}
			read[hash], kept[b.name(hash)] = true, true
			for _, entry := range list.entries {
				for _, hash := range entry.Blobs {
					kept[b.name(hash)] = true
				}
			}
		}
	}
	for blob, err := range l.rows.Blobs(ctx) {
		if err != nil {
			return nil, err
		}
		if !kept[blob.Name] && blob.Used.Before(since) {
			unused = append(unused, blob)
		}
	}
	return unused, nil
}

// deleteBlobs stops with errPushed once there is a push that is not among pushes, since that may have any of the blobs.
func (l *Library) deleteBlobs(ctx context.Context, trees store.Trees, pushes []store.Push, names []string, since time.Time) error {
	for some := range slices.Chunk(names, blobsPerUpdate) {
		err := l.rows.Expire(ctx, func(tx *store.Tx) error {
			treesNow, errTrees := tx.Trees(tx.Context())
			pushesNow, errPushes := tx.Pushes(tx.Context())
			if err := errors.Join(errTrees, errPushes); err != nil {
				return err
			}
			same := func(a, b store.Push) bool { return bytes.Equal(a.Details, b.Details) }
			if !bytes.Equal(trees.NamingKey, treesNow.NamingKey) || !slices.EqualFunc(pushes, pushesNow, same) {
				return errPushed
			}
			return tx.DeleteBlobs(some, since)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
