package master

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"strait/internal/disk"
	"strait/internal/store"
)

// StoreKeyFile is the name of the store key's file, beside the configuration, unless the operator has chosen another.
const StoreKeyFile = "store.key"

// CreateStoreKey writes a new store key, for its owner alone, and returns what to tell the operator. A file that is
// there already is kept, since a database or a backup may need it.
func CreateStoreKey(path string) (advice string, err error) {
	const keepCopy = "Keep a copy elsewhere: without it, neither the database nor its backups can be read."
	err = disk.Create(path, []byte(store.NewKey()+"\n"), 0o600)
	if errors.Is(err, fs.ErrExist) {
		_, err = store.ReadKeys(path)
		return "The store key is " + path + ", which was there already. " + keepCopy, err
	}
	return "Wrote the store key to " + path + ". " + keepCopy, err
}

// PlanStoreKeyRotation prepares the next step in replacing the key of the database.
//
// Every node must hold a key before it is used. So the first step adds a key to this node's file, and the second, once
// all nodes have a copy, encrypts the secrets under it and drops the old one. With now, or without other nodes, the
// two are one.
func (s *Server) PlanStoreKeyRotation(ctx context.Context, now bool) (*Rotation, error) {
	path := s.Config().StoreKey
	if path == "" {
		return nil, invalidf("there is no store_key to replace")
	}
	keys, errKeys := store.ReadKeys(path)
	sealing, errSealing := s.store.Sealing(ctx)
	nodes, errNodes := aliveNodes(ctx, s.store)
	if err := errors.Join(errKeys, errSealing, errNodes); err != nil {
		return nil, err
	}
	newest, r := keys[len(keys)-1], &Rotation{}
	staged := newest.ID() != sealing.KeyID
	if !staged {
		newest = store.NewKey()
		keys = append(keys, newest)
		r.say("A new key is added to %s.", path)
	}
	if !staged && !now && len(nodes) > 1 {
		r.Do = func(context.Context, string) (string, error) {
			return "copy " + path + " to every other node, and then run this command again", writeKeys(path, keys)
		}
		return r, nil
	}

	var lacking []string
	for _, n := range nodes {
		if !slices.Contains(strings.Fields(n.KeyIDs), newest.ID()) {
			lacking = append(lacking, n.Name)
		}
	}
	if slices.Sort(lacking); staged && !now && len(lacking) > 0 {
		return nil, invalidf("the new key has not reached %s; copy %s there, and give it a few seconds", strings.Join(lacking, ", "), path)
	}
	r.say("Every secret is encrypted under the new key, and the old one is dropped from %s.", path)
	r.say("Dumps of the database from before now need the old key; files from master backup need none.")
	next := ""
	if s.store.Shared() {
		next = "copy " + path + " to every other node"
		if len(lacking) > 0 {
			r.say("A node that does not read this very file cannot load a tenant's keys until it has a copy.")
		}
	}
	r.Do = func(ctx context.Context, actor string) (string, error) {
		return next, s.switchStoreKey(ctx, actor, path, keys)
	}
	return r, nil
}

// switchStoreKey moves to the last of keys. Wherever it is interrupted, the file has the key that the database needs.
func (s *Server) switchStoreKey(ctx context.Context, actor, path string, keys []store.Key) error {
	newest := keys[len(keys)-1]
	if err := writeKeys(path, keys); err != nil {
		return err
	}
	if err := s.store.Seal(ctx, newest.ID()); err != nil {
		return err
	}
	record := store.Record{Actor: actor, Action: "pki.rotate", Subject: StoreKeyName, Detail: "to " + newest.ID()}
	return errors.Join(writeKeys(path, []store.Key{newest}), s.store.Tenant("").Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) }))
}

func writeKeys(path string, keys []store.Key) error {
	var text strings.Builder
	for _, key := range keys {
		text.WriteString(string(key) + "\n")
	}
	return disk.Write(path, []byte(text.String()), 0o600)
}
