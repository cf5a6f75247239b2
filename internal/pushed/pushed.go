// Package pushed keeps the trees that one tenant has pushed, in the store, and serves them.
//
//	missing, err := library.Missing(ctx, served, manifest, quota)
//	err = library.Put(ctx, blobs, quota)
//	next, err := library.Stage(ctx, served, manifest)
//	push, err := library.Commit(ctx, served, next)
//
// Blobs change nothing that is served. One transaction then adds a push and serves it, if the push that it was checked
// against is still the one being served.
package pushed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"strait/internal/client"
	"strait/internal/daemon"
	"strait/internal/refusal"
	"strait/internal/store"
)

// A Library has one tenant's pushes. It reads nothing until it is asked, and is safe for concurrent use.
type Library struct {
	ctx      context.Context // of reads for minions, whose files have no context
	rows     *store.Tenant
	throttle *daemon.Throttle

	turn      chan struct{} // see Turn
	staging   sync.Mutex    // one manifest from outside is read at a time
	last      atomic.Pointer[contents]
	cache     blobCache
	nextSweep atomic.Int64 // Unix seconds
}

// New returns a tenant's library.
func New(ctx context.Context, rows *store.Tenant, log *zap.Logger) *Library {
	return &Library{ctx: ctx, rows: rows, throttle: daemon.NewThrottle(log), turn: make(chan struct{}, 1)}
}

// details is a push as it is stored.
type details struct {
	Push     client.Push
	Manifest client.Manifest
}

func detailsOf(row store.Push, trees store.Trees) (d details, err error) {
	if err := json.Unmarshal(row.Details, &d); err != nil {
		return d, fmt.Errorf("push %d: %w", row.Number, err)
	}
	if d.Push.Number = row.Number; row.Number == trees.Served {
		d.Push.Served, d.Push.ServedAt, d.Push.ServedBy = true, trees.ServedAt, trees.ServedBy
	}
	return d, nil
}

// Served returns the push that is to be served, or nil if there is none. That is was, if nothing has changed.
func (l *Library) Served(ctx context.Context, was *Tree) (*Tree, error) {
	trees, err := l.rows.Trees(ctx)
	if err != nil || trees.Served == 0 {
		return nil, err
	} else if was.is(trees) {
		return was, nil
	}
	return l.read(ctx, trees, trees.Served)
}

// is reports whether t, which may be nil, is what trees says to serve.
func (t *Tree) is(trees store.Trees) bool {
	if t == nil {
		return trees.Served == 0
	}
	return t.Info.Number == trees.Served && t.Info.ServedAt.Equal(trees.ServedAt)
}

// Earlier returns the push to roll back to from served: that with a number or, with nil, the one that served replaced.
// The number 0 gives nil.
func (l *Library) Earlier(ctx context.Context, served *Tree, wanted *int64) (*Tree, error) {
	var now client.Push
	if served != nil {
		now = served.Info
	}
	number := *cmp.Or(wanted, &now.Replaced)
	switch {
	case served == nil && number == 0:
		return nil, refusal.Invalidf("no push is being served; give the number of one from: master tree list")
	case wanted == nil && number == 0:
		return nil, refusal.Invalidf("push %d replaced no other; if the tenant has folders or git remotes, go back to them with: master tree rollback 0", now.Number)
	case number == now.Number:
		return nil, refusal.Invalidf("push %d is the one being served", number)
	case number == 0:
		return nil, nil
	}
	trees, err := l.rows.Trees(ctx)
	if err != nil {
		return nil, err
	}
	t, err := l.read(ctx, trees, number)
	if errors.Is(err, store.ErrNotFound) {
		return nil, errNoPush(number)
	}
	return t, err
}

func errNoPush(number int64) error {
	return refusal.New(refusal.NotFound, "there is no push %d, or it has expired; see: master tree list", number)
}

func (l *Library) read(ctx context.Context, trees store.Trees, number int64) (*Tree, error) {
	row, err := l.rows.Push(ctx, number)
	if err != nil {
		return nil, err
	}
	d, err := detailsOf(row, trees)
	if err != nil {
		return nil, err
	}
	return &Tree{Info: d.Push, Manifest: d.Manifest, blobs: blobs{l, string(trees.NamingKey)}}, nil
}

// List returns the pushes that are kept, newest first.
func (l *Library) List(ctx context.Context) ([]client.Push, error) {
	trees, err := l.rows.Trees(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := l.rows.Pushes(ctx)
	pushes := make([]client.Push, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		var d details
		d, err = detailsOf(rows[i], trees)
		pushes[i] = d.Push
	}
	return pushes, err
}

// Turn waits until no other push of the tenant is being checked on this node.
func (l *Library) Turn(ctx context.Context) (done func(), err error) {
	select {
	case l.turn <- struct{}{}:
		return func() { <-l.turn }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Same reports whether t, which may be nil, has the layout and the files of other.
func (t *Tree) Same(other *Tree) bool {
	return t != nil && reflect.DeepEqual(t.Manifest, other.Manifest)
}

// Commit stores a tree from Stage, and has every node serve it in place of served. It returns once this node does.
func (l *Library) Commit(ctx context.Context, served, next *Tree) (client.Push, error) {
	push := next.Info
	needed, err := next.needs(served)
	if err != nil {
		return push, err
	}
	if served != nil {
		push.Replaced = served.Info.Number
	}
	text, err := json.Marshal(details{push, next.Manifest})
	if err != nil {
		return push, err
	}
	push.Served, push.ServedAt, push.ServedBy = true, time.Now().UTC().Truncate(time.Microsecond), push.Actor
	err = l.replace(ctx, served, func(tx *store.Tx) error {
		// Expiry deletes blobs in a transaction too, so either it sees this push, or this push sees what it has deleted.
		missing, _, err := next.blobs.find(tx.Context(), tx.View, needed)
		if err != nil {
			return err
		} else if len(missing) > 0 {
			return errMissing(missing)
		}
		if push.Number, err = tx.AddPush(text); err != nil {
			return err
		}
		detail := fmt.Sprintf("%d files", push.Files)
		if push.Forced {
			detail += ", forced"
		}
		if push.Message != "" {
			detail += ": " + push.Message
		}
		return errors.Join(
			tx.ServePush(push.Number, push.Actor, push.ServedAt), tx.ExpirePushes(push.ServedAt.Add(-keepFor), keepPushes),
			tx.Audit(store.Record{Actor: push.Actor, Action: "tree.push", Subject: fmt.Sprint(push.Number), Detail: detail}),
		)
	})
	return push, err
}

// Rollback has every node serve a push that is kept, or with nil none, in place of served.
func (l *Library) Rollback(ctx context.Context, served, earlier *Tree, actor string) (push client.Push, err error) {
	if earlier != nil {
		push = earlier.Info
	}
	push.Served, push.ServedAt, push.ServedBy = true, time.Now().UTC().Truncate(time.Microsecond), actor
	detail := "in place of the tenant's folders and git remotes"
	if served != nil {
		detail = fmt.Sprint("in place of push ", served.Info.Number)
	}
	return push, l.replace(ctx, served, func(tx *store.Tx) error {
		if _, err := tx.Push(tx.Context(), push.Number); earlier != nil && errors.Is(err, store.ErrNotFound) {
			return errNoPush(push.Number)
		} else if earlier != nil && err != nil {
			return err
		}
		return errors.Join(
			tx.ServePush(push.Number, actor, push.ServedAt),
			tx.Audit(store.Record{Actor: actor, Action: "tree.rollback", Subject: fmt.Sprint(push.Number), Detail: detail}),
		)
	})
}

// replace makes a change, unless served is no longer what is being served.
func (l *Library) replace(ctx context.Context, served *Tree, change func(*store.Tx) error) error {
	return l.rows.Update(ctx, func(tx *store.Tx) error {
		trees, err := tx.Trees(tx.Context())
		if err != nil {
			return err
		} else if !served.is(trees) {
			return refusal.New(refusal.Conflict, "%s has changed what is served meanwhile, so nothing was done; see \"master tree list\", and try again", trees.ServedBy)
		}
		return change(tx)
	})
}

// Size estimates the bytes that Release would free.
func (l *Library) Size() int { return l.last.Load().size() + l.cache.size() }

// Release forgets what has been read, and what a tree has, until they are next needed. The tree may be nil.
func (l *Library) Release(t *Tree) {
	if t != nil {
		t.loaded.Store(nil)
	}
	l.last.Store(nil)
	l.cache.clear()
}
