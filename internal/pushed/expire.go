package pushed

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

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

var errPushed = errors.New("the pushes have changed")

// ExpireIfDue calls Expire, at most once in an hour.
func (l *Library) ExpireIfDue(ctx context.Context, now time.Time) error {
	if due := l.nextSweep.Load(); now.Unix() < due || !l.nextSweep.CompareAndSwap(due, now.Add(sweepEvery).Unix()) {
		return nil
	}
	return l.Expire(ctx, now)
}

// Expire deletes old pushes, and then the blobs that no push has or is about to have.
func (l *Library) Expire(ctx context.Context, now time.Time) error {
	trees, err := l.rows.Trees(ctx)
	if err != nil || trees.NamingKey == nil {
		return err
	}
	if err := l.rows.Expire(ctx, func(tx *store.Tx) error { return tx.ExpirePushes(now.Add(-keepFor), keepPushes) }); err != nil {
		return err
	}
	pushes, err := l.rows.Pushes(ctx)
	if err != nil {
		return err
	}
	since := now.Add(-keepUnused)
	unused, err := l.unusedBlobs(ctx, trees, pushes, since)
	if err != nil {
		return err
	}
	if err := l.deleteBlobs(ctx, trees, pushes, unused, since); !errors.Is(err, errPushed) {
		return err
	}
	l.nextSweep.Store(0)
	return nil
}

// unusedBlobs returns the names of the blobs that are in none of pushes, and have not been used since a time.
func (l *Library) unusedBlobs(ctx context.Context, trees store.Trees, pushes []store.Push, since time.Time) (unused []string, err error) {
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
			unused = append(unused, blob.Name)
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
