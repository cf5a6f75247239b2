package enrol

import (
	"context"
	"errors"
	"math"
	"slices"

	"strait/auth"
	"strait/internal/events"
	"strait/internal/fleet/roster"
	"strait/internal/jobs"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/value"
)

// PushedFilesTag is the event that has every node delete the files that a minion has pushed to it. Listeners never get it.
const PushedFilesTag = "strait/node/delete_pushed_files"

// keysAtOnce is how many keys change in one transaction, so that accepting a fleet does not hold up other writes.
const keysAtOnce = 256

// A Key is a minion's public key, and its state.
type Key struct {
	ID    string         `json:"id"`
	State store.KeyState `json:"state"`
	// PublicKey, in a Key that is to be changed, may be empty. If it is not, only that very key is changed.
	PublicKey string `json:"pub"`
}

// An Act is something that an operator does to a key, by its name in Salt's events.
type Act string

// The acts.
const (
	Accept Act = "accept"
	Reject Act = "reject"
	Delete Act = "delete"
)

var actFor = map[store.KeyState]Act{store.Accepted: Accept, store.Rejected: Reject}

// ChangeKeys does act to each key that is still as described, and returns those. When it returns, a minion whose key is
// no longer accepted has lost its streams on this node, and its pushed files. It refuses to accept more keys than max_minions,
// and then changes none of the up to 256 keys that it was working on.
func (s *Service) ChangeKeys(ctx context.Context, actor string, act Act, keys []Key) (changed []Key, err error) {
	if act != Accept && act != Reject && act != Delete {
		return nil, refusal.Invalidf("%q is not something to do to a key", act)
	}
	for some := range slices.Chunk(keys, keysAtOnce) {
		var done []Key
		err := s.Rows.Update(ctx, func(tx *store.Tx) error {
			var err error
			done, err = s.changeSome(tx, actor, act, some)
			return err
		})
		if err != nil {
			return changed, err
		}
		changed = append(changed, done...)
	}
	for _, id := range idsLosingTheirKey(act, changed) {
		err = errors.Join(err, s.DeletePushedFiles(id))
	}
	return changed, err
}

func (s *Service) changeSome(tx *store.Tx, actor string, act Act, keys []Key) (done []Key, err error) {
	before, err := s.countAccepted(tx, act)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if err := changeKey(tx, actor, act, &key); err == nil {
			done = append(done, key)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	after, err := s.countAccepted(tx, act)
	if err != nil {
		return nil, err
	}
	if limit := s.Config.MaxMinions; after > max(before, limit) { // a key may always replace another
		return nil, refusal.New(refusal.OverQuota, "the tenant has %d accepted keys, and %d more would pass max_minions, %d", before, after-before, limit)
	}
	losing := idsLosingTheirKey(act, done)
	for _, id := range losing {
		tx.Announce(id, PushedFilesTag, &value.Map{})
	}
	return done, jobs.Release(tx, losing)
}

// countAccepted returns zero if max_minions cannot matter to the act.
func (s *Service) countAccepted(tx *store.Tx, act Act) (int, error) {
	if act != Accept || s.Config.MaxMinions == math.MaxInt {
		return 0, nil
	}
	return tx.CountMinions(tx.Context(), store.Accepted)
}

// idsLosingTheirKey returns the ids whose key an act on these keys deletes or replaces.
func idsLosingTheirKey(act Act, keys []Key) (ids []string) {
	for _, key := range keys {
		if (act == Delete) != (key.State == store.Denied) {
			ids = append(ids, key.ID)
		}
	}
	return ids
}

// changeKey returns ErrNotFound, having changed nothing, if the key is not as described or has nowhere to go.
func changeKey(tx *store.Tx, actor string, act Act, key *Key) error {
	find := tx.Minion
	if key.State == store.Denied {
		find = tx.DeniedKey
	}
	row, err := find(tx.Context(), key.ID)
	if err != nil {
		return err
	}
	if row.State != key.State || key.PublicKey != "" && key.PublicKey != row.PublicKey || actFor[row.State] == act {
		return store.ErrNotFound
	}
	key.PublicKey = row.PublicKey

	if row.State == store.Denied {
		err = tx.DeleteDeniedKey(key.ID)
	}
	// A denied key that is accepted or rejected takes the place of the id's other key, and inherits nothing from it.
	if err == nil && (act == Delete) != (row.State == store.Denied) {
		err = tx.DeleteMinion(key.ID)
	}
	if err == nil && act != Delete {
		err = tx.PutMinion(key.ID, map[Act]store.KeyState{Accept: store.Accepted, Reject: store.Rejected}[act], row.PublicKey)
	}
	if err != nil {
		return err
	}
	return recordKeyChange(tx, actor, act, key.ID, auth.Fingerprint(row.PublicKey)+", which was "+string(row.State))
}

func recordKeyChange(tx *store.Tx, actor string, act Act, id, detail string) error {
	tx.Announce(id, "salt/key", events.Stamp(value.MapOf("result", true, "act", string(act), "id", id)))
	return tx.Audit(store.Record{Actor: actor, Action: "key." + string(act), Subject: id, Detail: detail})
}

// DeleteOwnKey deletes a key because its minion asks.
func (s *Service) DeleteOwnKey(ctx context.Context, m *roster.Member) error {
	_, err := s.ChangeKeys(ctx, "minion:"+m.ID, Delete, []Key{{ID: m.ID, State: store.Accepted, PublicKey: m.PublicKey}})
	return err
}
