package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"strait/internal/daemon"
	"strait/internal/disk"
	"strait/internal/keyring"
	"strait/internal/refusal"
	"strait/internal/store"
	"strait/internal/textfile"
)

// SealStore gives an installation a store key, if it has none, and seals all that its database holds. It tells of each
// step through say. The key is on disk, and in the configuration, before anything is sealed under it, so another run
// finishes one that was interrupted.
func SealStore(ctx context.Context, cfg *Config, actor string, log *zap.Logger, say func(string)) (err error) {
	if _, err := os.Stat(cfg.DatabasePath()); cfg.Store == "" && errors.Is(err, fs.ErrNotExist) {
		return cfg.addStoreKey(say) // the database will be sealed from its first row
	}
	db, err := connectStore(ctx, store.Open, cfg, cfg.DatabasePath(), log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	sealing, err := db.Sealing(ctx)
	if err != nil {
		return err
	}
	if sealing.KeyID == "" {
		if err := checkStopped(ctx, cfg, db); err != nil {
			return err
		}
		if err := cfg.addStoreKey(say); err != nil {
			return err
		}
	}
	if err := db.UseKeyFile(ctx, cfg.StoreKey); err != nil {
		return cfg.file.Errorf([]string{"store_key"}, "%w", err)
	}
	if sealing.Finished {
		say("The database is sealed already, under the key " + sealing.KeyID + ".")
		return nil
	}
	if err := startSealing(ctx, cfg, db, actor); err != nil {
		return err
	}
	if err := db.FinishSealing(ctx); err != nil {
		return fmt.Errorf("%w; run this command again to finish", err)
	}
	say("The database is sealed. Backups, dumps and snapshots from before still hold its secrets in the clear.")
	return nil
}

// checkStopped refuses while a master serves from a database that is not sealed. That master has no key, and could
// store nothing more.
func checkStopped(ctx context.Context, cfg *Config, db *store.Store) error {
	nodes, err := db.AliveNodes(ctx)
	if err != nil {
		return err
	}
	if db.Shared() && len(nodes) > 0 {
		return refusal.Invalidf("%d nodes are running without a store key; stop them, run this command, and start them again", len(nodes))
	}
	lock := flock.New(filepath.Join(cfg.DataDir, store.LockFile), flock.SetFlag(os.O_RDONLY))
	switch locked, err := lock.TryLock(); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !locked:
		return refusal.Invalidf("the master is running without a store key; stop it, run this command, and start it again")
	}
	return lock.Unlock()
}

// addStoreKey makes the key's file and names it in the configuration, where either is missing.
func (c *Config) addStoreKey(say func(string)) error {
	path := cmp.Or(c.StoreKey, c.file.Path(StoreKeyFile))
	_, errMissing := os.Stat(path)
	advice, err := CreateStoreKey(path)
	if err != nil {
		return err
	}
	if errMissing != nil && os.Geteuid() == 0 { // the master runs as the owner of its data
		if err := disk.OwnLike(path, c.DataDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	say(advice)
	if c.Store != "" {
		say("Give every other node a copy of that file, and name it in store_key there.")
	}
	if c.StoreKey != "" {
		return nil
	}
	line := fmt.Sprintf("store_key = %q", StoreKeyFile)
	if c.file.Has("store_key") {
		return c.file.Errorf([]string{"store_key"}, "store_key is empty; make it %s, and run this command again", line)
	}
	text, err := textfile.Read(c.file.Name())
	if err == nil {
		err = disk.Write(c.file.Name(), append([]byte(line+"\n"), text...), 0o644)
	}
	if err != nil {
		return fmt.Errorf("%w; put %s at the top of %s, and run this command again", err, line, c.file.Name())
	}
	c.StoreKey = path
	say("Added " + line + " to " + c.file.Name() + ".")
	return nil
}

// startSealing has a database that was in use before store_key was set seal all that is written from now on.
func startSealing(ctx context.Context, cfg *Config, db *store.Store, actor string) error {
	sealing, err := db.Sealing(ctx)
	if err != nil || sealing.KeyID != "" {
		return err
	}
	file, err := store.ReadKeyFile(cfg.StoreKey)
	if err != nil {
		return err
	}
	if err := db.Seal(ctx, file.Newest().ID()); err != nil {
		return err
	}
	record := store.Record{Actor: actor, Action: "pki.seal", Subject: keyring.StoreKeyName, Detail: "under " + file.Newest().ID()}
	return db.Tenant(store.Host).Update(ctx, func(tx *store.Tx) error { return tx.Audit(record) })
}

// sealSecrets seals whatever is plain in the database, before the server listens. Other commands leave that alone, since
// a running master that lacks the key could no longer use the database.
func (s *Server) sealSecrets(cfg *Config) error {
	if cfg.StoreKey == "" {
		s.log.Warn("private keys, jobs and returns are stored in the clear; stop the master, and run: " + daemon.Command("master pki seal"))
		return nil
	}
	sealing, err := s.store.Sealing(s.registry.Context)
	if err != nil || sealing.Finished {
		return err
	}
	s.log.Info("sealing what the database has in the clear, which takes longer the larger it is")
	if err := startSealing(s.registry.Context, cfg, s.store, "strait"); err != nil {
		return err
	}
	if err := s.store.FinishSealing(s.registry.Context); err != nil { // a full disk, for one, must not keep the master from starting
		s.log.Error("some old data is still in the clear; run: "+daemon.Command("master pki seal"), zap.Error(err))
	}
	return nil
}
