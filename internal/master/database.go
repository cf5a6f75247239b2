package master

import (
	"context"
	"errors"
	"os"

	"go.uber.org/zap"

	"strait/internal/store"
)

// OpenStore opens the configuration's database alone, whether a server is running or not.
func OpenStore(ctx context.Context, cfg *Config, log *zap.Logger) (*store.Store, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, cfg.file.Errorf([]string{"data_dir"}, "%w", err)
	}
	return openStore(ctx, cfg, cfg.DatabasePath(), log)
}

// openStore opens the database that the configuration names or, if it names none, a SQLite file.
func openStore(ctx context.Context, cfg *Config, file string, log *zap.Logger) (db *store.Store, err error) {
	if cfg.Store == "" {
		db, err = store.Open(ctx, file, log)
	} else if db, err = store.Open(ctx, cfg.Store, log); err != nil {
		err = cfg.file.Errorf([]string{"store"}, "%w", err)
	}
	if err != nil {
		return nil, err
	}
	if err := db.UseKeyFile(ctx, cfg.StoreKey); err != nil {
		return nil, errors.Join(cfg.file.Errorf([]string{"store_key"}, "%w", err), db.Close())
	}
	return db, nil
}

func (c *Config) checkStore() error {
	if c.Store != "" && !store.IsPostgres(c.Store) { // the value is not shown, since it may hold a password
		return c.file.Errorf([]string{"store"}, "store must be a URL that starts with postgres://; without it, SQLite is used")
	}
	return nil
}

// sealSecrets encrypts the secrets of a database that was in use before store_key was set. Only a server does so, since
// nodes that lack the key can no longer read them.
func (s *Server) sealSecrets(cfg *Config) error {
	if cfg.StoreKey == "" {
		if s.store.Shared() {
			s.log.Warn("the tenants' private keys are not encrypted in the database; set store_key on every node")
		}
		return nil
	}
	sealing, err := s.store.Sealing(s.ctx)
	if err != nil || sealing.KeyID != "" {
		return err
	}
	keys, err := store.ReadKeys(cfg.StoreKey)
	if err != nil {
		return err
	}
	return s.store.Seal(s.ctx, keys[len(keys)-1].ID())
}
