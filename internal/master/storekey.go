package master

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"strait/internal/daemon"
	"strait/internal/disk"
	"strait/internal/keyring"
	"strait/internal/refusal"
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
// all nodes have a copy, encrypts the data keys under it and drops the old one. With now, or without other nodes, the
// two are one.
func (s *Server) PlanStoreKeyRotation(ctx context.Context, now bool) (*keyring.Rotation, error) {
	path := s.Config().StoreKey
	if path == "" {
		return nil, refusal.Invalidf("there is no store_key to replace; add one with: %s", daemon.Command("master pki seal"))
	}
	file, errKeys := store.ReadKeyFile(path)
	sealing, errSealing := s.store.Sealing(ctx)
	nodes, errNodes := s.store.AliveNodes(ctx)
	if err := errors.Join(errKeys, errSealing, errNodes); err != nil {
		return nil, err
	}
	newest, r := file.Newest(), &keyring.Rotation{}
	staged := newest.ID() != sealing.KeyID
	if !staged {
		newest = store.NewKey()
		file.Keys = append(file.Keys, newest)
		r.Say("A new key is added to %s.", path)
	}
	if !staged && !now && len(nodes) > 1 {
		r.Do = func(context.Context, string) (string, error) {
			return "copy " + path + " to every other node, and then run this command again", writeKeys(path, file)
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
		return nil, refusal.Invalidf("the new key has not reached %s; copy %s there, and give it a few seconds", strings.Join(lacking, ", "), path)
	}
	r.Say("Every tenant's data key is encrypted under the new key, and the old one is dropped from %s.", path)
	r.Say("Dumps of the database from before now need the old key; files from master backup open with the new file.")
	next := "replace the copy of " + path + " that you keep elsewhere, which cannot open later backups"
	if s.store.Shared() {
		next = "copy " + path + " to every other node, and " + next
		if len(lacking) > 0 {
			r.Say("A node that does not read this very file cannot load a tenant's keys until it has a copy.")
		}
	}
	r.Do = func(ctx context.Context, actor string) (string, error) {
		return next, s.switchStoreKey(ctx, actor, path, file)
	}
	return r, nil
}

// switchStoreKey moves to the file's newest key. Wherever it is interrupted, the file has the key that the database needs.
func (s *Server) switchStoreKey(ctx context.Context, actor, path string, file store.KeyFile) error {
	if err := writeKeys(path, file); err != nil {
		return err
	}
	if err := s.store.Seal(ctx, file.Newest().ID()); err != nil {
		return err
	}
	record := store.Record{Actor: actor, Action: "pki.rotate", Subject: keyring.StoreKeyName, Detail: "to " + file.Newest().ID()}
	return errors.Join(writeKeys(path, file.Retire()), s.store.Tenant(store.Host).Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) }))
}

func writeKeys(path string, file store.KeyFile) error { return disk.Write(path, file.Text(), 0o600) }

// StoreKeyStatus tells of the key that the database's secrets are encrypted under.
func (s *Server) StoreKeyStatus(ctx context.Context) (keyring.Status, error) {
	sealing, err := s.store.Sealing(ctx)
	status := keyring.Status{Name: keyring.StoreKeyName, Created: sealing.Since, Note: "secrets are not encrypted; run: " + daemon.Command("master pki seal")}
	if err != nil || sealing.KeyID == "" {
		return status, err
	}
	status.Note = "id " + sealing.KeyID
	if !sealing.Finished {
		status.Note += "; old data may be in the clear until: " + daemon.Command("master pki seal")
	}
	keys, err := store.ReadKeys(s.Config().StoreKey)
	if err == nil && keys[len(keys)-1].ID() != sealing.KeyID {
		status.Note += "; a newer key waits in store_key"
	}
	return status, err
}
