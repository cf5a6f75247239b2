package master

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"strings"

	"go.uber.org/zap"

	"strait/internal/config"
	"strait/internal/daemon"
	"strait/internal/store"
	"strait/internal/textfile"
)

const defaultDataDir = "/var/lib/strait"

// OpenStore opens the configuration's database alone, whether a server is running or not.
func OpenStore(ctx context.Context, cfg *Config, log *zap.Logger) (*store.Store, error) {
	if err := os.MkdirAll(cfg.DataDir, 0o700); err != nil {
		return nil, cfg.file.Errorf([]string{"data_dir"}, "%w", err)
	}
	return openStore(ctx, store.Open, cfg, cfg.DatabasePath(), log)
}

// InspectStore is OpenStore for commands that only look at a database that exists. It never changes the format.
func InspectStore(ctx context.Context, cfg *Config, log *zap.Logger) (*store.Store, error) {
	return openStore(ctx, store.Inspect, cfg, cfg.DatabasePath(), log)
}

// A storeOpener is store.Open, or store.Inspect.
type storeOpener func(ctx context.Context, address string, log *zap.Logger) (*store.Store, error)

// openStore is connectStore, with the store key.
func openStore(ctx context.Context, how storeOpener, cfg *Config, file string, log *zap.Logger) (*store.Store, error) {
	db, err := connectStore(ctx, how, cfg, file, log)
	if err != nil {
		return nil, err
	}
	if err := db.UseKeyFile(ctx, cfg.StoreKey); err != nil {
		return nil, errors.Join(cfg.file.Errorf([]string{"store_key"}, "%w", err), db.Close())
	}
	return db, nil
}

// connectStore opens the database that the configuration names or, if it names none, a SQLite file.
func connectStore(ctx context.Context, how storeOpener, cfg *Config, file string, log *zap.Logger) (*store.Store, error) {
	if cfg.Store == "" {
		return how(ctx, file, log)
	}
	db, err := how(ctx, cfg.Store, log)
	if err != nil {
		return nil, cfg.file.Errorf([]string{"store"}, "%w", err)
	}
	return db, nil
}

// ErrNoStoreKey is wrapped by the error for a configuration that has store, and no store_key.
var ErrNoStoreKey = errors.New("PostgreSQL needs a store_key")

func (c *Config) checkStore() error {
	switch {
	case c.Store == "":
	case !store.IsPostgres(c.Store): // the value is not shown, since it may hold a password
		return c.file.Errorf([]string{"store"}, "store must be a URL that starts with postgres://; without it, SQLite is used")
	case c.StoreKey == "":
		return c.file.Errorf([]string{"store"}, "%w, or whoever can read the database has every tenant's secrets; "+
			"name a copy of the other nodes' key or, if none has one, run: %s", ErrNoStoreKey, daemon.Command("master pki seal"))
	}
	return nil
}

var (
	storeKeys = []string{"data_dir", "store", "store_key"}
	lineStart = regexp.MustCompile(`^\s*(\[|[\w-]+|["'][\w-]+["']\s*=)`)
)

// LoadStoreConfig is LoadConfig for a command that needs only the database. If the file has a fault that has nothing to
// do with finding or opening the database, or lacks store_key, it returns that fault, and a Config that is good only for
// OpenStore and SealStore.
func LoadStoreConfig(path string) (cfg *Config, fault, err error) {
	if cfg, fault = LoadConfig(path); fault == nil {
		return cfg, nil, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, nil, fault
	}
	cfg = &Config{}
	if cfg.file, err = config.Parse(path, []byte(storeLines(string(text))), cfg); err != nil {
		return nil, nil, err
	}
	cfg.DataDir, cfg.StoreKey = cfg.file.Path(cmp.Or(cfg.DataDir, defaultDataDir)), cfg.file.Path(cfg.StoreKey)
	if err := cfg.checkStore(); errors.Is(err, ErrNoStoreKey) {
		return cfg, err, nil
	} else if err != nil {
		return nil, nil, err
	}
	return cfg, fault, nil
}

// storeLines blanks each line of a configuration but those that start with one of storeKeys, or with a misspelling of
// one, outside any table. It goes by lines, since the file need not be TOML any more.
func storeLines(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		word := strings.Trim(lineStart.FindString(line), " \t\"'=")
		if word == "[" {
			break
		}
		if word == "" || config.Nearest(word, storeKeys) == "" {
			line = "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}
